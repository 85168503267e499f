"""Keras' numeric layers, activations, losses, metrics and optimizers, as cases for test_keras.py.

A case is made when it runs, from a random generator. The first axis of each input is the batch.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable

from support import np, tf

# isort: split
import keras
from keras import layers, optimizers
from keras.optimizers import schedules

BATCH = 5
CLASSES = 6

# These are always TensorFlow's own.
UPDATES = {
    *("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"),
    *("ResourceScatterUpdate", "ResourceScatterAdd", "ResourceScatterSub"),
}
LOOPS = {
    *("EmptyTensorList", "TensorListReserve", "TensorListFromTensor", "TensorListStack"),
    *("TensorListGetItem", "TensorListSetItem", "TensorListPushBack", "TensorListPopBack"),
    *("TensorListElementShape", "TensorListLength", "VariableShape"),
    *("ZerosLike", "AddN"),  # Of lists.
}


@dataclasses.dataclass
class Case:
    function: Callable
    inputs: list
    owners: tuple = ()  # Of variables.
    has_gradient: bool = True
    calls: int = 1


def normal(draw, *shape):
    return draw.standard_normal((BATCH, *shape), np.float32)


def labels(draw, *shape):
    return draw.integers(0, CLASSES, (BATCH, *shape), dtype=np.int32)


def shapes(*all_shapes):
    return lambda draw: [normal(draw, *shape) for shape in all_shapes]


ROWS, SEQUENCE, IMAGE, VOLUME = (shapes(s) for s in [(6,), (7, 4), (7, 6, 4), (5, 4, 6, 2)])
TWO_SEQUENCES = shapes((7, 4), (7, 4))
BY_RANK = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}


def photographs(draw):
    return [draw.uniform(0, 255, (BATCH, 8, 8, 3)).astype(np.float32)]


def tokens(draw):
    return [labels(draw, 7)]


def layer_case(make, sample, draw, *, takes_list=False, has_gradient=True, **arguments):
    layer, inputs = make(), sample(draw)

    def function(*xs):
        return layer(*([list(xs)] if takes_list else xs), **({"training": True} | arguments))

    function(*map(tf.constant, inputs))
    for weight in layer.trainable_weights:  # Zeros and ones would hide errors.
        weight.assign_add(draw.normal(0, 0.1, weight.shape))
    return Case(function, inputs, (layer,), has_gradient)


def layer(name, sample, *parameters, call=None, **options):
    """A row of LAYERS. `call` has the options of `layer_case`, and the layer's own."""

    def make():
        return getattr(layers, name)(*parameters, **options)

    shown = options | ({} if call in (None, LISTED, FORWARD) else call)
    named = [f"{key}={value}" for key, value in shown.items()]
    return " ".join([name, *named]), functools.partial(layer_case, make, sample, **(call or {}))


def composite(name, sample, make):
    return name, functools.partial(layer_case, make, sample)


def masked(*others):
    return keras.Sequential([layers.Embedding(CLASSES, 4, mask_zero=True), *others])


def windowed_layers(rank):
    def row(name, *parameters, **options):
        return layer(name.format(f"{rank}D"), BY_RANK[rank], *parameters, **options)

    yield row("Conv{}", 3, 2, strides=2, padding="same", activation="relu")
    yield row("Conv{}", 4, 2, groups=2)
    yield row("Conv{}", 3, 2, data_format="channels_first")
    yield row("Conv{}Transpose", 3, 3, strides=2, padding="same")
    yield row("MaxPooling{}", 3, 2, padding="same")
    yield row("AveragePooling{}", 3, 2, padding="same")
    yield row("AdaptiveMaxPooling{}", (3,) * rank)
    yield row("AdaptiveAveragePooling{}", (3,) * rank)
    yield row("GlobalMaxPooling{}")
    yield row("GlobalAveragePooling{}")
    yield row("ZeroPadding{}", 1)
    yield row("Cropping{}", 1)
    yield row("UpSampling{}")
    yield row("SpatialDropout{}", 0.3)
    yield layer(f"ConvLSTM{rank}D", shapes((3, *(4,) * rank, 2)), 2, 2, padding="same")
    if rank < 3:
        yield row("Conv{}", 3, 2, dilation_rate=2)
        yield row("DepthwiseConv{}", 3, strides=2, depth_multiplier=2)
        yield row("SeparableConv{}", 3, 2, dilation_rate=2)


LISTED = {"takes_list": True}
FORWARD = {"has_gradient": False}
MERGES = ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract")

