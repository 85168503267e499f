"""Trains a workload's network with cross-entropy and Adam, by a step of its own or by `fit`."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bench import flops
from bench.prepare import load_network
from bench.workloads import TRAINING, Array, Files, take_batch

# From a velocity of zero, Adam's first update is the gradient's sign, which rounding can flip.
# From this one it is smooth in the gradient.
CHECKED_VELOCITY = 1e-8

# A back end may change its ways once it has seen that the weights change.
STEPS_BEFORE_CHECK = 3


class Trainer:
    """A batch of None leaves the step's batch size unknown. `fit` decides that for itself."""

    def __init__(self, files: Files, batch: int | None, jit_compile: bool) -> None:
        self.files = files
        self.workload = TRAINING[files.workload]
        self.model = load_network(files).model
        self.loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self.optimizer = keras.optimizers.Adam()
        self.optimizer.build(self.model.trainable_variables)
        self.model.compile(self.optimizer, self.loss, jit_compile=jit_compile)
        self.step = self._step_function(batch, jit_compile)

    def _step_function(self, batch: int | None, jit_compile: bool) -> Any:
        def step(examples: Any, labels: Any) -> Any:
            with tf.GradientTape() as tape:
                loss = self.loss(labels, self.model(examples, training=True))
            variables = self.model.trainable_variables
            gradients = tape.gradient(loss, variables)
            self.optimizer.apply_gradients(zip(gradients, variables, strict=True))
            return loss

        (value,) = self.model.inputs
        signature = [
            tf.TensorSpec((batch, *value.shape[1:]), value.dtype),
            tf.TensorSpec((batch,), tf.int32),
        ]
        return tf.function(step, input_signature=signature, jit_compile=jit_compile)

    def bind(self, inputs: list[Array]) -> Callable[[], Array]:
        """A call is an epoch of `fit`, or else a step on the next batch. It returns the loss."""
        batch = self.workload.batch
        if self.workload.fits:
            return lambda: np.array(self.model.fit(*inputs, batch, verbose=0).history["loss"])
        batches = itertools.cycle(
            [tf.constant(array[start : start + batch]) for array in inputs]
            for start in range(0, len(inputs[0]), batch)
        )
        return lambda: self.step(*next(batches)).numpy()

    def check(self) -> Iterator[tuple[str, Array]]:
        """The loss of one step from the saved weights, and what the step adds to each variable.

        They come one at a time, so that they do not raise the process's peak memory.
        """
        batch = self.workload.batch
        take_step = self.bind(take_batch(self.files.load_inputs(batch), batch))
        for _ in range(STEPS_BEFORE_CHECK):
            take_step()
        self.optimizer.iterations.assign(0)
        for _, variable, value in self._checked_state():
            variable.assign(value)
        yield "loss", take_step()
        for kind, variable, value in self._checked_state():
            yield f"{kind} {variable.path}", variable.numpy() - value

    def _checked_state(self) -> Iterator[tuple[str, Any, Array]]:
        """Each variable's kind, the variable, and its value before the checked step."""
        with np.load(self.files.weights) as archive:
            for weight, name in zip(self.model.weights, archive.files, strict=True):
                yield "weight" if weight.trainable else "statistic", weight, archive[name]
        for kind, value in (("momentum", 0.0), ("velocity", CHECKED_VELOCITY)):
            for variable in self.optimizer.variables:
                if variable.name.endswith(kind):
                    yield kind, variable, np.full(variable.shape, value, np.float32)

    def sizes(self) -> dict[str, int]:
        """The FLOPs of a step's products, and the bytes of the optimizer's state."""
        traced = self._step_function(self.workload.batch, jit_compile=False)
        state_bytes = sum(variable.numpy().nbytes for variable in self.optimizer.variables)
        return {"flops": flops.count(traced), "state_bytes": state_bytes}
