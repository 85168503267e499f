"""Colour spaces and projective transforms."""

from functools import partial

import numpy as np

from .table import FLOATS, NUMBERS, Fixed, bad, floats, good, integers, raw, rng, sizes

# Coarse, so that there are grays, blacks and ties for the greatest channel.
good(
    "rgb to hsv",
    lambda x: raw.RGBToHSV(images=x),
    integers(2, 9, 11, 3, low=0, high=4, dtype=np.float32) / 4,
    dtypes=FLOATS,
)
good("hsv to rgb", lambda x: raw.HSVToRGB(images=x), rng.random((37, 3), np.float32), dtypes=FLOATS)


def transform(x, matrices, size, fill_mode="CONSTANT", interpolation="NEAREST"):
    return raw.ImageProjectiveTransformV3(
        images=x,
        transforms=matrices,
        output_shape=size,
        fill_value=2.5,
        interpolation=interpolation,
        fill_mode=fill_mode,
    )


# The first reaches far outside, the second lands on halves, and the third has a horizon.
MATRICES = np.float32(
    [
        [3.1, -2.3, 4.2, 1.7, 2.9, -19.6, 0.01, 0.02],
        [1.5, 0, -7.5, 0, 2.5, -10.5, 0, 0],
        [1, 0.2, 0, 0.1, 1, 0, -0.25, 0],
    ]
)
for mode in ["CONSTANT", "NEAREST", "REFLECT", "WRAP"]:
    good(
        f"transform {mode}",
        lambda *inputs, mode=mode: [transform(*inputs, mode, by) for by in ("NEAREST", "BILINEAR")],
        floats(3, 5, 6, 3),
        Fixed(MATRICES),
        sizes([13, 12]),
        dtypes=[*NUMBERS, np.uint8] if mode == "CONSTANT" else FLOATS[:1],
        group="fill modes",
    )
good(
    "transform one row by one matrix",
    partial(transform, fill_mode="WRAP"),
    floats(2, 1, 6, 1),
    MATRICES[:1],
    sizes([4, 9]),
)
bad("transform count", transform, floats(2, 5, 6, 3), MATRICES, sizes([4, 4]))
bad("transform to nothing", transform, floats(3, 5, 6, 3), MATRICES, sizes([0, 4]))
