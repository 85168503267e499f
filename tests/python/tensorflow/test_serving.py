"""A cache that one run has filled serves on another machine, which has no compiler."""

import json
import platform

from support import run_script

TARGET = {"x86_64": "sse2", "aarch64": "neon"}[platform.machine()]

# The length is unknown too, so that some batch happens to equal it.
FILL = """
import keras, numpy as np, tensorflow as tf, tegula.tensorflow
from keras import layers

x = keras.Input((None, 64))
y = layers.Conv1D(64, 3, padding="same", activation="relu")(x)
y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 32)(y, y))
model = keras.Model(x, layers.Dense(300, "softmax")(layers.GlobalAveragePooling1D()(y)))
model.export(FOLDER + "/model", verbose=False)

inputs = np.random.default_rng(0).normal(size=(64, 24, 64)).astype(np.float32)
np.savez(FOLDER + "/data", inputs=inputs, outputs=model(inputs))
loaded = tf.saved_model.load(FOLDER + "/model")
loaded.serve(inputs[:3])
assert tegula.stats()["compiles"] > 0
"""

SERVE = """
import json, os
os.environ.pop("HOME", None)
import numpy as np, tensorflow as tf, tegula.tensorflow

model, data = tf.saved_model.load(FOLDER + "/model"), dict(np.load(FOLDER + "/data.npz"))
for batch in [24, *range(1, 65)]:
    before = tegula.stats()["launches"]
    outputs = model.serve(data["inputs"][:batch])
    np.testing.assert_allclose(outputs, data["outputs"][:batch], rtol=1e-3)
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
    assert "lacks a kernel" not in process.stderr
