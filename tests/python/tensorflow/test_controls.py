"""The optimizer's controls, for the process and for one session."""

import concurrent.futures
import shutil

import pytest
from support import (
    assert_close,
    counting,
    np,
    run_script,
    run_session,
    run_stock,
    run_tegula,
    tegula,
    tf,
)

controls = tegula.tensorflow
keras = tf.keras
layers = keras.layers
v1 = tf.compat.v1


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture(autouse=True)
def defaults():
    yield
    controls.enable()
    controls.clear_disabled_fusion_patterns()
    controls.set_mixed_precision(None)


@pytest.fixture(params=["process", "session"])
def config(request):
    return None if request.param == "process" else v1.ConfigProto()


def test_the_defaults(config):
    assert controls.is_graph_optimizer_enabled(config) is True
    assert controls.get_disabled_fusion_patterns(config) == []
    assert controls.get_mixed_precision() is None
    assert config is None or config == v1.ConfigProto()


def test_the_optimizer_goes_off_and_on_and_keeps_its_patterns(config):
    controls.disable_fusion_patterns(config, ["gelu"])
    assert controls.set_graph_optimizer_enabled(config, enabled=False) is config
    assert controls.is_graph_optimizer_enabled(config) is False
    assert controls.set_graph_optimizer_enabled(config) is config
    assert controls.is_graph_optimizer_enabled(config) is True
    assert controls.get_disabled_fusion_patterns(config) == ["gelu"]


def test_each_list_of_patterns_replaces_the_last(config):
    for patterns, expected in [
        (["layer_norm", "gelu", "gelu"], ["gelu", "layer_norm"]),
        ("attention", ["attention"]),
        (" GELU , attention,", ["attention", "gelu"]),
        (iter(["elementwise"]), ["elementwise"]),
        (None, []),
        (["gelu", "all"], ["all"]),
        ([], []),
        (controls.list_fusion_patterns(), controls.list_fusion_patterns()),
    ]:
        assert controls.disable_fusion_patterns(config, patterns=patterns) is config
        assert controls.get_disabled_fusion_patterns(config) == expected
    controls.disable_fusion_patterns(config)
    assert controls.get_disabled_fusion_patterns(config) == ["all"]
    assert controls.clear_disabled_fusion_patterns(config) is config
    assert controls.get_disabled_fusion_patterns(config) == []


def test_bad_arguments_change_nothing(config):
    controls.disable_fusion_patterns(config, ["gelu"])
    known = ", ".join(controls.list_fusion_patterns())
    for patterns in (["attention", "gelou"], ["all", "gelou"], "gel", ["gelu\0"], ["é" * 999]):
        with pytest.raises(ValueError, match=f"is not a fusion pattern; use {known}, or all"):
            controls.disable_fusion_patterns(config, patterns)
    for patterns in (3, True, b"gelu", ["attention", None], [["gelu"]]):
        with pytest.raises(TypeError, match="patterns must be a list of names or 'all'"):
            controls.disable_fusion_patterns(config, patterns)
    for enabled in (None, "off", 2):
        with pytest.raises(TypeError, match="enabled must be True or False"):
            controls.set_graph_optimizer_enabled(config, enabled)
    assert controls.get_disabled_fusion_patterns(config) == ["gelu"]
    assert controls.is_graph_optimizer_enabled(config)


@pytest.mark.parametrize("wrong", [False, ["gelu"], "all", v1.GraphOptions()], ids=type)
def test_a_config_that_is_none_of_the_two(wrong):
    for control in (
        controls.set_graph_optimizer_enabled,
        controls.is_graph_optimizer_enabled,
        controls.disable_fusion_patterns,
        controls.clear_disabled_fusion_patterns,
        controls.get_disabled_fusion_patterns,
    ):
        with pytest.raises(TypeError, match=r"config must be a tf\.compat\.v1\.ConfigProto"):
            control(wrong)


