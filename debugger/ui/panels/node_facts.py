"""What the model says about a node: its name, attributes, inputs and outputs."""

import math

import onnx
import streamlit as st
from markupsafe import Markup

from ...text import counted
from .. import components, markup
from ..formats import element_text, shortened, type_text
from ..markup import tag
from ..navigation import open_node
from ..outline import Outline

_SHOWN_ELEMENTS = 8


def heading(outline: Outline, name: str, *badges: Markup | None) -> Markup:
    position = outline.positions[name]
    title = tag("h2.heading.node", outline.nodes[position].op_type, " ", markup.name(name))
    return tag("div.row", title, *badges, tag("span.muted", f"node {position + 1:,} of {len(outline.nodes):,}"))


def _weight_text(weight: onnx.TensorProto) -> str:
    text = type_text(onnx.helper.tensor_dtype_to_np_dtype(weight.data_type), weight.dims)
    if math.prod(weight.dims) > _SHOWN_ELEMENTS:
        return text
    return f"[{', '.join(map(element_text, onnx.numpy_helper.to_array(weight).flat))}] as {text}"


def _value_text(value: object) -> str:
    match value:
        case bytes():
            return value.decode(errors="replace")
        case float():
            return f"{value:.7g}"
        case list():
            return f"[{', '.join(map(_value_text, value))}]"
        case onnx.TensorProto():
            return _weight_text(value)
        case onnx.GraphProto():
            return f"a graph of {counted(len(value.node), 'node')}"
    return str(value)


def _attribute_text(attribute: onnx.AttributeProto) -> str:
    return shortened(_value_text(onnx.helper.get_attribute_value(attribute)), 200)


def _tensor_row(outline: Outline, tensor: str, *, linked: bool) -> tuple[Markup, str]:
    graph = outline.graph
    producer = graph.producer.get(tensor)
    label = markup.node_link(producer.name, tensor) if producer and linked else markup.name(tensor)
    if tensor in graph.initializers:
        return label, _weight_text(graph.initializers[tensor])
    if producer and producer.is_constant:
        return label, _attribute_text(producer.proto.attribute[0])
    known = outline.tensors.get(tensor)
    return label, type_text(known.dtype, known.shape) if known else "unknown"


def show(outline: Outline, name: str) -> None:
    node = outline.graph.nodes[outline.positions[name]]
    attributes = [(markup.name(attribute.name), _attribute_text(attribute)) for attribute in node.proto.attribute]
    inputs = [_tensor_row(outline, tensor, linked=True) for tensor in node.inputs]
    outputs = [_tensor_row(outline, tensor, linked=False) for tensor in node.outputs]
    left, right = st.columns(2, gap="medium")
    with left:
        tensors = tag(
            "div.stack", markup.table("Inputs", (), inputs or [["None"]]), markup.table("Outputs", (), outputs)
        )
        components.links("tensors", tensors, open_node)
    with right:
        markup.show(markup.table("Attributes", (), attributes or [[tag("span.muted", "None is set.")]]))
