"""Keras' `fit`, `evaluate` and `predict` with its defaults: they match the CPU, and no step copies
anything to the host.

By default the models are small. --full has ResNet-50, and the benchmark's convnet and encoder.
"""

import contextlib

import pytest
from keras_cases import UPDATES
from on_device import FULL_ON_OPENCL, assert_stayed_on_device
from support import PLUMBING, assert_close, counting, np, stock, watch
from test_training import BATCH, Training, assert_same_changes

# isort: split
import keras

from bench import networks, prepare
from bench.contest import TOLERANCE, check_step
from bench.training import Trainer
from bench.workloads import NETWORKS, Files, relative_error


class Reader(keras.callbacks.Callback):
    """With this, Keras reads the logs between the steps, and not in a thread beside them."""

    def on_train_batch_end(self, batch, logs=None):
        pass

    on_test_batch_end = on_train_batch_end


QUIET = {"verbose": 0, "callbacks": [Reader()]}


@contextlib.contextmanager
def staying_on_device(owner, name):
    """Checks each call of the step function `name`. Gives the Run of the block."""
    function, steps = getattr(owner, name), []

    def step(*arguments):
        with counting() as run:
            result = function(*arguments)
        steps.append(run.stats)
        return result

    setattr(owner, name, step)
    with watch() as run:
        yield run
    setattr(owner, name, function)

    assert len(steps) > 1
    for stats in steps[1:]:  # The first makes the variables of the metrics.
        assert_stayed_on_device(stats)
    assert {node.op for node in run.nodes if "TEGULA" not in node.device} <= PLUMBING
    run.assert_tegula_ran(left=UPDATES | {"VarIsInitializedOp"})


def make_pair(model, examples, seed):
    """One on the CPU, and one on the device that starts from the same state."""

    def make():
        training = Training(model, "adam", seed, examples)
        training.model.compile(training.model.optimizer, training.model.loss, metrics=["accuracy"])
        return training

    with stock():
        theirs = make()
    ours = make()
    ours.restore(theirs.state())
    assert all("TEGULA" in variable.value.device for variable in ours.variables)
    return ours, theirs


def fit(training, epochs):
    history = training.model.fit(
        training.examples, training.labels, BATCH, epochs, shuffle=False, **QUIET
    ).history
    return np.array([history["loss"], history["accuracy"]])


def assert_fit_matches(ours, theirs, tolerance):
    initial = theirs.state()
    with stock():
        expected = fit(theirs, 3)
    assert expected[0, -1] < expected[0, 0], "the model does not learn"

    ours.model.make_train_function()
    with staying_on_device(ours.model, "train_function"):
        assert_close(fit(ours, 3), expected, tolerance)
    assert_same_changes(initial, ours.state(), theirs.state(), tolerance)


def assert_inference_matches(ours, theirs):
    ours.restore(theirs.state())
    data = theirs.examples, theirs.labels
    with stock():
        scores = theirs.model.evaluate(*data, BATCH, verbose=0)
        logits = theirs.model.predict(data[0], BATCH, verbose=0)

    ours.model.make_test_function()
    with staying_on_device(ours.model, "test_function"):
        assert_close(ours.model.evaluate(*data, BATCH, **QUIET), scores)
    ours.model.make_predict_function()
    with staying_on_device(ours.model, "predict_function"):
        assert_close(ours.model.predict(data[0], BATCH, verbose=0), logits)


@pytest.mark.compat
def test_a_convnet_fits_evaluates_and_predicts(seed):
    pair = make_pair("convnet", 2 * BATCH, seed)
    # Rounding may turn a ReLU or a maximum the other way.
    assert_fit_matches(*pair, tolerance=2e-2)
    assert_inference_matches(*pair)


@pytest.mark.parametrize("examples", [pytest.param(BATCH + 7, marks=FULL_ON_OPENCL)])
def test_a_transformer_with_dropout_fits_batches_of_unknown_size(examples, seed):
    assert_fit_matches(*make_pair("transformer", examples, seed), tolerance=2e-4)


@pytest.mark.full
def test_resnet50_predicts(seed):
    workload = NETWORKS["resnet50"]
    with stock():
        theirs = networks.build(workload, workload.size, seed)
        images = networks.enliven(theirs, 3, seed)[0][:3]
        expected = theirs.model.predict(images, 2, verbose=0)

    model = networks.build(workload, workload.size, seed).model
    model.set_weights(theirs.model.get_weights())
    model.make_predict_function()
    with staying_on_device(model, "predict_function"):
        assert relative_error(model.predict(images, 2, verbose=0), expected) < TOLERANCE


@pytest.mark.full
@pytest.mark.parametrize("name", ["fit_convnet", "fit_encoder", "train_convnet", "train_encoder"])
def test_the_benchmarks_models_train(name, tmp_path):
    files = Files(tmp_path, name)
    with stock():
        prepare.main(files)
        keras.utils.clear_session()  # So that the layers get the same names.
        expected = dict(Trainer(files, None, jit_compile=False).check())

    keras.utils.clear_session()
    trainer = Trainer(files, None, jit_compile="auto")
    trainer.model.make_train_function()
    step = (trainer.model, "train_function") if trainer.workload.fits else (trainer, "step")
    with staying_on_device(*step):
        check_step(dict(trainer.check()), expected)
