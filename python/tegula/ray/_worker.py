"""What runs in Ray's workers."""

import os
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

from tegula import _native, _run, discovery

RESOURCE_PREFIX = "tegula_"
NEXT_HOOK = "TEGULA_RAY_NEXT_HOOK"

# Ray keeps a pool of workers for each set of variables, so these get none that has served others.
# The second keeps older releases from hiding all devices from a task without Ray's own resources.
VARIABLES = {"TEGULA_RAY_LEASES": "1", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}

_PATIENT_SECONDS = 60

leases: dict[str, list[str]] = {}
_ledgers: list[int] = []


def set_up() -> None:
    _run.follow_imports()
    if name := os.environ.get(NEXT_HOOK):
        pkgutil.resolve_name(name)()


def _open_ledger(node: str, family: str) -> int:
    """The file stays open, since closing it would end the lease."""
    path = Path(tempfile.gettempdir(), f"tegula-ray-{node}-{family}")
    _ledgers.append(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600))
    return _ledgers[-1]


def _wait_for(family: str, count: int, ledger: int) -> list[str]:
    """Ray counts devices as free a moment before their process ends, and does not see gaps."""
    warning_time = time.monotonic() + _PATIENT_SECONDS
    while not (ids := _native.lease(family, count, ledger)):
        if time.monotonic() > warning_time:
            warning_time = float("inf")
            print(f"tegula: still waiting for {count} adjacent of {family}", file=sys.stderr)
    return ids


def take_devices() -> None:
    import ray

    if leases or not ray.is_initialized():
        return
    context = ray.get_runtime_context()
    if context.worker.mode != ray.WORKER_MODE or not context.get_task_id():
        return
    assigned = context.get_assigned_resources()
    for family in discovery.FAMILIES:
        if count := round(assigned.get(RESOURCE_PREFIX + family, 0)):
            leases[family] = _wait_for(family, count, _open_ledger(context.get_node_id(), family))
    if not leases:
        return
    others: dict[str, list[str]] = {
        each.family: [] for each in discovery.accelerators() if each.visible
    }
    for family, ids in (others | leases).items():
        discovery.manager(family).set_current_process_visible_accelerator_ids(ids)
    managers = [discovery.manager(family) for family in leases]
    gpus = [each for each in managers if each.get_resource_name() == "GPU"]
    # Under a NOSET variable all GPUs stay visible, and the program chooses by `device_ids`.
    if any(x.get_current_process_visible_accelerator_ids() == leases[x.family] for x in gpus):
        os.environ.setdefault("TEGULA_DEVICES", "gpu")


def require_devices(family: str) -> None:
    take_devices()
    if family not in leases:
        raise ValueError(
            f"Ray has assigned no {RESOURCE_PREFIX}{family}: options(resources=...) replaces all"
            " resources, so name that one there too"
        )


def give_back() -> None:
    """A task's process lives on while it owns an object, though Ray counts its devices as free."""
    while _ledgers:
        os.close(_ledgers.pop())
