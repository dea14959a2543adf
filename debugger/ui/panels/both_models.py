"""The parts of a run's page that show two models: their graphs, and the open region's nodes in each."""

from collections import Counter
from collections.abc import Callable, Sequence

import streamlit as st
from markupsafe import Markup

from ...graph.node import NodeId
from ...store.results import Finding, RegionResult
from ...text import listed
from .. import components, markup, palette
from ..counterpart import Counterpart
from ..markup import tag
from ..navigation import open_node
from ..outline import Outline
from . import graph, node_facts

_MOST_LISTED = 5


def _opener(models: Counterpart, node: NodeId | None) -> Callable[[NodeId], None]:
    """Return what opens a node of the copy. The original's stays open if that lies in its region, or in none."""
    region = models.region_of(node) if node else None

    def open_twin(twin: NodeId) -> None:
        stays = region is not None and twin.name in region.other_nodes
        open_node(node if stays else models.node_of(twin) or node, twin=twin.name)

    return open_twin


def _twin(models: Counterpart, node: NodeId | None) -> NodeId | None:
    return models.twin_of(node, st.query_params.get("twin")) if node else None


def show_graphs(models: Counterpart, node: NodeId | None, height: int) -> None:
    region, twin = models.region_of(node) if node else None, _twin(models, node)
    ours = graph.Selection(node, region.nodes, region.core) if region and node and not node.scope else None
    theirs = graph.Selection(twin, region.other_nodes, region.other_core) if region else None
    left, right = st.container(key="graphs").columns(2, gap="xsmall")
    with left:
        markup.show(tag("h3.subheading", "Original"))
        graph.show(models.original, ours or graph.Selection(node), height, whose="original")
    with right:
        markup.show(tag("h3.subheading", "Copy"))
        graph.show(models.outline, theirs or graph.Selection(twin), height, whose="copy", on_open=_opener(models, node))


def _members(title: str, outline: Outline, core: Sequence[str], nodes: Sequence[str], opened: NodeId | None) -> Markup:
    def link(name: str) -> Markup:
        node = NodeId((), name)
        element = "span.member" + ".current" * (node == opened)
        return tag(element, outline.definitions[node].op_type, " ", markup.node_link(node))

    links = [*map(link, nodes)] or [tag("span.muted", "no node")]
    if len(nodes) <= _MOST_LISTED:
        return tag("div.row.region", tag("span.muted", title), *links)
    operators = Counter(outline.definitions[NodeId((), name)].op_type for name in core)
    gist = listed([name + f" x{count}" * (count > 1) for name, count in operators.items()], 2 * _MOST_LISTED)
    helpers = f", with {len(nodes) - len(core):,} for types, shapes or masks" * (len(nodes) > len(core))
    summary = tag("summary", tag("span.muted", f"{title} "), gist, tag("span.muted", helpers))
    return tag("details.region", summary, tag("div.row", *links))


def _results(models: Counterpart, region: RegionResult) -> Markup:
    def result(name: str) -> Markup:
        port = models.matching.ports[name]
        held = " in ".join(each for each in (port.dtypes and port.dtypes[1], port.layout) if each and each != "plain")
        form = f"; the copy has it as {held}, and it is shown in the original's form" * bool(held)
        twin = (", in the copy ", markup.name(port.name)) if port.name != name else ()
        return tag("div.muted", "Compared at ", markup.name(name), *twin, f" (matched by {port.how}{form})")

    return tag("div", *map(result, region.tensors))


def show_region(models: Counterpart, node: NodeId, finding: Finding | None) -> None:
    """Say which nodes of each model the open region holds, and where their values are compared."""
    region, twin = None if node.scope else models.region_of(node), _twin(models, node)
    if twin and models.outline.statuses.get(twin) and not models.region_of_twin(twin.name):
        label = models.copy.definitions[twin].label
        why = "No output that the two models share depends on it, so it was not checked."
        markup.show(markup.notice(f"The copy's {label} lies in no region.", why))
    if finding and finding.scope and finding.other_nodes:
        markup.show(tag("div.row", tag("span.muted", "In the copy's body:"), *map(markup.name, finding.other_nodes)))
    if region is None:
        return
    with st.container(gap="xxsmall"):
        if region.nodes[1:]:
            components.node_links(
                "region", _members("In the original:", models.original, region.core, region.nodes, node)
            )
        members = _members("In the copy:", models.copy, region.other_core, region.other_nodes, twin)
        components.node_links("twins", tag("div.stack", members, _results(models, region)), _opener(models, node))


def show_facts(models: Counterpart, node: NodeId) -> None:
    """Show the attributes, inputs and outputs of the open node in each model."""
    markup.show(_heading("In the original:", models.original, node))
    node_facts.show(models.original, node)
    if twin := _twin(models, node):
        markup.show(_heading("In the copy:", models.outline, twin))
        node_facts.show(models.outline, twin, "copy", _opener(models, node))


def _heading(title: str, outline: Outline, node: NodeId) -> Markup:
    status = outline.statuses.get(node)
    name = tag("h3.heading", f"{title} {outline.definitions[node].op_type} ", markup.name(node.name))
    return tag("div.row", name, markup.badge(palette.STATUSES[status], status) if status else None)
