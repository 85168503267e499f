"""The custom call `tegula_kernel`, given tile IR that is written by hand."""

import concurrent.futures
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import counting, run, run_script

ROOT = Path(__file__).parents[3]

# Multiplies each row of x by the mirrored row of y, which must not be negative.
PRODUCT = """tegula tile 1
kernel "product"
arguments 1
grid parallel argument 0
reads f32
reads f32
writes f32 alias 0
{
  %rows = argument 0 size : i64
  %row = program_id 0 : i64
  %0 = constant 0 : i64
  %1 = constant 1 : i64
  %zero = constant 0 : f32
  %xs = buffer 0 %rows : ref f32[?, 1024]
  %ys = buffer 1 %rows : ref f32[?, 1024]
  %out = buffer 2 %rows : ref f32[?, 1024]
  %last = sub %rows, %1 : i64
  %mirrored = sub %last, %row : i64
  %x = load %xs, %row, %0, %zero axes=[-1, 0] : f32[1024]
  %y = load %ys, %mirrored, %0, %zero axes=[-1, 0] : f32[1024]
  %fine = le %zero, %y : bool[1024]
  check "{} is negative" %fine, %y @ "user.py":7
  %z = mul %x, %y : f32[1024]
  store %out, %row, %0, %z axes=[-1, 0]
}
"""


def product(x, y, text=PRODUCT, rows=None):
    call = jax.ffi.ffi_call("tegula_kernel", jax.typeof(x), input_output_aliases={1: 0})
    return call(jnp.int32(rows or len(x)), x, y, kernel=text)


def rows(count):
    return np.random.default_rng(count).random((count, 1024), np.float32)


@pytest.mark.compat
def test_declarations_match_the_header():
    folders = [ROOT / "src", ROOT / "include", jax.ffi.include_dir()]
    command = ["c++", "-std=c++17", "-fsyntax-only", "-fpermissive"]
    command += [*(f"-I{folder}" for folder in folders), Path(__file__).with_name("abi_check.cc")]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


def test_an_aliased_operand_may_also_be_another_operand():
    x = rows(6)
    square = jax.jit(lambda x: product(x, x), donate_argnums=0)
    np.testing.assert_array_equal(run(square, jnp.array(x)), x * x[::-1])
    np.testing.assert_array_equal(run(jax.jit(lambda x: product(*[x + 0.0] * 2)), x), x * x[::-1])


def test_every_thread_flushes_subnormals_as_xla_does():
    x = np.full((2048, 1024), 1e-20, np.float32)
    np.testing.assert_array_equal(run(jax.jit(product), x, x), jax.jit(jnp.multiply)(x, x))


def test_many_threads_call_at_once():
    function = jax.jit(product)

    def work(scale):
        x = rows(64) * np.float32(scale)
        return all(np.array_equal(function(x, x), x * x[::-1]) for _ in range(20))

    with counting() as grown, concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
    assert grown["launches"] == 160


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "user.py:7: -1 is negative"),
        ({"rows": 3}, "kernel product: buffer 0 should have 12288 bytes, but has 8192"),
        ({"text": PRODUCT.replace("mul", "mull")}, "cannot read this kernel's tile IR: line 23"),
        ({"text": PRODUCT.replace("tile 1", "tile 99")}, "cannot read .* version"),
    ],
    ids=["check", "bytes", "corrupt", "future"],
)
def test_errors_reach_the_caller(options, message):
    x = np.ones((2, 1024), np.float32)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
        jax.jit(lambda x: product(x, -x, **options))(x).block_until_ready()


def test_a_kernel_that_prints_takes_sharded_arrays():
    script = """
        import jax, numpy as np
        from jax.experimental import pallas as pl
        from support import run

        def kernel(x_ref, o_ref):
            pl.debug_print("first {}", x_ref[0])
            o_ref[...] = -x_ref[...]

        def negate(x):
            return pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

        mesh, shards, x = jax.sharding.Mesh(jax.devices(), "i"), jax.P("i"), np.arange(4)
        spread = jax.device_put(x, jax.NamedSharding(mesh, shards))
        each = jax.shard_map(negate, mesh=mesh, in_specs=shards, out_specs=shards, check_vma=False)
        for function in (negate, each):
            np.testing.assert_array_equal(run(jax.jit(function), spread), -x)
    """
    printed = run_script(script, JAX_NUM_CPU_DEVICES=2).stdout.splitlines()
    assert sorted(printed) == ["first 0"] * 3 + ["first 2"]


def test_devices_share_a_call_and_jax_caches_it_on_disk(tmp_path):
    script = """
        import jax, numpy as np
        from test_custom_call import product, rows, run

        mesh = jax.make_mesh((4,), ("i",))
        shards = jax.P("i")
        x = rows(8)
        spread = jax.device_put(x, jax.NamedSharding(mesh, shards))
        function = jax.shard_map(product, mesh=mesh, out_specs=shards, check_vma=False)
        pairs = x.reshape(4, 2, -1)
        expected = (pairs * pairs[:, ::-1]).reshape(x.shape)
        np.testing.assert_array_equal(run(jax.jit(function), spread, spread), expected)
    """
    for _ in range(2):
        run_script(
            script,
            JAX_NUM_CPU_DEVICES=4,
            JAX_COMPILATION_CACHE_DIR=tmp_path,
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0,
        )
        assert list(tmp_path.iterdir())
