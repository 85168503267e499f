"""Writes a prepared workload as ONNX: python -m bench.export FOLDER WORKLOAD."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tf2onnx

from bench.prepare import load_network
from bench.workloads import NETWORKS, Files


def replace_erfc(graph: Any) -> None:
    """ONNX has no Erfc, yet the converter leaves it in: write it as 1 - Erf."""
    nodes = []
    for node in graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        one, erf = f"{node.name}/one", f"{node.name}/erf"
        graph.initializer.append(onnx.numpy_helper.from_array(np.ones((), np.float32), one))
        nodes.append(onnx.helper.make_node("Erf", node.input, [erf]))
        nodes.append(onnx.helper.make_node("Sub", [one, erf], node.output))
    del graph.node[:]
    graph.node.extend(nodes)


def main(files: Files) -> None:
    function = load_network(files).function(NETWORKS[files.workload].batch)
    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=17)
    replace_erfc(model.graph)
    partial = files.onnx.with_suffix(".partial.onnx")
    onnx.save(model, partial)
    partial.replace(files.onnx)


if __name__ == "__main__":
    main(Files(Path(sys.argv[1]), sys.argv[2]))
