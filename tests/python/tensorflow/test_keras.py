"""What Keras emits, forward and backward, against stock TensorFlow.

By default a seeded sample has one case of each kind, and --full has all. The seed also decides
whether a case's batch size is known.
"""

import random

import pytest
from keras_cases import KINDS, LOOPS, UPDATES, keras
from support import assert_close, np, stock, tf, to_numpy, watch

# What a case may leave to TensorFlow besides the updates, by the start of its name.
LEFT = {
    ("SimpleRNN", "GRU", "LSTM", "ConvLSTM", "masked Bidirectional"): LOOPS,
    ("CTC",): {"Empty", "While"},
    # Shapes that depend on data.
    ("Adadelta", "Adafactor", "Adagrad", "RMSprop", "ScheduleFreeAdamW"): {"Where"},
    ("RandomCrop",): {"StridedSlice"},
    ("RandomElasticTransform",): {"Range", "Reshape"},
    ("CategoryEncoding",): {"DenseBincount"},
    # Views of a cluster's results.
    ("Conv1D groups", "Conv1D data_format"): {"Reshape"},
    ("RandomShear", "RandomTranslation"): {"EnsureShape"},
    # Ops that Tegula lacks.
    ("Gaussian", "RandomErasing", "RandomElasticTransform"): {"StatelessRandomNormalV2"},
    ("MixUp", "CutMix"): {"StatelessRandomGammaV3"},
    ("RandomPerspective",): {"MatrixSolve"},
}

# These take too long for the sample.
SLOW = ("Equalization", "RandomElasticTransform", "ConvLSTM", "CTC", "masked Bidirectional")


def pytest_generate_tests(metafunc):
    draw = random.Random(metafunc.config.getoption("--seed"))
    runs = []
    for kind in KINDS:
        sampled = draw.choice([name for name, _ in kind if not name.startswith(SLOW)])
        for name, make in kind:
            marks = () if name == sampled else pytest.mark.full
            batch = draw.choice(["known", "unknown"])
            runs.append(pytest.param(name, make, batch, id=f"{name}, {batch}", marks=marks))
    metafunc.parametrize(("name", "make", "batch"), runs)


def with_gradients(case):
    weights = [weight.value for owner in case.owners for weight in owner.trainable_weights]

    def function(*inputs):
        floats = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            output = case.function(*inputs)
        # Ones would give a softmax or a normalisation no gradient.
        gradients = tape.gradient(output, [floats, weights], tf.cos(output + 1))
        dense = ([tf.convert_to_tensor(g) for g in part if g is not None] for part in gradients)
        return output, *dense

    return function


def run_case(case, function, variables, initial):
    """The results of all calls, and what the calls leave in the variables."""
    for variable, value in zip(variables, initial, strict=True):
        variable.assign(value)
    results = [to_numpy(function(*case.inputs)) for _ in range(case.calls)]
    if case.has_gradient:
        # Together, since some weights' gradients are only rounding.
        results = [(y, xs, np.hstack([0, *map(np.ravel, ws)])) for y, xs, ws in results]
    return results, [variable.numpy() for variable in variables]


def test_keras_matches_stock(name, make, batch, seed):
    keras.utils.set_random_seed(seed)
    with stock():
        case = make(np.random.default_rng(seed))
        signature = [
            tf.TensorSpec(x.shape if batch == "known" else (None, *x.shape[1:]), x.dtype)
            for x in case.inputs
        ]
        body = with_gradients(case) if case.has_gradient else case.function
        function = tf.function(lambda *inputs: body(*inputs), signature, autograph=False)
        variables = [variable for owner in case.owners for variable in owner.variables]
        arguments = case, function, variables, [variable.numpy() for variable in variables]
        expected = run_case(*arguments)

    with watch() as run:
        actual = run_case(*arguments)
    assert_close(actual, expected, 1e-4)
    left = (ops for starts, ops in LEFT.items() if name.startswith(starts))
    run.assert_tegula_ran(UPDATES.union(*left))