LAYERS = [
    *(row for rank in BY_RANK for row in windowed_layers(rank)),
    *(layer(name, TWO_SEQUENCES, call=LISTED) for name in MERGES),
    *(layer(name, ROWS) for name in ("ELU", "LeakyReLU", "PReLU", "Softmax", "UnitNormalization")),
    *(layer(name, ROWS, 0.3) for name in ("AlphaDropout", "Dropout", "GaussianDropout")),
    *(layer(name, SEQUENCE, 3) for name in ("Dense", "SimpleRNN", "GRU", "LSTM")),
    layer("ReLU", ROWS, max_value=1.0, negative_slope=0.1, threshold=0.2),
    layer("GaussianNoise", ROWS, 0.3),
    layer("TernaryDense", ROWS, 3),
    layer("EinsumDense", SEQUENCE, "abc,cde->abde", (7, 2, 3), bias_axes="de"),
    layer("Embedding", tokens, CLASSES, 4),
    layer("ReversibleEmbedding", tokens, CLASSES, 4),
    layer("ReversibleEmbedding", SEQUENCE, CLASSES, 4, call={"reverse": True}),
    layer("Conv1D", SEQUENCE, 3, 3, padding="causal"),
    layer("UpSampling2D", IMAGE, interpolation="bilinear"),
    layer("MaxPooling2D", IMAGE, data_format="channels_first"),
    layer("BatchNormalization", IMAGE),
    layer("BatchNormalization", IMAGE, axis=1, call={"training": False}),
    layer("LayerNormalization", SEQUENCE),
    layer("RMSNormalization", SEQUENCE),
    layer("GroupNormalization", IMAGE, 2),
    layer("Dot", TWO_SEQUENCES, 2, normalize=True, call=LISTED),
    layer("Attention", TWO_SEQUENCES, use_scale=True, call=LISTED | {"use_causal_mask": True}),
    layer("AdditiveAttention", TWO_SEQUENCES, call=LISTED),
    layer("MultiHeadAttention", TWO_SEQUENCES, 2, 3, call={"use_causal_mask": True}),
    layer("MultiHeadAttention", TWO_SEQUENCES, 2, 3, dropout=0.2),
    layer("GroupQueryAttention", TWO_SEQUENCES, 3, 4, 2),
    layer("GRU", SEQUENCE, 3, reset_after=False, dropout=0.2, recurrent_dropout=0.2),
    layer("LSTM", SEQUENCE, 3, unroll=True, go_backwards=True),
    layer("Permute", IMAGE, (3, 1, 2)),
    layer("RepeatVector", ROWS, 3),
    layer("Masking", SEQUENCE),
    layer("Rescaling", IMAGE, 0.5, 1.0),
    layer("Normalization", ROWS, mean=0.5, variance=2.0),
    layer("STFTSpectrogram", shapes((32, 1)), "log", 8, 4, 8),
    composite("SpectralNormalization", ROWS, lambda: layers.SpectralNormalization(layers.Dense(3))),
    composite("TimeDistributed", IMAGE, lambda: layers.TimeDistributed(layers.Dense(3))),
    composite("masked Bidirectional", tokens, lambda: masked(layers.Bidirectional(layers.GRU(3)))),
    composite("masked pooling", tokens, lambda: masked(layers.GlobalAveragePooling1D())),
    composite("masked BatchNormalization", tokens, lambda: masked(layers.BatchNormalization())),
]

# Without parameters, and with a factor.
PLAIN_AUGMENTATIONS = (
    *("AutoContrast", "Equalization", "Solarization", "MixUp", "CutMix", "RandomFlip"),
    *("RandomErasing", "RandomGaussianBlur", "RandomGrayscale", "RandomInvert"),
    *("RandomPerspective", "RandomElasticTransform"),
)
SCALED_AUGMENTATIONS = (
    *("RandomBrightness", "RandomColorDegeneration", "RandomContrast", "RandomHue"),
    *("RandomRotation", "RandomSaturation", "RandomSharpness", "RandomShear", "RandomZoom"),
)

PREPROCESSING = [
    *(layer(name, photographs, call=FORWARD) for name in PLAIN_AUGMENTATIONS),
    *(layer(name, photographs, 0.3, call=FORWARD) for name in SCALED_AUGMENTATIONS),
    *(layer(name, photographs, 5, 6, call=FORWARD) for name in ("CenterCrop", "RandomCrop")),
    *(
        layer("Resizing", photographs, 5, 11, interpolation=method, call=FORWARD)
        for method in ("nearest", "bilinear")
    ),
    *(
        layer("CategoryEncoding", tokens, CLASSES, output_mode=mode, call=FORWARD)
        for mode in ("one_hot", "multi_hot", "count")
    ),
    layer("RandomTranslation", photographs, 0.2, 0.3, call=FORWARD),
    layer("RandomPosterization", photographs, 4, call=FORWARD),
    layer("Discretization", ROWS, [-1.0, 0.0, 0.5], call=FORWARD),
]


def members(module, base):
    """The module's kinds of `base`, each under its own name."""
    found = inspect.getmembers(module, lambda x: inspect.isclass(x) and issubclass(x, base))
    return [kind for name, kind in found if name == kind.__name__ and kind is not base]


# For the parameters that have no default.
REQUIRED = {
    "num_classes": CLASSES,
    "target_class_ids": [0, 2],
    **dict.fromkeys(("precision", "recall", "sensitivity", "specificity"), 0.4),
}


def instance(kind, **options):
    parameters = inspect.signature(kind).parameters.values()
    required = (p.name for p in parameters if p.name in REQUIRED and p.default is p.empty)
    return kind(**{name: REQUIRED[name] for name in required}, **options)


