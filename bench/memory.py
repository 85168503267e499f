"""How resident memory grows with calls and with shapes: python -m bench.memory."""

import os
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tegula
import tegula.tensorflow

CALLS, SHAPES, SETTLING_CALLS = 10_000, 1_000, 200
WIDTH = 64


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def measure_growth(batches: Sequence[int]) -> int:
    """Of resident memory, from when the largest batch and a few others have run."""
    layers = [keras.layers.Dense(WIDTH, "gelu"), keras.layers.LayerNormalization()]
    model = keras.Sequential([keras.Input((WIDTH,)), *layers, keras.layers.Dense(10, "softmax")])
    call = tf.function(model, input_signature=[tf.TensorSpec([None, WIDTH])])
    x = np.ones((max(batches), WIDTH), np.float32)
    for number in range(SETTLING_CALLS):
        call(x[: max(len(x) - number, 1)])
    before, clusters = resident_bytes(), tegula.stats()["clusters"]
    for batch in batches:
        call(x[:batch])
    assert tegula.stats()["clusters"] >= clusters + len(batches)
    return resident_bytes() - before


def main() -> None:
    for name, batches in (("calls", [32] * CALLS), ("shapes", range(1, SHAPES + 1))):
        print(f"{len(batches)} {name} add {measure_growth(batches) / 1024:.0f} KiB.")


if __name__ == "__main__":
    main()
