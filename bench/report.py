"""Turns each suite's records, by workload, into Markdown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import geometric_mean, median
from typing import Any

from bench.contest import Entry, ratio
from bench.contestants import CONTESTANTS, NAMES, RUNTIMES
from bench.workloads import MATMUL

Record = dict[str, Any]
Entries = dict[str, Entry]

MIB = 2**20

TRAINING_TARGET = 1.5  # Times the speed of the best stock setting.
OP_TARGET = 0.95  # These two, times that of the faster of JAX and PyTorch.
OPS_MEAN_TARGET = 1.4
INDUCTOR_TARGETS = {"small": ("pallas", 10), "large": ("cpp", 1 / 1.5)}
LOCAL_TARGET = 20.0  # Times that of PyTorch with the same mask.


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    text = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
    return f"{title}\n\n{text}\n\n"


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _entries(value: Any, path: str = "") -> Iterator[tuple[str, Entry]]:
    """Every entry in nested records, with the names that lead to it."""
    if isinstance(value, list):
        for item in value:
            yield from _entries(item, path)
    elif isinstance(value, dict) and value.keys() & {"failure", "version"}:
        yield path.strip(), value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _entries(item, path if name == "entries" else f"{path} {name}")


def failures(records: dict[str, Record]) -> list[str]:
    failed = (f"{path}: {e['failure']}" for path, e in _entries(records) if "failure" in e)
    return list(dict.fromkeys(failed))


def has_tegula_failed(records: dict[str, Record]) -> bool:
    """Whatever is not named after a peer, such as `static`, is Tegula in some setting."""
    peers = set(NAMES) - {"tegula"}
    return any("failure" in e and path.split()[-1] not in peers for path, e in _entries(records))


def notes(records: dict[str, Record]) -> str:
    versions = sorted({entry["version"] for _, entry in _entries(records) if "version" in entry})
    lines = [f"- Ran: {'; '.join(versions) or 'nothing'}."]
    return "\n".join(lines + [f"- Failed: {text}" for text in failures(records)]) + "\n"


def time_ratio(entries: Entries, name: str, other: str) -> float | None:
    """One contestant's time over another's, if both were timed."""
    ours, theirs = (entries.get(key, {}).get("seconds") for key in (name, other))
    return ratio(ours, theirs) if ours and theirs else None


def speedup(entries: Entries, name: str) -> float | None:
    """How many times faster a contestant is than the stock setting that does best against it."""
    ratios = (time_ratio(entries, other, name) for other in entries if CONTESTANTS[other].stock)
    return min(filter(None, ratios), default=None)


def _milliseconds(entries: Entries, name: str) -> str:
    entry = entries.get(name, {})
    if "failure" in entry:
        return "failed"
    return f"{1e3 * median(entry['seconds']):.2f}" if entry else "-"


def _field(entries: Entries, name: str, key: str, form: str, unit: float = 1) -> str:
    value = entries.get(name, {}).get(key)
    return _cell(None if value is None else value / unit, form)


def _names(records: dict[str, Record]) -> list[str]:
    return [name for name in CONTESTANTS if any(name in r["entries"] for r in records.values())]


def _mean(values: list[float | None]) -> float | None:
    """A mean that left out a failure would flatter."""
    return geometric_mean(filter(None, values)) if all(values) else None


def inference(records: dict[str, Record], unit: str = "call") -> str:
    names = _names(records)
    header = ["Workload", *names]
    runs = {workload: record["entries"] for workload, record in records.items()}

    def fields(title: str, key: str, form: str, unit: float = 1) -> str:
        rows = ([w, *(_field(runs[w], name, key, form, unit) for name in names)] for w in runs)
        return _table(title, header, rows)

    times = [
        [w, *(_milliseconds(runs[w], name) for name in names), f"{median(r['peak_gflops']):.0f}"]
        for w, r in records.items()
    ]
    speedups = {w: [speedup(runs[w], name) for name in names] for w in runs}
    speedups["Geometric mean"] = [_mean(list(c)) for c in zip(*speedups.values(), strict=True)]
    rows = ([w, *(_cell(value, ".2f") for value in row)] for w, row in speedups.items())
    has_stock = any(CONTESTANTS[name].stock for name in names)
    return (
        _table(f"Milliseconds a {unit}:", [*header, "Peak GFLOP/s"], times)
        + (_table("Speed over the best stock setting:", header, rows) if has_stock else "")
        + fields("Relative L2 error against the first contestant:", "error", ".0e")
        + fields("Seconds of the first call:", "first_call_seconds", ".1f")
        + fields("Peak memory in MiB:", "peak_bytes", ".0f", MIB)
    )


def _verdict(value: float | None, is_met: Callable[[float], bool]) -> str:
    return "-" if value is None else ("met" if is_met(value) else "missed")


def _against_target(speed: float | None, least: float) -> str:
    return f"{_cell(speed, '.2f')} (at least {least:.3g}: {_verdict(speed, lambda x: x >= least)})"


def _over_runtimes(entries: Entries) -> float | None:
    return min(filter(None, (time_ratio(entries, n, "tegula") for n in RUNTIMES)), default=None)


def _share_of_peak(record: Record, flops: float | None) -> float | None:
    times = record["entries"].get("tegula", {}).get("seconds")
    if not (flops and times):
        return None
    return ratio([1e-9 * flops / seconds for seconds in times], record["peak_gflops"])


def lead(target: float, records: dict[str, Record]) -> str:
    """Inference, and Tegula against the fastest runtime. `target` is for the geometric mean."""
    speeds = {workload: _over_runtimes(record["entries"]) for workload, record in records.items()}
    rows = []
    for workload, record in records.items():
        flops = record["entries"].get("tegula", {}).get("product_flops")
        share = _share_of_peak(record, flops)
        rows.append([workload, _cell(speeds[workload], ".2f"), _cell(share, ".0%")])
    rows.append(["Geometric mean", _against_target(_mean([*speeds.values()]), target), "-"])
    header = ["Workload", "Speed over the fastest runtime", "Share of peak"]
    return inference(records) + _table("Tegula:", header, rows)


def _memory_over_allowance(record: Record) -> float | None:
    """Tegula may use what TensorFlow does as it comes, and a copy of the optimizer's state."""
    peaks = (record["entries"].get(name, {}).get("peak_bytes") for name in ("tegula", "default"))
    ours, stock = peaks
    state = record.get("state_bytes")
    return ours / (stock + state) if ours and stock and state else None


