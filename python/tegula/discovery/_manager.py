"""One family of accelerators, behind the methods of Ray's `AcceleratorManager`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tegula import _native
from tegula.discovery._hardware import accelerators


class Manager:
    """Counts and ids are those of cores where the vendor's variable names cores."""

    def __init__(self, family: str, resource: str, variable: str, kind: str | None) -> None:
        self.family = family
        self._resource = resource
        self._variable = variable
        self._type = kind

    def __repr__(self) -> str:
        return f"manager({self.family!r})"

    def get_resource_name(self) -> str:
        return self._resource

    def get_visible_accelerator_ids_env_var(self) -> str:
        return self._variable

    def get_current_process_visible_accelerator_ids(self) -> list[str] | None:
        """None means no limit. A value that the vendor's library refuses is a ValueError."""
        (survey,) = _native.survey(self.family)
        if survey["error"]:
            raise ValueError(survey["error"])
        ids: list[str] | None = survey["visible_ids"]
        return ids

    def set_current_process_visible_accelerator_ids(self, ids: Iterable[str | int]) -> None:
        """Write them in the order that the vendor requires, unless Ray's NOSET variable is on."""
        if isinstance(ids, str):
            raise TypeError(f"ids must be a list of ids, not the string {ids!r}")
        for name, value in _native.assign(self.family, tuple(map(str, ids))):
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def get_current_node_num_accelerators(self) -> int:
        """The usable ones, whatever the variables say."""
        return sum(len(each.ids) for each in accelerators(self.family))

    def get_current_node_accelerator_type(self) -> str | None:
        return next((each.type for each in accelerators(self.family) if each.usable), self._type)

    def get_current_node_additional_resources(self) -> dict[str, float] | None:
        return None

    def get_current_node_accelerator_labels(self) -> dict[str, str] | None:
        return None

    def validate_resource_request_quantity(self, quantity: float) -> tuple[bool, str | None]:
        if wanted := _native.check_amount(self.family, quantity):
            return False, f"the quantity of {self._resource} must be {wanted}, not {quantity}"
        return True, None

    def get_ec2_instance_num_accelerators(
        self, instance_type: str, instances: Mapping[str, Any] | None = None
    ) -> int | None:
        """`instances` has EC2's descriptions by type. Neuron needs none."""
        if gpus := self._find_gpus(instance_type, instances):
            return sum(int(each["Count"]) for each in gpus)
        return _native.count_on_instance(self.family, instance_type)

    def get_ec2_instance_accelerator_type(
        self, instance_type: str, instances: Mapping[str, Any] | None = None
    ) -> str | None:
        if gpus := self._find_gpus(instance_type, instances):
            return str(gpus[0]["Name"])
        return self._type if _native.count_on_instance(self.family, instance_type) else None

    def _find_gpus(self, instance_type: str, instances: Mapping[str, Any] | None) -> list[Any]:
        gpus = (instances or {}).get(instance_type, {}).get("GpuInfo", {}).get("Gpus", [])
        maker = "habana" if self.family == "gaudi" else self.family
        return [each for each in gpus if each.get("Manufacturer", "NVIDIA").lower() == maker]


_MANAGERS = {family[0]: Manager(*family) for family in _native.families()}


def manager(family: str) -> Manager:
    """Return the manager of one of `FAMILIES`, whether or not the machine has any of it."""
    if found := _MANAGERS.get(family.lower()):
        return found
    raise ValueError(f"there is no family {family!r}; there are {', '.join(_MANAGERS)}")
