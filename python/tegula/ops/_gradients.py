"""Gradients as further calls, written with what the arrays of JAX and PyTorch have in common."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tegula.ops._calls import Array, Call, Result

Apply: TypeAlias = Callable[[Call, Sequence[Array]], Sequence[Array]]


def for_gradient(call: Call) -> Call:
    """The call with the further results that its gradient needs."""
    if call.name != "attention" or len(call.results) > 1:
        return call
    log_totals = Result(call.results[0].shape[:-1], "float32")
    return Call(
        call.name,
        "r" + call.form,
        call.device,
        call.numbers,
        (*call.results, log_totals),
        call.counts,
    )


def kept_results(results: Sequence[Array]) -> Sequence[Array]:
    """Those that the gradient needs."""
    return results if len(results) > 1 else ()


def _shaped_like(arrays: Sequence[Array]) -> tuple[Result, ...]:
    return tuple(Result(tuple(array.shape), position) for position, array in enumerate(arrays))


def _product(apply: Apply, call: Call, a: Array, b: Array, like: Array) -> Array:
    """a @ b, summed over the axes along which `like` was repeated."""
    batch = tuple(y if x == 1 else x for x, y in zip(a.shape[:-2], b.shape[:-2], strict=True))
    result = Result((*batch, a.shape[-2], b.shape[-1]), 0)
    product = apply(call._replace(results=(result,)), (a, b))[0]
    repeated = tuple(axis for axis, extent in enumerate(batch) if like.shape[axis] != extent)
    return product.sum(repeated) if repeated else product


def _of_matmul(
    apply: Apply, call: Call, operands: Sequence[Array], of_result: Array, i: int
) -> Array:
    a, b = operands
    if b.ndim <= 2:
        rows = 1
        for extent in a.shape[:-1]:
            rows *= extent
        a, b = a.reshape(rows, a.shape[-1]), b.reshape(b.shape[0], *b.shape[1:] or (1,))
    rank = max(a.ndim, b.ndim)
    a, b = (x.reshape((1,) * (rank - x.ndim) + tuple(x.shape)) for x in (a, b))
    batch = of_result.shape[: rank - 2]
    of_result = of_result.reshape(*batch, a.shape[-2], b.shape[-1])
    factors = (of_result, b.mT) if i == 0 else (a.mT, of_result)
    return _product(apply, call, *factors, like=(a, b)[i]).reshape(operands[i].shape)


def _of_grouped_matmul(
    apply: Apply, call: Call, operands: Sequence[Array], of_result: Array, i: int
) -> Array:
    lhs, rhs, sizes = operands
    call = call._replace(results=_shaped_like([operands[i]]))
    if i == 0:
        return apply(call, (of_result, rhs.mT, sizes))[0]
    return apply(call._replace(name="grouped_matmul_gradient"), (lhs, of_result, sizes))[0]


_BY_FACTOR = {"matmul": _of_matmul, "grouped_matmul": _of_grouped_matmul}

# How many of the first operands the library's own gradient is for, at most.
_AT_ONCE = {"attention": 3, "gelu": 1, "layer_norm": 3, "rms_norm": 2, "softmax": 1}


def differentiate(
    apply: Apply,
    call: Call,
    operands: Sequence[Array],
    kept: Sequence[Array],
    of_result: Array,
    needs: Sequence[bool],
) -> list[Array]:
    """The gradient of each operand, or None for one that has or needs none."""
    if call.name in _BY_FACTOR:
        rule = _BY_FACTOR[call.name]
        found = [rule(apply, call, operands, of_result, i) if needs[i] else None for i in (0, 1)]
    elif call.name in _AT_ONCE:
        results = _shaped_like(operands[: _AT_ONCE[call.name]])
        gradient = call._replace(name=f"{call.name}_gradient", results=results)
        found = list(apply(gradient, (*operands, *kept, of_result)))
    else:
        raise NotImplementedError(f"tegula.ops has no gradient of {call.name.replace('_', ' ')}")
    return found + [None] * (len(operands) - len(found))
