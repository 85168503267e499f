"""The benchmark's method and arithmetic. Nothing here depends on how long anything takes."""

import json
import os
from contextlib import closing

import numpy as np
import pytest

from bench import __main__ as command
from bench import contestants, report
from bench.contest import Contest, check_step
from bench.environments import ContestantError
from bench.process import Process
from bench.workloads import Files, relative_error


class Scripted:
    """Stands for a Process: gives a set output, then set times until they run out."""

    def __init__(self, output, times, turns=None):
        self.output, self.times, self.turns = np.array(output), list(times), turns
        self.closed = False

    def start(self, batch):
        return {"version": "scripted", "first_call_seconds": 1.0}, {"output": self.output}

    def ask(self, method, *arguments):
        if method == "peak_memory":
            return 2**20
        if not self.times:
            raise ContestantError("crashed")
        if self.turns is not None:
            self.turns.append(self)
        return self.times.pop(0)

    def close(self):
        self.closed = True


def hold(rounds, **processes):
    with closing(Contest(1)) as contest:
        for name, process in processes.items():
            contest.enter(name, lambda process=process: process)
        contest.take_turns(rounds)
    assert all(process.closed for process in processes.values())
    return contest.entries


@pytest.fixture
def files(tmp_path):
    """The matmul workload's, which NumPy runs without TensorFlow."""
    files = Files(tmp_path, "matmul")
    files.inputs.parent.mkdir()
    np.savez(files.inputs, *np.random.default_rng(0).random((2, 1024, 1024), np.float32))
    np.savez(files.weights)
    return files


def test_relative_error():
    expected = np.array([3.0, 4.0])
    assert relative_error(np.array([3.0, 4.5]), expected) == pytest.approx(0.1)
    assert relative_error(np.array([3.0, np.nan]), expected) == np.inf
    assert relative_error(expected[np.newaxis], expected) == np.inf
    assert relative_error(np.zeros(2), np.zeros(2)) == np.inf


def test_a_wrong_answer_or_a_crash_has_no_speed():
    entries = hold(
        2,
        no_onednn=Scripted([np.nan], [1, 1]),
        default=Scripted([1.0], [2, 2]),
        zentf=Scripted([1.0], [1]),
        tegula=Scripted([1.001], [1, 1]),
    )
    assert [name for name in entries if "seconds" in entries[name]] == ["default"]
    text = report.notes({"ranker": {"entries": entries}})
    assert "ranker zentf: crashed" in text
    assert "ranker tegula: wrong answer" in text


STEP = {
    "loss": 2.0,
    "momentum large": 100.0,
    "momentum usual": 1.0,
    "momentum small": 0.1,
    "momentum rounding": 1e-7,
    "weight usual": 1e-3,
}


@pytest.mark.parametrize(
    ("name", "factor", "is_right"),
    [
        ("loss", 1.001, False),
        ("momentum small", 1.05, False),
        ("momentum small", 1.001, True),
        ("momentum rounding", -1, True),
        ("momentum rounding", 1e5, False),
        ("weight usual", 0, False),
        ("weight usual", np.nan, False),
    ],
)
def test_each_variable_of_a_training_step_is_checked_apart(name, factor, is_right):
    expected = {key: np.full(3, value) for key, value in STEP.items()}
    actual = expected | {name: expected[name] * factor}
    if is_right:
        assert 0 < check_step(actual, expected) < 1e-2
    else:
        with pytest.raises(ContestantError, match=name):
            check_step(actual, expected)


@pytest.mark.parametrize(
    ("seconds", "peak_bytes", "cells"),
    [(2, 125, ["1.50 met", "1.00 met"]), (2.5, 150, ["1.20 missed", "1.20 missed"])],
)
def test_training_is_held_to_its_targets(seconds, peak_bytes, cells):
    times = {"default": 4, "xla": 3, "tegula": seconds}
    entries = hold(1, **{name: Scripted([1.0], [time]) for name, time in times.items()})
    entries["default"]["peak_bytes"], entries["tegula"]["peak_bytes"] = 100, peak_bytes
    record = {"entries": entries, "peak_gflops": [100], "flops": 1e11, "state_bytes": 25}
    row = report.training({"train_convnet": record}).strip().splitlines()[-1]
    found = [cell.strip() for cell in row.split("|")]
    assert (found[2:4], found[6]) == (cells, f"{1 / seconds:.0%}")


def test_each_round_starts_with_the_next_contestant():
    turns = []
    a, b, c = (Scripted([1.0], [1, 1], turns) for _ in range(3))
    hold(2, default=a, xla=b, tegula=c)
    assert turns == [a, b, c, b, c, a]


