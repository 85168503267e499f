"""Training against stock TensorFlow: loss curves, determinism and checkpoints.

By default a seeded sample has each model and each optimizer once. --full has every pair, both
through `fit` and in a loop of its own.
"""

import hashlib
import itertools
import random

import pytest
from keras_cases import LOOPS, UPDATES
from support import assert_close, counting, np, run_script, stock, tf, watch

# isort: split
import keras
from keras import layers, optimizers
from tensorflow.python.framework.config import disable_op_determinism

CLASSES = 3
VOCABULARY = 12
LENGTH = 5

# An epoch is five steps, of which the last has a smaller batch.
BATCH = 16
EXAMPLES = 4 * BATCH + 7
EPOCHS = 10


def images(draw, labels):
    """Noise over a pattern for each class."""
    patterns = draw.standard_normal((CLASSES, 6, 6, 2), np.float32)
    return patterns[labels] + draw.standard_normal((len(labels), 6, 6, 2), np.float32)


def tokens(draw, labels):
    """Half of them tell the class. They repeat within a batch, and the last ones never occur."""
    noise = draw.integers(0, VOCABULARY - 2, (len(labels), LENGTH))
    return np.where(draw.random(noise.shape) < 0.5, labels[:, None], noise).astype(np.int32)


# No model has a weight whose gradient is only rounding, such as a bias before a batch norm or of
# attention's keys: Adam would blow that up to whole steps.


def convnet(x):
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same", use_bias=False)(x))
    x = layers.MaxPooling2D()(layers.ReLU()(x))
    return layers.GlobalAveragePooling2D()(layers.Conv2D(8, 2, activation="tanh")(x))


def transformer(x):
    x = layers.Embedding(VOCABULARY, 8, embeddings_initializer="he_normal")(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4, use_bias=False)(x, x))
    hidden = layers.Dropout(0.2)(layers.Dense(8, activation="gelu")(x))
    return layers.GlobalAveragePooling1D()(x + hidden)


def lstm(x):
    return layers.LSTM(8)(keras.ops.one_hot(x, VOCABULARY))


def embedding(x):
    x = layers.Embedding(VOCABULARY, 4, embeddings_initializer="he_normal")(x)
    return layers.Dense(8, activation="tanh")(layers.Flatten()(x))


# Each model's features, and its data.
MODELS = {
    "convnet": (convnet, images),
    "transformer": (transformer, tokens),
    "lstm": (lstm, tokens),
    "embedding": (embedding, tokens),
}

OPTIMIZERS = {
    "sgd": lambda: optimizers.SGD(0.05, momentum=0.9),
    "adam": lambda: optimizers.Adam(0.02),
    "adamw": lambda: optimizers.AdamW(0.02, weight_decay=0.1),
    "rmsprop": lambda: optimizers.RMSprop(0.015),
    "adagrad": lambda: optimizers.Adagrad(0.25),
    # With the usual accumulator, Ftrl's first step would wipe out the initial weights.
    "ftrl": lambda: optimizers.Ftrl(
        0.1, initial_accumulator_value=1e-6, l1_regularization_strength=1e-4
    ),
}


class Training:
    """A seeded model with its optimizer and data. Each way to train returns the steps' losses."""

    def __init__(self, model, optimizer, seed, examples=EXAMPLES, batch=BATCH):
        features, sample = MODELS[model]
        draw = np.random.default_rng(seed)
        self.labels = draw.integers(0, CLASSES, examples, dtype=np.int32)
        self.examples, self.batch = sample(draw, self.labels), batch

        keras.utils.set_random_seed(seed)
        x = keras.Input(self.examples.shape[1:], dtype=self.examples.dtype.name)
        self.model = keras.Model(x, layers.Dense(CLASSES)(features(x)))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self.model.compile(OPTIMIZERS[optimizer](), loss)
        self.model.optimizer.build(self.model.trainable_variables)
        signature = [tf.TensorSpec(x.shape, x.dtype), tf.TensorSpec([None], tf.int32)]
        self.step = tf.function(self._step, signature, autograph=False)

    def _step(self, examples, labels):
        with tf.GradientTape() as tape:
            loss = self.model.loss(labels, self.model(examples, training=True))
        variables = self.model.trainable_variables
        self.model.optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    def loop(self, epochs):
        parts = [slice(i, i + self.batch) for i in range(0, len(self.labels), self.batch)]
        return np.array([self.step(self.examples[p], self.labels[p]) for p in parts * epochs])

    def fit(self, epochs):
        """Keras gives the mean loss of the epoch so far."""
        losses = []
        record = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda _, logs: losses.append(logs["loss"])
        )
        options = {"shuffle": False, "verbose": 0, "callbacks": [record]}
        self.model.fit(self.examples, self.labels, self.batch, epochs, **options)
        return np.array(losses)

    @property
    def variables(self):
        """With the state of dropout's seeds, and of the optimizer."""
        return [*self.model.variables, *self.model.optimizer.variables]

    def state(self):
        return [variable.numpy() for variable in self.variables]

    def restore(self, state):
        for variable, value in zip(self.variables, state, strict=True):
            variable.assign(value)


def sample_runs(seed):
    """Keras traces its step twice, so that few go through `fit`."""
    draw = random.Random(seed)
    models = draw.sample(list(MODELS), len(MODELS)) + 2 * ["embedding"]
    ways = ["fit", "loop", "loop", "loop", "loop", "fit"]
    return set(zip(models, draw.sample(list(OPTIMIZERS), len(OPTIMIZERS)), ways, strict=True))


