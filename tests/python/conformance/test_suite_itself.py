"""The suite's command, and that it catches what is planted in a driver."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from suite import cases_of, command, report_of

# The fault, the case that must catch it, and a piece of what that says.
FAULTS = [
    ("misaligned", "driver/allocations", "bytes were allocated at"),
    ("copies_words", "driver/copies", "after a copy TG_WITHIN_DEVICE of"),
    ("fills_zeros", "driver/fills", "is 0x00, not"),
    ("leak", "driver/reuse", "allocations were released"),
    ("wrong_code", "driver/too_little_memory", "gave code 13, not 8"),
    ("no_log", "driver/failed_build", 'lacks the compiler\'s log: the build "failed"\n\xff'),
    ("early_upload", "driver/order", "of the result is"),
    ("shared_arguments", "driver/threads", "of the result is"),
    ("new_event_is_pending", "driver/new_event", "has not passed"),
    ("idle_wait", "driver/wait_event", "of the result is"),
    ("records_once", "driver/wait_event", "of the result is"),
    ("hasty_query", "driver/query_event", "of the result is"),
    ("idle_follow", "driver/follow", "of the result is"),
    ("idle_follow", "driver/early_destruction", "of the result is"),
    ("early_release", "driver/early_release", "byte 0 of the result is"),
    ("narrow_arguments", "tile/launch", "element 0 of buffer 0 (y) is"),
    ("lost_group", "tile/launch", "on 2 rows in 2 programs"),
    ("fast_math", "tile/rounding/f32", ", where x = "),
    ("stray_write", "tile/launch", "wrote 1 bytes before the start of buffer 0"),
    ("spoiled_input", "tile/masks/f32", "(x), which is only read, is"),
    ("lost_group", "graph/elementwise/f32", "on inputs [7, 149] [149]"),
    ("stray_write", "graph/elementwise/f32", "before the start of"),
]


@pytest.fixture(scope="module")
def lazy(tmp_path_factory):
    """Runs the suite on lazy_driver.c with a fault."""
    library = tmp_path_factory.mktemp("driver") / "liblazy.so"
    headers = subprocess.check_output([sys.executable, "-m", "tegula", "--include-dir"], text=True)
    source = Path(__file__).with_name("lazy_driver.c")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-I", headers.strip()]
    subprocess.run([shutil.which("cc"), *flags, source, "-o", library], check=True)
    library.chmod(0o700)
    return {"TEGULA_DRIVER_PATH": library}


def test_a_lazy_driver_passes(lazy):
    names = {"driver/"} | {name for _, name, _ in FAULTS}
    report = report_of("lazy:0", "--filter", ",".join(names), **lazy)
    assert report["success"], cases_of(report, "failed")
    assert set(cases_of(report, "passed")) >= names - {"driver/"}


@pytest.mark.parametrize(("fault", "name", "message"), FAULTS, ids=lambda value: value[:24])
def test_a_fault_is_caught(lazy, fault, name, message):
    failures = cases_of(report_of("lazy:0", "--filter", name, FAULT=fault, **lazy), "failed")
    assert message in failures.get(name, "it passed")


def test_a_failure_tells_how_to_see_it_again(lazy):
    variables = {"FAULT": "fills_zeros", **lazy}
    process = command("--device", "lazy", "--seed", 7, "--filter", "copies, fills", **variables)
    assert process.returncode == 1
    head, passed, failed, wanted, found, again, *_, total = process.stdout.splitlines()
    assert head == "lazy:0 (Example device), seed 7"
    assert (passed.split(), failed.split()) == (
        ["driver/copies", "passed"],
        ["driver/fills", "FAILED"],
    )
    assert wanted.startswith("    Wanted: `fill` takes")
    assert total == "1 passed, 0 skipped, 1 failed, so lazy:0 FAILS"
    assert found in command(*again.split()[3:], **variables).stdout.splitlines()
    assert found not in command("--device", "lazy", "--filter", "fills", **variables).stdout


def test_skips_are_declared(lazy):
    report = report_of("lazy:0", "--filter", "f64,tf32,atomics/i64", FAULT="no_f64", **lazy)
    assert report["skipped"] == len(report["cases"])
    assert set(cases_of(report, "skipped").values()) == {
        "the device has no f64",
        "the device has no matrix instructions for TF32",
        "the device has no atomics on 64 bits",
    }


@pytest.mark.compat
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "absent:0"], "no driver is named absent"),
        (["--device", "cpu:9"], "there is no cpu:9"),
        (["--device", "cpu:0", "--filter", "nothing"], 'no case has "nothing" in its name'),
        (["--device", "cpu:0", "--filter", ""], 'no case has "" in its name'),
        (["--device", "cpu:0", "--seed", "x"], "--seed"),
        ([], "--device"),
    ],
)
def test_nothing_can_run(arguments, message):
    process = command(*arguments)
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr
