"""Seeded random chains of views on random blocks, against NumPy."""

import math

import numpy as np
from jax.experimental import pallas as pl
from kernels import like, numbers
from numpy.testing import assert_array_equal
from support import run


def random_step(generator, shape, arrays):
    """Gives a function of an array or ref, the integer arrays, and a computed zero."""
    kind = generator.integers(4)
    if kind == 0 and len(shape) > 1:
        axes = tuple(map(int, generator.permutation(len(shape))))
        return lambda x, *_: x.transpose(axes)
    if kind == 1 and shape:
        extents, left = [], math.prod(shape)
        for _ in range(generator.integers(3)):
            extents.append(int(generator.choice([n for n in range(1, left + 1) if left % n == 0])))
            left //= extents[-1]
        return lambda x, *_: x.reshape(*extents, left)
    makers = [random_index(generator, extent, arrays) for extent in shape]

    def index(x, tables, zero):
        is_array = isinstance(x, np.ndarray)
        indices = tuple(make(tables, zero, is_array) for make in makers)
        return np.asarray(x[indices]) if is_array else x.at[indices]

    return index


def random_index(generator, extent, arrays):
    kind, start = generator.integers(6), int(generator.integers(extent))
    if kind == 0:
        return lambda _, zero, __: start + zero
    if kind == 1:
        number = len(arrays)
        shape = [(2, 1), (3,), (2, 3)][generator.integers(3)]
        arrays.append(generator.integers(-extent, extent, shape, np.int32))
        return lambda tables, *_: tables[number]
    if kind == 2:
        return lambda *_: slice(None)
    start, step = start // 2, int(generator.integers(1, 3))
    size = len(range(start, extent, step))
    return lambda _, zero, is_array: (
        slice(start, None, step) if is_array else pl.ds(start + zero, size, step)
    )


def check_chains(generator):
    block = tuple(map(int, generator.integers(2, 7, 3)))
    shape = tuple(extent + int(generator.choice([0, 0, 1, extent])) for extent in block)
    x = 1 + numbers(shape, np.int32)
    corner = tuple(map(slice, block))
    arrays, chains, expected = [], [], []
    for _ in range(4):
        chains.append([])
        part = x[corner]
        while len(chains[-1]) < 4 and 0 < part.ndim < 5:
            chains[-1].append(random_step(generator, part.shape, arrays))
            part = chains[-1][-1](part, arrays, 0)
        expected.append(part)

    def kernel(x_ref, array_refs, read_refs, written_refs):
        tables, zero = [ref[...] for ref in array_refs], x_ref[0, 0, 0] - 1
        for chain, read_ref, written_ref in zip(chains, read_refs, written_refs, strict=True):
            written_ref[...] = x_ref[...]
            source, target = x_ref, written_ref
            for step in chain:
                source, target = step(source, tables, zero), step(target, tables, zero)
            read_ref[...] = source[...]
            target[...] = -source[...]

    spec = pl.BlockSpec(block, lambda: (0, 0, 0))
    call = pl.pallas_call(
        kernel,
        like((expected, [x] * 4)),
        in_specs=[spec, [pl.BlockSpec()] * len(arrays)],
        out_specs=([pl.BlockSpec()] * 4, [spec] * 4),
    )
    for read, written, part in zip(*run(call, x, arrays), expected, strict=True):
        assert_array_equal(read, part)
        assert_array_equal(written[corner], np.where(np.isin(x, part), -x, x)[corner])


def test_chains_of_views(seed, full):
    for number in range(30 if full else 1):
        check_chains(np.random.default_rng([seed, number]))
