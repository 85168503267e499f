"""Telemetry, traces, dumps, the cache's command and progress, on `tegula.ops` and NumPy."""

import json
import os
import pty
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import devices
import numpy as np
import pytest
import scripts

import tegula
from tegula import ops, telemetry

X = np.ones((8, 16), np.float32)
CALL = "import numpy as np, tegula; X = np.ones((8, 16), 'f'); tegula.ops.softmax(X)\n"


def run_script(source, **variables):
    return scripts.run_in(
        Path(__file__).parent / "common", CALL + textwrap.dedent(source), **variables
    )


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "tegula", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def log(tmp_path):
    ops.softmax(X)
    yield tmp_path / "log.jsonl"
    telemetry.disable()


def test_launches_are_logged_with_their_tensors(log):
    assert not telemetry.is_enabled()
    telemetry.configure(log_path=log, include_stack_trace=True)
    assert telemetry.is_enabled()
    result = ops.softmax(X)
    telemetry.disable()
    ops.softmax(X)
    events = read_lines(log)
    assert telemetry.health() == {"logged": len(events), "dropped": 0}
    [launch] = [event for event in events if event["kind"] == "launch"]
    assert {(x["address"], x["bytes"], x["dtype"], x["written"]) for x in launch["tensors"]} == {
        (X.ctypes.data, 512, "f32", False),
        (result.ctypes.data, 512, "f32", True),
    }
    assert any("tg_executable_run" in frame or "libtegula" in frame for frame in launch["stack"])


def test_a_device_gives_every_kind_of_event(tmp_path):
    variables = {
        "TEGULA_TELEMETRY": 1,
        "TEGULA_TELEMETRY_LOG_PATH": tmp_path / "log",
        "TEGULA_CACHE_DIR": tmp_path / "cache",
    }
    run_script(
        "tegula.ops.gelu(np.ones(3 << 20, 'f'), device='opencl:0')", **devices.opencl(), **variables
    )
    kinds = {
        event["kind"] for event in read_lines(tmp_path / "log") if event["device"] == "opencl:0"
    }
    assert kinds == {"allocate", "free", "launch", "copy", "event", "compile"}


def test_a_full_buffer_drops_and_counts(log):
    telemetry.configure(log_path=log, buffer_size=1)
    for _ in range(2000):
        ops.softmax(X)
    telemetry.disable()
    health = telemetry.health()
    assert health["dropped"] > 0
    assert health["logged"] == len(read_lines(log)) == 2000 - health["dropped"]


def test_a_full_disk_or_a_pipe_that_no_one_reads_drops_and_counts(log):
    os.mkfifo(log)
    reader = os.open(log, os.O_RDONLY | os.O_NONBLOCK)
    for path in ("/dev/full", log):
        telemetry.configure(log_path=path)
        for _ in range(2000):
            np.testing.assert_array_equal(ops.softmax(X), X / 16)
        telemetry.disable()
        assert sum(telemetry.health().values()) == 2000
        assert telemetry.health()["dropped"] > 1000
    os.close(reader)


def test_a_file_that_fills_up_keeps_whole_lines_and_a_child_logs_its_own(tmp_path):
    source = """
        import os, resource
        if not (child := os.fork()):
            tegula.ops.softmax(X)
            raise SystemExit
        os.waitpid(child, 0)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        for _ in range(100):
            tegula.ops.softmax(X)
        tegula.telemetry.disable()
        print(tegula.telemetry.health()["logged"], os.getpid())
    """
    output = run_script(source, TEGULA_TELEMETRY=1, TEGULA_TELEMETRY_LOG_PATH=tmp_path / "log")
    logged, parent = map(int, output.stdout.split())
    events = read_lines(tmp_path / "log")
    assert sum(event["process"] == parent for event in events) == logged < 100
    assert [event["kind"] for event in events if event["process"] != parent] == ["launch"]


def test_wrong_options_change_nothing(log):
    telemetry.configure(log_path=log)
    with pytest.raises(ValueError, match="buffer_size"):
        telemetry.configure(log_path=log, buffer_size=0)
    with pytest.raises(OSError, match="log_path"):
        telemetry.configure(log_path=log / "below")
    assert telemetry.is_enabled()


def test_a_trace_and_an_explanation_outlast_an_exit(tmp_path):
    (tmp_path / "script.py").write_text(CALL + "import sys; sys.exit(int(sys.argv[2]))")
    done = run_command("run", "--trace", "out.json", "script.py", "--trace", "3", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    [launch] = [event for event in events if event.get("cat") == "launch"]
    assert (launch["ph"], launch["args"]["bytes"], launch["dur"] > 0) == ("X", 1024, True)
    assert "1 launches took" in run_command("explain", "script.py", "-", "0", cwd=tmp_path).stdout
    refused = run_command("run", "--trace", "no/such.json", "script.py", cwd=tmp_path)
    assert (refused.returncode, "no/such.json" in refused.stderr) == (2, True)


def test_dumps_follow_the_switch(tmp_path):
    tegula.set_dump_dir(tmp_path / "a" / "b")
    ops.softmax(np.ones((2, 977), np.float16))
    tegula.set_dump_dir(None)
    files = sorted((tmp_path / "a" / "b").iterdir())
    ops.gelu(np.ones((2, 977), np.float16))
    assert sorted((tmp_path / "a" / "b").iterdir()) == files
    texts = {file.name.partition(".")[2]: file.read_text() for file in files}
    assert "reduce max" in texts["6-lower.txt"]
    assert "f16[" in texts["0-built.txt"]
    assert texts["tile"].startswith("tegula tile 1")
    assert "tegula_kernel" in texts["c"]


def test_the_cache_is_shown_and_cleared_of_its_own_files(tmp_path):
    run_script("", TEGULA_CACHE_DIR=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    environment = os.environ | {"TEGULA_CACHE_DIR": str(tmp_path)}
    shown = json.loads(run_command("cache", "--json", env=environment).stdout)
    assert (shown["folder"], shown["files"]) == (str(tmp_path), len(os.listdir(tmp_path)) - 1)
    assert (
        f"Removed {shown['files']} files" in run_command("cache", "clear", env=environment).stdout
    )
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.parametrize("reader", ["terminal", "notebook", "pipe"])
def test_a_slow_compiler_shows_progress_to_people(tmp_path, reader):
    slow = tmp_path / "cc"
    slow.write_text(f'#!/bin/sh\nsleep 2.3\nexec {shutil.which("cc")} "$@"\n')
    slow.chmod(0o755)
    ours, theirs = pty.openpty() if reader == "terminal" else os.pipe()
    source = "import sys; sys.modules['ipykernel'] = sys\n" * (reader == "notebook") + CALL
    environment = os.environ | {"TEGULA_CC": str(slow), "TEGULA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", source], stderr=theirs, env=environment, check=True)
    os.write(theirs, b"end")
    said = b""
    while not said.endswith(b"end"):
        said += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert said.startswith(b"\rtegula: compiling kernels, 0 of ") == (reader != "pipe")
    assert said.endswith(b"end" if reader == "pipe" else b" \rend")
