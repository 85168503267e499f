"""What is measured, and where its files are kept. Imports no framework."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Outputs = dict[str, Array]  # What a contestant is checked by.


@dataclass(frozen=True)
class Workload:
    """A network and the size of its input: an image's side, a sequence's length or a width."""

    name: str
    network: str  # A class of keras.applications or a key of networks.BUILDERS.
    size: int
    test_size: int  # A small size that still reaches every layer.
    batch: int = 1
    recurrent: bool = False


@dataclass(frozen=True)
class Training(Workload):
    """A classifier that is trained on random labels."""

    batches: int = 10  # In an epoch.
    fits: bool = False  # A call is an epoch of `model.fit`, and not one step of a tf.function.


@dataclass(frozen=True)
class Kernel:
    """A small computation: kernels_jax.py and kernels_torch.py, or overhead.py, have its name."""

    name: str
    shapes: tuple[tuple[int, ...], ...]  # Of the inputs that are drawn from a normal distribution.
    first_scale: float = 1.0
    group_sizes: tuple[int, ...] = ()  # The last input, if there are any.
    batch: int = 1

    def inputs(self) -> list[Array]:
        random = np.random.default_rng(0)
        arrays: list[Array] = [random.standard_normal(shape, np.float32) for shape in self.shapes]
        arrays[0] *= self.first_scale
        return [*arrays, np.array(self.group_sizes, np.int32)] if self.group_sizes else arrays


@dataclass(frozen=True)
class Paged(Kernel):
    """Queries and pages, then the sequences' lengths and their shuffled pages."""

    lengths: tuple[int, ...] = ()

    def inputs(self) -> list[Array]:
        pages = np.random.default_rng(0).permutation(self.shapes[1][1]).astype(np.int32)
        tables = np.array(self.lengths, np.int32), pages.reshape(len(self.lengths), -1)
        return [*super().inputs(), *tables]


_Named = TypeVar("_Named", bound=Workload | Kernel)


def _by_name(*workloads: _Named) -> dict[str, _Named]:
    return {workload.name: workload for workload in workloads}


INFERENCE = _by_name(
    Workload("resnet50", "ResNet50", 224, 64),
    Workload("mobilenet_v2", "MobileNetV2", 224, 64),
    Workload("bert_base", "bert_base", 128, 16),
    Workload("ranker", "ranker", 13, 13, batch=256),
)

BATCHED = _by_name(*(replace(w, name=f"{w.name}_16", batch=16) for w in INFERENCE.values()))

MATMUL = _by_name(Workload("matmul", "matmul", 1024, 64, batch=1024))

# A member of every family in keras.applications, then networks of other kinds.
MODELS = _by_name(
    Workload("convnext_tiny", "ConvNeXtTiny", 224, 64),
    Workload("densenet121", "DenseNet121", 224, 64),
    Workload("efficientnet_b0", "EfficientNetB0", 224, 64),
    Workload("efficientnet_v2_b0", "EfficientNetV2B0", 224, 64),
    Workload("inception_resnet_v2", "InceptionResNetV2", 299, 107),
    Workload("inception_v3", "InceptionV3", 299, 107),
    Workload("mobilenet", "MobileNet", 224, 64),
    INFERENCE["mobilenet_v2"],
    Workload("mobilenet_v3_large", "MobileNetV3Large", 224, 64),
    Workload("mobilenet_v3_small", "MobileNetV3Small", 224, 64),
    Workload("nasnet_mobile", "NASNetMobile", 224, 64),
    INFERENCE["resnet50"],
    Workload("resnet50_v2", "ResNet50V2", 224, 64),
    Workload("vgg16", "VGG16", 224, 32),
    Workload("vgg19", "VGG19", 224, 64),
    Workload("xception", "Xception", 299, 71),
    Workload("encoder", "encoder", 128, 19, batch=4),
    Workload("decoder", "decoder", 128, 19, batch=4),
    Workload("lstm", "lstm", 64, 7, batch=16, recurrent=True),
    Workload("gru", "gru", 64, 7, batch=16, recurrent=True),
    Workload("bidirectional", "bidirectional", 64, 7, batch=16, recurrent=True),
    Workload("unet_transposed", "unet_transposed", 128, 24),
    Workload("unet_upsampling", "unet_upsampling", 128, 24),
)

# Those whose network is a class of keras.applications, and which INFERENCE does not have.
APPLICATIONS = {n: w for n, w in MODELS.items() if w.network[0].isupper() and n not in INFERENCE}

STARTUP = _by_name(INFERENCE["resnet50"], Workload("densenet201", "DenseNet201", 224, 64))

TRAINING = _by_name(
    Training("train_convnet", "convnet", 32, 8, batch=64, batches=20),
    Training("train_encoder", "text_classifier", 128, 8, batch=16),
    Training("fit_convnet", "convnet", 32, 8, batch=64, batches=20, fits=True),
    Training("fit_encoder", "text_classifier", 128, 8, batch=16, fits=True),
)

