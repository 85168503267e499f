"""What each suite measures of one workload. The result is a record, ready for JSON."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench import environments, report, workloads
from bench.contest import Contest, Entry, check_step
from bench.contestants import (
    CONTESTANTS,
    INDUCTOR_CONTESTANTS,
    KERNEL_CONTESTANTS,
    OPS_CONTESTANTS,
    RUNTIMES,
    TRAINING_CONTESTANTS,
)
from bench.environments import ContestantError
from bench.peak import Peak
from bench.process import Process
from bench.report import Record
from bench.workloads import Files, Kernel, Workload

STARTS = 3
LARGEST_BATCH = 33
COMPARED_BATCHES = (1, 8)


@dataclass(frozen=True)
class Job:
    workload: Workload | Kernel
    files: Files
    contestants: list[str]
    rounds: int


def _enter_all(contest: Contest, job: Job) -> None:
    for name in job.contestants:
        contest.enter(name, partial(Process, job.files, name, contest.batch))


def _speed(job: Job) -> Record:
    peak = Peak(job.files.folder)
    with closing(Contest(job.workload.batch)) as contest:
        _enter_all(contest, job)
        contest.take_turns(job.rounds, peak.sample)
    return {"entries": contest.entries, "peak_gflops": peak.samples}


def _training(job: Job) -> Record:
    peak, sizes = Peak(job.files.folder), {}
    with closing(Contest(job.workload.batch, check_step)) as contest:
        _enter_all(contest, job)
        contest.take_turns(job.rounds, peak.sample)
        for name in list(contest.running)[:1]:
            with contest.attempt(name):
                sizes = contest.running[name].ask("training_sizes")
    return {"entries": contest.entries, "peak_gflops": peak.samples, **sizes}


def _generality(job: Job) -> Record:
    with closing(Contest(job.workload.batch)) as contest:
        _enter_all(contest, job)
        contest.take_turns(job.rounds)
        if "tegula" in contest.running:
            with contest.attempt("tegula") as entry:
                entry.update(contest.running["tegula"].ask("count_flops", contest.batch))
    return {"entries": contest.entries}


def _first_calls(job: Job) -> dict[str, Entry]:
    """Each process runs alone, and for one round, so that its memory has settled."""
    with tempfile.TemporaryDirectory() as cache, closing(Contest(job.workload.batch)) as contest:
        for name in job.contestants:
            labels = ["tegula, empty cache", "tegula, warm cache"] if name == "tegula" else [name]
            for label in labels:
                contest.enter(label, partial(Process, job.files, name, contest.batch, Path(cache)))
                contest.take_turns(1)
                contest.dismiss(label)
    return contest.entries


def _compiling_batches(job: Job, cache: Path) -> Entry:
    try:
        with closing(Process(job.files, "tegula", None, cache)) as process:
            return {"batches": process.ask("compiling_batches", LARGEST_BATCH)}
    except ContestantError as error:
        return {"failure": str(error)}


def _unknown_against_static(job: Job, cache: Path, batch: int) -> dict[str, Entry]:
    with closing(Contest(batch)) as contest:
        contest.enter("static", partial(Process, job.files, "tegula", batch, cache))
        contest.enter("unknown", partial(Process, job.files, "tegula", None, cache))
        contest.take_turns(job.rounds)
    return contest.entries


def _startup(job: Job) -> Record:
    environments.ensure_weights(job.files)
    record: Record = {
        "weight_bytes": job.files.weight_bytes(),
        "starts": [_first_calls(job) for _ in range(STARTS)],
    }
    if "tegula" in job.contestants:
        with tempfile.TemporaryDirectory() as cache:
            record["compiling"] = _compiling_batches(job, Path(cache))
            record["batches"] = {
                str(batch): _unknown_against_static(job, Path(cache), batch)
                for batch in COMPARED_BATCHES
            }
    return record


def _without_interpreter(job: Job) -> Job:
    return replace(job, contestants=[name for name in job.contestants if name != "interpreter"])


def _kernel_speed(job: Job) -> Record:
    """The interpreter can take ten seconds a call, so only its second call is timed."""
    with closing(Contest(job.workload.batch)) as contest:
        _enter_all(contest, _without_interpreter(job))
        contest.take_turns(job.rounds)
        if "interpreter" in job.contestants:
            contest.enter("interpreter", partial(Process, job.files, "interpreter", contest.batch))
    return {"entries": contest.entries}


def _kernel_startup(job: Job) -> Record:
    job = _without_interpreter(job)
    return {"starts": [_first_calls(job) for _ in range(STARTS)], **_kernel_speed(job)}


@dataclass(frozen=True)
class Suite:
    workloads: Mapping[str, Workload | Kernel]
    contestants: list[str]
    measure: Callable[[Job], Record]
    render: Callable[[dict[str, Record]], str]


_FRAMEWORKS = [name for name in CONTESTANTS if name != "numpy"]
_RACERS = [*RUNTIMES, "tegula"]

SUITES = {
    "inference": Suite(workloads.INFERENCE, _FRAMEWORKS, _speed, partial(report.lead, 1.15)),
    "batched": Suite(workloads.BATCHED, _RACERS, _speed, partial(report.lead, 1)),
    "applications": Suite(workloads.APPLICATIONS, _RACERS, _speed, partial(report.lead, 1)),
    "matmul": Suite(workloads.MATMUL, ["numpy", "default", "tegula"], _speed, report.matmul),
    "training": Suite(workloads.TRAINING, [*TRAINING_CONTESTANTS], _training, report.training),
    "overhead": Suite(workloads.OVERHEAD, ["default", "tegula"], _speed, report.overhead),
    "models": Suite(workloads.MODELS, ["default", "tegula"], _generality, report.models),
    "startup": Suite(workloads.STARTUP, ["default", "tegula"], _startup, report.startup),
    "pallas": Suite(workloads.PALLAS, [*KERNEL_CONTESTANTS], _kernel_speed, report.pallas),
    "ops": Suite(workloads.OPS, [*OPS_CONTESTANTS], _kernel_speed, report.ops),
    "inductor": Suite(workloads.INDUCTOR, [*INDUCTOR_CONTESTANTS], _kernel_speed, report.inductor),
    "pallas_startup": Suite(
        workloads.PALLAS_STARTUP, ["jax", "tegula"], _kernel_startup, report.pallas_startup
    ),
}
