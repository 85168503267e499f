"""The Keras networks behind the workloads, with example inputs and random weights.

Classifiers return logits: a softmax over a thousand classes would hide errors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from bench.workloads import Array, Workload, relative_error, take_batch

Tensor = Any
Sampler = Callable[[np.random.Generator, int], list[Array]]

CALIBRATION_BATCH = 16
CLASS_COUNT = 10

# Outputs for different inputs must differ by far more than any tolerance that compares them.
LEAST_VARIATION = 0.02


@dataclass(frozen=True)
class Network:
    model: Any
    sample: Sampler  # Draws a batch of each input.

    def function(self, batch: int | None, jit_compile: bool = False) -> Any:
        """A new tf.function for inference. A batch of None leaves the batch size unknown."""
        signature = [
            tf.TensorSpec((batch, *value.shape[1:]), value.dtype, name=f"input{index}")
            for index, value in enumerate(self.model.inputs)
        ]

        def infer(*inputs: Tensor) -> Tensor:
            return self.model(_unwrap(list(inputs)), training=False)

        return tf.function(infer, input_signature=signature, jit_compile=jit_compile)


def _unwrap(inputs: list[Any]) -> Any:
    return inputs[0] if len(inputs) == 1 else inputs


def _images(size: int, random: np.random.Generator, batch: int) -> list[Array]:
    """Noise over patches of colour, from 0 to 255. Noise alone would pool to a constant."""
    patch = np.arange(size) * 4 // size
    colours = random.uniform(0, 191, (batch, 4, 4, 3))[:, patch][:, :, patch]
    return [(colours + random.uniform(0, 64, colours.shape)).astype(np.float32)]


def _tokens(vocabulary: int, length: int, random: np.random.Generator, batch: int) -> list[Array]:
    return [random.integers(1, vocabulary, (batch, length), dtype=np.int32)]


def _padded_tokens(
    vocabulary: int, length: int, random: np.random.Generator, batch: int
) -> list[Array]:
    """Sequences of different lengths, filled up with zeros."""
    (tokens,) = _tokens(vocabulary, length, random, batch)
    tokens[np.arange(length) >= random.integers(length // 2, length, (batch, 1))] = 0
    return [tokens]


def _application(name: str, size: int) -> Network:
    model = getattr(keras.applications, name)(
        weights=None, input_shape=(size, size, 3), classifier_activation=None
    )
    return Network(model, partial(_images, size))


def _matmul(size: int) -> Network:
    left, right = (keras.Input((size,), batch_size=size) for _ in range(2))
    return Network(
        keras.Model([left, right], keras.ops.matmul(left, right)),
        lambda random, batch: list(random.standard_normal((2, batch, size), np.float32)),
    )


def _encoder(length: int, *, vocabulary: int, blocks: int, heads: int) -> Network:
    """Post-norm blocks, as in BERT."""
    width = heads * 64
    tokens = keras.Input((length,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(vocabulary, width)(tokens))
    for _ in range(blocks):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, 64)(x, x))
        hidden = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(hidden))
    return Network(keras.Model(tokens, x), partial(_tokens, vocabulary, length))


def _text_classifier(length: int) -> Network:
    encoder = _encoder(length, vocabulary=8000, blocks=4, heads=4)
    logits = layers.Dense(CLASS_COUNT)(layers.GlobalAveragePooling1D()(encoder.model.output))
    return Network(keras.Model(encoder.model.input, logits), encoder.sample)


def _convnet(size: int) -> Network:
    x = image = keras.Input((size, size, 3))
    for width in (32, 64, 128):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same")(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        x = layers.MaxPooling2D()(x)
    logits = layers.Dense(CLASS_COUNT)(layers.GlobalAveragePooling2D()(x))

    def sample(random: np.random.Generator, batch: int) -> list[Array]:
        return [images / 128 - 1 for images in _images(size, random, batch)]

    return Network(keras.Model(image, logits), sample)


def _decoder(length: int) -> Network:
    """Pre-norm blocks with a causal mask, a padding mask and a gated feed-forward layer."""
    vocabulary, width, heads = 4000, 256, 8
    tokens = keras.Input((length,), dtype="int32")
    mask = keras.ops.expand_dims(keras.ops.not_equal(tokens, 0), 1)
    positions = keras.ops.cumsum(keras.ops.ones_like(tokens), axis=1) - 1
    x = layers.Embedding(vocabulary, width)(tokens) + layers.Embedding(length, width)(positions)
    for _ in range(4):
        normal = layers.LayerNormalization(epsilon=1e-5)(x)
        attention = layers.MultiHeadAttention(heads, width // heads)
        x = x + attention(normal, normal, attention_mask=mask, use_causal_mask=True)
        normal = layers.RMSNormalization()(x)
        gate = layers.Dense(3 * width, activation="silu")(normal)
        x = x + layers.Dense(width)(gate * layers.Dense(3 * width)(normal))
    logits = layers.Dense(vocabulary)(layers.LayerNormalization()(x))
    return Network(keras.Model(tokens, logits), partial(_padded_tokens, vocabulary, length))


def _ranker(number_count: int) -> Network:
    """A deep and cross network over numbers and categories."""
    category_count, vocabulary = 26, 10_000
    numbers = keras.Input((number_count,))
    categories = keras.Input((category_count,), dtype="int32")
    dense = layers.Dense(32, activation="relu")(layers.Dense(256, activation="relu")(numbers))
    embedded = [layers.Embedding(vocabulary, 32)(categories[:, i]) for i in range(category_count)]
    x = x0 = layers.Concatenate()([dense, *embedded])
    for _ in range(3):
        x = x0 * layers.Dense(x0.shape[-1])(layers.Dense(64)(x)) + x
    for width in (256, 128):
        x = layers.PReLU()(layers.LayerNormalization()(layers.Dense(width)(x)))

    def sample(random: np.random.Generator, batch: int) -> list[Array]:
        values = random.standard_normal((batch, number_count), np.float32)
        return [values, *_tokens(vocabulary, category_count, random, batch)]

    return Network(keras.Model([numbers, categories], layers.Dense(1)(x)), sample)


def _recurrent(layer: Callable[..., Any], length: int, *, masked: bool = False) -> Network:
    vocabulary = 4000
    tokens = keras.Input((length,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(vocabulary, 128, mask_zero=masked)(tokens))
    x = layer(256, return_sequences=masked)(layer(256, return_sequences=True)(x))
    sample = partial(_padded_tokens if masked else _tokens, vocabulary, length)
    return Network(keras.Model(tokens, layers.Dense(10)(x)), sample)


def _bidirectional_lstm(units: int, **options: bool) -> Any:
    return layers.Bidirectional(layers.LSTM(units // 2, **options))


def _unet(enlarge: Callable[[Tensor, int], Tensor], size: int) -> Network:
    def block(x: Tensor, width: int) -> Tensor:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = image = keras.Input((size, size, 3))
    skips = []
    for width in (32, 64, 128):
        skips.append(block(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 256)
    for level, skip in enumerate(reversed(skips)):
        x = block(layers.Concatenate()([enlarge(x, level), skip]), skip.shape[-1])
    return Network(keras.Model(image, layers.Conv2D(4, 1)(x)), partial(_images, size))


def _transposed_convolution(x: Tensor, level: int) -> Tensor:
    """Windows that tile, and windows that overlap, at alternate levels."""
    return layers.Conv2DTranspose(x.shape[-1] // 2, 2 + level % 2, strides=2, padding="same")(x)


def _upsampling(x: Tensor, level: int) -> Tensor:
    return layers.UpSampling2D(interpolation=("nearest", "bilinear")[level % 2])(x)


BUILDERS: dict[str, Callable[[int], Network]] = {
    "matmul": _matmul,
    "bert_base": partial(_encoder, vocabulary=30_522, blocks=12, heads=12),
    "ranker": _ranker,
    "encoder": partial(_encoder, vocabulary=8000, blocks=4, heads=4),
    "text_classifier": _text_classifier,
    "convnet": _convnet,
    "decoder": _decoder,
    "lstm": partial(_recurrent, layers.LSTM),
    "gru": partial(_recurrent, layers.GRU),
    "bidirectional": partial(_recurrent, _bidirectional_lstm, masked=True),
    "unet_transposed": partial(_unet, _transposed_convolution),
    "unet_upsampling": partial(_unet, _upsampling),
}


def build(workload: Workload, size: int, seed: int = 0) -> Network:
    """The workload's network as Keras initialises it."""
    keras.utils.set_random_seed(seed)
    return BUILDERS.get(workload.network, partial(_application, workload.network))(size)


