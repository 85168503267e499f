"""PyTorch's tensors. Plain ones are lent at once, and a traced program gets a custom operator."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tegula.ops import _gradients, _numpy
from tegula.ops._calls import Array, Call, Result


def admit(tensor: Array, name: str) -> Array:
    if tensor.device.type != "cpu":
        raise _numpy.refuse_device(name, tensor.device)
    if tensor.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor, not one of {tensor.layout}")
    return tensor


def lend(tensor: Array) -> object:
    """Autograd has lazy negations and zeros."""
    tensor = tensor.clone() if tensor._is_zerotensor() else tensor.resolve_neg()
    return torch.utils.dlpack.to_dlpack(tensor)


def _allocate(call: Call, operands: Sequence[Array]) -> list[Array]:
    first = operands[0]
    return [
        first.new_empty(
            shape, dtype=operands[dtype].dtype if isinstance(dtype, int) else getattr(torch, dtype)
        )
        for shape, dtype in call.results
    ]


def _run(call: Call, operands: Sequence[Array]) -> list[Array]:
    results = _allocate(call, operands)
    call.submit([lend(tensor) for tensor in (*operands, *results)])
    return results


# Autograd.


def _save(context: Any, call: Call, operands: Sequence[Array], results: Sequence[Array]) -> None:
    context.call = call
    context.needs = [tensor.requires_grad for tensor in operands]
    context.save_for_backward(*operands, *_gradients.kept_results(results))


def _differentiate(context: Any, of_result: Array) -> list[Array]:
    saved, count = context.saved_tensors, len(context.needs)
    return _gradients.differentiate(
        apply, context.call, saved[:count], saved[count:], of_result, context.needs
    )


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(call: Call, *operands: Array) -> tuple[Array, ...]:
        return tuple(_run(call, operands))

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Sequence[Array]) -> None:
        _save(context, inputs[0], inputs[1:], output)

    @staticmethod
    def backward(context: Any, *of_results: Array) -> tuple[Array, ...]:
        return None, *_differentiate(context, of_results[0])


# The operator. Its schema has only flat lists, so `layout` has the rank and dtype of each result.
# After their extents come the counts.


def _unflatten(
    name: str, form: str, device: str, numbers: Sequence[float], layout: str, extents: Sequence[int]
) -> Call:
    rest = iter(extents)
    results = tuple(
        Result(tuple(itertools.islice(rest, int(rank))), int(dtype) if dtype.isdigit() else dtype)
        for rank, dtype in (each.split(":") for each in layout.split())
    )
    return Call(name, form, device, tuple(numbers), results, tuple(rest))


def _run_flat(operands: Sequence[Array], *flat: Any) -> list[Array]:
    return _run(_unflatten(*flat), operands)


def _allocate_flat(operands: Sequence[Array], *flat: Any) -> list[Array]:
    return _allocate(_unflatten(*flat), operands)


def _save_flat(ctx: Any, inputs: Any, output: Sequence[Array]) -> None:
    _save(ctx, _unflatten(*inputs[1:]), inputs[0], output)


def _differentiate_flat(context: Any, of_results: Sequence[Array]) -> tuple[Any, ...]:
    rest: list[Any] = [[] if each == [] else None for each in context.needs_input_grad[1:]]
    return _differentiate(context, of_results[0]), *rest


_operator = torch.library.custom_op(
    "tegula::request",
    _run_flat,
    mutates_args=(),
    schema="(Tensor[] operands, str name, str form, str device, float[] numbers, str layout,"
    " SymInt[] extents) -> Tensor[]",
)
_operator.register_fake(_allocate_flat)
_operator.register_autograd(_differentiate_flat, setup_context=_save_flat)


def _is_traced(operands: Sequence[Array]) -> bool:
    if (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack()
    ):
        return True
    return any(type(each) not in (torch.Tensor, torch.nn.Parameter) for each in operands)


def _is_transformed() -> bool:
    """Then autograd's function must unwrap the operands, or refuse."""
    is_forward = torch.autograd.forward_ad._current_level >= 0
    return bool(is_forward or torch._C._are_functorch_transforms_active())


def _as_tensor(array: Array) -> Array:
    """PyTorch takes neither read-only memory nor negative strides, so those are copied."""
    if isinstance(array, torch.Tensor):
        return array
    if torch.compiler.is_compiling():
        return torch.as_tensor(array.copy(), device="cpu")
    array = np.asarray(array)
    own = array[..., *(slice(None if stride else 1) for stride in array.strides)]
    own = own if own.flags.writeable and min(own.strides, default=0) >= 0 else own.copy()
    if own.dtype.name == "bfloat16":
        return torch.from_numpy(own.view(np.int16)).view(torch.bfloat16).expand(array.shape)
    return torch.from_numpy(own).expand(array.shape)


def apply(call: Call, operands: Sequence[Array]) -> Sequence[Array]:
    operands = [_as_tensor(each) for each in operands]
    needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in operands)
    if needs_gradient:
        call = _gradients.for_gradient(call)
    if not _is_traced(operands):
        is_plain = not needs_gradient and not _is_transformed()
        results: Sequence[Array] = (
            _run(call, operands) if is_plain else _Function.apply(call, *operands)
        )
        return results
    layout = " ".join([f"{len(shape)}:{dtype}" for shape, dtype in call.results])
    extents = [extent for shape, _ in call.results for extent in shape]
    results = _operator(operands, *call[:3], list(call.numbers), layout, [*extents, *call.counts])
    return results