@pytest.mark.compat
def test_a_config_keeps_its_other_fields_and_survives_copying():
    original = v1.ConfigProto(intra_op_parallelism_threads=3)
    other = original.graph_options.rewrite_options.custom_optimizers.add(name="other")
    other.parameter_map["disabled_fusion_patterns"].s = b"theirs"
    config = v1.ConfigProto.FromString(original.SerializeToString())

    controls.disable_fusion_patterns(config, ["gelu"])
    config = v1.ConfigProto.FromString(config.SerializeToString())
    config.MergeFrom(controls.disable_fusion_patterns(v1.ConfigProto(), ["attention"]))
    assert controls.get_disabled_fusion_patterns(config) == ["attention", "gelu"]
    assert controls.get_disabled_fusion_patterns() == []
    assert controls.clear_disabled_fusion_patterns(config) == original


def test_mixed_precision_takes_three_values():
    for dtype in ("bfloat16", None, "float16"):
        controls.set_mixed_precision(dtype)
        assert controls.get_mixed_precision() == dtype
    for wrong in ("float32", "bf16", "", "bfloat16\0"):
        with pytest.raises(ValueError, match="use 'bfloat16', 'float16' or None"):
            controls.set_mixed_precision(wrong)
    for wrong in (True, 16, np.float16):
        with pytest.raises(TypeError, match="must be 'bfloat16', 'float16' or None"):
            controls.set_mixed_precision(wrong)
    assert controls.get_mixed_precision() == "float16"


class Dense:
    """A v1 graph of a product, a bias and a ReLU."""

    data, kernel, bias = normal(16, 48), normal(48, 64), normal(64)
    expected = np.maximum(data @ kernel + bias, 0)

    def __init__(self):
        with tf.Graph().as_default() as self.graph:
            self.x = v1.placeholder(tf.float32, (None, 48))
            self.y = tf.identity(tf.nn.relu(tf.nn.bias_add(self.x @ self.kernel, self.bias)))

    def session(self, config=None):
        return v1.Session(graph=self.graph, config=config)

    def run(self, session):
        run = run_session(session, self.y, {self.x: self.data})
        assert_close(run.result, self.expected)
        return run

    def count_launches(self, session):
        """In a run that has no work to do on weights."""
        self.run(session)
        run = self.run(session)
        run.assert_tegula_ran(left=[])
        return run.stats["launches"]


@pytest.mark.compat
def test_a_session_without_tegula_is_stock_beside_one_with_it():
    dense = Dense()
    off = controls.disable_fusion_patterns(v1.ConfigProto(), "all")
    controls.set_graph_optimizer_enabled(off, False)
    on = controls.set_graph_optimizer_enabled(v1.ConfigProto())
    with dense.session(off) as without, dense.session(on) as with_it:
        run = dense.run(without)
        assert run.stats["launches"] == 0
        assert set(run.left) == {"_FusedMatMul"}
        dense.run(with_it).assert_tegula_ran(left=[])


@pytest.mark.compat
@pytest.mark.parametrize("enabled", [False, True])
def test_the_switch_reaches_a_function_that_a_session_calls(enabled):
    config = controls.set_graph_optimizer_enabled(v1.ConfigProto(), enabled)
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        x = v1.placeholder(tf.float32, (None, 48))
        y = tf.function(lambda x: tf.nn.relu(x @ Dense.kernel + Dense.bias))(x)
        run = run_session(session, y, {x: Dense.data})
    assert (run.stats["launches"] > 0) == enabled
    assert_close(run.result, Dense.expected)


def test_no_session_turns_on_what_the_process_has_turned_off():
    dense = Dense()
    controls.set_graph_optimizer_enabled(None, False)
    with dense.session(controls.set_graph_optimizer_enabled(v1.ConfigProto())) as session:
        assert dense.run(session).stats["launches"] == 0


def test_a_function_that_has_run_follows_the_switch():
    function = tf.function(lambda x: tf.nn.relu(x @ Dense.kernel + Dense.bias))
    for enabled in (True, False, True):
        controls.set_graph_optimizer_enabled(None, enabled)
        run = run_tegula(function, Dense.data)
        assert (run.stats["launches"] > 0) == enabled
        assert_close(run.result, Dense.expected)


def test_an_unknown_name_written_into_a_config_is_an_error():
    config = controls.disable_fusion_patterns(v1.ConfigProto(), "gelu")
    (entry,) = config.graph_options.rewrite_options.custom_optimizers
    entry.parameter_map["disabled_fusion_patterns"].s = b"gelou"
    message = "in the ConfigProto: 'gelou' is not a fusion pattern"
    with pytest.raises(ValueError, match=message):
        controls.get_disabled_fusion_patterns(config)
    dense = Dense()
    with dense.session(config) as session, pytest.raises(tf.errors.OpError, match=message):
        dense.run(session)


