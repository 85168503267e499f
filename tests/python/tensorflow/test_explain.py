"""Explanations, the profiler, dumps and TEGULA_CHECK_NUMERICS."""

import html.parser
import re
import subprocess
import sys

import devices
import keras
import numpy as np
import pytest
from support import run_script, tegula, tf
from test_device_mode import needs_device_mode

pytestmark = pytest.mark.sampled(2)

X = np.ones((64, 256), np.float32)

PROFILE = """
import glob, tempfile
import numpy as np, tensorflow as tf, tegula.tensorflow
from tensorflow.tsl.profiler.protobuf import xplane_pb2

function = tf.function(lambda x: tf.nn.relu(tf.matmul(x, x, name="square")) + 1)
for _ in range(2):
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            function(np.ones((64, 64), np.float32)).numpy()
        [path] = glob.glob(folder + "/**/*.xplane.pb", recursive=True)
        space = xplane_pb2.XSpace.FromString(open(path, "rb").read())
    [plane] = [x for x in space.planes if x.name == "/device:CUSTOM:Tegula " + DEVICE]
    events = {
        plane.event_metadata[event.metadata_id].name: (line, event)
        for line in plane.lines for event in line.events
    }
    assert set(events) >= {"staged", *COPIES}, set(events)
    line, event = events["staged"]
    names = plane.stat_metadata
    stats = {names[x.metadata_id].name: x.str_value or x.int64_value for x in event.stats}
    assert stats["flops"] == 2 * 64**3 and stats["nodes"].startswith("square, Relu"), stats
    assert event.duration_ps > 0

    # It lies within what TensorFlow itself has timed.
    [host] = [x for x in space.planes if x.name == "/host:CPU"]
    times = [x.timestamp_ns + y.offset_ps // 1000 + end * y.duration_ps // 1000
             for x in host.lines for y in x.events for end in (0, 1)]
    assert min(times) < line.timestamp_ns + event.offset_ps // 1000 < max(times)
"""

NUMERICS = """
import keras, numpy as np, pytest, tensorflow as tf, tegula.tensorflow
from keras import layers

stack = [layers.MaxPool2D(3, padding="same"), layers.Conv2D(8, 3, padding="same"), layers.Flatten()]
stack += [layers.Dense(64, tf.math.log, name="middle"), layers.Dense(64, "softmax")]
model = keras.Sequential([keras.Input((8, 8, 4)), *stack])
model.set_weights([np.full_like(x, 0.1) for x in model.get_weights()])
function, x = tf.function(model), np.ones((32, 8, 8, 4), np.float32)
before = tegula.stats()["clusters"]
assert np.isfinite(function(x)).all() and tegula.stats()["clusters"] == before + 1
assert np.isnan(tf.function(stack[1])(x * np.nan)).all()
assert tegula.stats()["clusters"] == before + 2
for bad, message in [(-x, "a NaN .*computes .*middle.*Log"), (x * 3e38, "an infinity .*conv2d")]:
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        function(bad)
"""


@pytest.mark.compat
def test_the_profile_has_kernels():
    run_script("DEVICE, COPIES = 'cpu:0', []" + PROFILE + NUMERICS, TEGULA_CHECK_NUMERICS=1)


@needs_device_mode
@pytest.mark.full
def test_the_profile_and_the_check_of_numerics_on_a_device():
    names = "DEVICE, COPIES = 'opencl:0', ['copy to device', 'copy to host']"
    run_script(names + PROFILE + NUMERICS, TEGULA_CHECK_NUMERICS=1, **devices.opencl())


def test_an_explanation_names_layers_rates_and_what_was_left():
    dense = keras.layers.Dense(256, "relu", name="hidden")
    compiled = tf.function(tf.sin, jit_compile=True)
    function = tf.function(lambda x: compiled(tf.signal.rfft(dense(x))[0].__abs__()))
    function(X)
    text = str(tegula.tensorflow.explain(function, X))
    assert re.search(
        r"\nhidden\S* +matmul +cpu:0 +1 +[\d.]+ +[\d.]+% +[\d.]+ +[\d.]+ +MatMul, .*Relu", text
    )
    assert re.search(r"\nRFFT +1 +the op is not supported", text)
    assert re.search(r"\n\w*PartitionedCall +1 +it has jit_compile=True", text)
    assert re.search(r"Clusters\n.*\n.*hidden\S*/MatMul", text)
    assert re.search(
        r"no kernel(.|\n)*tf.function +1 +it has jit_compile=True.* sin",
        str(tegula.tensorflow.explain(compiled, X)),
    )


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def test_the_command_writes_a_page_that_loads_nothing(tmp_path):
    script = tmp_path / "<b>模型.py"
    script.write_text(
        "import numpy as np, tensorflow as tf\n"
        "tf.function(lambda x: tf.nn.relu(x @ x, name='gate') + 1)(np.ones((64, 64), 'f'))\n"
        "def f(x): return x + 1\n"
        "f.__name__ = '<script>\\'\\n'\n"
        "tf.function(f, jit_compile=True, autograph=False)(1.0)\n"
    )
    command = [sys.executable, "-m", "tegula", "explain", "--html", tmp_path / "page.html", script]
    output = subprocess.check_output(command, text=True)
    page = Page((tmp_path / "page.html").read_text())
    assert page.tags.isdisjoint({"script", "b", "src", "href"})
    for text in ("<b>模型.py", "<script>'\n", "Where the time goes", "gate", "GFLOP/s"):
        assert text in page.text
    assert "<script>'\\n" in output


def test_dumps_have_the_graph_before_and_after(tmp_path):
    tegula.set_dump_dir(tmp_path)
    try:
        tf.function(lambda x: tf.tanh(tf.matmul(x, x, transpose_b=True, name="gram")))(X)
    finally:
        tegula.set_dump_dir(None)
    graphs = [
        tf.compat.v1.GraphDef.FromString(next(tmp_path.glob(f"*.{x}.pb")).read_bytes())
        for x in ("before", "after")
    ]
    assert [any(node.op == "MatMul" for node in graph.node) for graph in graphs] == [True, False]
    assert re.search(
        r'= dot .* f32\[64, 64\] @ "gram"', next(tmp_path.glob("*.0-built.txt")).read_text()
    )
