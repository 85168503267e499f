"""Ray places workers that train a Keras model with MultiWorkerMirroredStrategy.

TensorFlow's own collectives carry the gradients, and Tegula runs each worker's step. Without
--address, this starts two nodes on this machine.
"""

import argparse
import json
import os
import socket
import sys
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import local_ray
import numpy as np

import tegula.ray

BATCH = 64  # Of all workers together.


def train(strategy: Any, steps: int) -> list[Any]:
    """Return the weights at the end."""
    import keras
    import tensorflow as tf
    from keras import layers

    keras.utils.set_random_seed(0)
    with strategy.scope():
        hidden = [layers.Dense(256, activation="gelu") for _ in range(2)]
        model = keras.Sequential([keras.Input((128,)), *hidden, layers.Dense(10)])
        optimizer = keras.optimizers.SGD(0.1)
        optimizer.build(model.trainable_variables)

    def step(x: Any, y: Any) -> None:
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, model(x), from_logits=True)
            loss = tf.reduce_sum(losses) / BATCH
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    rows = np.random.default_rng(0).standard_normal((steps * BATCH, 128), np.float32)
    batches = tf.data.Dataset.from_tensor_slices((rows, rows[:, :10].argmax(1))).batch(BATCH)
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    run_step = tf.function(lambda batch: strategy.run(step, batch))
    for batch in strategy.experimental_distribute_dataset(batches.with_options(options)):
        run_step(batch)
    return list(model.get_weights())


class Worker:
    def choose_address(self) -> str:
        import ray

        host = ray.util.get_node_ip_address()
        with socket.create_server((host, 0)) as listener:
            return f"{host}:{listener.getsockname()[1]}"

    def train(self, addresses: list[str], index: int, steps: int) -> tuple[list[Any], int]:
        import tensorflow as tf

        task = {"type": "worker", "index": index}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
        return train(tf.distribute.MultiWorkerMirroredStrategy(), steps), tegula.stats()[
            "product_flops"
        ]


def run(address: str, count: int, steps: int) -> None:
    import ray
    import tensorflow as tf

    ray.init(address, runtime_env=tegula.ray.runtime_env(), log_to_driver=False)
    kind: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Worker)
    workers = [kind.remote() for _ in range(count)]
    addresses = ray.get([worker.choose_address.remote() for worker in workers])
    results = ray.get([x.train.remote(addresses, i, steps) for i, x in enumerate(workers)])
    expected = train(tf.distribute.get_strategy(), steps)
    for index, (weights, flops) in enumerate(results):
        error = max(np.abs(x - y).max() for x, y in zip(weights, expected, strict=True))
        print(
            f"Worker {index}: Tegula ran {flops:.1e} FLOPs, and the weights differ by {error:.1e}"
        )
    print("from those of stock TensorFlow in one process.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", help="of a cluster that is running")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    if options.address:
        run(options.address, options.workers, options.steps)
    elif local_ray.is_isolated():
        with local_ray.cluster([{}] * options.workers) as address:
            run(address, options.workers, options.steps)
    else:
        return int(local_ray.run_isolated([sys.executable, *sys.argv]).returncode)
    return 0


if __name__ == "__main__":
    sys.exit(main())
