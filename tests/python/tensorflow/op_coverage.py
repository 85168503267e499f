"""Which ops and dtypes docs/ops.md promises, and which a graph or a run holds.

Each is a set of pairs of names, like ("Relu", "float16"). A C test keeps the page current.
"""

import re
from pathlib import Path

import numpy as np
from google.protobuf import empty_pb2, unknown_fields
from op_cases.table import ALL_DTYPES, ALL_INTEGERS, FLOATS
from support import tf

PAGE = (Path(__file__).parents[3] / "docs/ops.md").read_text()
SETS = {"any": ALL_DTYPES, "floats": FLOATS, "integers": ALL_INTEGERS}
CLUSTER_NODE_FIELD = 3


def _rows(heading):
    """The first two cells of each row in a section of the page, as lists of words."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (?!Ops )(.*?) \| (.*?) \|", section, re.MULTILINE)
    assert rows, f"the page has no table under {heading}"
    return [[cell.split(", ") for cell in row] for row in rows]


def _expand(words):
    return {np.dtype(dtype).name for word in words for dtype in SETS.get(word, [word])}


DTYPES = {op: _expand(words) for ops, words in _rows("Ops") for op in ops}


def promised():
    return {(op, dtype) for op, dtypes in DTYPES.items() for dtype in dtypes}


def staying_patterns():
    return [pattern for patterns, _ in _rows("Ops that stay TensorFlow's") for pattern in patterns]


def required_ops():
    lines = (Path(__file__).parent / "op_cases/required_ops.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def _dtypes_of(node):
    """Those of the attribute that the importer tests, else of any attribute."""
    if len(DTYPES.get(node.op, ())) == 1:
        return DTYPES[node.op]
    for names in [["dtype"], ["T"], node.attr]:
        values = [node.attr[name] for name in names if name in node.attr]
        numbers = {number for value in values for number in [value.type, *value.list.type]} - {0}
        if numbers:
            return {tf.as_dtype(number).name for number in numbers}
    return set()


def held_by(nodes):
    return {(node.op, dtype) for node in nodes for dtype in _dtypes_of(node)}


def clustered_in(run):
    """Grappler rewrites ops, so only the clusters themselves tell which Tegula ran."""
    messages = (empty_pb2.Empty.FromString(node.attr["cluster"].s) for node in run.clusters)
    return held_by(
        tf.compat.v1.NodeDef.FromString(field.data)
        for message in messages
        for field in unknown_fields.UnknownFieldSet(message)
        if field.field_number == CLUSTER_NODE_FIELD
    )
