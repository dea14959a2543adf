"""Netron's drawing of the graph or the body that holds the open node, or of that node's neighbourhood."""

import base64
from typing import Any

import streamlit as st

from ...graph.graph import Graph
from ...graph.node import Node, NodeId, Scope
from ...text import format_shape
from .. import components, drawing, markup, palette
from ..formats import shortened
from ..navigation import open_node
from ..outline import Outline
from . import bodies


@st.cache_resource(max_entries=16, show_spinner=False)
def _scene(
    version: str, scope: Scope, centre: str | None, _outline: Outline, _nodes: set[Node] | None
) -> dict[str, Any]:
    graph = _outline.graphs[scope]
    model = drawing.without_bodies(graph.proto if _nodes is None else drawing.model_of(graph, _nodes), graph)
    edges = {name: _outline.tensor(scope, name) for node in model.graph.node for name in (*node.input, *node.output)}
    statuses = {node.name: status for node in _nodes or graph.nodes if (status := _outline.statuses.get(node.id))}
    return {
        "drawing": str(hash((version, scope, centre))),
        "model": base64.b64encode(model.SerializeToString()).decode(),
        "labels": {name: shortened(format_shape(tensor.shape), 48) for name, tensor in edges.items() if tensor},
        "marks": {name: {"status": status, **vars(palette.STATUSES[status])} for name, status in statuses.items()},
    }


def _part_around(node: Node, graph: Graph) -> tuple[str, set[Node]]:
    """Keep the part that is drawn while it shows all of the node's neighbours, so that the graph does not jump."""
    _, nodes = st.session_state.get("drawn_part", (None, set()))
    if not nodes.issuperset([node, *drawing.neighbours(graph, node)]):
        st.session_state["drawn_part"] = (node.name, drawing.neighbourhood(graph, node))
    return st.session_state["drawn_part"]


def show(outline: Outline, node: NodeId | None, height: int) -> None:
    graph, centre, nodes = outline.graphs[node.scope if node else ()], None, None
    with st.container():
        if node:
            bodies.show(outline, node)
        elif graph.controls and len(graph.operators) == 1:  # A merged decoder: all that there is to see lies inside.
            bodies.show(outline, graph.controls[0].id)
    canvas = st.container()
    if len(graph.operators) > drawing.WHOLE_GRAPH_NODES:
        with st.container(horizontal=True, vertical_alignment="center"):
            caption = st.container()
            if not st.toggle("Whole graph", help="A few thousand nodes take half a minute to draw."):
                centre, nodes = _part_around(outline.definitions[node] if node else graph.operators[0], graph)
                with caption:
                    markup.show(markup.tag("span.muted", f"The nearest {len(nodes)} of {len(graph.nodes):,} nodes"))

    def pick(name: str) -> None:
        if (picked := NodeId(graph.scope, name)) in outline.positions:
            open_node(picked)

    with canvas:
        scene = _scene(outline.version, graph.scope, centre, outline, nodes)
        components.graph("graph", scene | {"selected": node and node.name, "height": height}, pick)
