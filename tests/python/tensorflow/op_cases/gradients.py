"""The gradients of elementwise ops, and losses."""

import numpy as np
from support import tf

from .elementwise import PAIRS
from .table import FLOATS, INTEGERS, bad, exact, floats, good, integers, ops, raw

GRID = [np.ascontiguousarray(x) for x in np.broadcast_arrays(*PAIRS)]

for names in [
    "ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftsignGrad",
    "SigmoidGrad TanhGrad SqrtGrad RsqrtGrad ReciprocalGrad InvGrad",
]:
    exact(names, ops(names), *GRID, dtypes=FLOATS)
# In float16, TensorFlow's exp(-x) overflows.
exact("SoftplusGrad", ops("SoftplusGrad"), GRID[0], GRID[1].clip(-9), dtypes=FLOATS)
exact(
    "leaky gradient slope",
    lambda g, x: raw.LeakyReluGrad(gradients=g, features=x, alpha=1.5),
    *GRID,
)
exact("integer gradients", ops("ReluGrad Relu6Grad"), floats(37), floats(37), dtypes=INTEGERS)
bad("gradient does not broadcast", ops("ReluGrad"), floats(2, 3), floats(1, 3))
bad("gradient of another size", ops("TanhGrad"), floats(2, 3), floats(2, 4))

dense, sparse = ops("SoftmaxCrossEntropyWithLogits"), ops("SparseSoftmaxCrossEntropyWithLogits")
LOGITS = 10 * floats(5, 37)
LOGITS[1, 2:9] = -np.inf
good("l2 loss", lambda x: [tf.nn.l2_loss(x), tf.nn.l2_loss(x[:0])], floats(3, 37), dtypes=FLOATS)
good("cross entropy", dense, LOGITS, np.abs(floats(5, 37)), dtypes=FLOATS)
good("cross entropy broadcast", dense, floats(1, 19), np.abs(floats(5, 1)))
good("cross entropy of no rows", dense, floats(0, 5), floats(0, 5))
good("sparse cross entropy", sparse, LOGITS, np.int64([0, 1, 36, 7, 7]), dtypes=FLOATS)
good("sparse cross entropy of few classes", sparse, floats(19, 3), integers(19, low=0, high=3))
good("sparse cross entropy of no rows", sparse, floats(0, 5), integers(0))
bad("label too great", sparse, floats(2, 3), np.int32([0, 3]))
bad("label negative", sparse, floats(2, 3), np.int64([-1, 0]))
bad("label beyond 32 bits", sparse, floats(2, 3), np.int64([1 << 32, 0]))
bad("labels for other rows", sparse, floats(2, 3), np.int32([0]))
bad("no classes", sparse, floats(0, 0), integers(0))
bad("cross entropy mismatch", dense, floats(2, 3), floats(2, 4))


def upsampling_gradient(x):
    y = tf.repeat(tf.repeat(x, 2, axis=1), 3, axis=2)
    return tf.gradients(y * y, x)


good("gradient of repeats, through rank 10", upsampling_gradient, floats(2, 3, 4, 5))
good(
    "rank 12",
    lambda x: tf.reduce_sum(tf.reshape(-x, [2] * 11 + [-1]), range(0, 12, 2)),
    floats(2048, 3),
)
good("rank 12 as a result", lambda x: tf.reshape(-x, [2] * 11 + [-1]), floats(2048, 3))
