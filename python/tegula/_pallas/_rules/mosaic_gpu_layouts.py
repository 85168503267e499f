"""A GPU's shared memory, whose tiling and swizzling make no difference here.

JAX gives such a ref its physical shape, and begins each use with the transforms that undo the
layout. While every use begins alike the kernel cannot tell, so the elements stay in logical order.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from tegula._pallas import _refs
from tegula._pallas._ir import Memory, bit_width
from tegula._pallas._jaxpr import Program, UnsupportedError, dtype_name, tile_shape
from tegula._pallas._selections import Selection
from tegula._pallas._views import Moved, Ref, Span, stored

# A swizzle's width or a tile's shape, for each transform, in the order that undoes them.
_Layout = tuple[int | tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class _Shared(Moved):
    """`undone` is what this use has undone so far. All uses share `layouts`, and add theirs."""

    undone: _Layout
    layouts: set[_Layout]
    # A BlockSpec's block has its logical shape from the start.
    is_block: bool

    def in_parent(self, selection: Selection) -> Selection:
        self._check_layout()
        return selection

    def memory(self) -> Memory:
        self._check_layout()
        return self.parent.memory()

    @property
    def is_window(self) -> bool:
        return self.parent.is_window

    @property
    def is_dense(self) -> bool:
        return self.parent.is_dense

    def _check_layout(self) -> None:
        self.layouts.add(self.undone)
        if len(self.layouts) > 1:
            raise UnsupportedError(f"uses of {self.name} that differ in tiling or swizzling")


def _shared(ref: Ref, *layouts: _Layout) -> _Shared:
    return _Shared(ref.writer, ref.name, ref.dtype, ref.shape, ref, (), set(layouts), bool(layouts))


def _undo(ref: Ref, step: int | tuple[int, ...]) -> _Shared:
    if not isinstance(ref, _Shared):
        raise UnsupportedError(f"a change of the tiling or swizzling of {ref.name}")
    return replace(ref, undone=(*ref.undone, step))


@_refs.allocation("mosaic_gpu.smem")
def _allocate(program: Program, aval: Any, name: str) -> Ref:
    return _shared(_refs.scratch(program.writer, dtype_name(aval.dtype), tile_shape(aval), name))


@_refs.allocation("AbstractTMEMRef")
def _allocate_tensor_memory(program: Program, aval: Any, name: str) -> Ref:
    raise UnsupportedError("tensor memory, which is for tcgen05")


@_refs.transform("TilingTransform", "SwizzleTransform")
def _lay_out(block: Ref, change: Any) -> Ref:
    """Note what the uses of a BlockSpec's block must undo."""
    step = tuple(change.tiling) if hasattr(change, "tiling") else change.swizzle
    if not isinstance(block, _Shared):
        return _shared(block, (step,))
    return replace(block, layouts={(step, *layout) for layout in block.layouts})


@_refs.transform("UnswizzleRef")
def _unswizzle(ref: Ref, change: Any) -> Ref:
    return _undo(ref, change.swizzle)


@_refs.transform("UntilingTransform")
def _untile(ref: Ref, change: Any) -> Ref:
    untiled = _undo(ref, tuple(change.tiling))
    if untiled.is_block:
        return untiled
    rank = len(change.tiling)
    outer = ref.static_shape[:-rank]
    tiled = (count * size for count, size in zip(outer[-rank:], change.tiling, strict=True))
    shape = (*outer[:-rank], *tiled)
    return replace(untiled, shape=shape, parent=untiled.parent.reshape(shape))


@_refs.transform("ExtractAliasedRef")
def _union_member(union: Ref, member: Any) -> Ref:
    """What one member of a RefUnion has written is undefined to another, whatever their layouts."""
    dtype = dtype_name(member.dtype)
    size = math.prod(member.shape) * bit_width(dtype) // 8
    memory = union.at([Span(member.offset, size)]).memory()
    return _shared(
        stored(union.writer, union.name, union.writer.view_as(memory, dtype, member.shape))
    )
