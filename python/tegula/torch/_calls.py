"""Chooses what runs for a call of one kernel, by its sizes and by how its tensors lie in memory."""

import functools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tegula import _native
from tegula.torch import _planning, _through_jax
from tegula.torch._layouts import Layout, Overlap
from tegula.torch._private import Source

# A kernel of dynamic shapes may meet any number of them. One that is dropped is traced again.
_MOST_PLANS = 1024


def _warn_of_reductions(jaxpr: Any) -> None:
    """Where a size is unknown, Inductor reduces along the first axis, whichever was asked for."""
    if re.search(r"= (reduce_|argmax|argmin)", str(jaxpr)):
        warnings.warn(
            "Inductor's Pallas code for a reduction of dynamic shapes is often wrong, with or"
            " without Tegula: pass dynamic=False to torch.compile",
            RuntimeWarning,
            stacklevel=1,
        )


class Dispatcher:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._tensors = sorted({*source.operands, *source.outputs})
        # Of each output with every other tensor, once.
        self._pairs = [
            (output, other)
            for output in source.outputs
            for other in self._tensors
            if other not in source.outputs or other > output
        ]
        self._measure = functools.lru_cache(_MOST_PLANS)(self._measure_anew)
        self._prepare = functools.lru_cache(_MOST_PLANS)(self._prepare_anew)

    def run(self, arguments: Sequence[Any]) -> None:
        tensors = [arguments[position] for position in self._tensors]
        forms = tuple([(x.shape, x.stride(), x.dtype) for x in tensors])
        sizes = tuple([arguments[position] for position in self._source.sizes])
        overlaps = self._find_overlaps(arguments, self._measure(forms))
        self._prepare(forms, sizes, overlaps)(arguments)

    def _find_overlaps(
        self, arguments: Sequence[Any], spans: dict[int, int]
    ) -> tuple[Overlap, ...]:
        """Inductor passes a tensor that is updated in place as an input and as an output."""
        overlaps = []
        for output, other in self._pairs:
            distance = arguments[other].data_ptr() - arguments[output].data_ptr()
            if -spans[other] < distance < spans[output]:
                overlaps.append(Overlap(output, other, start_together=distance == 0))
        return tuple(overlaps)

    def _layouts(self, forms: Sequence[Any]) -> dict[int, Layout]:
        return {number: Layout(*form) for number, form in zip(self._tensors, forms, strict=True)}

    def _measure_anew(self, forms: Sequence[Any]) -> dict[int, int]:
        return {position: layout.span for position, layout in self._layouts(forms).items()}

    def _prepare_anew(
        self, forms: Sequence[Any], sizes: Sequence[Any], overlaps: Sequence[Overlap]
    ) -> Callable[[Sequence[Any]], None]:
        layouts = self._layouts(forms)
        # What cannot be traced fails without Tegula too, and in the same way.
        jaxpr = _through_jax.trace(self._source, layouts, sizes)
        if sizes:
            _warn_of_reductions(jaxpr)
        try:
            with _through_jax.options():
                return _planning.plan(jaxpr, self._source, layouts, overlaps).run
        except Exception as error:  # Not even a fault of ours may stop what JAX can run.
            if _native.settings()["strict"]:
                raise
            _native.fall_back(f"JAX runs Inductor's {self._source.function.__name__}: {error}")
        return functools.partial(_through_jax.run, self._source)
