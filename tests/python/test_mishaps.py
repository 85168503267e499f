"""Signals, forks, exits and bad disks end well. Each case is a process of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

PRELUDE = """
import os, signal, threading, numpy as np, tegula
from tegula import ops

def work(rows=3):
    before = tegula.stats()["launches"]
    assert np.allclose(ops.softmax(np.ones((rows, 64), np.float32)), 1 / 64)
    assert tegula.stats()["launches"] > before
"""
COUNTING = "work(); print(tegula.stats()['compiles'])"


class Machine:
    """A cache, a temporary folder, and a compiler that can be held up."""

    def __init__(self, folder):
        self.cache, self.temporary = folder / "the cache", folder / "the rest"
        self.arrived, self.released = folder / "arrived", folder / "released"
        self.slow_compiler = folder / "slow compiler"
        self.cache.mkdir(0o700)
        self.temporary.mkdir()
        wait = f"touch '{self.arrived}'; until [ -e '{self.released}' ]; do sleep 0.01; done"
        self.slow_compiler.write_text(f'#!/bin/sh\n{wait}\nexec cc "$@"\n')
        self.slow_compiler.chmod(0o700)
        self.processes = []

    def start(self, source, *, mounting="", **variables):
        """`mounting` is a shell command, whose mounts only this process sees."""
        prefix = ["unshare", "-rm", "sh", "-ec", f'{mounting}; exec "$@"', "sh"] if mounting else []
        variables |= {"TEGULA_CACHE_DIR": self.cache, "TMPDIR": self.temporary}
        process = subprocess.Popen(
            [*prefix, sys.executable, "-c", PRELUDE + textwrap.dedent(source)],
            env=os.environ | {"TEGULA_NUM_THREADS": "2"} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def start_compiling(self, source):
        self.arrived.unlink(missing_ok=True)
        process = self.start(source, TEGULA_CC=self.slow_compiler)
        while not self.arrived.exists():
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        return process

    def run(self, source, **options):
        return finish(self.start(source, **options))


def finish(process):
    output, errors = process.communicate(timeout=600)
    assert (process.returncode, errors) == (0, "")
    return output.strip()


@pytest.fixture
def machine(tmp_path):
    made = Machine(tmp_path)
    yield made
    made.released.touch()
    for process in made.processes:
        with process, contextlib.suppress(ProcessLookupError):
            process.kill()


@pytest.fixture
def may_mount(tmp_path):
    command = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path]
    if subprocess.run(command, capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not have mounts of its own")


def test_what_a_killed_process_leaves_is_swept_and_nothing_else(machine):
    killed = machine.start_compiling(COUNTING)
    (abandoned,) = machine.temporary.iterdir()
    living = machine.start_compiling(COUNTING)
    (machine.temporary / "tegula-master").mkdir()
    killed.kill()
    killed.wait()
    before = set(machine.temporary.iterdir())
    for folder in before:
        os.utime(folder, (0, 0))

    assert machine.run(COUNTING) == "1"
    assert set(machine.temporary.iterdir()) == before - {abandoned}
    machine.released.touch()
    assert finish(living) == "1"
    assert machine.run(COUNTING) == "0"


def test_an_interrupt_during_a_compile_is_raised_and_the_code_is_kept(machine):
    process = machine.start_compiling(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            work()
        except KeyboardInterrupt:
            {COUNTING}
    """)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
    machine.released.touch()
    assert finish(process) == "1"
    assert not any(machine.temporary.iterdir())


def test_an_interrupt_and_a_fork_after_use_and_an_exit_while_threads_work(machine):
    source = """
        def go_on(has_worked):
            while True:
                work(4096)
                has_worked.set()

        for _ in range(3):
            has_worked = threading.Event()
            threading.Thread(target=go_on, args=[has_worked], daemon=True).start()
            has_worked.wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.05, os.killpg, [0, signal.SIGINT]).start()
            go_on(has_worked)
        except KeyboardInterrupt:
            work(4096)

        for _ in range(5):
            if os.fork() == 0:
                work(4096)
                os._exit(7)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        print("done")
    """
    assert machine.run(source, PYTHONWARNINGS="ignore::DeprecationWarning") == "done"


def test_an_exit_does_not_wait_for_a_compile(machine):
    process = machine.start_compiling(f"""
        threading.Thread(target=work, daemon=True).start()
        while not os.path.exists({str(machine.arrived)!r}):
            os.sched_yield()
        print("done", flush=True)
    """)
    assert finish(process) == "done"


NOEXEC = 'mount --bind "${0}" "${0}"; mount -o remount,bind,noexec "${0}"'
FULL = 'mount -t tmpfs -o size=4k,mode=700 none "${0}"; head -c 4096 /dev/zero > "${0}/ballast"'


def mount(kind, *variables):
    return "; ".join(kind.replace("${0}", f"${name}") for name in variables)


@pytest.mark.usefixtures("may_mount")
def test_a_cache_that_may_hold_no_programs_is_filled_and_serves(machine):
    mounting = mount(NOEXEC, "TEGULA_CACHE_DIR", "TMPDIR")
    assert machine.run(COUNTING, mounting=mounting) == "1"
    assert machine.run(COUNTING, mounting=mounting, TEGULA_CC="absent") == "0"


@pytest.mark.usefixtures("may_mount")
def test_full_folders_give_way(machine):
    source = f"{COUNTING}; assert os.listdir(os.environ['TEGULA_CACHE_DIR']) == ['ballast']"
    assert machine.run(source, mounting=mount(FULL, "TEGULA_CACHE_DIR", "TMPDIR")) == "1"


@pytest.mark.usefixtures("may_mount")
def test_with_every_disk_full_the_error_says_so_until_there_is_room(machine):
    # The last mount hides /tmp, where Python and Tegula may be, so it comes once they are loaded.
    source = """
        ops.softmax
        assert os.system("mount -t tmpfs -o size=16k none /tmp") == 0
        try:
            work()
        except RuntimeError as error:
            print(error)
        assert os.system("mount -o remount,size=64m /tmp") == 0
        work()
    """
    output = machine.run(source, mounting=mount(FULL, "TEGULA_CACHE_DIR", "TMPDIR"))
    assert "No space left on device; make room there or set TMPDIR" in output
