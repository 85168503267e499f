"""What all functions share: kinds of array, strides, lengths, threads and errors."""

import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from reference import assert_close, draw, runs_on

import tegula
from tegula import masks, ops

KINDS = {
    "numpy": (np.ndarray, lambda x, name: x.astype(getattr(ml_dtypes, name, name))),
    "jax": (jax.Array, jnp.asarray),
    "torch": (torch.Tensor, lambda x, name: torch.from_numpy(x).to(getattr(torch, name))),
}


def wide(array):
    if isinstance(array, torch.Tensor):
        return array.double()
    return torch.from_numpy(np.array(array, np.float64))


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_result_is_of_the_callers_kind(kind, name, rng):
    array_type, convert = KINDS[kind]
    x, weight = (convert(rng.standard_normal(shape), name) for shape in [(3, 70), 70])
    with runs_on(None):
        result = ops.rms_norm(x, weight)
    assert isinstance(result, array_type)
    assert result.dtype == x.dtype
    assert_close(wide(result), reference.rms_norm(wide(x), wide(weight)), getattr(torch, name))


def test_bfloat16_on_a_device(device, rng):
    a, b = (draw(rng, 40, 40, dtype=torch.bfloat16) for _ in range(2))
    with runs_on(device):
        assert_close(ops.grouped_matmul(a, b[None], [40], device=device), a.double() @ b.double())


def scatter(rng, x, how):
    """The same elements, in memory that is full of NaN between them."""
    order = list(range(x.ndim))
    if how == "turned":
        order[-2:] = order[:-3:-1]
    elif how == "outer":
        order[:-1] = rng.permutation(order[:-1])
    steps = [int(rng.choice([1, 2, -1, -2])) for _ in order]
    steps[-1] = -3 if how == "sparse" else 1
    moved = x.transpose(order)
    memory = np.full([3 * n + 1 for n in moved.shape], np.nan, x.dtype)
    view = memory[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, moved.shape))]
    view[...] = moved
    return view.transpose(np.argsort(order))


FUNCTIONS = {
    "softmax": (ops.softmax, [(3, 5, 70)]),
    "layer_norm": (ops.layer_norm, [(3, 5, 70), (70,), (70,)]),
    "gelu": (ops.gelu, [(3, 5, 70)]),
    "matmul": (ops.matmul, [(2, 35, 20), (2, 20, 70)]),
    "grouped_matmul": (
        lambda a, b, **more: ops.grouped_matmul(a, b, np.arange(20)[16:3:-6], **more),
        [(35, 20), (3, 20, 70)],
    ),
    "attention": (ops.attention, [(2, 4, 35, 32), (2, 2, 70, 32), (2, 2, 70, 32)]),
    "paged_attention": (
        lambda *x, **more: ops.paged_attention(*x, [9, 3], [[2, 0], [1, 1]], **more),
        [(2, 4, 20), (2, 3, 5, 20), (2, 3, 5, 7)],
    ),
}


