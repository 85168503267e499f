"""Mosaic GPU's copies, barriers and matrix instructions, for blocks of one warpgroup.

Whatever is asynchronous on a GPU is complete here as soon as it starts.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from tegula._pallas import _refs
from tegula._pallas._ir import Tile
from tegula._pallas._jaxpr import Program, Step, UnsupportedError, dtype_name, rule
from tegula._pallas._refs import Ref

_REDUCTIONS = ("add", "min", "max", "and", "or", "xor")


def _views(refs: Sequence[Any], trees: Sequence[Any], leaves: Sequence[Tile]) -> Iterator[Any]:
    """Each ref's transforms take the next leaves. A value is left as it is."""
    rest = iter(leaves)
    for ref, tree in zip(refs, trees, strict=True):
        transforms = () if tree is None else tree.unflatten(islice(rest, tree.num_leaves))
        yield ref if isinstance(ref, Tile) else _refs.view(ref, transforms)


def _when(
    step: Step, operands: Sequence[Any], has_predicate: bool, act: Callable[[], None]
) -> None:
    """A predicate is the last operand."""
    if has_predicate:
        step.writer.branch(operands[-1].cast("bool"), act)
    else:
        act()


@rule("layout_cast")
def _layout_cast(step: Step, value: Tile, *, new_layout: Any) -> Tile:
    return value


@rule(
    "async_prefetch",
    "commit_group",
    "commit_smem",
    "griddepcontrol_launch_dependents",
    "griddepcontrol_wait",
    "print_layout",
    "set_max_registers",
    "wait_gmem_to_smem",
    "wait_smem_to_gmem",
    "wgmma_wait",
)
def _nothing(step: Step, *_operands: Any, **_: Any) -> None:
    """Hints, fences, and waits for what has finished already."""


@rule("load")
def _load(step: Step, ref: Ref, *indices: Tile, tree: Any, optimized: bool) -> Tile:
    return _refs.read(ref, tree.unflatten(indices))


@rule("store")
def _store(step: Step, ref: Ref, value: Tile, *indices: Tile, tree: Any, optimized: bool) -> None:
    _refs.write(ref, tree.unflatten(indices), value)


@rule("mgpu_atomic_store")
def _atomic(
    step: Step, *operands: Any, args_tree: Any, atomic_type: Any, optimized: bool = True
) -> None:
    ref, transforms, value = args_tree.unflatten(operands)
    target = _refs.view(ref, transforms)
    target.atomic(atomic_type.value, _refs.select(target), value)


# Copies. One that overhangs an array in global memory reads zeros there, or writes nothing.


@rule("copy_gmem_to_smem")
def _copy_in(
    step: Step,
    *operands: Any,
    src_transforms_treedef: Any,
    dst_transforms_treedef: Any,
    barrier_transforms_treedef: Any,
    collective_axes: Any,
    leader_tracked: Any,
    oob_mode: Any,
    has_barrier: bool = True,
    has_user_predicate: bool = False,
) -> None:
    """In a multicast, each block of the cluster asks for the same data, and so can fetch it."""
    if leader_tracked is not None:
        raise UnsupportedError("a copy that another block of the cluster tracks")
    trees = [src_transforms_treedef, dst_transforms_treedef]
    trees += [barrier_transforms_treedef] if has_barrier else []
    # By default a copy that has a barrier may overhang, and one that has none may not.
    may_overhang = has_barrier if oob_mode is None else oob_mode.name != "PROMISE_IN_BOUNDS"

    def copy() -> None:
        source, destination, *barrier = _views(
            operands[: len(trees)], trees, operands[len(trees) :]
        )
        _check_alike(source, destination)
        _refs.write(destination, (), _refs.read(source.unbounded() if may_overhang else source))
        if has_barrier:
            _arrive_at(*barrier)

    _when(step, operands, has_user_predicate, copy)