def enliven(network: Network, batch: int, seed: int = 0) -> list[Array]:
    """Makes every weight matter to the output, and returns at least `batch` example inputs.

    As Keras initialises it, a network passes almost any comparison: its biases are zero, its
    scales one, and its output hardly depends on its input.
    """
    random = np.random.default_rng(seed)
    examples = network.sample(random, max(batch, CALIBRATION_BATCH))
    _vary_constant_weights(network.model, random)
    _calibrate_batch_norms(network.model, examples, random)
    pair = take_batch(examples, network.model.inputs[0].shape[0] or 2)
    output = np.asarray(network.model(_unwrap(pair), training=False))
    variation = relative_error(np.roll(output, 1, axis=0), output)
    if not LEAST_VARIATION < variation < float("inf"):
        raise ValueError(f"the network has collapsed: its outputs differ by {variation:.1e}")
    return examples


def _vary_constant_weights(model: Any, random: np.random.Generator) -> None:
    for weight in model.trainable_weights:
        value = weight.numpy()
        if value.min() != value.max():
            continue
        if value.any():  # A scale. ConvNeXt's start at 1e-6, which switches its blocks off.
            weight.assign(random.uniform(0.5, 1.0, value.shape))
        else:
            weight.assign(random.normal(0.0, 0.05, value.shape))


def _calibrate_batch_norms(model: Any, examples: list[Array], random: np.random.Generator) -> None:
    """Takes the statistics from one training batch."""
    norms = [layer for layer in model.layers if isinstance(layer, layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
        # With offsets around zero a deep random network is chaotic, unlike a trained one: the
        # last bit of the input moves InceptionV3's output by nearly the whole tolerance.
        norm.beta.assign(random.uniform(0.25, 1.0, norm.beta.shape))
    if norms:
        model(_unwrap(examples), training=True)