@pytest.mark.parametrize("how", ["outer", "turned", "sparse"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_strides(name, how, device, rng, full):
    if not full and (how == "sparse" or device) and name != "softmax":
        pytest.skip("needs --full")
    function, shapes = FUNCTIONS[name]
    dense = [rng.standard_normal(shape, np.float32) for shape in shapes]
    with runs_on(device):
        actual = function(*(scatter(rng, x, how) for x in dense), device=device)
    assert_close(torch.from_numpy(actual), wide(function(*dense)))


def test_numpy_arrays_beside_a_tensor(rng):
    q, seen = draw(rng, 1, 1, 2000, 32), rng.random(2000) < 0.5
    tracemalloc.start()
    actual = ops.attention(q, q, q, np.broadcast_to(seen, (1, 1, 2000, 2000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 2000 / 2
    assert torch.equal(actual, ops.attention(q, q, q, torch.from_numpy(seen)))
    doubled = ops.rms_norm(q, np.full(32, 2, ml_dtypes.bfloat16)[::-1])
    assert_close(doubled, 2 * ops.rms_norm(q).double())


def test_nothing_is_copied():
    x = np.ones((64, 2, 2**15), np.float32)[:, 0]
    x.flags.writeable = False
    tracemalloc.start()
    ops.matmul(x, np.broadcast_to(np.float32(1), 2**15))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**16


def call_all(length, device):
    ones = [np.ones(shape, np.float32) for shape in [(length, length), (1, 2, length, 32)]]
    square, heads = ones
    ops.matmul(square, square, device=device)
    ops.grouped_matmul(square, square[None], [length], device=device)
    ops.softmax(square, device=device)
    ops.layer_norm(square, square[0], square[0], eps=length, device=device)
    ops.gelu(square, device=device)
    ops.attention(heads, heads, heads, masks.Local(length // 2, 1), device=device)
    pages = np.ones((1, length, 16, 128), np.float32)
    query = np.ones((1, 4, 128), np.float32)
    ops.paged_attention(query, pages, pages, [length], np.arange(length)[None], device=device)
    ops.normal(length, length, offset=length, device=device)


def test_a_new_length_compiles_nothing(device):
    call_all(37, device)
    before = tegula.stats()
    for length in (1, 2, 64, 300):
        call_all(length, device)
    after = tegula.stats()
    assert after["launches"] > before["launches"]
    assert (after["compiles"], after["cache_hits"]) == (before["compiles"], before["cache_hits"])


def test_other_threads_run_meanwhile():
    """With so long an interval, this thread gets its turn only when the other gives up the GIL."""
    x = np.ones((1, 8, 2048, 32), np.float32)
    ops.attention(x[:, :, :1], x, x)
    before = tegula.stats()["product_flops"]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        thread = threading.Thread(target=ops.attention, args=(x, x, x))
        thread.start()
        meanwhile = tegula.stats()["product_flops"]
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert before == meanwhile < tegula.stats()["product_flops"]


def test_threads_make_the_first_call_at_once(device, rng):
    inputs = [draw(rng, 1, 1, 10 + i, 3) for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: ops.attention(x, x, x, device=device), inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_close(result, reference.attention(*[x.double()] * 3))


class OnGpu:
    def __dlpack_device__(self):
        return 2, 0

    def __array__(self, *arguments, **options):
        raise AssertionError("it was read")


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


HEADS = ones(2, 4, 5, 8)
PAGES = ones(2, 6, 4, 8)
QUERIES = ones(2, 4, 8)
TABLE = [[0, 1], [2, 3]]

ERRORS = {
    "b has the shape .5, 2., but to match a its axis 0 must be 4": lambda: ops.matmul(
        ones(3, 4), ones(5, 2)
    ),
    "a and b.* do not broadcast": lambda: ops.matmul(ones(2, 3, 4), ones(3, 4, 2)),
    "a must have at least 1 axis": lambda: ops.matmul(ones(), ones(2, 2, 2)),
    "b must have the dtype f32, not f16": lambda: ops.matmul(ones(2), ones(2, dtype=np.float16)),
    "x must have the dtype f16, bf16 or f32, not f64": lambda: ops.softmax(np.ones(3)),
    "x must have the dtype .* not i64": lambda: ops.gelu(torch.arange(3)),
    "x must have the dtype .* lacks": lambda: ops.gelu(np.array([None])),
    "x must have the dtype .* Tegula lacks": lambda: ops.gelu(ones(2, dtype=">f4")),
    "x must have at most 8 axes": lambda: ops.gelu(ones(*[1] * 9)),
    "x is NULL, or is not aligned": lambda: ops.gelu(np.zeros(3, "u1, f4")["f1"]),
    "x is on a device .* host's memory": lambda: ops.gelu(OnGpu()),
    "weight is on meta": lambda: ops.rms_norm(torch.ones(3), torch.ones(3, device="meta")),
    "bias has the shape": lambda: ops.layer_norm(jnp.ones((2, 3)), ones(3), ones(4)),
    "eps must be from 0": lambda: ops.rms_norm(ones(3), eps=-1),
    "q must have 4 axes": lambda: ops.attention(ones(5, 8), HEADS, HEADS),
    "k has the shape": lambda: ops.attention(HEADS, ones(2, 4, 5, 7), HEADS),
    "v has the shape": lambda: ops.attention(HEADS, HEADS, ones(2, 4, 6, 8)),
    "4 heads of q must be a multiple of the 3 of k": lambda: ops.attention(
        HEADS, HEADS[:, :3], HEADS[:, :3]
    ),
    "width of v must be from 1 to 512": lambda: ops.attention(HEADS, HEADS, ones(2, 4, 5, 513)),
    "mask must have the dtype bool": lambda: ops.attention(HEADS, HEADS, HEADS, ones(5, 5)),
    "mask has the shape .5, 4.": lambda: ops.attention(HEADS, HEADS, HEADS, ones(5, 4) > 0),
    "segment_ids has the shape": lambda: ops.attention(HEADS, HEADS, HEADS, segment_ids=[0, 1]),
    "logit_cap must be": lambda: ops.attention(HEADS, HEADS, HEADS, logit_cap=0),
    "scale must be": lambda: ops.attention(HEADS, HEADS, HEADS, scale=np.nan),
    "left must be at least 0": lambda: masks.Local(-1, 0),
    "size must be at least 1": lambda: masks.Chunked(0),
    "page_indices.1, 1. is 6": lambda: ops.paged_attention(
        QUERIES, PAGES, PAGES, [8, 5], [[0, 1], [2, 6]]
    ),
    "page_indices.0, 0. is -1": lambda: ops.paged_attention(
        QUERIES, PAGES, PAGES, [1, 0], [[-1], [0]]
    ),
    "lengths.0. is 9": lambda: ops.paged_attention(QUERIES, PAGES, PAGES, [9, 5], TABLE),
    "lengths has the shape": lambda: ops.paged_attention(QUERIES, PAGES, PAGES, [1], TABLE),
    "v_pages must have the dtype": lambda: ops.paged_attention(
        QUERIES, PAGES, PAGES.astype(np.int8), [1, 1], TABLE
    ),
    "group_sizes add up to more than the 5 rows": lambda: ops.grouped_matmul(
        ones(5, 3), ones(2, 3, 4), [3, 3]
    ),
    "group_sizes.1. is negative": lambda: ops.grouped_matmul(ones(5, 3), ones(2, 3, 4), [3, -1]),
    "group_sizes has the shape": lambda: ops.grouped_matmul(ones(5, 3), ones(2, 3, 4), [5]),
    "key must be one integer or two": lambda: ops.uniform([1, 2, 3], 4),
    "high must be from 2": lambda: ops.uniform(0, 4, low=2),
    "algorithm must be": lambda: ops.normal(0, 4, algorithm="lcg"),
}


@pytest.mark.parametrize("message", ERRORS)
def test_an_error_names_the_argument(message):
    before = tegula.stats()["launches"]
    with pytest.raises(ValueError, match=message):
        ERRORS[message]()
    assert tegula.stats()["launches"] == before


def test_a_device_that_is_not_there():
    with pytest.raises((ValueError, RuntimeError), match=r"device: .*abacus"):
        ops.gelu(ones(3), device="abacus:0")
    assert ops.softmax(ones(2), device=tegula.devices()[0]).tolist() == [0.5, 0.5]


def test_numpy_alone_imports_no_framework():
    source = """if True:
        import sys, numpy, tegula
        assert tegula.ops.softmax(numpy.ones(2, "f4")).tolist() == [0.5, 0.5]
        assert not {"jax", "torch"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", source], check=True)


def test_dlpack_is_declared_as_its_header_has_it():
    here = Path(__file__).parent
    folders = [here.parents[2] / "src", Path(torch.__file__).with_name("include")]
    includes = [f"-I{folder}" for folder in folders]
    subprocess.run(["c++", "-fsyntax-only", *includes, here / "abi_check.cc"], check=True)
