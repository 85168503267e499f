"""`tegula devices` and `tegula cache`."""

import json
from collections.abc import Sequence
from typing import Any

import tegula
from tegula import _native, discovery


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(format_table(header, rows))


def _size(count: int | None) -> str:
    if not count:
        return "-"
    power = min(3, (count.bit_length() - 1) // 10)
    return f"{round(count / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _runs(items: Sequence[int | str]) -> str:
    """Like 0-3,7."""
    runs: list[list[str]] = []
    for item in map(str, items):
        if runs and item.isdigit() and runs[-1][-1] == str(int(item) - 1):
            runs[-1][1:] = [item]
        else:
            runs.append([item])
    return ",".join("-".join(run) for run in runs) or "-"


def _label(accelerator: discovery.Accelerator) -> str:
    return f"{accelerator.family}:{accelerator.position}"


def _state(accelerator: discovery.Accelerator) -> str:
    if accelerator.visible and accelerator.visible_ids != accelerator.ids:
        return f"only {_runs(accelerator.visible_ids)}"
    return "yes" if accelerator.visible else "hidden" if accelerator.usable else "no"


def _print_host(host: discovery.Host) -> None:
    quota = f" (the quota is {host.cpu_quota})" if host.cpu_quota else ""
    print(f"cpu:0  {host.name}: {host.cpus} CPUs{quota}, {_size(host.memory_bytes)}")
    caches = ", ".join(map(_size, host.cache_bytes))
    print(f"       {' '.join(host.instruction_sets)}; caches {caches}\n")


def _print_accelerators(found: Sequence[discovery.Accelerator]) -> None:
    rows = [
        [
            _label(each),
            each.name,
            _size(each.memory_bytes),
            each.bus_address or "-",
            "-" if each.numa_node is None else str(each.numa_node),
            _runs(each.links),
            _state(each),
            _runs(each.ids),
        ]
        for each in found
    ]
    print_table(["ACCELERATOR", "NAME", "MEMORY", "BUS", "NUMA", "LINKS", "USABLE", "IDS"], rows)
    remarks: dict[tuple[str, str], list[int]] = {}
    for each in found:
        for remark in filter(None, (each.reason, each.notes)):
            remarks.setdefault((each.family, remark), []).append(each.position)
    print()
    for (family, remark), positions in remarks.items():
        print(f"{family}:{_runs(positions)}: {remark}")


def print_hardware(*, as_json: bool) -> None:
    host, found = discovery.host(), discovery.accelerators()
    if as_json:
        entries: list[dict[str, Any]] = [{"id": "cpu:0", "driver": "cpu", **host._asdict()}]
        for each in found:
            state = {"usable": each.usable, "visible": each.visible}
            entries.append({"id": _label(each), "driver": None, **each._asdict(), **state})
        print(json.dumps(entries, indent=2))
        return
    _print_host(host)
    if found:
        _print_accelerators(found)
    else:
        print("No accelerator was found.")
    print("`tegula devices --drivers` starts Tegula's drivers, and lists what they can run on.")


def print_drivers(*, as_json: bool) -> None:
    devices = tegula.devices()
    if as_json:
        print(json.dumps([vars(device) for device in devices], indent=2))
        return
    rows = [[each.id, each.driver, _size(each.memory_bytes), each.name] for each in devices]
    print_table(["ID", "DRIVER", "MEMORY", "NAME"], rows)


def print_resources() -> None:
    from tegula import ray

    print(json.dumps(ray.resources()))


def print_cache(*, clears: bool, as_json: bool) -> None:
    _, earlier_files, earlier_size, _ = _native.measure_cache(False)
    folder, files, size, limit = _native.measure_cache(clears)
    if as_json:
        print(json.dumps({"folder": folder, "files": files, "bytes": size, "limit_bytes": limit}))
        return
    if clears:
        print(f"Removed {earlier_files - files} files ({earlier_size - size >> 10} KiB).")
    print(f"{folder or 'No folder'}: {files} files, {size >> 10} KiB of at most {_size(limit)}")
