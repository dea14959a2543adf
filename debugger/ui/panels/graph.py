"""Netron's drawing of the model, or of the open node's neighbourhood."""

import base64
from typing import Any

import streamlit as st

from ...graph.graph import Graph
from ...graph.node import Node
from ...text import format_shape
from .. import components, drawing, markup, palette
from ..formats import shortened
from ..navigation import open_node
from ..outline import Outline


@st.cache_resource(max_entries=16, show_spinner=False)
def _scene(version: str, centre: str | None, _outline: Outline, _nodes: set[Node] | None) -> dict[str, Any]:
    model = _outline.graph.proto if _nodes is None else drawing.model_of(_outline.graph, _nodes)
    edges = {tensor for node in model.graph.node for tensor in (*node.input, *node.output)} & _outline.tensors.keys()
    statuses = {node.name: _outline.statuses[node.name] for node in model.graph.node if node.name in _outline.statuses}
    return {
        "drawing": str(hash((version, centre))),
        "model": base64.b64encode(model.SerializeToString()).decode(),
        "labels": {name: shortened(format_shape(_outline.tensors[name].shape), 48) for name in edges},
        "marks": {name: {"status": status, **vars(palette.STATUSES[status])} for name, status in statuses.items()},
    }


def _part_around(node: Node, graph: Graph) -> tuple[str, set[Node]]:
    """Keep the part that is drawn while it shows all of the node's neighbours, so that the graph does not jump."""
    _, nodes = st.session_state.get("drawn_part", (None, set()))
    if not nodes.issuperset([node, *drawing.neighbours(graph, node)]):
        st.session_state["drawn_part"] = (node.name, drawing.neighbourhood(graph, node))
    return st.session_state["drawn_part"]


def show(outline: Outline, node: str | None, height: int) -> None:
    graph, centre, nodes = outline.graph, None, None
    canvas = st.container()
    if len(graph.operators) > drawing.WHOLE_GRAPH_NODES:
        with st.container(horizontal=True, vertical_alignment="center"):
            caption = st.container()
            if not st.toggle("Whole graph", help="A few thousand nodes take half a minute to draw."):
                centre, nodes = _part_around(
                    graph.nodes[outline.positions[node]] if node else graph.operators[0], graph
                )
                with caption:
                    markup.show(markup.tag("span.muted", f"The nearest {len(nodes)} of {len(outline.nodes):,} nodes"))

    def pick(name: str) -> None:
        if name in outline.positions:
            open_node(name)

    with canvas:
        scene = _scene(outline.version, centre, outline, nodes)
        components.graph("graph", scene | {"selected": node, "height": height}, pick)
