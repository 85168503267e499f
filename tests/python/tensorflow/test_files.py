"""What users save holds no Tegula op, and what they load runs through Tegula."""

import pytest
from support import CLUSTER_OP, assert_close, compare, np, tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.grappler import tf_optimizer

INPUT = np.random.default_rng(0).standard_normal((4, 48), np.float32)


class Model(tf.Module):
    """Names its device, which is what lets a plugin's optimizer see a graph that is exported."""

    def __init__(self):
        self.weight = tf.Variable(tf.random.stateless_normal((48, 32), (1, 2)))

    @tf.function(input_signature=[tf.TensorSpec((None, 48), name="x")])
    def __call__(self, x):
        with tf.device("/job:localhost/replica:0/task:0/device:CPU:0"):
            return tf.tanh(x @ self.weight + 1)


@pytest.fixture
def model():
    model = Model()
    compare(model, INPUT)
    return model


@pytest.mark.compat
def test_saved_model(model, tmp_path):
    tf.saved_model.save(model, tmp_path, signatures=model.__call__)
    assert CLUSTER_OP.encode() not in (tmp_path / "saved_model.pb").read_bytes()

    loaded = tf.saved_model.load(tmp_path)
    assert_close(compare(loaded, INPUT).result, model(INPUT))
    compare(loaded.signatures["serving_default"], tf.constant(INPUT))


@pytest.mark.compat
def test_frozen_graph(model):
    frozen = convert_variables_to_constants_v2(model.__call__.get_concrete_function())
    assert CLUSTER_OP.encode() not in frozen.graph.as_graph_def().SerializeToString()
    assert_close(compare(frozen, tf.constant(INPUT)).result[0], model(INPUT))


def test_frozen_graph_in_which_every_node_is_placed():
    with tf.Graph().as_default() as graph, tf.device("/job:localhost/replica:0/task:0/cpu:0"):
        x = tf.compat.v1.placeholder(tf.float32, (4, 48))
        graph.add_to_collection("train_op", tf.exp(tf.tanh(x) * x))
        exported = tf.compat.v1.train.export_meta_graph()

    def ops(optimize):
        return {node.op for node in optimize(tf.compat.v1.ConfigProto(), exported).node}

    assert CLUSTER_OP in ops(tf_optimizer.OptimizeGraph.__wrapped__)
    assert CLUSTER_OP not in ops(tf_optimizer.OptimizeGraph)


def test_tflite(model):
    function = model.__call__.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], model)
    converter.allow_custom_ops = True
    assert CLUSTER_OP.encode() not in converter.convert()