@rule("copy_smem_to_gmem")
def _copy_out(
    step: Step,
    *operands: Any,
    src_transforms_treedef: Any,
    dst_transforms_treedef: Any,
    has_user_predicate: bool,
    commit_group: bool,
    reduction_op: str | None,
) -> None:
    def copy() -> None:
        trees = src_transforms_treedef, dst_transforms_treedef
        source, destination = _views(operands[:2], trees, operands[2:])
        _check_alike(source, destination)
        target, value = destination.unbounded(), _refs.read(source)
        if reduction_op is None:
            _refs.write(target, (), value)
        elif reduction_op in _REDUCTIONS:
            target.atomic(reduction_op, _refs.select(target), value)
        else:
            raise UnsupportedError(f"a copy that reduces by {reduction_op}")

    _when(step, operands, has_user_predicate, copy)


def _check_alike(source: Ref, destination: Ref) -> None:
    types = [f"{ref.dtype}{list(ref.static_shape)}" for ref in (source, destination)]
    if types[0] != types[1]:
        raise UnsupportedError("a copy from {} to {}".format(*types))


# Barriers. Each counts the arrivals that no wait has used up.


@_refs.allocation("BarrierType", is_zeroed=True)
def _allocate_barriers(program: Program, aval: Any, name: str) -> Ref:
    return _refs.scratch(program.writer, "i32", aval.shape, name)


@_refs.allocation("ClusterBarrierType")
def _allocate_cluster_barriers(program: Program, aval: Any, name: str) -> Ref:
    raise UnsupportedError("a barrier between the blocks of a cluster")


def _counter(barriers: Ref) -> Ref:
    """An array of barriers stands for its first."""
    return barriers.at([0] * len(barriers.shape))


def _arrive_at(barriers: Ref) -> None:
    counter = _counter(barriers)
    _refs.write(counter, (), _refs.read(counter) + 1)


@rule("barrier_arrive")
def _arrive(
    step: Step, *operands: Any, transforms_treedef: Any, has_user_predicate: bool = False
) -> None:
    def arrive() -> None:
        _arrive_at(*_views(operands[:1], [transforms_treedef], operands[1:]))

    _when(step, operands, has_user_predicate, arrive)


@rule("barrier_arrive_and_wait")
def _arrive_and_wait(step: Step, *operands: Any, transforms_treedef: Any) -> None:
    _arrive(step, *operands, transforms_treedef=transforms_treedef)
    _wait(step, *operands, transforms_treedef=transforms_treedef)


@rule("barrier_wait")
def _wait(step: Step, barriers: Ref, *indices: Tile, transforms_treedef: Any) -> None:
    counter = _counter(_refs.view(barriers, transforms_treedef.unflatten(indices)))
    needed = step.equation.invars[0].aval.dtype.num_arrivals
    count = _refs.read(counter)
    wait = f"the wait on {barriers.name}"
    step.writer.check(
        count >= needed, f"{wait} can never end: it has {{}} of {needed} arrivals", count
    )
    # A GPU keeps one bit of the phase, so it would hang or not, depending on the timing.
    step.writer.check(
        count < 2 * needed, f"{wait} comes after the barrier has completed more than once"
    )
    _refs.write(counter, (), count - needed)


# Matrix instructions.


@_refs.allocation("WGMMAAbstractAccumulatorRef", is_zeroed=True)
def _allocate_accumulator(program: Program, aval: Any, name: str) -> Ref:
    return _refs.scratch(program.writer, dtype_name(aval.dtype), aval.shape, name)


@rule("wgmma_ref")
def _wgmma(
    step: Step,
    *operands: Any,
    acc_transforms_tree: Any,
    a_transforms_tree: Any,
    b_transforms_tree: Any,
) -> None:
    trees = acc_transforms_tree, a_transforms_tree, b_transforms_tree
    accumulator, a, b = _views(operands[:3], trees, operands[3:])
    left = a if isinstance(a, Tile) else _refs.read(a)
    _refs.write(accumulator, (), step.writer.dot(left, _refs.read(b), _refs.read(accumulator)))


@rule("mma")
def _mma(step: Step, total: Tile, a: Tile, b: Tile) -> Tile:
    return step.writer.dot(a, b, total)


@rule("wgmma_accumulator_deref")
def _read_accumulator(step: Step, accumulator: Ref, *, wait_n: int | None) -> Tile:
    return _refs.read(accumulator)


@rule("wgmma_accumulator_store")
def _write_accumulator(step: Step, accumulator: Ref, value: Tile) -> Tile:
    _refs.write(accumulator, (), value)
    return value