def _training_row(workload: str, record: Record) -> list[str]:
    entries, flops = record["entries"], record.get("flops")
    faster, memory = speedup(entries, "tegula"), _memory_over_allowance(record)
    return [
        workload,
        f"{_cell(faster, '.2f')} {_verdict(faster, lambda value: value >= TRAINING_TARGET)}",
        f"{_cell(memory, '.2f')} {_verdict(memory, lambda value: value <= 1)}",
        _cell(flops and record["state_bytes"] / MIB, ".0f"),
        _cell(flops and flops / 1e9, ".1f"),
        _cell(_share_of_peak(record, flops), ".0%"),
        *(_field(entries, "tegula", counter, ".0f") for counter in ("clusters", "launches")),
    ]


def training(records: dict[str, Record]) -> str:
    header = ["Workload", f"Speed (at least {TRAINING_TARGET})", "Memory (at most 1)", "State MiB"]
    header += ["GFLOP", "Share of peak", "Clusters", "Kernels"]
    title = "Tegula's step. Its memory is over `default`'s plus the optimizer's state:"
    rows = (_training_row(*item) for item in records.items())
    return inference(records, "step") + _table(title, header, rows)


def _overhead_row(workload: str, entries: Entries) -> list[str]:
    names = ("default", "tegula")
    times = (entries.get(name, {}).get("seconds") for name in names)
    return [
        workload,
        *(_cell(seconds and 1e6 * median(seconds), ".1f") for seconds in times),
        _cell(time_ratio(entries, "tegula", "default"), ".2f"),
        *(_field(entries, name, "first_call_seconds", ".2f") for name in names),
        _field(entries, "tegula", "clusters", ".0f"),
    ]


def overhead(records: dict[str, Record]) -> str:
    header = ["Workload", "default µs", "tegula µs", "Time over stock's (at most 1)"]
    header += ["default first s", "tegula first s", "Clusters"]
    rows = (_overhead_row(workload, record["entries"]) for workload, record in records.items())
    return _table("Where Tegula has little to gain:", header, rows)


