"""Who takes part, in which environment and with which settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.workloads import INDUCTOR, KERNELS, OPS, OVERHEAD, TRAINING

# The packages of each environment that the benchmark sets up itself.
ENVIRONMENTS = {
    "onednn": ("tensorflow-cpu==2.21.*", "numpy<2.6"),
    "zentf": ("tensorflow==2.21.*", "zentf==2.21.*", "numpy==1.26.*"),
    "export": ("tensorflow-cpu==2.21.*", "tf2onnx==1.17.*", "numpy<2.6"),
    "onnxruntime": ("onnxruntime==1.32.*",),
    "openvino": ("openvino==2026.5.*",),
    "jax": ("jax==0.10.*", "absl-py"),
    "torch": ("torch==2.13.*", "numpy"),
    "torch_jax": ("torch==2.13.*", "jax==0.10.*", "absl-py"),
}


@dataclass(frozen=True)
class Contestant:
    runner: str  # A key of runners.RUNNERS.
    environment: str | None = None  # None is the environment that the benchmark runs in.
    variables: Mapping[str, str] = field(default_factory=dict)
    stock: bool = False
    reads_onnx: bool = False
    borrows_tegula: bool = False  # From the environment that the benchmark runs in.


_NO_ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "0"}
_TEGULA_ON = {"TEGULA_DISABLE": "0", "TEGULA_STRICT": "1"}

# Outputs are checked against the first in this order that runs.
CONTESTANTS = {
    "numpy": Contestant("numpy"),
    "no_onednn": Contestant("tensorflow", variables=_NO_ONEDNN, stock=True),
    "default": Contestant("tensorflow", stock=True),
    "onednn": Contestant("tensorflow", "onednn", {"TF_ENABLE_ONEDNN_OPTS": "1"}, stock=True),
    "xla": Contestant("xla", variables=_NO_ONEDNN, stock=True),
    "zentf": Contestant("zentf", "zentf", {"TF_ENABLE_ZENDNN_OPTS": "1", **_NO_ONEDNN}),
    "onnxruntime": Contestant("onnxruntime", "onnxruntime", reads_onnx=True),
    "openvino": Contestant("openvino", "openvino", reads_onnx=True),
    "tegula": Contestant("tegula", variables=_TEGULA_ON),
}

# Those of the kernel workloads, in the same kind of order.
KERNEL_CONTESTANTS = {
    "jax": Contestant("jax", "jax", stock=True),
    "torch": Contestant("torch", "torch"),
    "tegula": Contestant("tegula_jax", "jax", _TEGULA_ON, borrows_tegula=True),
    "interpreter": Contestant("pallas", "jax", stock=True),
}

OPS_CONTESTANTS = {
    "jax": KERNEL_CONTESTANTS["jax"],
    "torch": KERNEL_CONTESTANTS["torch"],
    "tegula": Contestant("tegula_ops", "torch", _TEGULA_ON, borrows_tegula=True),
}

INDUCTOR_CONTESTANTS = {
    "eager": Contestant("eager", "torch_jax"),
    "cpp": Contestant("inductor_cpp", "torch_jax"),
    "pallas": Contestant("inductor_pallas", "torch_jax", stock=True),
    "tegula": Contestant("tegula_inductor", "torch_jax", _TEGULA_ON, borrows_tegula=True),
}

RUNTIMES = ("zentf", "onnxruntime", "openvino")

TRAINING_CONTESTANTS = {n: c for n, c in CONTESTANTS.items() if c.stock or n == "tegula"}
OVERHEAD_CONTESTANTS = {name: CONTESTANTS[name] for name in ("default", "tegula")}


NAMES = [*(CONTESTANTS | KERNEL_CONTESTANTS | INDUCTOR_CONTESTANTS)]


def contestants_of(workload: str) -> dict[str, Contestant]:
    if workload in TRAINING:
        return TRAINING_CONTESTANTS
    if workload in OVERHEAD:
        return OVERHEAD_CONTESTANTS
    if workload in OPS:
        return OPS_CONTESTANTS
    if workload in INDUCTOR:
        return INDUCTOR_CONTESTANTS
    return KERNEL_CONTESTANTS if workload in KERNELS else CONTESTANTS
