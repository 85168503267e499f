"""How each contestant loads and calls a workload.

An environment has only its own contestant's packages, so each runner imports them itself.
"""

import importlib
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bench.peak import core_count
from bench.workloads import OVERHEAD, TRAINING, Array, Files

Call = Callable[[], Array]


@dataclass(frozen=True)
class Runner:
    version: str
    bind: Callable[[list[Array]], Call]  # Takes inputs into the contestant's own tensors.
    extra_start_seconds: float = 0.0  # Counted as part of the first call.
    network: Any = None
    trainer: Any = None


def _bind_tensors(function: Any) -> Callable[[list[Array]], Call]:
    import tensorflow as tf

    def bind(inputs: list[Array]) -> Call:
        tensors = [tf.constant(array) for array in inputs]
        return lambda: function(*tensors).numpy()

    return bind


def _tensorflow(files: Files, batch: int | None, jit_compile: bool = False) -> Runner:
    import tensorflow as tf

    from bench.overhead import PROGRAMS
    from bench.prepare import load_network
    from bench.training import Trainer

    version = f"TensorFlow {tf.__version__}"
    if files.workload in OVERHEAD:
        return Runner(version, PROGRAMS[files.workload])
    if files.workload in TRAINING:
        trainer = Trainer(files, batch, jit_compile)
        return Runner(version, trainer.bind, trainer=trainer)
    network = load_network(files)
    function = network.function(batch, jit_compile)
    return Runner(version, _bind_tensors(function), network=network)


def _xla(files: Files, batch: int | None) -> Runner:
    return _tensorflow(files, batch, jit_compile=True)


def _tegula(files: Files, batch: int | None) -> Runner:
    importlib.import_module("tensorflow")
    start = time.perf_counter()
    import tegula.tensorflow

    seconds = time.perf_counter() - start
    stock = _tensorflow(files, batch)
    version = f"Tegula {tegula.__version__}, {stock.version}"
    return replace(stock, version=version, extra_start_seconds=seconds)


def _zentf(files: Files, batch: int | None) -> Runner:
    from importlib.metadata import version

    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    from bench.prepare import load_network

    tf.config.threading.set_inter_op_parallelism_threads(1)
    traced = load_network(files).function(batch).get_concrete_function()
    frozen = convert_variables_to_constants_v2(traced)
    return Runner(f"zentf {version('zentf')}", _bind_tensors(lambda *inputs: frozen(*inputs)[0]))


def _numpy(files: Files, batch: int | None) -> Runner:
    import numpy as np

    return Runner(f"NumPy {np.__version__}", lambda inputs: lambda: np.matmul(*inputs))


def _onnxruntime(files: Files, batch: int | None) -> Runner:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before the import, which would send it.
    import onnxruntime

    start = time.perf_counter()
    session = onnxruntime.InferenceSession(files.onnx, providers=["CPUExecutionProvider"])

    def bind(inputs: list[Array]) -> Call:
        feed = {f"input{index}": array for index, array in enumerate(inputs)}
        return lambda: session.run(None, feed)[0]

    return Runner(f"ONNX Runtime {onnxruntime.__version__}", bind, time.perf_counter() - start)


def _openvino(files: Files, batch: int | None) -> Runner:
    # Before the import, which would send telemetry.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    start = time.perf_counter()
    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(files.onnx, "CPU", hints)
    return Runner(
        f"OpenVINO {openvino.__version__.split('-')[0]}",
        lambda inputs: lambda: model(inputs)[0],
        time.perf_counter() - start,
    )


def _jitted(function: Callable[..., Any]) -> Runner:
    import jax
    import numpy as np

    jitted = jax.jit(function)

    def bind(inputs: list[Array]) -> Call:
        arrays = jax.block_until_ready(jax.device_put(inputs, jax.devices("cpu")[0]))
        return lambda: np.asarray(jitted(*arrays))

    return Runner(f"JAX {jax.__version__}", bind)


def _jax(files: Files, batch: int | None) -> Runner:
    from bench.kernels_jax import PLAIN

    return _jitted(PLAIN[files.workload])


def _pallas(files: Files, batch: int | None) -> Runner:
    from bench.kernels_jax import PALLAS

    return _jitted(PALLAS[files.workload])


def _tegula_jax(files: Files, batch: int | None) -> Runner:
    stock = _pallas(files, batch)
    start = time.perf_counter()
    import tegula.jax

    seconds = time.perf_counter() - start
    return Runner(f"Tegula {tegula.__version__}, {stock.version}", stock.bind, seconds)


def _on_tensors(kernel: Callable[..., Any]) -> Runner:
    import torch

    torch.set_grad_enabled(False)
    torch.set_num_threads(core_count())  # Its default leaves out hyperthreads, unlike the others'.

    def bind(inputs: list[Array]) -> Call:
        tensors = [torch.tensor(array) for array in inputs]
        return lambda: kernel(*tensors).numpy()

    return Runner(f"PyTorch {torch.__version__}", bind)


def _torch(files: Files, batch: int | None) -> Runner:
    from bench.kernels_torch import KERNELS

    return _on_tensors(KERNELS[files.workload])


def _tegula_ops(files: Files, batch: int | None) -> Runner:
    import tegula
    from bench.kernels_ops import KERNELS

    plain = _on_tensors(KERNELS[files.workload])
    return Runner(f"Tegula {tegula.__version__}, {plain.version}", plain.bind)


def _graph(backend: str | None, files: Files, batch: int | None) -> Runner:
    """With that back end of Inductor, or eagerly."""
    import torch

    from bench.kernels_inductor import GRAPHS

    graph = GRAPHS[files.workload.partition("_")[2].removesuffix("_graph")]
    if backend:
        graph = torch.compile(graph, dynamic=False, options={"cpu_backend": backend})
    return _on_tensors(graph)


def _tegula_inductor(files: Files, batch: int | None) -> Runner:
    import tegula.torch

    stock = _graph("pallas", files, batch)
    return Runner(f"Tegula {tegula.__version__}, {stock.version}", stock.bind)


# Each takes the batch size, or None to leave it unknown.
RUNNERS: dict[str, Callable[[Files, int | None], Runner]] = {
    "tensorflow": _tensorflow,
    "xla": _xla,
    "tegula": _tegula,
    "zentf": _zentf,
    "numpy": _numpy,
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
    "jax": _jax,
    "pallas": _pallas,
    "tegula_jax": _tegula_jax,
    "torch": _torch,
    "tegula_ops": _tegula_ops,
    "eager": partial(_graph, None),
    "inductor_cpp": partial(_graph, "cpp"),
    "inductor_pallas": partial(_graph, "pallas"),
    "tegula_inductor": _tegula_inductor,
}
