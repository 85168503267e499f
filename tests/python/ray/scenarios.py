"""Starts Ray, so it runs only in the namespace that test_ray.py makes: `scenarios.py FOLDER NAME`.

The nodes are made-up machines, and their GPUs are those of the stand-in for CUDA.
"""

import os
import sys
import time
from pathlib import Path

import local_ray
import numpy as np
import pytest
import ray
import ray_inference
import trees

import tegula.ray

FOLDER = Path(sys.argv[1])
PATIENCE = 300


def node(name, **variables):
    return {"TEGULA_SYSROOT": str(FOLDER / name), **variables}


def get(references):
    return ray.get(references, timeout=PATIENCE)


def whereabouts(*variables):
    node_id = ray.get_runtime_context().get_node_id()
    return node_id, os.getpid(), tegula.ray.device_ids(), *map(os.environ.get, variables)


class Predictor(ray_inference.Predictor):
    def predict(self, batch):
        """The first actor to get a marked batch dies in the middle of it."""
        if batch[0, 0] == 0 and not (FOLDER / "died").exists():
            (FOLDER / "died").write_text(repr(self.describe()[:3]))
            os.kill(os.getpid(), 9)
        return super().predict(batch)

    def describe(self):
        _, cards = tegula._native.census("cuda")
        return *whereabouts(), [card[2] for card in cards], tegula.stats()["device_launches"]


def models():
    import keras

    for name in "ab":
        trees.Tree(FOLDER / name).nvidia(trees.T4, trees.T4, has_switch=True)
    nodes = [node("a"), node("b", CUDA_VISIBLE_DEVICES="1")]
    layers = [keras.layers.Dense(24, "tanh"), keras.layers.Dense(5)]
    model = keras.Sequential([keras.Input((16,)), *layers])
    batches = np.random.default_rng(0).random((12, 8, 16), np.float32)
    batches[7, 0, 0] = 0
    with local_ray.cluster(nodes, cpus=2) as address:
        ray.init(address, runtime_env=tegula.ray.runtime_env({"env_vars": {"TEGULA_STRICT": "1"}}))
        actors = ray_inference.start_actors(Predictor, ray_inference.save(model))
        before = get([actor.describe.remote() for actor in actors])
        results = list(ray_inference.predict_all(actors, list(batches)))
        get([actor.predict.remote(batches[0]) for actor in actors])
        after = get([actor.describe.remote() for actor in actors])

    expected = [model.predict_on_batch(batch) for batch in batches]
    np.testing.assert_allclose(results, expected, atol=2e-3)  # TF32 is allowed.
    for descriptions in (before, after):
        cards = {(node_id, *cards) for node_id, _, _, cards, _ in descriptions}
        assert sorted(bus for _, bus in cards) == [trees.address(x) for x in (0x3B, 0x3C, 0x3C)]
    assert all(launches > 0 for *_, launches in after)
    (dead,) = (old for old, new in zip(before, after, strict=True) if old[1] != new[1])
    assert repr(dead[:3]) == (FOLDER / "died").read_text()


class Holder:
    async def report(self):
        return whereabouts("NEURON_RT_VISIBLE_CORES", "ASCEND_RT_VISIBLE_DEVICES")


def leases():
    trees.Tree(FOLDER / "a").neuron(4).ascend(2).tpu(4)
    (FOLDER / "early.py").write_text(
        "import os\nSEEN = os.environ.get('NEURON_RT_VISIBLE_CORES')\n"
        "def report():\n    return SEEN\n"
        "class Reporter:\n    def report(self):\n        return SEEN\n"
    )
    sys.path.insert(0, str(FOLDER))
    path = os.pathsep.join([str(FOLDER), os.environ["PYTHONPATH"]])
    import early

    def hold(count):
        actor = tegula.ray.remote("neuron", count, num_cpus=0)(Holder).remote()
        *_, cores, others = get(actor.report.remote())
        assert others == ""
        return actor, cores

    with local_ray.cluster(
        [node("a", NEURON_RT_VISIBLE_CORES="1-7", PYTHONPATH=path)], cpus=2
    ) as address:
        ray.init(address)
        assert ray.cluster_resources()["tegula_neuron"] == 7

        # A lone core is taken from the chip that is split already, and a pair is a whole chip.
        (one, first), (pair, second), (four, third) = hold(1), hold(2), hold(4)
        held = first, second, third
        assert held in [("1", "2,3", "4,5,6,7"), ("1", "6,7", "2,3,4,5")], held
        ray.kill(pair)
        pair, again = hold(2)
        assert again == second
        for actor in (one, pair, four):
            ray.kill(actor)

        # The variable is set before the user's module is imported.
        assert get(tegula.ray.remote("neuron", 7)(early.report).remote()) == "1,2,3,4,5,6,7"
        reporter = tegula.ray.remote("neuron", 1)(early.Reporter).remote()
        assert get(reporter.report.remote()) == "1"
        ray.kill(reporter)

        @tegula.ray.remote("tpu", 2, num_cpus=0)
        def use_chips():
            start = time.time()
            time.sleep(1)
            return whereabouts("TPU_VISIBLE_CHIPS", "TPU_CHIPS_PER_HOST_BOUNDS"), start, time.time()

        uses = get([use_chips.remote() for _ in range(4)])
        assert len({place[1] for place, *_ in uses}) == 4
        for place, start, _ in uses:
            assert place[3:] in [("0,1", "1,2,1"), ("2,3", "1,2,1")]
            assert sum(x[3] == place[3] and a <= start < b for x, a, b in uses) == 1

        def is_hooked():
            return any("tegula" in type(finder).__module__ for finder in sys.meta_path)

        hooked = ray.remote(runtime_env=tegula.ray.runtime_env())(is_hooked)
        assert get([hooked.remote(), ray.remote(is_hooked).remote()]) == [True, False]

        @tegula.ray.remote("ascend")
        def count_up():
            yield whereabouts()[2]
            yield 2

        assert get(list(count_up.remote())) == [{"ascend": ["0"]}, 2]

        # Its process lives on, as the owner of the object.
        keep = tegula.ray.remote("ascend", 2)(lambda: [ray.put(1)])
        kept = [get(keep.remote()) for _ in range(2)]
        assert get([x[0] for x in kept]) == [1, 1]

        with pytest.raises(ValueError, match="no tegula_ascend"):
            get(keep.options(resources={}).remote())


globals()[sys.argv[2]]()
