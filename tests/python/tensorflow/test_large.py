"""A tensor of more than 2^31 elements. It and the results take about 5 GB."""

import numpy as np
import pytest
from support import counting, tf

ROWS, COLUMNS = 2**21 + 3, 2**10


@pytest.mark.full
@pytest.mark.parametrize("shape", [(ROWS, COLUMNS), (None, None)], ids=["known", "unknown"])
def test_the_elements_beyond_32_bits_count(shape):
    @tf.function(input_signature=[tf.TensorSpec(shape, tf.uint8)])
    def function(x):
        return x + 1, tf.reduce_sum(tf.cast(x, tf.int32)), x[-2, :8] * 2

    x = np.zeros((ROWS, COLUMNS), np.uint8)
    x[0, 0], x[-2, 5], x[-1, -1] = 1, 7, 2
    with counting() as run:
        more, total, piece = function(x)
    run.assert_tegula_ran()
    assert total == 10
    assert piece.numpy().tolist() == [0, 0, 0, 0, 0, 14, 0, 0]
    more = np.asarray(more)
    assert (more[0, 0], more[-2, 5], more[-1, -1], more.min()) == (2, 8, 3, 1)
    assert more.sum(dtype=np.int64) == x.size + 10
