"""The way into the bodies of an If, Loop or Scan, and out again."""

from collections.abc import Iterator

import streamlit as st
from markupsafe import Markup

from ...graph.node import NodeId, Scope, bodies_of
from ...text import counted
from .. import components, markup, palette
from ..ids import control_of
from ..markup import tag
from ..outline import Outline


def _link(outline: Outline, scope: Scope) -> Markup:
    """Return a body's name and size, as a link unless it has no node to open."""
    entrance = outline.entrance(scope)
    is_blamed = entrance and outline.leads_to_culprit(entrance)
    return tag(
        "span",
        markup.node_link(entrance, scope[-1]) if entrance else markup.name(scope[-1]),
        tag("span.muted", f" ({counted(len(outline.graphs[scope].nodes), 'node')}) "),
        markup.badge(palette.STATUSES["culprit"], "culprit") if is_blamed else None,
    )


def _row(outline: Outline, title: str, control: NodeId, without: Scope = ()) -> Markup | None:
    scopes = ((*control.scope, control.name, name) for name, _ in bodies_of(outline.definitions[control].proto))
    links = [_link(outline, scope) for scope in scopes if scope != without]
    return tag("div.row", tag("span.muted", title), *links) if links else None


def _trail(outline: Outline, scope: Scope) -> Iterator[Markup]:
    for end in range(2, len(scope) + 1, 2):
        control = outline.definitions[control_of(scope[:end])]
        body = tag("span.muted", f"In the {scope[end - 1]} of ")
        yield tag("div", body, f"{control.op_type} ", markup.node_link(control.id))


def show(outline: Outline, node: NodeId | None) -> None:
    main = outline.graphs[()]
    with st.container():
        if node:
            _show_links(outline, node)
        elif main.controls and len(main.operators) == 1:  # A merged decoder: all that there is to see lies inside.
            _show_links(outline, main.controls[0].id)


def _show_links(outline: Outline, node: NodeId) -> None:
    """Say which body is drawn, and offer the one beside it and those of the open node."""
    beside = _row(outline, "Beside it:", control_of(node.scope), without=node.scope) if node.scope else None
    if any(rows := [*_trail(outline, node.scope), beside, _row(outline, "Look inside:", node)]):
        components.node_links("bodies", tag("div.stack", *rows))
