"""The host and its accelerators. Each call looks at the machine and the variables anew."""

from typing import Any, NamedTuple

from tegula import _native

FAMILIES: tuple[str, ...] = tuple(family[0] for family in _native.families())


class Host(NamedTuple):
    name: str
    instruction_sets: tuple[str, ...]
    # Those that the process may use, within its affinity and the quota.
    cpus: int
    cpu_quota: int | None
    memory_bytes: int
    # A core's first and second level, and the shared one. Each is 0 if it is not known.
    cache_bytes: tuple[int, int, int]


class Accelerator(NamedTuple):
    """A chip, or a slice of one. What is not known is None."""

    family: str
    # Its place among the family's, which is what `links` holds.
    position: int
    name: str
    type: str | None
    uuid: str | None
    bus_address: str | None
    numa_node: int | None
    memory_bytes: int | None
    compute_capability: tuple[int, int] | None
    links: tuple[int, ...]
    # What the vendor's variable calls it, or each of its cores. Empty unless it is usable.
    ids: tuple[str, ...]
    visible_ids: tuple[str, ...]
    # Why this process cannot use it.
    reason: str | None
    # What could not be found out about the family, and why.
    notes: str | None

    @property
    def usable(self) -> bool:
        """Whether this process could open it, whatever the variables say."""
        return bool(self.ids)

    @property
    def visible(self) -> bool:
        return bool(self.visible_ids)


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}


def host() -> Host:
    """Describe the processor, and the limits on this process."""
    return Host(**_frozen(_native.host()))


def accelerators(family: str | None = None) -> list[Accelerator]:
    """List all that are present, of every family or of one, each in its vendor's order."""
    found = []
    for survey in _native.survey() if family is None else _native.survey(family):
        for fields in map(_frozen, survey["accelerators"]):
            if capability := fields["compute_capability"]:
                fields["compute_capability"] = divmod(capability, 10)
            found.append(Accelerator(survey["family"], **fields, notes=survey["notes"]))
    return found


def why_none(family: str) -> str | None:
    (survey,) = _native.survey(family)
    reason: str | None = survey["reason"]
    return f"{reason} ({survey['notes']})" if reason and survey["notes"] else reason