def matmul(records: dict[str, Record]) -> str:
    entries, peaks = records["matmul"]["entries"], records["matmul"]["peak_gflops"]
    gflop = 2e-9 * MATMUL["matmul"].size ** 3
    rows = []
    for name, entry in entries.items():
        rates = [gflop / seconds for seconds in entry.get("seconds", ())]
        rate, share = (median(rates), ratio(rates, peaks)) if rates else (None, None)
        cells = [_cell(rate, ".0f"), _cell(share, ".0%")]
        against_numpy = _cell(time_ratio(entries, "numpy", name), ".2f")
        rows.append([name, _milliseconds(entries, name), *cells, against_numpy])
    header = ["Contestant", "ms", "GFLOP/s", "Share of peak", "Speed over NumPy"]
    return _table(f"The peak is {median(peaks):.0f} GFLOP/s.", header, rows)


def models(records: dict[str, Record]) -> str:
    names = _names(records)
    rows = []
    for workload, record in records.items():
        entries = record["entries"]
        faster = speedup(entries, "tegula")
        rows.append(
            [
                workload,
                *(_milliseconds(entries, name) for name in names),
                _cell(faster and 1 / faster, ".2f"),
                _field(entries, "tegula", "error", ".0e"),
                _field(entries, "tegula", "flops", ".2f", 1e9),
                _field(entries, "tegula", "share", ".1%"),
                _field(entries, "tegula", "share_by_counter", ".1%"),
            ]
        )
    header = ["Model", *(f"{name} ms" for name in names)]
    header += ["Time over stock's", "Error", "GFLOP", "Run by Tegula", "By its counter"]
    return _table("Tegula against stock TensorFlow:", header, rows)


def _start_rows(workload: str, record: Record) -> Iterator[list[str]]:
    starts = record["starts"]
    stock = None
    for name in starts[0]:
        if any("failure" in start[name] for start in starts):
            yield [workload, name, "failed", "-", "-", "-", "-"]
            continue
        seconds = median(start[name]["first_call_seconds"] for start in starts)
        memory = median(start[name]["peak_bytes"] for start in starts) / MIB
        if stock is None and name in CONTESTANTS and CONTESTANTS[name].stock:
            stock = seconds, memory
        yield [
            workload,
            name,
            f"{seconds:.1f}",
            _cell(seconds - stock[0] if stock else None, "+.1f"),
            f"{memory:.0f}",
            _cell(memory - stock[1] if stock else None, "+.0f"),
            f"{record['weight_bytes'] / MIB:.0f}",
        ]


def _unknown_batch_rows(workload: str, record: Record) -> Iterator[list[str]]:
    compiling = str(record["compiling"].get("batches", "failed"))
    for batch, entries in record["batches"].items():
        times = [_milliseconds(entries, name) for name in ("static", "unknown")]
        slower = _cell(time_ratio(entries, "unknown", "static"), ".2f")
        yield [workload, compiling, batch, *times, slower]


def startup(records: dict[str, Record]) -> str:
    header = ["Model", "Contestant", "First call s", "Over stock's"]
    header += ["Peak MiB", "Over stock's", "Weights MiB"]
    rows = [row for item in records.items() for row in _start_rows(*item)]
    text = _table("A new process:", header, rows)

    header = ["Model", "Batch sizes that compile", "Batch", "Static ms", "Unknown ms", "Ratio"]
    rows = [row for w, r in records.items() if "batches" in r for row in _unknown_batch_rows(w, r)]
    return text + (_table("Tegula with an unknown batch size:", header, rows) if rows else "")


def _kernel_speedup(entries: Entries) -> float | None:
    """Over the faster peer. A peer that is missing might have been the faster."""
    ratios = [time_ratio(entries, peer, "tegula") for peer in ("jax", "torch")]
    return min(filter(None, ratios)) if all(ratios) else None


def _interpreter_milliseconds(entries: Entries) -> str:
    if "failure" in entries.get("interpreter", {}):
        return "failed"
    return _field(entries, "interpreter", "second_call_seconds", ".0f", 1e-3)


