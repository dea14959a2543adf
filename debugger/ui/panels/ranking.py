"""What each tensor and weight of a narrower copy costs the outputs: a bar and a reason for each, and its histogram."""

import numpy as np
import streamlit as st
from markupsafe import Markup

from ...graph.bodies import all_graphs, graph_at
from ...graph.graph import Graph
from ...graph.node import NodeId
from ...store.results import Cost, Finding
from ...store.summary import cost_in_words
from ...text import percent
from .. import components, markup, palette
from ..counterpart import Counterpart
from ..loading import OpenRun
from ..markup import tag
from ..navigation import open_node
from ..ranges import range_of_cost
from . import value_range


def open_cost(finding: Finding, node: NodeId | None) -> Cost:
    """Return the URL's, unless the open node has others; or else the first."""
    of_node = [cost for cost in finding.ranking if NodeId(finding.scope, cost.node) == node]
    return min(of_node or finding.ranking, key=lambda cost: cost.tensor != st.query_params.get("tensor"))


def _outputs_of(finding: Finding) -> str:
    return "body's outputs" if finding.scope else "outputs"


def _row(cost: Cost, largest: float, *, is_current: bool) -> Markup:
    colour = palette.BLUE if cost.reason == "rounding" else palette.VERMILION
    bar = tag("span.bar", style=f"--tone: {colour}; width: {min(cost.error / largest, 1):.1%}")
    name = markup.link(cost.tensor, cost.tensor)
    reason = f"{cost.reason}, a weight" if cost.is_weight else cost.reason
    cells = percent(cost.error), bar, name, reason
    return tag("tr" + ".current" * is_current, *(tag("td", cell) for cell in cells), title=cost_in_words(cost))


def show(opened: OpenRun, index: int, current: Cost) -> None:
    finding = opened.run.result.findings[index]
    costs = {cost.tensor: cost for cost in finding.ranking}

    def pick(tensor: str) -> None:
        open_node(NodeId(finding.scope, costs[tensor].node), tensor=tensor, finding=str(index + 1), sample=None)

    chart, card = st.columns([5, 6], gap="medium")
    with chart:
        # An error past 100% says no more than that the output is lost.
        largest = min(max(cost.error for cost in finding.ranking), 1) or 1
        header = tag("tr", tag("th", "Cost", colspan="2"), tag("th", "Tensor"), tag("th", "Reason"))
        rows = (_row(cost, largest, is_current=cost is current) for cost in finding.ranking)
        with st.container(gap="xxsmall"):
            markup.show(tag("h2.heading", f"What costs the {_outputs_of(finding)} most"))
            components.links("ranking", tag("div.nodes.ranking", tag("table.facts", header, *rows)), pick)
    with card:
        what = "weight" if current.is_weight else "tensor"
        how = (
            f"With only this {what} in {current.dtype}, the {_outputs_of(finding)}' error is {percent(current.error)}: "
        )
        markup.show(tag("div.text", how, f"{cost_in_words(current)}."))
        _show_values(opened, finding, current)


def _in_the_copy(models: Counterpart, finding: Finding, cost: Cost) -> tuple[Graph, tuple[str, ...]]:
    """Return the graph that has the cost's twin, and its nodes there, if the run tells them."""
    if not finding.scope:
        region = models.region_of(NodeId((), cost.node))
        return models.copy_graph, region.other_nodes if region else ()
    names = finding.other_nodes if finding.nodes == (cost.node,) else ()
    bodies = (each for each in all_graphs(models.copy_graph) if each.scope)
    holders = [each for each in bodies if {node.name for node in each.nodes}.issuperset(names)]
    holders = [each for each in holders if each.scope == finding.scope] or holders
    return (holders[0], names) if len(holders) == 1 else (models.copy_graph, ())


def _show_values(opened: OpenRun, finding: Finding, cost: Cost) -> None:
    models = opened.counterpart
    assert models
    if cost.is_weight:
        values = graph_at(models.original_graph, finding.scope).weight(cost.tensor)
    else:
        values = opened.run.at(finding).tensor(cost.tensor, "baseline")
    if isinstance(values, np.ndarray):
        version = f"{opened.outline.version} {finding.sample} {finding.scope} {finding.iterations}"
        held = range_of_cost(cost, *_in_the_copy(models, finding, cost))
        value_range.show("cost", version, cost.tensor, values, held, cost)
    else:
        markup.show(markup.notice("Its values were not kept.", "Raise the disk budget to see their histogram."))
