"""TEGULA_CHECK_KERNELS and TEGULA_CHECK_NUMERICS, and names that must stay text."""

import json

from support import run_script

PRELUDE = """
import jax, jax.numpy as jnp, numpy as np, pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from support import run, tegula

X = np.arange(32 * 128, dtype=np.float32).reshape(32, 128)
ANY, DMA = pl.BlockSpec(memory_space=pl.ANY), pltpu.SemaphoreType.DMA

def call(kernel, *scratch, **options):
    shape = jax.ShapeDtypeStruct(X.shape, X.dtype)
    return run(pl.pallas_call(kernel, shape, scratch_shapes=scratch, **options), X)
"""

MISTAKES = """
def double_buffered(lag):
    def kernel(x_ref, out_ref, slots, semaphores):
        def fetch(i):
            rows = x_ref.at[pl.ds(8 * i, 8)]
            return pltpu.make_async_copy(rows, slots.at[i % 2], semaphores.at[i % 2])

        fetch(0).start()

        @pl.loop(0, 4)
        def _(i):
            pl.when(i < 3)(fetch(i + 1).start)
            fetch(i).wait()
            out_ref[pl.ds(8 * i, 8)] = slots[(i + lag) % 2]

    return call(kernel, pltpu.VMEM((2, 8, 128), jnp.float32), DMA((2,)), in_specs=[ANY])

assert np.array_equal(double_buffered(0), X)
assert np.isnan(double_buffered(1)[:24]).all()

def accumulates(x_ref, out_ref):
    out_ref[...] += x_ref[...]

def reads_scratch(x_ref, out_ref, scratch):
    out_ref[...] = scratch[...]

def writes_half(x_ref, out_ref):
    out_ref[:16] = x_ref[:16]

assert np.isnan(call(accumulates)).all()
assert np.isnan(call(reads_scratch, pltpu.VMEM(X.shape, X.dtype))).all()
assert np.isnan(call(writes_half)).all(1).tolist() == [False] * 16 + [True] * 16

# A TPU does not fetch an output's block when the grid comes back to it.
def revisits(x_ref, out_ref):
    out_ref[...] = jnp.where(pl.program_id(0) == 0, 0, out_ref[...]) + x_ref[...]

for index, is_right in [(lambda k, i: (i, 0), False), (lambda k, i: (0, 0), True)]:
    block = pl.BlockSpec((8, 128), index)
    result = call(revisits, grid=(2, 4), in_specs=[block], out_specs=block)
    assert np.isfinite(result[:8]).all() == is_right

def copies_onto_itself(x_ref, out_ref, semaphore):
    out_ref[...] = x_ref[...]
    pltpu.async_copy(out_ref.at[0], out_ref.at[0], semaphore).wait()

assert np.array_equal(call(copies_onto_itself, DMA), X)

def pipelines(x_ref, out_ref):
    def step(x_ref, out_ref):
        out_ref[...] = x_ref[...] + 1

    block = pl.BlockSpec((24, 128), lambda i: (i, 0))
    pltpu.emit_pipeline(step, grid=(2,), in_specs=[block], out_specs=block)(x_ref, out_ref)

assert np.array_equal(call(pipelines, in_specs=[ANY], out_specs=ANY), X + 1)
"""


def test_mistakes_that_a_tpu_would_punish():
    run_script(PRELUDE + MISTAKES, TEGULA_CHECK_KERNELS=1)


def test_a_nan_is_traced_to_its_kernel_whose_name_stays_text(tmp_path):
    name = '../"; */\n#error <b>名\\'
    source = f"""
scope = dict(jnp=jnp)
body = "\\n\\ndef kernel(x_ref, out_ref):\\n    out_ref[...] = jnp.log(x_ref[...] - 1)"
exec(compile(body, {name!r} + ".py", "exec"), scope)
with pytest.raises(Exception, match=r"(?s)TEGULA_CHECK_NUMERICS: .* a NaN .*\\(2 of 4096.*\\.py:4"):
    call(scope["kernel"], name={name!r})
tegula.telemetry.disable()

def masks(scale):
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.where(x_ref[...] > 9, x_ref[...] * scale, -jnp.inf)

    return call(kernel)

assert np.isinf(masks(1)).sum() == 10
with pytest.raises(Exception, match="made an infinity"):
    masks(1e38)
"""
    variables = {
        "TEGULA_TELEMETRY": 1,
        "TEGULA_TELEMETRY_LOG_PATH": tmp_path / "log",
        "TEGULA_DUMP_DIR": tmp_path / "dumps",
    }
    run_script(PRELUDE + source, TEGULA_CHECK_NUMERICS=1, **variables)
    events = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert [x["origin"] for x in events if x["kind"] == "launch"] == [f"{name}.py:4"]
    assert sorted(x.name for x in tmp_path.iterdir()) == ["dumps", "log"]
    assert {"#error" in x.read_text() for x in (tmp_path / "dumps").glob("*.c")} == {False}