@pytest.mark.compat
def test_sessions_with_different_patterns_run_at_once():
    dense, repeats = Dense(), 50
    unfused = controls.disable_fusion_patterns(v1.ConfigProto(), ["matmul_epilogue"])
    unfused = v1.ConfigProto.FromString(unfused.SerializeToString())
    with dense.session(unfused) as first, dense.session(v1.ConfigProto()) as second:
        more, fewer = dense.count_launches(first), dense.count_launches(second)
        assert more > fewer == 1
        with counting() as run, concurrent.futures.ThreadPoolExecutor(4) as threads:
            list(threads.map(dense.run, [first, second] * repeats))
    assert run.stats["launches"] == (more + fewer) * repeats


def test_a_session_lacks_its_own_patterns_and_those_of_the_process():
    dense = Dense()
    config = controls.disable_fusion_patterns(v1.ConfigProto(), ["elementwise"])
    with dense.session(config) as session, dense.session() as plain:
        assert dense.count_launches(plain) == 1
        own = dense.count_launches(session)
        controls.disable_fusion_patterns(None, ["matmul_epilogue"])
        assert (dense.count_launches(plain), dense.count_launches(session)) == (2, 3)
        controls.clear_disabled_fusion_patterns(None)
        assert (dense.count_launches(plain), dense.count_launches(session)) == (1, own)


def test_patterns_may_change_while_other_threads_call():
    dense = Dense()
    with dense.session() as session, concurrent.futures.ThreadPoolExecutor(4) as threads:

        def switch_and_run(turn):
            controls.disable_fusion_patterns(None, "all" if turn % 3 else [])
            dense.run(session).assert_tegula_ran(left=[])

        list(threads.map(switch_and_run, range(60)))


def test_a_change_keeps_random_sequences_and_frees_the_old_kernels_weights():
    kernel = tf.Variable(Dense.kernel)
    function = tf.function(lambda x: x @ kernel + tf.random.uniform([64], seed=1))
    first, held = run_tegula(function, Dense.data), tegula.stats()["weight_cache_bytes"]
    controls.disable_fusion_patterns(None, "gelu")
    second = run_tegula(function, Dense.data)
    assert second.stats["weight_refreshes"] == first.stats["weight_refreshes"] > 0
    assert tegula.stats()["weight_cache_bytes"] <= held
    assert not np.allclose(first.result, second.result)


def self_attention():
    x = keras.Input((12, 32))
    return keras.Model(x, layers.MultiHeadAttention(2, 16)(x, x))


def conv_norm_relu():
    return keras.Sequential([layers.Conv2D(16, 3), layers.BatchNormalization(), layers.ReLU()])


def gelu(approximate):
    return layers.Activation(lambda x: keras.activations.gelu(x, approximate))


def chain():
    return layers.Lambda(lambda x: tf.tanh(x * 2 + 1) - tf.abs(x))


class ConvolutionAndGradient(layers.Conv2D):
    def call(self, x):
        with tf.GradientTape() as tape:
            y = super().call(x)
            loss = tf.nn.l2_loss(y)
        return y, tape.gradient(loss, self.kernel)


# A model, the shape of its input, the patterns that it is about, and others that it may have.
MODELS = {
    "exact gelu": (lambda: gelu(False), (8, 40), {"gelu"}, {"elementwise"}),
    "approximate gelu": (lambda: gelu(True), (8, 40), {"gelu"}, {"elementwise"}),
    "layer norm": (layers.LayerNormalization, (8, 40), {"layer_norm"}, {"elementwise"}),
    "attention": (self_attention, (2, 12, 32), {"attention"}, {"elementwise", "matmul_epilogue"}),
    "dense": (lambda: layers.Dense(24, "relu"), (8, 40), {"matmul_epilogue"}, {"elementwise"}),
    "convolution": (
        conv_norm_relu,
        (2, 8, 8, 4),
        {"batch_norm_fold", "conv_epilogue"},
        {"elementwise"},
    ),
    "gradient": (
        lambda: ConvolutionAndGradient(32, 3),
        (4, 18, 18, 32),
        {"winograd"},
        {"conv_epilogue", "elementwise", "matmul_epilogue"},
    ),
    "chain": (chain, (8, 40), {"elementwise"}, set()),
}


