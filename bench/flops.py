"""Counts a tf.function's matmul and convolution FLOPs, and those still left to TensorFlow.

The count does not ask Tegula. The traced graph gives each product's size, and a product is left
to TensorFlow if it, or a call or loop around it, is still in the graph that TensorFlow executes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from bench.workloads import Array


def _size(tensor: Any) -> int:
    return math.prod(tensor.shape.as_list())


def _matmul(op: Any, transposed: str) -> int:
    return _size(op.outputs[0]) * int(op.inputs[0].shape[-2 if op.get_attr(transposed) else -1])


def _einsum(op: Any) -> int:
    terms = op.get_attr("equation").decode().split("->")[0].split(",")
    extents: dict[str, int] = {}
    for term, operand in zip(terms, op.inputs, strict=True):
        spread = len(operand.shape) - len(term.replace("...", ""))
        labels = term.replace("...", "9876543210"[10 - spread :])
        for label, extent in zip(labels, operand.shape, strict=True):
            extents[label] = max(extent, extents.get(label, 0))
    return math.prod(extents.values()) if len(terms) > 1 else 0


def _convolution(features: Any, filters: Any, filter_axes: int) -> int:
    return _size(features) * math.prod(filters.shape.as_list()[:filter_axes])


MULTIPLY_ADDS: dict[str, Callable[[Any], int]] = {
    "MatMul": lambda op: _matmul(op, "transpose_a"),
    "BatchMatMulV2": lambda op: _matmul(op, "adj_x"),
    "Einsum": _einsum,
    "Conv2D": lambda op: _convolution(op.outputs[0], op.inputs[1], 3),
    "DepthwiseConv2dNative": lambda op: _convolution(op.outputs[0], op.inputs[1], 2),
    "Conv2DBackpropInput": lambda op: _convolution(op.inputs[2], op.inputs[1], 3),
    "Conv2DBackpropFilter": lambda op: _convolution(op.inputs[2], op.outputs[0], 3),
}

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
LOOPS = ("While", "StatelessWhile")


def _may_multiply(op_type: str) -> bool:
    """Whether an op is or may hold a product. TensorFlow renames them: _MklNativeFusedConv2D."""
    parts = ("MatMul", "Einsum", "Conv1D", "Conv2", "Conv3")
    return op_type in CALLS + LOOPS or any(part in op_type for part in parts)


@dataclass(frozen=True)
class Product:
    path: tuple[str, ...]  # The names of the calls and loops around it, then its own.
    flops: int

    def is_within(self, node_name: str) -> bool:
        """Inlining joins the names along a path, with parts of its own in between."""
        if node_name == self.path[0]:
            return True
        inlined = node_name.startswith(f"{self.path[0]}/")
        return inlined and any(node_name.endswith(f"/{name}") for name in self.path[1:])


def _steps(loop: Any) -> int:
    """Keras bounds a loop by its exact length, which it passes through a Max."""
    bound = loop.inputs[1]
    return int(tf.get_static_value(bound.op.inputs[0] if bound.op.type == "Max" else bound))


def _products(graph: Any, path: tuple[str, ...] = (), repeats: int = 1) -> list[Product]:
    found = []
    for op in graph.get_operations():
        here = (*path, op.name)
        if op.type in MULTIPLY_ADDS:
            found.append(Product(here, 2 * repeats * MULTIPLY_ADDS[op.type](op)))
        elif op.type in CALLS + LOOPS:
            steps = _steps(op) if op.type in LOOPS else 1
            body = graph._get_function(op.get_attr("body" if op.type in LOOPS else "f").name)
            found += [Product(here, 0), *_products(body.graph, here, repeats * steps)]
        elif _may_multiply(op.type):
            raise ValueError(f"cannot count the FLOPs of {op.name}, a {op.type}")
    return found


def count(function: Any) -> int:
    """The FLOPs that the results and effects of a tf.function of static shapes depend on."""
    graph = function.get_concrete_function().graph
    needed, waiting = set(), [*graph.control_outputs, *(output.op for output in graph.outputs)]
    while waiting:
        op = waiting.pop()
        if op.name not in needed:
            needed.add(op.name)
            waiting += [*op.control_inputs, *(tensor.op for tensor in op.inputs)]
    return sum(product.flops for product in _products(graph) if product.path[0] in needed)


@dataclass(frozen=True)
class Execution:
    output: Array
    flops: int
    flops_left: int  # To TensorFlow, XLA included.

    @property
    def share_taken(self) -> float:
        return 1 - self.flops_left / self.flops


def execute(function: Any, inputs: list[Array]) -> Execution:
    """Calls a tf.function of static shapes for the first time, and counts."""
    products = _products(function.get_concrete_function().graph)
    tensors = [tf.constant(array) for array in inputs]
    with context.collect_graphs(optimized=True) as graphs:
        output = function(*tensors).numpy()
    (executed,) = graphs

    left = set()
    for node in executed.node:
        if _may_multiply(node.op):
            matches = {product for product in products if product.is_within(node.name)}
            if not matches:
                raise ValueError(f"TensorFlow runs {node.name}, a {node.op} of unknown size")
            left |= matches
    return Execution(output, sum(p.flops for p in products), sum(p.flops for p in left))