NETWORKS: dict[str, Workload] = {**INFERENCE, **BATCHED, **MATMUL, **MODELS, **STARTUP, **TRAINING}

OVERHEAD = _by_name(
    Kernel("three_ops", ((8, 16),) * 2),
    Kernel("row_pipeline", ((2048, 32),)),
    Kernel("image_pipeline", ((256, 96, 96, 3),)),
)

NORM_EPSILON = 1e-5

# Inputs are laid out as the Pallas kernel takes them. Splash attention has no scale of its own.
PALLAS = _by_name(
    Kernel("blocked_matmul", ((1024, 1024),) * 2),
    Kernel("softmax", ((4096, 1024),)),
    Kernel("layer_norm", ((1, 4096, 1024), (1024,), (1024,))),
    Kernel("rms_norm", ((1, 4096, 1024), (1024,), (1024,))),
    Kernel("attention", ((1, 1024, 8, 64),) * 3),
    Kernel("causal", ((8, 1024, 128),) * 3, first_scale=128**-0.5),
    Kernel("gmm", ((2048, 512), (8, 512, 512)), group_sizes=(512, 128, 0, 384, 256, 130, 382, 256)),
)

# XLA hands a larger jnp.add to another thread, which would flatter Tegula.
PALLAS_STARTUP = _by_name(Kernel("small_add", ((8, 16),) * 2), PALLAS["causal"])

KERNELS = PALLAS | PALLAS_STARTUP

LOCAL_WINDOW = 256  # The tokens before its own that each sees.

# Inputs are laid out as tegula.ops takes them. The last is not part of the mean.
OPS = _by_name(
    Kernel("op_matmul", ((1024, 1024),) * 2),
    Kernel("op_softmax", ((4096, 1024),)),
    Kernel("op_layer_norm", ((4096, 1024), (1024,), (1024,))),
    Kernel("op_rms_norm", ((4096, 1024), (1024,))),
    Kernel("op_attention", ((1, 8, 1024, 64),) * 3),
    Kernel("op_causal", ((1, 8, 1024, 128),) * 3),
    replace(PALLAS["gmm"], name="op_gmm"),
    Paged(
        "op_paged",
        ((8, 16, 128), (4, 1024, 16, 128), (4, 1024, 16, 128)),
        lengths=(2048, 33, 1500, 700, 1024, 257, 1999, 512),
    ),
    Kernel("op_local", ((1, 2, 8192, 64),) * 3),
)

INDUCTOR = _by_name(
    *(
        Kernel(f"{size}_{graph}_graph", (shape, shape[1:], shape[1:]))
        for size, shape in (("small", (32, 64)), ("large", (4096, 1024)))
        for graph in ("pointwise", "reduction", "softmax", "layer_norm")
    )
)

WORKLOADS: dict[str, Workload | Kernel] = {**NETWORKS, **OVERHEAD, **KERNELS, **OPS, **INDUCTOR}

ROOT = Path(__file__).resolve().parent.parent
DEFAULT_FOLDER = ROOT / "build" / "bench"


@dataclass(frozen=True)
class Files:
    """The files that every contestant of one workload shares."""

    folder: Path
    workload: str

    @property
    def weights(self) -> Path:
        return self.folder / "data" / f"{self.workload}.weights.npz"

    @property
    def inputs(self) -> Path:
        return self.folder / "data" / f"{self.workload}.inputs.npz"

    @property
    def onnx(self) -> Path:
        return self.folder / "data" / f"{self.workload}.onnx"

    def weight_bytes(self) -> int:
        with np.load(self.weights) as archive:
            return sum(array.nbytes for array in archive.values())

    def load_inputs(self, batch: int) -> list[Array]:
        """A batch of each input, or for training an epoch's, with the labels last."""
        workload = WORKLOADS[self.workload]
        if isinstance(workload, Kernel):
            return workload.inputs()
        batches = workload.batches if isinstance(workload, Training) else 1
        with np.load(self.inputs) as archive:
            return take_batch(list(archive.values()), batches * batch)


def steps_a_call(workload: str) -> int:
    """Times are given for one step, of which a call of `fit` takes many."""
    training = TRAINING.get(workload)
    return training.batches if training and training.fits else 1


def take_batch(examples: list[Array], batch: int) -> list[Array]:
    """The first `batch` examples of each input, repeated if there are too few."""
    return [np.resize(array, (batch, *array.shape[1:])) for array in examples]


def relative_error(actual: Array, expected: Array) -> float:
    """The relative L2 error, or infinity if the shapes differ or a value is not finite."""
    if actual.shape != expected.shape:
        return float("inf")
    exact = expected.astype(np.float64)
    with np.errstate(all="ignore"):
        error = float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))
    return error if np.isfinite(error) else float("inf")
