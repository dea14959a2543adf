"""The way into the bodies of an If, Loop or Scan, and out again."""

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
        tag("span.muted", f" {counted(len(outline.graphs[scope].nodes), 'node')} "),
        markup.badge(palette.STATUSES["culprit inside"], "culprit inside") if is_blamed else None,
    )


def _bodies(outline: Outline, control: NodeId) -> list[Scope]:
    return [(*control.scope, control.name, name) for name, _ in bodies_of(outline.definitions[control].proto)]


def _trail(outline: Outline, scope: Scope) -> Markup:
    steps = []
    for end in range(2, len(scope) + 1, 2):
        control = outline.definitions[control_of(scope[:end])]
        steps.append(
            tag("span", f"{control.op_type} ", markup.node_link(control.id), " / ", markup.name(scope[end - 1]))
        )
    others = [_link(outline, each) for each in _bodies(outline, control_of(scope)) if each != scope]
    beside = [tag("span.muted", "Beside it:"), *others] if others else []
    return tag("div.row", tag("span.muted", "Inside"), *steps, *beside)


def show(outline: Outline, node: NodeId | None) -> None:
    """Say which body is drawn, and offer those of the open node."""
    rows = [_trail(outline, node.scope)] if node and node.scope else []
    if node and (inner := _bodies(outline, node)):
        rows.append(tag("div.row", tag("span.muted", "Look inside:"), *(_link(outline, each) for each in inner)))
    if rows:
        components.node_links("bodies", tag("div.stack", *rows))