def pallas(records: dict[str, Record]) -> str:
    runs = {workload: record["entries"] for workload, record in records.items()}
    speedups = {
        w: [time_ratio(e, "jax", "tegula"), time_ratio(e, "torch", "tegula"), _kernel_speedup(e)]
        for w, e in runs.items()
    }
    speedups["Geometric mean"] = [_mean(list(c)) for c in zip(*speedups.values(), strict=True)]
    timed = ["jax", "torch", "tegula"]
    times = (
        [w, *(_milliseconds(e, name) for name in timed), _interpreter_milliseconds(e)]
        for w, e in runs.items()
    )
    facts = (
        [w, _field(e, "tegula", "error", ".0e"), _field(e, "tegula", "first_call_seconds", ".2f")]
        for w, e in runs.items()
    )
    return (
        _table("Milliseconds a call:", ["Workload", *timed, "interpreter"], times)
        + _table(
            "Tegula's speed over:",
            ["Workload", "jax", "torch", "The faster"],
            ([w, *(_cell(value, ".2f") for value in row)] for w, row in speedups.items()),
        )
        + _table("Tegula's answers:", ["Workload", "Relative L2 error", "First call s"], facts)
    )


def ops(records: dict[str, Record]) -> str:
    names = ["jax", "torch", "tegula"]
    rows, speeds = [], []
    for workload, record in records.items():
        entries = record["entries"]
        if workload == "op_local":
            speed, least = time_ratio(entries, "torch", "tegula"), LOCAL_TARGET
        else:
            speed, least = _kernel_speedup(entries), OP_TARGET
            speeds.append(speed)
        rows.append(
            [
                workload,
                *(_milliseconds(entries, name) for name in names),
                _against_target(speed, least),
                _field(entries, "tegula", "error", ".0e"),
                _field(entries, "tegula", "first_call_seconds", ".2f"),
            ]
        )
    header = ["Workload", *(f"{name} ms" for name in names), "Speed", "Error", "First call s"]
    title = "Tegula's speed is over the faster peer's, but for op_local over PyTorch's:"
    mean = _against_target(_mean(speeds) if speeds else None, OPS_MEAN_TARGET)
    return _table(title, header, rows) + f"Geometric mean without op_local: {mean}.\n\n"


def inductor(records: dict[str, Record]) -> str:
    names = ["eager", "cpp", "pallas", "tegula"]
    rows = []
    for workload, record in records.items():
        entries = record["entries"]
        peer, least = INDUCTOR_TARGETS[workload.partition("_")[0]]
        rows.append(
            [
                workload,
                *(_milliseconds(entries, name) for name in names),
                _against_target(time_ratio(entries, peer, "tegula"), least),
                _field(entries, "tegula", "error", ".0e"),
            ]
        )
    header = ["Workload", *(f"{name} ms" for name in names), "Speed", "Error"]
    title = "Tegula's speed is over that of pallas for small tensors, and of cpp for large ones:"
    return _table(title, header, rows)


def _first_call_seconds(starts: list[Entries], name: str) -> str:
    if any("failure" in start[name] for start in starts):
        return "failed"
    total = median(start[name]["first_call_seconds"] for start in starts)
    importing = median(start[name]["extra_start_seconds"] for start in starts)
    return f"{total - importing:.2f}" + (f" + {importing:.2f}" if importing else "")


def pallas_startup(records: dict[str, Record]) -> str:
    names = list(next(iter(records.values()))["starts"][0])
    rows = ([w, *(_first_call_seconds(r["starts"], n) for n in names)] for w, r in records.items())
    title = "Seconds of the first call in a new process, + those of `import tegula.jax`:"
    text = _table(title, ["Workload", *names], rows)

    entries = records.get("small_add", {}).get("entries", {})
    plain, ours = (entries.get(name, {}).get("seconds") for name in ("jax", "tegula"))
    if plain and ours:
        more = median(a - b for a, b in zip(ours, plain, strict=True))
        row = [f"{1e6 * median(plain):.1f}", f"{1e6 * median(ours):.1f}", f"{1e6 * more:+.1f}"]
        text += _table("Microseconds a call of small_add:", ["jnp.add", "tegula", "More"], [row])
    return text