def activation_case(name, draw):
    parameters = (0.3, -1.0) if name == "threshold" else ()
    return Case(lambda x: getattr(keras.activations, name)(x, *parameters), [3 * normal(draw, 6)])


ACTIVATIONS = [
    (name, functools.partial(activation_case, name))
    for name, function in inspect.getmembers(keras.activations, inspect.isfunction)
    if name == function.__name__ and name not in ("get", "serialize", "deserialize", "linear")
]


def truths_and_predictions(name, draw, from_logits=False):
    classes, predictions = labels(draw), normal(draw, CLASSES)
    if name == "CTC":
        return [labels(draw, 2), normal(draw, 7, CLASSES)]
    if name in ("Accuracy", "IoU", "MeanIoU"):
        return [labels(draw, 9), labels(draw, 9)]
    if not from_logits:
        predictions = np.asarray(keras.ops.softmax(2 * predictions))
    if name == "Circle":
        return [classes % 2, predictions]
    if name.startswith("Sparse") or "Generalized" in name:
        return [classes, predictions]
    return [np.eye(CLASSES, dtype=np.float32)[classes], predictions]


def loss_case(kind, options, draw):
    inputs = truths_and_predictions(kind.__name__, draw, "from_logits" in options)
    weights = np.abs(normal(draw))
    is_per_example = kind.__name__ not in ("Dice", "Tversky")
    return Case(kind(**options), inputs + [weights] * is_per_example)


def loss_rows(kind):
    yield kind.__name__, functools.partial(loss_case, kind, {})
    if "from_logits" in inspect.signature(kind).parameters:
        yield (
            f"{kind.__name__} of logits",
            functools.partial(loss_case, kind, {"from_logits": True}),
        )


LOSSES = [row for kind in members(keras.losses, keras.Loss) for row in loss_rows(kind)]


def metric_case(kind, draw):
    metric, inputs = instance(kind), truths_and_predictions(kind.__name__, draw)
    inputs = inputs[1:] if kind in (keras.metrics.Mean, keras.metrics.Sum) else inputs
    metric(*inputs)
    return Case(metric, inputs, (metric,), has_gradient=False, calls=2)


METRICS = [
    (f"metric {kind.__name__}", functools.partial(metric_case, kind))
    for kind in members(keras.metrics, keras.Metric)
    if kind is not keras.metrics.MeanMetricWrapper
]


def optimizer_case(make, draw, **dense_options):
    """The embedding's gradient is sparse."""
    model = keras.Sequential([layers.Embedding(9, 4), layers.Dense(3, **dense_options)])
    optimizer, inputs = make(), tokens(draw)
    model(*inputs)
    optimizer.build(model.trainable_variables)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.cos(model(x) + 1)) + sum(model.losses)
            scaled = optimizer.scale_loss(loss)
        optimizer.apply(tape.gradient(scaled, model.trainable_variables))
        return loss

    return Case(step, inputs, (model, optimizer), has_gradient=False, calls=4)


def optimizer(name, make, **dense_options):
    return name, functools.partial(optimizer_case, make, **dense_options)


def optimizer_with(name, **options):
    def make():
        return getattr(optimizers, name)(0.05, **options)

    return optimizer(" ".join([name, *options]), make)


def scheduled(name, *parameters):
    return optimizer(name, lambda: optimizers.SGD(getattr(schedules, name)(*parameters)))


OPTIMIZERS = [
    *map(optimizer_with, ("Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "Ftrl")),
    *map(optimizer_with, ("Lamb", "Lion", "Muon", "Nadam", "RMSprop", "ScheduleFreeAdamW", "SGD")),
    optimizer_with("Adam", amsgrad=True, global_clipnorm=0.1),
    optimizer_with("RMSprop", momentum=0.5, clipvalue=0.01),
    optimizer_with("SGD", momentum=0.9, nesterov=True, clipnorm=0.1),
    optimizer_with("SGD", use_ema=True, ema_overwrite_frequency=2),
    optimizer_with("SGD", gradient_accumulation_steps=2),
    optimizer("LossScaleOptimizer", lambda: optimizers.LossScaleOptimizer(optimizers.Adam(0.05))),
    scheduled("CosineDecay", 0.1, 5, 0.1, "cosine", 0.5, 2),
    scheduled("CosineDecayRestarts", 0.5, 2),
    scheduled("ExponentialDecay", 0.5, 2, 0.5, True),
    scheduled("InverseTimeDecay", 0.5, 2, 0.5),
    scheduled("PiecewiseConstantDecay", [1, 2], [0.5, 0.2, 0.1]),
    scheduled("PolynomialDecay", 0.5, 2, 0.1, 2.0, True),
    *(
        optimizer(f"regularizer {name}", optimizers.SGD, kernel_regularizer=name)
        for name in ("l1", "l2", "orthogonal_regularizer")
    ),
    *(
        optimizer(f"constraint {name}", optimizers.SGD, kernel_constraint=name)
        for name in ("max_norm", "min_max_norm", "non_neg", "unit_norm")
    ),
]

KINDS = [LAYERS, PREPROCESSING, ACTIVATIONS, LOSSES, METRICS, OPTIMIZERS]
