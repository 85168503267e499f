"""The lowering rules of pallas_call and mpmd_map, for calls that are lowered for the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.interpreters import mlir

from tegula._pallas import _grid, _mesh, _private
from tegula._pallas._jaxpr import UnsupportedError
from tegula._pallas._plan import Kernel
from tegula.jax import _chip, _ffi, _packing, _unused


def install() -> None:
    mlir.register_lowering(_private.pallas_call_p, _lower)
    mlir.register_lowering(_private.mpmd_map_p, _lower_mesh)
    _chip.install()
    _unused.install()


def uninstall() -> None:
    mlir.register_lowering(_private.pallas_call_p, _private.stock_pallas_call_lowering)
    mlir.register_lowering(_private.mpmd_map_p, _private.stock_mpmd_map_lowering)
    _chip.uninstall()
    _unused.uninstall()


def choose(
    ctx: Any,
    jaxpr: Any,
    interpret: Any,
    compiled: Callable[[], Sequence[Any]],
    stock: Callable[[], Sequence[Any]],
) -> Sequence[Any]:
    """Lower the kernel `jaxpr` with `compiled`, unless it is JAX's to run or must fall back."""
    is_simulated = type(interpret).__name__ in ("InterpretParams", "InterpretGPUParams")
    if is_simulated or tuple(ctx.module_context.platforms) != ("cpu",):
        return stock()
    try:
        return compiled()
    except Exception as cause:  # Not even a fault of ours may stop what the interpreter can run.
        error = _locate(cause, jaxpr)
        if not interpret or _ffi.is_strict():
            raise error  # noqa: B904 (it is the cause, or has it already)
        _ffi.fall_back(str(error))
    return stock()


def emit(
    ctx: Any, call: _grid.Call, bounds: Sequence[Any], operands: Sequence[Any]
) -> Sequence[Any]:
    """Compile a translated kernel, and return all of the custom call's results."""
    arguments = [*bounds, *(_evaluate(ctx, compute) for compute in call.arguments)]
    if call.peers:
        arguments.insert(0, _evaluate(ctx, call.peers.compute_rank))
    buffers = [_packing.unpack(operands[number]) for number in call.operands]
    avals = list(map(_packing.unpacked, call.results))
    peers = call.peers.count if call.peers else 0
    results = _ffi.call(
        ctx, call.text, arguments, buffers, avals, call.aliases, call.has_side_effect, peers
    )
    return list(map(_packing.pack, results, call.results))


def _evaluate(ctx: Any, compute: Callable[[], Any]) -> Any:
    scalar = jax.core.ShapedArray((), jax.dtypes.canonicalize_dtype(int))
    lower = mlir.lower_fun(lambda: compute().astype(scalar.dtype), multiple_results=False)
    return lower(ctx.replace(avals_in=[], avals_out=[scalar], tokens_out=None))[0]


def _lower(ctx: Any, *operands: Any, **parameters: Any) -> Sequence[Any]:
    return choose(
        ctx,
        parameters["jaxpr"],
        parameters["interpret"],
        lambda: _compile(ctx, operands, **parameters),
        lambda: _private.stock_pallas_call_lowering(ctx, *operands, **parameters),
    )


def _compile(
    ctx: Any,
    operands: Sequence[Any],
    *,
    jaxpr: Any,
    grid_mapping: Any,
    input_output_aliases: Sequence[tuple[int, int]],
    compiler_params: Any,
    out_avals: Sequence[Any],
    interpret: Any,
    debug: bool,
    **_: Any,
) -> Sequence[Any]:
    bounds = grid_mapping.num_dynamic_grid_bounds
    avals = [*ctx.avals_in[bounds:], *ctx.avals_out]
    aliases, unused = dict(input_output_aliases), _unused.outputs(out_avals)
    kernel = Kernel(jaxpr, grid_mapping, compiler_params, aliases, unused, avals, bool(interpret))
    call = _grid.translate(kernel)
    if debug:
        print(f"The kernel {jaxpr.debug_info.func_src_info}:\n{jaxpr}\n\n{call.text}")
    return emit(ctx, call, operands[:bounds], operands[bounds:])[: len(ctx.avals_out)]


def _lower_mesh(ctx: Any, *operands: Any, **parameters: Any) -> Sequence[Any]:
    def compiled() -> Sequence[Any]:
        call = _mesh.translate(
            parameters["jaxprs"],
            parameters["meshes"],
            dict(parameters["input_output_aliases"]),
            parameters["compiler_params"],
            [*ctx.avals_in, *ctx.avals_out],
            len(operands),
        )
        return emit(ctx, call, (), operands)[: len(ctx.avals_out)]

    return choose(
        ctx,
        parameters["jaxprs"][0],
        parameters["interpret"],
        compiled,
        lambda: _private.stock_mpmd_map_lowering(ctx, *operands, **parameters),
    )


def _locate(cause: Exception, jaxpr: Any) -> UnsupportedError:
    if isinstance(cause, UnsupportedError):
        error = cause
    else:
        error = UnsupportedError(f"this kernel: {cause}")
        error.__cause__ = cause
    error.place = error.place or _private.definition_line(jaxpr)
    return error
