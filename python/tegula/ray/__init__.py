"""Tegula on Ray: resources for a node, workers with Tegula on, and devices for tasks and actors."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tegula import discovery
from tegula.ray import _worker

__all__ = ["device_ids", "remote", "resources", "runtime_env"]

# What `ray.init` turns `worker_process_setup_hook` into. An actor's or a task's would be ignored.
_HOOK_VARIABLE = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"


def resources() -> dict[str, float]:
    """What this node offers, for `ray.init(resources=...)`: "tegula_neuron" and its kin.

    Each counts the ids that are visible to this process.
    """
    counts: dict[str, float] = {}
    for each in discovery.accelerators():
        if each.visible:
            name = _worker.RESOURCE_PREFIX + each.family
            counts[name] = counts.get(name, 0) + len(each.visible_ids)
    return counts


def runtime_env(base: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A runtime environment in whose workers Tegula turns on as `tegula run` has it do.

    It keeps what `base` has, a set-up hook included if that is given by name.
    """
    result = dict(base or {})
    variables = {**result.get("env_vars", {}), _HOOK_VARIABLE: f"{_worker.__name__}.set_up"}
    if earlier := result.pop("worker_process_setup_hook", None):
        if not isinstance(earlier, str):
            raise TypeError("give worker_process_setup_hook by its name, like 'module.function'")
        variables[_worker.NEXT_HOOK] = earlier
    return result | {"env_vars": variables}


def remote(family: str, count: int = 1, **options: Any) -> Callable[[Any], Any]:
    """Like `ray.remote`, but each task or actor has `count` of the family's devices to itself."""
    import ray

    from tegula.ray import _leasing

    manager = discovery.manager(family)
    is_valid, reason = manager.validate_resource_request_quantity(count)
    if not is_valid or count < 1 or count != int(count):
        raise ValueError(reason or f"count must be a whole number from 1 up, not {count}")
    resource = {_worker.RESOURCE_PREFIX + manager.family: count}
    options["resources"] = (options.get("resources") or {}) | resource
    environment = dict(options.get("runtime_env") or {})
    environment["env_vars"] = environment.get("env_vars", {}) | _worker.VARIABLES
    options["runtime_env"] = environment

    def decorate(target: Any) -> Any:
        if inspect.isclass(target):
            return ray.remote(**options)(_leasing.wrap_class(target, manager.family))
        # A vendor's library reads its variable once, so a process serves one task.
        return ray.remote(**options | {"max_calls": 1})(
            _leasing.wrap_function(target, manager.family)
        )

    return decorate


def device_ids() -> dict[str, list[str]]:
    """The ids that this task or actor has been given, by family."""
    return {family: list(ids) for family, ids in _worker.leases.items()}
