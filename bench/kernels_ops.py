"""The op workloads as functions of tegula.ops. Each takes the workload's inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bench.workloads import LOCAL_WINDOW, NORM_EPSILON
from tegula import masks, ops

KERNELS: dict[str, Callable[..., Any]] = {
    "op_matmul": ops.matmul,
    "op_softmax": ops.softmax,
    "op_layer_norm": partial(ops.layer_norm, eps=NORM_EPSILON),
    "op_rms_norm": partial(ops.rms_norm, eps=NORM_EPSILON),
    "op_attention": ops.attention,
    "op_causal": partial(ops.attention, mask=masks.Causal()),
    "op_gmm": ops.grouped_matmul,
    "op_paged": ops.paged_attention,
    "op_local": partial(ops.attention, mask=masks.Local(LOCAL_WINDOW, 0)),
}
