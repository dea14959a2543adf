"""The one table of what each input of an operator is for."""

import functools
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from .graph import Graph, cached_per_graph, schema_of
from .node import Node, bodies_of
from .operators import BUILD_SHAPES, names

KEEP_SHAPE = names("Cast CastLike Identity Imputer")
KEEP_ORDER = KEEP_SHAPE | names("Flatten Reshape Squeeze Unsqueeze")
PASS_VALUES_ON = KEEP_ORDER | names("""
    ArrayFeatureExtractor Compress Concat Expand FeatureVectorizer Gather GatherElements GatherND ReduceMax ReduceMin
    Slice Split Tile TopK Transpose Where
""")
"""The first result of these holds values of their data, unchanged."""


class Use(Enum):
    DATA = auto()
    """Any values are valid."""
    INDEX = auto()
    """It picks elements of another input."""
    SIZE = auto()
    """It sets the output's size, which an exporter may freeze."""
    STRUCTURE = auto()
    """It says what the operator does, as an attribute would: axes or pads."""
    COEFFICIENT = auto()
    """A threshold, an exponent or a quantisation scale. It is no data, but training may have chosen it."""


class Operand(NamedTuple):
    name: str
    formal: str
    """The specification's name for the input. Empty if the operator has no schema."""
    use: Use


_STRUCTURE = """
    axes axis block_shape depth dft_length ends frame_length frame_step image_shape output_shape pads repeats roi scales
    shape size sizes split starts steps
"""
_BY_FORMAL_NAME = {
    **dict.fromkeys(names(_STRUCTURE), Use.STRUCTURE),
    **dict.fromkeys(names("indices batch_indices position_ids sequence_lens target"), Use.INDEX),
}
# These names mean something else in other operators.
_BY_OPERATOR = {
    "ConstantOfShape": {"input": Use.STRUCTURE},
    "Dropout": dict.fromkeys(("ratio", "training_mode"), Use.COEFFICIENT),
    "Expand": {"shape": Use.SIZE},
    "Loop": {"M": Use.STRUCTURE},
    "MelWeightMatrix": dict.fromkeys(("num_mel_bins", "sample_rate"), Use.STRUCTURE),
    "NonMaxSuppression": dict.fromkeys(
        ("max_output_boxes_per_class", "iou_threshold", "score_threshold"), Use.COEFFICIENT
    ),
    "OneHot": {"values": Use.COEFFICIENT},
    "Pow": {"Y": Use.COEFFICIENT},
    "Range": dict.fromkeys(("start", "limit", "delta"), Use.STRUCTURE),
    "Reshape": {"shape": Use.SIZE},
    "Resize": dict.fromkeys(("scales", "sizes"), Use.SIZE),
    "TopK": {"K": Use.STRUCTURE},
    "Trilu": {"k": Use.STRUCTURE},
    "Upsample": {"scales": Use.SIZE},
}
_NEVER_GROW = names("Reshape Slice Split TopK Trilu")
_BOUND = names("ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual NonMaxSuppression NonZero Shape Size")
_MANY_TRIPS = 10_000
_PARAMETERS = (Use.SIZE, Use.STRUCTURE, Use.COEFFICIENT)


def operands(graph: Graph, node: Node) -> list[Operand]:
    """Return the inputs that the node is given, each with its use."""
    formals = _formals(node.op_type, graph.opsets.get(node.domain), node.domain)
    given = ((position, name, formals.get(position, "")) for position, name in enumerate(node.proto.input) if name)
    return [Operand(name, formal, _use(node, position, formal)) for position, name, formal in given]


@functools.cache
def _formals(op_type: str, opset: int | None, domain: str) -> dict[int, str]:
    schema = schema_of(op_type, opset, domain)
    return dict(enumerate(formal.name for formal in schema.inputs)) if schema else {}


def indexed_by(node: Node, position: int) -> str:
    """Return the table that the input at this position indexes, or "". This covers operators with no schema too."""
    if node.op_type == "EmbedLayerNormalization" and position < 2:
        return node.input_at(2 if position == 0 else 4)
    return node.input_at(0) if position == 1 and node.op_type.startswith(("Gather", "Scatter")) else ""


def parameters_of(graph: Graph, nodes: Iterable[Node]) -> set[str]:
    """Return the inputs that an experiment must not vary. One unit in a Resize's scales can move whole pixels."""
    return {each.name for node in nodes for each in operands(graph, node) if each.use in _PARAMETERS}


@cached_per_graph
def tensors_used_as(graph: Graph, *uses: Use) -> frozenset[str]:
    """Return the tensors with these uses, in bodies too, and those that shape arithmetic computes them from."""
    nodes = list(graph.walk())
    found = {each.name for node in nodes for each in operands(graph, node) if each.use in uses}
    for node in reversed(nodes):
        if node.op_type in BUILD_SHAPES and not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return frozenset(found)


def structural_tensors(graph: Graph) -> frozenset[str]:
    return tensors_used_as(graph, Use.SIZE, Use.STRUCTURE)


def index_tensors(graph: Graph) -> frozenset[str]:
    return tensors_used_as(graph, Use.INDEX)


@cached_per_graph
def scaling_tensors(graph: Graph) -> frozenset[str]:
    """Return the tensors whose values can make the model take any amount of memory or time."""
    found: set[str] = set()
    for node in reversed(list(graph.walk())):
        if node.op_type not in _NEVER_GROW:
            found.update(each.name for each in operands(graph, node) if each.use in (Use.SIZE, Use.STRUCTURE))
        if node.op_type == "Loop" and node.input_at(1) and _runs_long(graph, node):
            found.update(node.inputs)
        inner = (value.name for _, body in bodies_of(node.proto) for value in body.input)
        if node.op_type not in _BOUND and not found.isdisjoint((*node.outputs, *inner)):
            found.update(node.inputs)
    return frozenset(found)


def _runs_long(graph: Graph, loop: Node) -> bool:
    """Whether only a condition that its body computes can end the Loop."""
    body, count = loop.attribute("body"), graph.weight(loop.input_at(0))
    is_computed = any(
        body.output[0].name in node.output and node.op_type not in ("Constant", "Identity") for node in body.node
    )
    return is_computed and (count is None or bool(np.any(count > _MANY_TRIPS)))


def _use(node: Node, position: int, formal: str) -> Use:
    if position and ("uantizeLinear" in node.op_type or node.op_type.startswith("QLinear")):
        return Use.COEFFICIENT
    if indexed_by(node, position):
        return Use.INDEX
    return _BY_OPERATOR.get(node.op_type, {}).get(formal) or _BY_FORMAL_NAME.get(formal, Use.DATA)
