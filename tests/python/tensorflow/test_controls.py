"""The optimizer's controls, for the process and for one session."""

import pytest
from support import assert_close, np, run_session, run_tegula, tegula, tf

controls = tegula.tensorflow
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
