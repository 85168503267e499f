"""Classifies a photograph with a pretrained ResNet-50 in Keras, without and with Tegula."""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import huggingface_hub as hub
import keras
import numpy as np
import skimage
import tensorflow as tf
from keras import layers
from numpy.typing import NDArray
from safetensors.numpy import load_file

WEIGHTS = ("timm/resnet50.a1_in1k", "model.safetensors")
LABELS = ("microsoft/resnet-50", "config.json")
HUB_TIMEOUT_SECONDS = 10

Array = NDArray[np.float32]


def resnet50() -> Any:
    """ResNet-50 as timm has it, layer names included. Keras' own strides in another layer."""

    def convolve(x: Any, width: int, size: int, stride: int, name: str, norm_name: str) -> Any:
        if size > 1:
            x = layers.ZeroPadding2D(size // 2)(x)
        x = layers.Conv2D(width, size, stride, use_bias=False, name=name)(x)
        return layers.BatchNormalization(epsilon=1e-5, name=norm_name)(x)

    def bottleneck(x: Any, width: int, stride: int, name: str) -> Any:
        y = layers.ReLU()(convolve(x, width, 1, 1, f"{name}.conv1", f"{name}.bn1"))
        y = layers.ReLU()(convolve(y, width, 3, stride, f"{name}.conv2", f"{name}.bn2"))
        y = convolve(y, 4 * width, 1, 1, f"{name}.conv3", f"{name}.bn3")
        if x.shape != y.shape:
            x = convolve(x, 4 * width, 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
        return layers.ReLU()(x + y)

    image = keras.Input((224, 224, 3))
    x = layers.ReLU()(convolve(image, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            x = bottleneck(x, 64 * 2**stage, stride, f"layer{stage + 1}.{block}")
    return keras.Model(image, layers.Dense(1000, name="fc")(layers.GlobalAveragePooling2D()(x)))


def download(repository: str, filename: str) -> Path:
    cached = hub.try_to_load_from_cache(repository, filename)
    if isinstance(cached, str):
        return Path(cached)
    # A download keeps retrying for a long time, so ask once whether the hub is there.
    hub.get_hf_file_metadata(hub.hf_hub_url(*LABELS), timeout=HUB_TIMEOUT_SECONDS)
    return Path(hub.hf_hub_download(repository, filename))


def load_pretrained(model: Any, path: Path) -> None:
    tensors = load_file(path)
    names = {"kernel": "weight", "gamma": "weight", "beta": "bias", "bias": "bias"}
    names |= {"moving_mean": "running_mean", "moving_variance": "running_var"}
    keras_axes = {1: (0,), 2: (1, 0), 4: (2, 3, 1, 0)}
    for layer in model.layers:
        for weight in layer.weights:
            value = tensors[f"{layer.name}.{names[weight.name]}"]
            weight.assign(value.transpose(keras_axes[value.ndim]))


def load_weights(model: Any) -> list[str]:
    """Gives the model pretrained weights if the hub has them, and returns the class names."""
    try:
        labels, weights = download(*LABELS), download(*WEIGHTS)
    except Exception as error:  # Its class depends on the hub's HTTP library.
        print(f"The model hub is out of reach ({type(error).__name__}): using random weights.")
        return [f"class {index}" for index in range(1000)]
    load_pretrained(model, weights)
    print(f"ResNet-50 with the weights of {WEIGHTS[0]}.")
    names = json.loads(labels.read_text())["id2label"]
    return [names[str(index)] for index in range(1000)]


def photograph() -> Array:
    """The middle of scikit-image's photograph of a cat, scaled as in training."""
    pixels = skimage.data.chelsea()[np.newaxis] / 255
    pixels = keras.ops.image.resize(pixels, (224, 224), antialias=True, crop_to_aspect_ratio=True)
    scaled = (np.asarray(pixels) - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.asarray(scaled, np.float32)


def classify(title: str, model: Any, image: Array, labels: list[str]) -> tuple[Array, float]:
    """Prints the likeliest labels and the times; returns the logits and a call's seconds."""
    function = tf.function(lambda images: model(images, training=False))
    times = []
    for _ in range(31):
        start = time.perf_counter()
        (logits,) = function(image).numpy()
        times.append(time.perf_counter() - start)
    seconds = statistics.median(times[1:])

    print(f"\n{title}: {1e3 * seconds:.1f} ms a call ({times[0]:.1f} s for the first)")
    probabilities = tf.nn.softmax(logits).numpy()
    for index in np.argsort(-logits)[:3]:
        print(f"  {probabilities[index]:6.1%}  {labels[index]}")
    return logits, seconds


def main() -> None:
    keras.utils.set_random_seed(0)
    model, image = resnet50(), photograph()
    labels = load_weights(model)
    expected, stock_seconds = classify("Without Tegula", model, image, labels)

    import tegula.tensorflow  # All that a program needs; it usually stands with the other imports.

    logits, seconds = classify("With Tegula", model, image, labels)
    if tegula.stats()["launches"] == 0:
        sys.exit("Tegula ran nothing: both times are stock TensorFlow's.")
    error = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
    print(f"\n{stock_seconds / seconds:.2f} times as fast; the logits differ by {error:.0e}.")


if __name__ == "__main__":
    main()