def test_every_pattern_has_a_model():
    tested = {pattern for _, _, patterns, _ in MODELS.values() for pattern in patterns}
    assert controls.list_fusion_patterns() == sorted(tested)


@pytest.mark.parametrize("knows_batch", [pytest.param(True, marks=pytest.mark.full), False])
@pytest.mark.parametrize("name", MODELS)
def test_a_pattern_changes_the_kernels_launched_and_not_the_results(name, knows_batch):
    make, shape, has, may_have = MODELS[name]
    model, x = make(), normal(*shape)
    model(x)
    for weight in model.weights:
        draw = normal(*weight.shape) / 4
        weight.assign(np.exp(draw) if "variance" in weight.name else draw)
    spec = tf.TensorSpec((shape[0] if knows_batch else None, *shape[1:]))
    function = tf.function(lambda x: model(x), [spec], autograph=False)
    expected = run_stock(function, x)

    def count_launches(patterns):
        controls.disable_fusion_patterns(None, patterns)
        for _ in range(2):  # The first call also works on the weights.
            run = run_tegula(function, x)
            run.assert_tegula_ran()
            assert_close(run.result, expected)
        return run.stats["launches"]

    fused = count_launches([])
    for pattern in has:
        assert count_launches([pattern]) != fused, pattern
    for pattern in set(controls.list_fusion_patterns()) - has - may_have:
        assert count_launches([pattern]) == fused, pattern
    count_launches("all")
    assert count_launches([]) == fused


def round_to(dtype, x):
    return x if dtype is None else x.astype(tf.as_dtype(dtype).as_numpy_dtype).astype(np.float32)


def test_a_function_that_has_run_follows_the_precision():
    kernel = tf.Variable(Dense.kernel)
    function = tf.function(lambda x: x @ kernel + Dense.bias)
    for dtype in (None, "bfloat16", "float16", None):
        controls.set_mixed_precision(dtype)
        run = run_tegula(function, Dense.data)
        run.assert_tegula_ran()
        expected = round_to(dtype, Dense.data) @ round_to(dtype, Dense.kernel) + Dense.bias
        assert_close(run.result, expected)


def test_the_variable_sets_the_precision_until_the_program_does():
    run_script(
        """
        import tensorflow as tf, tegula.tensorflow as controls
        square = tf.function(lambda x: x @ x)
        x = tf.eye(64) * (1 + 2**-10)
        assert controls.get_mixed_precision() == "bfloat16" and square(x)[0, 0] == 1
        controls.set_mixed_precision(None)
        assert controls.get_mixed_precision() is None and square(x)[0, 0] == (1 + 2**-10) ** 2
        """,
        TEGULA_MIXED_PRECISION="bfloat16",
        TEGULA_CLUSTER="all",
    )


@pytest.mark.parametrize("is_strict", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_choice_that_does_not_compile(is_strict, tmp_path):
    compiler = tmp_path / "compiler"
    compiler.symlink_to(shutil.which("cc"))
    process = run_script(
        f"""
        import os, pytest
        from test_controls import Dense, controls, tf, v1
        dense = Dense()
        dense.run(dense.session())
        os.remove({str(compiler)!r})
        for _ in range(2):
            session = dense.session(controls.disable_fusion_patterns(v1.ConfigProto(), "all"))
            if {is_strict}:
                with pytest.raises(tf.errors.OpError, match="install gcc or clang"):
                    dense.run(session)
            else:
                first, second = dense.run(session).stats, dense.run(session).stats
                assert (first["fallbacks"], second["fallbacks"], second["launches"]) == (1, 0, 1)
        """,
        TEGULA_CC=compiler,
        TEGULA_CACHE_DIR=tmp_path / "cache",
        TEGULA_STRICT=int(is_strict),
    )
    warnings = [line for line in process.stderr.splitlines() if line.startswith("tegula:")]
    assert len(warnings) == (not is_strict)
    assert all("without the fusion patterns" in line for line in warnings)