def pytest_generate_tests(metafunc):
    if "way" in metafunc.fixturenames:
        sampled = sample_runs(metafunc.config.getoption("--seed"))
        runs = [
            pytest.param(*run, marks=() if run in sampled else pytest.mark.full)
            for run in itertools.product(MODELS, OPTIMIZERS, ("fit", "loop"))
        ]
        metafunc.parametrize(("model", "optimizer", "way"), runs)


def assert_same_changes(initial, actual, expected, tolerance):
    """Most of these optimizers cancel a wrong scale of a gradient, but keep it in their state."""
    for before, ours, theirs in zip(initial, actual, expected, strict=True):
        assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs - before)


def expected_split(model, optimizer):
    """The ops that TensorFlow may be left, and the most clusters in the graph of a step."""
    if model == "lstm":
        return UPDATES | LOOPS, 12
    if model != "convnet" and optimizer in ("rmsprop", "adagrad"):
        # For an embedding these look for the rows that have a gradient, in branches.
        return UPDATES | {"Where"}, 12
    return UPDATES, 1


def test_fifty_steps_track_stock(model, optimizer, way, seed):
    training = Training(model, optimizer, seed)
    initial = training.state()

    def train():
        """The losses, and the variables after an epoch, before rounding errors have grown."""
        training.restore(initial)
        first, state = getattr(training, way)(1), training.state()
        return np.concatenate([first, getattr(training, way)(EPOCHS - 1)]), state

    with stock():
        expected, expected_state = train()
    assert len(expected) == 50
    assert expected[-5:].mean() < expected[:5].mean() / 2, "the model does not learn"

    with watch() as run:
        losses, state = train()
    # Rounding may turn one of the convnet's ReLUs or maxima the other way.
    tolerance = 2e-2 if model == "convnet" else 2e-4
    assert_close(losses, expected, tolerance)
    assert_same_changes(initial, state, expected_state, tolerance)

    left, most_clusters = expected_split(model, optimizer)
    run.assert_tegula_ran(left)
    traces = 2 if way == "fit" else 1
    assert len(run.clusters) <= traces * most_clusters


def digest_of_training(model, seed):
    """The batches are large enough for kernels to be spread over threads."""
    training = Training(model, "adam", seed, examples=5000, batch=2048)
    with counting() as run:
        losses = training.loop(3)
    run.assert_tegula_ran()
    assert losses[-1] < losses[0]
    return hashlib.sha256(b"".join(x.tobytes() for x in [losses, *training.state()])).hexdigest()


@pytest.fixture
def determinism():
    tf.config.experimental.enable_op_determinism()
    yield
    disable_op_determinism()


@pytest.mark.usefixtures("determinism")
@pytest.mark.parametrize(
    "model", [pytest.param(m, marks=[pytest.mark.full] * (m != "transformer")) for m in MODELS]
)
def test_seeded_runs_are_bit_identical(model, seed):
    assert digest_of_training(model, seed) == digest_of_training(model, seed)


@pytest.mark.full
@pytest.mark.parametrize("clustering", ["auto", "all"])
def test_seeded_processes_are_bit_identical(clustering, seed):
    source = f"""
        from test_training import MODELS, digest_of_training, tf
        tf.config.experimental.enable_op_determinism()
        print([digest_of_training(model, {seed}) for model in MODELS])
    """
    first, *others = (
        run_script(source, TEGULA_CLUSTER=clustering, TEGULA_NUM_THREADS=threads).stdout
        for threads in (3, 3, 1)
    )
    assert others == [first] * 2


def checkpoint(model):
    return tf.train.Checkpoint(model=model, optimizer=model.optimizer)


# How to save a model with its optimizer, and to load it, by the name of the file.
FORMATS = {
    "checkpoint": (
        lambda model, path: checkpoint(model).write(path),
        lambda model, path: checkpoint(model).read(path).assert_consumed(),
    ),
    "model.keras": (keras.Model.save, keras.Model.load_weights),
    "model.weights.h5": (keras.Model.save_weights, keras.Model.load_weights),
}


@pytest.fixture(scope="module")
def pair(seed):
    """One to train with Tegula, and one without."""
    return Training("embedding", "adam", seed), Training("embedding", "adam", seed)


@pytest.mark.parametrize("name", FORMATS)
def test_a_checkpoint_resumes_on_the_other_side(name, pair, tmp_path):
    ours, theirs = pair

    def train(training):
        with counting() if training is ours else stock() as run:
            losses = training.loop(1)
        if training is ours:
            run.assert_tegula_ran()
        return losses

    (save, load), path = FORMATS[name], str(tmp_path / name)
    for writer, reader in ((ours, theirs), (theirs, ours)):
        train(writer)
        save(writer.model, path)
        load(reader.model, path)
        assert_close(reader.state(), writer.state(), 0)
        assert_close(train(reader), train(writer))


@pytest.mark.full
def test_a_saved_model_resumes_in_a_process_without_tegula(seed, tmp_path):
    training = Training("convnet", "adam", seed)
    with counting() as run:
        training.fit(1)
        training.model.save(tmp_path / "first.keras")
        training.fit(1)
    run.assert_tegula_ran()
    np.savez(tmp_path / "data.npz", training.examples, training.labels)
    run_script(f"""
        import os, sys
        sys.modules["tegula"] = None
        import keras, numpy
        os.chdir({str(tmp_path)!r})
        model = keras.saving.load_model("first.keras")
        model.fit(*numpy.load("data.npz").values(), {BATCH}, shuffle=False, verbose=0)
        model.save("second.keras")
    """)

    expected = training.state()
    training.model.load_weights(tmp_path / "first.keras")
    initial = training.state()
    training.model.load_weights(tmp_path / "second.keras")
    assert_same_changes(initial, training.state(), expected, 2e-2)
