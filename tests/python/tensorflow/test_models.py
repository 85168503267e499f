"""Whole models against stock TensorFlow: a seeded sample, or every family with --full.

Each runs in a process of its own, where Tegula chooses its clusters as it does for a user.
"""

import random
import tempfile

import pytest
import support

# isort: split
import keras

from bench import flops, networks
from bench.contest import TOLERANCE
from bench.workloads import INFERENCE, MODELS, NETWORKS, ROOT, relative_error, take_batch

ALL = INFERENCE | MODELS


def sample(seed):
    """Two of keras.applications, and one model of each other kind."""
    draw = random.Random(seed)
    applications = [name for name in MODELS if MODELS[name].network not in networks.BUILDERS]
    kinds = [
        ["ranker"],
        ["encoder", "decoder"],
        ["lstm", "gru", "bidirectional"],
        ["unet_transposed", "unet_upsampling"],
    ]
    return draw.sample(applications, 2) + [draw.choice(kind) for kind in kinds]


def pytest_generate_tests(metafunc):
    if "sampled" in metafunc.fixturenames:
        option = metafunc.config.getoption
        metafunc.parametrize("sampled", ALL if option("--full") else sample(option("--seed")))


def run_apart(check, name, seed):
    # A small recurrent step may not pay, and would then go untested.
    clustering = "all" if NETWORKS[name].recurrent else "auto"
    source = f"""
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        import test_models
        test_models.{check.__name__}({name!r}, {seed})
    """
    # In an empty cache, so that no other test hides a compile.
    with tempfile.TemporaryDirectory() as cache:
        settings = {"TEGULA_CLUSTER": clustering, "TEGULA_CACHE_DIR": cache, "TEGULA_STRICT": 1}
        support.run_script(source, **settings)


def live_network(name, batch, seed):
    workload = NETWORKS[name]
    with support.stock():
        network = networks.build(workload, workload.test_size, seed)
        return network, networks.enliven(network, batch, seed)


def assert_matches(actual, expected):
    error = relative_error(actual, expected)
    assert error < TOLERANCE, f"the relative error is {error:.1e}"


def check_static_batch(name, seed):
    batch = max(NETWORKS[name].batch, 2)
    network, examples = live_network(name, batch, seed)
    inputs, function = take_batch(examples, batch), network.function(batch)
    with support.counting() as run:
        execution = flops.execute(function, inputs)

    run.assert_tegula_ran()
    assert_matches(execution.output, support.run_stock(function, *inputs))
    if not NETWORKS[name].recurrent:
        assert execution.share_taken >= 0.95, f"Tegula ran {execution.share_taken:.1%} of the FLOPs"


def check_unknown_batch(name, seed):
    network, examples = live_network(name, 33, seed)
    function = network.function(None)
    expected = support.run_stock(function, *examples)

    compiling = []
    for batch in range(1, 34):
        with support.counting() as run:
            actual = function(*take_batch(examples, batch)).numpy()
        run.assert_tegula_ran()
        assert_matches(actual, expected[:batch])
        if run.stats["compiles"]:
            compiling.append(batch)
    assert len(compiling) <= 2, f"these batch sizes compiled: {compiling}"


@pytest.mark.sampled(2)
def test_model_matches_stock(sampled, seed):
    run_apart(check_static_batch, sampled, seed)


@pytest.mark.parametrize(
    "name",
    [
        "mobilenet_v3_small",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in ("resnet50", "convnext_tiny", "ranker", "decoder", "unet_transposed")
        ),
    ],
)
def test_unknown_batch_compiles_at_most_twice(name, seed):
    run_apart(check_unknown_batch, name, seed)


def test_every_family_of_keras_applications_is_a_model():
    def family(name):
        return getattr(keras.applications, name).__module__

    classes = [name for name in dir(keras.applications) if name[0].isupper()]
    covered = {family(each.network) for each in MODELS.values() if each.network in classes}
    assert covered == set(map(family, classes))
