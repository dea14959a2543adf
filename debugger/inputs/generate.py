"""Make up inputs that a model accepts."""

from __future__ import annotations  # Naming numpy.random would import it, which a run with given inputs never needs.

import re
from collections.abc import Iterator

import numpy as np

from ..graph.dataflow import descendants
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operands import indexed_by
from ..graph.operators import PASS_VALUES_ON
from ..tensors.dtypes import is_float

_WINDOWED = {"Conv", "ConvInteger", "ConvTranspose", "QLinearConv", "MaxPool", "AveragePool", "Resize"}
_POSITIVE_ONLY = {"Log", "Sqrt", "Reciprocal"}
_PAST_LENGTH = 4


def default_size(graph: Graph, name: str, shape: tuple[int | str | None, ...], axis: int) -> int:
    """Choose a dynamic size. It is never 1, which broadcasts and so hides bugs."""
    symbol = str(shape[axis] or "").lower()
    if "batch" in symbol or (axis == 0 and len(shape) > 1) or (len(shape) == 1 and "len" in name.lower()):
        return 2
    if "past" in symbol:
        return _PAST_LENGTH
    for node, position in _readers(graph, name):
        kernel = graph.initializers.get(node.input_at(1))
        if node.op_type == "Conv" and position == 0 and axis == 1 and kernel and node.inputs[0] == name:
            return int(kernel.dims[1] * node.attribute("group", 1))
    if "channel" in symbol:
        return 3
    windowed = any(node.op_type in _WINDOWED for node in descendants(graph.operators, [name]))
    if len(shape) >= 4 and (windowed or re.search("height|width", symbol)):
        return 224 if len(shape) == 4 else 32  # Multiples of 32 survive the usual five halvings.
    if re.search("sample|audio|wave|input_values", f"{symbol} {name.lower()}"):
        return 16000
    return 16


def generate(
    graph: Graph, name: str, dtype: np.dtype, shapes: dict[str, tuple[int, ...]], rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """Return values for one input, and how they were chosen. `shapes` has the shape of every input."""
    shape, hint = shapes[name], name.lower()
    if dtype.kind == "O":
        return rng.choice(np.array(["north", "south", "east", "west"], object), shape or 1).reshape(shape), "words"
    if "mask" in hint and len(shape) >= 1 and not (is_float(dtype) and len(shape) > 2):
        return _mask(shape, inverted="padding" in hint).astype(dtype), "a mask with its last row partly padded"
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5), "random booleans"
    if (rows := _index_limit(graph, name, shapes)) is not None and not re.search("position|len", hint):
        return rng.integers(0, rows, shape).astype(dtype), f"indices below {rows}"
    if is_float(dtype):
        if re.search("scale|temperature|std|sigma|var|rate|speed", hint) or _must_be_positive(graph, name):
            return rng.uniform(0.5, 1.5, shape).astype(dtype), "uniform from 0.5 to 1.5"
        return rng.standard_normal(shape).astype(dtype), "standard normal"
    if "position" in hint and shape:
        return np.broadcast_to(np.arange(shape[-1]) % (rows or shape[-1]), shape).astype(dtype), "positions from 0"
    if "len" in hint and (sequences := [other for other in shapes.values() if len(other) > 1]):
        return np.full(shape, sequences[0][1], dtype), f"the full length, {sequences[0][1]}"
    if dtype.itemsize == 1 and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max + 1, shape).astype(dtype), "the whole range"
    return rng.integers(1, 5, shape).astype(dtype), "integers from 1 to 4"


def _mask(shape: tuple[int, ...], *, inverted: bool) -> np.ndarray:
    mask = np.ones(shape, bool)
    if len(shape) > 1 and shape[0] > 1:
        mask[-1, ..., shape[-1] - shape[-1] // 4 :] = False
    return ~mask if inverted else mask


def _readers(graph: Graph, name: str) -> Iterator[tuple[Node, int]]:
    """Yield each node that reads the input's values, with the position at which it reads them."""
    pending, seen = [name], {name}
    while pending:
        tensor = pending.pop()
        for node in graph.consumers.get(tensor, []):
            for position in (index for index, read in enumerate(node.proto.input) if read == tensor):
                yield node, position
                if node.op_type in PASS_VALUES_ON and (position == 0 or node.op_type == "Concat"):
                    pending += [output for output in node.outputs if output not in seen]
                    seen.update(node.outputs)


def _index_limit(graph: Graph, name: str, shapes: dict[str, tuple[int, ...]]) -> int | None:
    """Return the length of the shortest table that the input indexes, or None if it indexes nothing."""
    limits = []
    for node, position in _readers(graph, name):
        if indexed := indexed_by(node, position):
            table = _table_shape(graph, indexed, shapes)
            if not table:
                limits.append(2)
            else:
                limits.append(min(table) if node.op_type.endswith("ND") else table[node.attribute("axis", 0)])
    return max(1, min(limits)) if limits else None


def _table_shape(graph: Graph, name: str, shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    while name in graph.producer and graph.producer[name].op_type in ("Cast", "DequantizeLinear", "Identity"):
        name = graph.producer[name].inputs[0]
    if name in graph.initializers:
        return tuple(graph.initializers[name].dims)
    value = graph.weight(name)
    return shapes.get(name, ()) if value is None else value.shape


def _must_be_positive(graph: Graph, name: str) -> bool:
    return any(
        node.op_type in _POSITIVE_ONLY or (node.op_type in ("Resize", "Upsample") and position > 0)
        for node, position in _readers(graph, name)
    )
