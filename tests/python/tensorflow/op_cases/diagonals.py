"""Diagonals of matrices."""

from functools import partial

import numpy as np
from support import tf

from .table import ALL_DTYPES, KNOWN, NUMBERS, bad, exact, floats, left, ops, raw, sizes, without


def all_versions(x, padding):
    main = raw.MatrixDiagPart(input=x)
    band = raw.MatrixDiagPartV2(input=x, k=[-1, 2], padding_value=padding)
    one = raw.MatrixDiagPartV3(input=x, k=-2, padding_value=padding)
    sides = {"num_rows": -1, "num_cols": -1, "padding_value": padding}
    return [
        raw.MatrixDiag(diagonal=main),
        raw.MatrixDiagV2(diagonal=band, k=[-1, 2], **sides),
        raw.MatrixDiagV3(diagonal=one, k=[3], **sides),
        raw.MatrixSetDiag(input=x, diagonal=main[::-1]),
        raw.MatrixSetDiagV2(input=x, diagonal=band[::-1], k=[-1, 2]),
        raw.MatrixSetDiagV3(input=x, diagonal=one[::-1], k=-2),
    ]


def bands(x, align, k):
    band = tf.linalg.diag_part(x, k=k, padding_value=7, align=align)
    rows, columns = tf.unstack(tf.shape(x))
    return [
        band,
        tf.linalg.set_diag(x, -band, k=k, align=align),
        tf.linalg.diag(band, k=k, num_rows=rows, num_cols=columns, padding_value=9, align=align),
        tf.linalg.diag(band, k=k, num_cols=columns + 1, align=align),
    ]


# TensorFlow cannot trace an op that sets several diagonals of matrices with unknown extents.
exact("diagonals", all_versions, floats(2, 4, 5), floats(), dtypes=ALL_DTYPES, ways=[KNOWN])
for align, k, shape in [
    ("LEFT_RIGHT", (-2, 3), (4, 5)),
    ("RIGHT_LEFT", (-4, 1), (6, 3)),
    ("RIGHT_RIGHT", (1, 4), (3, 6)),
    ("LEFT_LEFT", (-3, -1), (5, 5)),
]:
    exact(
        f"diagonals {align}",
        partial(bands, align=align, k=k),
        floats(*shape),
        ways=[KNOWN],
        group="alignments",
    )
exact(
    "diagonals of any matrix",
    lambda x: [
        tf.linalg.diag(tf.linalg.diag_part(x, k=(-2, 1))[:, 0], k=-1),
        tf.linalg.set_diag(x, -tf.linalg.diag_part(x, k=1), k=1),
    ],
    floats(2, 4, 5),
)
exact("diagonal of nothing", lambda x: tf.linalg.diag(tf.linalg.diag_part(x)), floats(2, 0, 3))
exact(
    "diagonals of tensors",
    lambda x, y: [raw.Diag(diagonal=x), raw.DiagPart(input=y)],
    floats(2, 3),
    floats(3, 2, 3, 2),
    dtypes=without(NUMBERS, tf.bfloat16.as_numpy_dtype),
)

bad("diagonal outside", partial(tf.linalg.diag_part, k=3), floats(2, 3))
bad("diagonal too short", tf.linalg.set_diag, floats(3, 4), floats(2))
bad(
    "diagonal in too large a matrix",
    lambda x, side: tf.linalg.diag(x, num_rows=side, num_cols=side),
    floats(3),
    sizes(4),
)
bad("diagonal of an oblong tensor", ops("DiagPart"), floats(2, 3))
left("diagonal chosen by an input", ops("MatrixDiagPartV3"), floats(3, 3), sizes(1), np.float32(0))
