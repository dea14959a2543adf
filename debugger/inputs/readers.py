"""Follow an input's values to the operators that use them: through casts, reshapes and constants, and into bodies."""

import functools
import itertools
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from ..graph.bodies import bodies
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operands import KEEP_ORDER, KEEP_SHAPE, PASS_VALUES_ON
from ..graph.shapes import Dim, TensorType, infer_types
from .call import Call, Shape

_MOST_READERS = 5000


class Site:
    """The main graph or a body, with what is known of its tensors before anything runs."""

    def __init__(self, graph: Graph, input_shapes: Mapping[str, Shape] | None = None) -> None:
        self.graph = graph
        self._input_shapes = input_shapes or {}

    def shape(self, name: str) -> tuple[Dim, ...] | None:
        graph, name = self.graph, self.source(name, (*KEEP_SHAPE, "DequantizeLinear"))
        if name in graph.initializers:
            return tuple(graph.initializers[name].dims)
        if (constant := graph.weight(name)) is not None:
            return constant.shape
        return self.input_shape(name) if name in graph.inputs else self._types.get(name, TensorType()).shape

    @property
    def main(self) -> "Site":
        return self

    def input_shape(self, name: str) -> tuple[Dim, ...] | None:
        return self._input_shapes.get(name, TensorType.of(self.graph.inputs[name]).shape)

    def constant(self, name: str) -> np.ndarray | None:
        return self.graph.weight(self.source(name, KEEP_SHAPE))

    def source(self, name: str, through: Collection[str]) -> str:
        """Return the tensor that this one is made from by these operators."""
        while (node := self.graph.producer.get(name)) and node.op_type in through and node.inputs:
            name = node.inputs[0]
        return name

    @functools.cached_property
    def _types(self) -> Mapping[str, TensorType]:
        shapes = {name: shape for name in self.graph.inputs if (shape := self.input_shape(name)) is not None}
        return infer_types(self.graph, shapes, symbolic=False)


class _Body(Site):
    def __init__(self, graph: Graph, outer: Site, node: Node, attribute: str) -> None:
        super().__init__(graph)
        self.outer, self.node = outer, node
        self.own_inputs = [value.name for value in node.attribute(attribute).input]

    @property
    def main(self) -> Site:
        return self.outer.main

    def input_shape(self, name: str) -> tuple[Dim, ...] | None:
        return super().input_shape(name) if name in self.own_inputs else self.outer.shape(name)


class Layout(IntEnum):
    """How much of the input's arrangement is left."""

    SAME = 0
    RESHAPED = 1
    MIXED = 2


@dataclass(frozen=True)
class Flow:
    """A tensor that holds an input's values, as `value * scale + shift`."""

    site: Site
    tensor: str
    layout: Layout = Layout.SAME
    scale: float = 1.0
    shift: float = 0.0

    def source_of(self, value: float) -> float:
        """Return the input's value that arrives here as this one."""
        return (value - self.shift) / self.scale


@dataclass(frozen=True)
class Reader:
    flow: Flow
    node: Node
    position: int

    @property
    def call(self) -> Call:
        site = self.flow.site
        return Call(site.graph, self.node, site.shape, site.constant)


def readers(site: Site, name: str, through: Collection[str] = ()) -> Iterator[Reader]:
    """Yield each node that reads the tensor's values, nearest first. `through` has further operators to follow."""
    return itertools.islice(_readers(Flow(site, name), through), _MOST_READERS)


def _readers(start: Flow, through: Collection[str]) -> Iterator[Reader]:
    pending, seen = deque([start]), {start}
    while pending:
        flow = pending.popleft()
        onward = list(_out_of_body(flow))
        for node in flow.site.graph.consumers.get(flow.tensor, ()):
            onward += _into_bodies(flow, node)
            for position in (index for index, name in enumerate(node.proto.input) if name == flow.tensor):
                yield (reader := Reader(flow, node, position))
                onward += _past(reader, through)
        pending += [each for each in dict.fromkeys(onward) if each not in seen]
        seen.update(onward)


def _past(reader: Reader, through: Collection[str]) -> Iterator[Flow]:
    flow, node = reader.flow, reader.node
    if not node.outputs:
        return
    result = replace(flow, tensor=node.outputs[0])
    if node.op_type in through:
        yield replace(result, layout=Layout.MIXED)
    elif node.op_type in PASS_VALUES_ON and _is_passed(node, reader.position):
        kept = Layout.SAME if node.op_type in KEEP_SHAPE else Layout.RESHAPED
        layout = max(flow.layout, kept if node.op_type in KEEP_ORDER else Layout.MIXED)
        for output in node.outputs if node.op_type == "Split" else node.outputs[:1]:
            yield replace(flow, tensor=output, layout=layout)
    for scale, shift in _lines(reader):
        if scale and np.isfinite([scale, shift]).all() and flow.scale * scale:
            yield replace(result, scale=flow.scale * scale, shift=flow.shift * scale + shift)


def _is_passed(node: Node, position: int) -> bool:
    return position > 0 if node.op_type == "Where" else position == 0 or node.op_type in ("Concat", "FeatureVectorizer")


def _lines(reader: Reader) -> list[tuple[float, float]]:
    """Return the scale and the shift that the node applies; a Scaler has a pair for each column."""
    node, is_first = reader.node, reader.position == 0
    if node.op_type == "Scaler":
        offsets, scales = node.attribute("offset", [0.0]), node.attribute("scale", [1.0])
        return [(scale, -offset * scale) for offset, scale in zip(offsets, itertools.cycle(scales), strict=False)][:32]
    if node.op_type == "Neg":
        return [(-1.0, 0.0)]
    if node.op_type == "Add" and (starts := reader.call.value(int(is_first))) is not None and starts.dtype.kind == "i":
        # Each column of ids may have its own part of one table.
        return [(1.0, float(end(starts))) for end in (np.min, np.max) if starts.size]
    if node.op_type not in ("Add", "Sub", "Mul", "Div") or (other := reader.call.number(int(is_first))) is None:
        return []
    if node.op_type == "Div":
        return [(1 / other, 0.0)] if is_first and other else []
    return [
        {"Add": (1.0, other), "Mul": (other, 0.0), "Sub": (1.0, -other) if is_first else (-1.0, other)}[node.op_type]
    ]


def _into_bodies(flow: Flow, node: Node) -> Iterator[Flow]:
    graph = flow.site.graph
    for attribute, body in (bodies(graph, node) if node in graph.controls else {}).items():
        site = _Body(body, flow.site, node, attribute)
        if flow.tensor in body.inputs and flow.tensor not in site.own_inputs:
            yield replace(flow, site=site)
        # A Loop's first input is no value for its body, and a Scan of opset 8 has one more than its body.
        pairs = list(zip(node.proto.input[::-1], site.own_inputs[::-1], strict=False))
        for outer, inner in pairs[:-1] if node.op_type == "Loop" else pairs:
            if outer == flow.tensor:
                yield replace(flow, site=site, tensor=inner, layout=Layout.MIXED)


def _out_of_body(flow: Flow) -> Iterator[Flow]:
    if isinstance(site := flow.site, _Body):
        pairs = zip(site.graph.proto.graph.output[::-1], site.node.proto.output[::-1], strict=False)
        layout = flow.layout if site.node.op_type == "If" else Layout.MIXED
        for inner, outer in pairs:
            if inner.name == flow.tensor:
                yield replace(flow, site=site.outer, tensor=outer, layout=layout)
