"""A cache that one run has filled serves on another machine, which has no compiler."""

import json
import platform

from support import run_script

TARGET = {"x86_64": "sse2", "aarch64": "neon"}[platform.machine()]

# The two inputs make for a faster variant, in which their extents are equal.
FILL = """
import numpy as np, tensorflow as tf, tegula.tensorflow

random = np.random.default_rng(0)
model = tf.Module()
model.filter = tf.Variable(random.normal(0, 0.1, (3, 64, 64)).astype(np.float32))
model.weight = tf.Variable(random.normal(0, 0.1, (64, 300)).astype(np.float32))

def classify(x, y):
    x = tf.nn.relu(tf.nn.conv1d(x * y, model.filter, 1, "SAME"))
    x = tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 8) @ x
    return tf.nn.softmax(tf.reduce_mean(x, 1) @ model.weight)

model.serve = tf.function(classify, 2 * [tf.TensorSpec([None, None, 64])], autograph=False)
tf.saved_model.save(model, FOLDER + "/model")

x = random.normal(size=(64, 24, 64)).astype(np.float32)
np.savez(FOLDER + "/data", x=x, expected=classify(x, x))
loaded = tf.saved_model.load(FOLDER + "/model")
loaded.serve(x[:3], x[:3])
assert tegula.stats()["compiles"] > 0
"""

SERVE = """
import json, os
os.environ.pop("HOME", None)
import numpy as np, tensorflow as tf, tegula.tensorflow

model = tf.saved_model.load(FOLDER + "/model")
x, expected = np.load(FOLDER + "/data.npz").values()
for batch in range(1, 65):
    before = tegula.stats()["launches"]
    np.testing.assert_allclose(model.serve(x[:batch], x[:batch]), expected[:batch], rtol=1e-3)
    assert tegula.stats()["launches"] > before
print(json.dumps(tegula.stats()))
"""


def test_every_batch_is_served_from_a_moved_cache(tmp_path):
    def run(source, cache, **variables):
        source = f"FOLDER = {str(tmp_path)!r}\n{source}"
        return run_script(source, TEGULA_TARGET=TARGET, TEGULA_CACHE_DIR=cache, **variables)

    run(FILL, tmp_path / "filled", TEGULA_NUM_THREADS=1, TEGULA_STRICT=1)
    cache = (tmp_path / "filled").rename(tmp_path / "moved")
    for path in (*cache.iterdir(), cache):
        path.chmod(0o555)

    absent = tmp_path / "absent"
    process = run(SERVE, cache, TEGULA_NUM_THREADS=5, TEGULA_CC=absent, TEGULA_LOG="info")
    stats = json.loads(process.stdout)
    assert (stats["compiles"], stats["fallbacks"]) == (0, 0)
    assert stats["cache_hits"] == len(list(cache.iterdir()))
    assert "built a faster variant" in process.stderr
    assert "lacks a kernel" not in process.stderr
