"""Programs that Tegula has little to gain on, and must not slow down."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from bench.workloads import Array

Call = Callable[[], Array]


def _three_ops(inputs: list[Array]) -> Call:
    function = tf.function(lambda x, y: tf.nn.relu(x * y + x))
    tensors = [tf.constant(array) for array in inputs]
    return lambda: function(*tensors).numpy()


def _epoch(dataset: Any) -> Call:
    """Each call makes a new iterator, for which TensorFlow optimizes the functions again."""
    return lambda: np.concatenate(list(dataset.prefetch(2).as_numpy_iterator()))


def _row_pipeline(inputs: list[Array]) -> Call:
    def standardize(row: Any) -> Any:
        centred = row - tf.reduce_mean(row)
        return tf.clip_by_value(centred * tf.math.rsqrt(tf.reduce_mean(centred**2) + 1e-6), -2, 2)

    return _epoch(tf.data.Dataset.from_tensor_slices(inputs[0]).map(standardize).batch(32))


def _image_pipeline(inputs: list[Array]) -> Call:
    def prepare(image: Any) -> Any:
        image = tf.image.flip_left_right(tf.image.resize(image[8:-8, 8:-8], (64, 64)))
        return tf.image.per_image_standardization(image)

    images = tf.data.Dataset.from_tensor_slices(inputs[0]).map(prepare, tf.data.AUTOTUNE)
    return _epoch(images.batch(32).map(lambda batch: (batch - (0.5, 0.4, 0.3)) / 0.25))


PROGRAMS: dict[str, Callable[[list[Array]], Call]] = {
    "three_ops": _three_ops,
    "row_pipeline": _row_pipeline,
    "image_pipeline": _image_pipeline,
}