def test_speedup_is_the_median_ratio_to_the_best_stock_setting():
    entries = hold(
        3,
        default=Scripted([1.0], [4, 40, 400]),
        xla=Scripted([1.0], [2, 30, 200]),
        openvino=Scripted([1.0], [1, 1, 1]),
        tegula=Scripted([1.0], [1, 10, 100]),
    )
    assert report.speedup(entries, "tegula") == 2  # The medians' ratio is 3.


@pytest.mark.parametrize(("second_times", "mean"), [([1], "4.00"), ([], "-")])
def test_geometric_mean_covers_every_workload(second_times, mean):
    def record(stock_seconds, times):
        entries = hold(1, default=Scripted([1.0], [stock_seconds]), tegula=Scripted([1.0], times))
        return {"entries": entries, "peak_gflops": [100]}

    text = report.inference({"resnet50": record(2, [1]), "ranker": record(8, second_times)})
    (row,) = (line for line in text.splitlines() if "Geometric mean" in line)
    assert row.split("|")[-2].strip() == mean


@pytest.mark.parametrize(("torch_times", "mean"), [([8], "4.00"), ([], "-")])
def test_kernels_are_compared_with_the_faster_peer(torch_times, mean):
    def record(jax_times, torch_times):
        times = {"jax": jax_times, "torch": torch_times, "tegula": [1]}
        return {"entries": hold(1, **{name: Scripted([1.0], t) for name, t in times.items()})}

    text = report.pallas({"softmax": record([2], [3]), "gmm": record([9], torch_times)})
    (row,) = (line for line in text.splitlines() if "Geometric mean" in line)
    assert row.split("|")[-2].strip() == mean


def timed(**seconds):
    return {"entries": hold(1, **{name: Scripted([1.0], [t]) for name, t in seconds.items()})}


def test_local_attention_has_its_own_target_and_stays_out_of_the_mean():
    records = {
        "op_matmul": timed(jax=1.8, torch=3, tegula=2),
        "op_gmm": timed(jax=9, torch=2.5, tegula=1),
        "op_local": timed(jax=5, torch=30, tegula=1),
    }
    text = report.ops(records)
    assert "0.90 (at least 0.95: missed)" in text
    assert "30.00 (at least 20: met)" in text
    assert "without op_local: 1.50 (at least 1.4: met)" in text


def test_inductor_has_one_peer_for_each_size():
    record = timed(eager=1, cpp=1, pallas=24, tegula=2)
    text = report.inductor({"small_softmax_graph": record, "large_softmax_graph": record})
    assert "12.00 (at least 10: met)" in text
    assert "0.50 (at least 0.667: missed)" in text


@pytest.mark.parametrize(
    ("name", "status"), [("tegula", 1), ("tegula, empty cache", 1), ("static", 1), ("torch", 0)]
)
def test_only_a_failure_of_tegula_fails_the_run(name, status, monkeypatch):
    records = {"gmm": {"entries": {name: {"failure": "crashed"}}}}
    monkeypatch.setattr(command, "run_suite", lambda *_: records)
    assert command.main(["--suites", "pallas"]) == status


def test_a_process_is_stopped_while_it_waits(files):
    with closing(Process(files, "numpy", 1024)) as process:
        output = process.start(1024)[1]["output"]
        assert os.WIFSTOPPED(os.waitpid(process.child.pid, os.WUNTRACED)[1])
        assert process.ask("peak_memory") > output.nbytes
    assert relative_error(output, np.matmul(*files.load_inputs(1024))) < 1e-6


def test_a_process_that_fails_gives_the_cause(files):
    files.inputs.unlink()
    with (
        closing(Process(files, "numpy", 1024)) as process,
        pytest.raises(ContestantError, match="FileNotFoundError"),
    ):
        process.start(1024)


@pytest.mark.full
def test_a_run_reports_a_peer_that_cannot_be_installed_and_resumes(files, monkeypatch, capsys):
    monkeypatch.setitem(contestants.ENVIRONMENTS, "openvino", ("--no-index", "openvino"))
    monkeypatch.setattr("bench.contest.ROUND_SECONDS", 0)
    path = files.folder / "results.json"

    def run(*names):
        options = ["--folder", str(files.folder), "--json", str(path), "--resume"]
        command.main([*options, "--suites", "matmul", "--contestants", *names])
        return json.loads(path.read_text())["matmul"]["matmul"]

    first = run("numpy", "openvino")
    assert "Failed: matmul openvino: installing openvino" in capsys.readouterr().out
    assert len(first["entries"]["numpy"]["seconds"]) == len(first["peak_gflops"]) == 7
    second = run("numpy")
    assert list(second["entries"]) == ["numpy"]
    assert run("numpy") == second


@pytest.mark.parametrize("arguments", ["--rounds 3", "--resume", "--workloads vgg16"])
def test_options_that_make_no_sense_are_refused(arguments):
    with pytest.raises(SystemExit):
        command.parse(arguments.split())
