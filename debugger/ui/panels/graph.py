"""Netron's drawing of the graph or the body that holds the open node, or of that node's neighbourhood."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from ...graph.graph import Graph
from ...graph.node import Node, NodeId, Scope
from ...text import format_shape
from .. import components, drawing, markup, palette
from ..formats import shortened
from ..navigation import open_node
from ..outline import Outline


@dataclass(frozen=True)
class Selection:
    """The open node. With two models, the nodes of its region are selected too."""

    node: NodeId | None
    region: Sequence[str] = ()
    core: Sequence[str] = ()
    """Those of the region that are drawn however far they lie."""


@st.cache_resource(max_entries=16, show_spinner=False)
def _scene(version: str, scope: Scope, part: str | None, _outline: Outline, _nodes: set[Node] | None) -> dict[str, Any]:
    graph = _outline.graphs[scope]
    model = drawing.without_bodies(graph.proto if _nodes is None else drawing.model_of(graph, _nodes), graph)
    edges = {name: _outline.tensor(scope, name) for node in model.graph.node for name in (*node.input, *node.output)}
    statuses = {node.name: status for node in _nodes or graph.nodes if (status := _outline.statuses.get(node.id))}
    return {
        "drawing": str(hash((version, scope, part))),
        "model": base64.b64encode(model.SerializeToString()).decode(),
        "labels": {name: shortened(format_shape(tensor.shape), 48) for name, tensor in edges.items() if tensor},
        "marks": {name: {"status": status, **vars(palette.STATUSES[status])} for name, status in statuses.items()},
    }


def _part_around(node: Node, core: Sequence[Node], graph: Graph, key: str) -> tuple[str, set[Node]]:
    """Keep the part that is drawn while it shows all of the node's neighbours, so that the graph does not jump."""
    _, nodes = st.session_state.get(key, (None, set()))
    if not nodes.issuperset([node, *drawing.neighbours(graph, node), *core]):
        nodes = drawing.neighbourhood(graph, node).union(core)
        st.session_state[key] = (str(sorted(each.index for each in nodes)), nodes)
    return st.session_state[key]


def show(
    outline: Outline,
    selection: Selection,
    height: int,
    *,
    whose: str = "model",
    on_open: Callable[[NodeId], None] = open_node,
) -> None:
    node = selection.node
    graph, part, nodes = outline.graphs[node.scope if node else ()], None, None
    canvas = st.container()
    if len(graph.operators) > drawing.WHOLE_GRAPH_NODES:
        with st.container(horizontal=True, vertical_alignment="center"):
            caption = st.container()
            if not st.toggle(
                "Whole graph", help="A few thousand nodes take half a minute to draw.", key=f"whole {whose}"
            ):
                centre = outline.definitions[node] if node else graph.operators[0]
                core = [outline.definitions[NodeId((), name)] for name in selection.core[: drawing.WHOLE_GRAPH_NODES]]
                part, nodes = _part_around(centre, core, graph, f"part of the {whose}")
                with caption:
                    markup.show(markup.tag("span.muted", f"The nearest {len(nodes)} of {len(graph.nodes):,} nodes"))

    def pick(name: str) -> None:
        if (picked := NodeId(graph.scope, name)) in outline.positions:
            on_open(picked)

    with canvas:
        scene = _scene(outline.version, graph.scope, part, outline, nodes)
        if whose != "model":  # No run sees the tensors inside a region, so most edges would say "unknown".
            scene = scene | {
                "labels": {name: text for name, text in scene["labels"].items() if text != format_shape(None)}
            }
        chosen = {"selected": node and node.name, "region": list(selection.region)}
        components.graph(f"graph-{whose}", scene | chosen | {"title": f"The {whose}'s graph", "height": height}, pick)
