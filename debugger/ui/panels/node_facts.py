"""What the model says about a node: its name, attributes, inputs and outputs."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import onnx
import streamlit as st
from markupsafe import Markup
from onnx.defs import OpSchema

from ...graph.node import Node, NodeId, Scope
from ...graph.weights import LARGE_ELEMENTS
from ...store.summary import place_in_words
from ...text import counted
from .. import components, markup
from ..formats import element_text, type_text
from ..markup import tag
from ..navigation import open_node
from ..outline import Outline

_SHOWN_ELEMENTS = 8


def heading(outline: Outline, node: NodeId, *badges: Markup | None, iterations: Sequence[int] = ()) -> Markup:
    position = outline.positions[node]
    title = tag("h2.heading.node", outline.nodes[position].op_type, " ", markup.name(node.name))
    place = f"node {position + 1:,} of {len(outline.nodes):,}{place_in_words(node.scope, iterations)}"
    return tag("div.row", title, *badges, tag("span.muted", place))


def _weight(weight: onnx.TensorProto) -> Markup:
    kind, size = type_text(onnx.helper.tensor_dtype_to_np_dtype(weight.data_type), weight.dims), math.prod(weight.dims)
    if size > LARGE_ELEMENTS:
        return markup.folded(kind)
    values = f"[{', '.join(map(element_text, onnx.numpy_helper.to_array(weight).flat))}]"
    return markup.folded(f"{values} as {kind}") if size <= _SHOWN_ELEMENTS else markup.folded(values, kind)


def _value_text(value: object) -> str:
    match value:
        case bytes():
            return value.decode(errors="replace")
        case float():
            return f"{value:.7g}"
        case list():
            return f"[{', '.join(map(_value_text, value))}]"
        case onnx.GraphProto():
            return f"a graph of {counted(len(value.node), 'node')}"
    return str(value)


def _attribute(attribute: onnx.AttributeProto) -> Markup:
    value = onnx.helper.get_attribute_value(attribute)
    return _weight(value) if isinstance(value, onnx.TensorProto) else markup.folded(_value_text(value))


def _description(outline: Outline, scope: Scope, tensor: str) -> Markup:
    graph = outline.graphs[scope]
    if tensor in graph.initializers:
        return _weight(graph.initializers[tensor])
    if graph.is_weight(tensor):
        return _attribute(graph.producer[tensor].proto.attribute[0])
    known = outline.tensor(scope, tensor)
    return markup.folded(type_text(known.dtype, known.shape) if known else "unknown")


def _slots(given: Sequence[str], formals: Sequence[OpSchema.FormalParameter]) -> Iterator[tuple[str, str]]:
    """Yield each position's tensor, which is empty if it is omitted, and the specification's name for it."""
    single = [formal.name for formal in formals if formal.option != OpSchema.FormalParameterOption.Variadic]
    return itertools.zip_longest(given, single, fillvalue="")


def _row(outline: Outline, node: Node, tensor: str, role: str) -> list[Markup]:
    if not tensor:
        return [tag("span.muted", role or "An optional one"), tag("span.muted", "omitted")]
    producer = outline.producer(node.scope, tensor)
    label = markup.node_link(producer.id, tensor) if producer and producer is not node else markup.name(tensor)
    return [tag("span", label, " ", tag("span.muted", role)), _description(outline, node.scope, tensor)]


def show(outline: Outline, opened: NodeId, key: str = "", on_open: Callable[[NodeId], None] = open_node) -> None:
    node = outline.definitions[opened]
    schema, proto = outline.graphs[node.scope].schema(node), node.proto
    captured = [(tensor, "read by a body") for tensor in node.inputs if tensor not in proto.input]
    inputs = [_row(outline, node, *slot) for slot in (*_slots(proto.input, schema.inputs if schema else ()), *captured)]
    outputs = [_row(outline, node, *slot) for slot in _slots(proto.output, schema.outputs if schema else ())]
    attributes = [(markup.name(attribute.name), _attribute(attribute)) for attribute in proto.attribute]
    left, right = st.container(key=f"facts{key}").columns(2, gap="medium")
    with left:
        tensors = tag(
            "div.stack", markup.table("Inputs", (), inputs or [["None"]]), markup.table("Outputs", (), outputs)
        )
        components.node_links(f"tensors{key}", tensors, on_open)
    with right:
        markup.show(markup.table("Attributes", (), attributes or [[tag("span.muted", "None is set.")]]))
