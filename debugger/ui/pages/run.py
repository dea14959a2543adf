"""A stored run: the verdict, the graph, the chart, and the open node's difference."""

from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...errors import DebuggerError
from ...graph.node import NodeId
from ...store.results import Cost, Finding, SampleResult
from ...store.summary import alike_findings
from ...text import percent
from .. import components, jobs, markup, palette
from ..command_line import command_line
from ..figures.profile import profile_figure
from ..ids import first_divergence, id_of, ids_of
from ..loading import OpenRun, load_run
from ..markup import tag
from ..navigation import node_in_url, open_node
from ..outline import Outline
from ..panels import bodies, both_models, difference, graph, node_facts, node_table, ranking, samples, verdict
from ..site import Site
from . import bisect, fix, follow_up, report


@st.cache_resource(max_entries=4, show_spinner=False)
def _profile(version: str, _opened: OpenRun) -> str:
    return profile_figure(_opened.run.result, _opened.blind_spots)


def _node_of(finding: Finding, outline: Outline) -> NodeId | None:
    """Return the costliest node, the one whose output shows a finding, or else the last of its group."""
    if finding.ranking:
        return NodeId(finding.scope, finding.ranking[0].node)
    if producer := outline.graphs[finding.scope].producer.get(finding.tensor or ""):
        return producer.id
    return ids_of(finding)[-1] if finding.nodes else None


def _selection(opened: OpenRun) -> tuple[NodeId | None, int | None]:
    """Return the open node and the open finding's index: the URL's, or else the first divergence."""
    result, outline = opened.run.result, opened.outline
    node, number = node_in_url(outline.positions), st.query_params.get("finding", "")
    numbered = {str(index + 1): index for index in range(len(result.findings))}
    holding = [index for index, finding in enumerate(result.findings) if node in ids_of(finding)]
    index = numbered.get(number, 0 if result.findings else None)
    if holding and index not in holding:
        index = holding[0]
    of_finding = None if index is None else _node_of(result.findings[index], outline)
    wanted = [node, of_finding, first_divergence(result), *map(id_of, result.defects)]
    wanted += [last.id for last in outline.graphs[()].operators[-1:]]
    return next((each for each in wanted if each in outline.positions), None), index


def _open_finding(index: int, opened: OpenRun) -> None:
    open_node(
        _node_of(opened.run.result.findings[index], opened.outline), finding=str(index + 1), sample=None, tensor=None
    )


def _open_sample(sample: SampleResult, opened: OpenRun) -> None:
    if not sample.findings:
        st.query_params["sample"] = sample.name
        return
    index = sample.findings[0]
    open_node(_node_of(opened.run.result.findings[index], opened.outline), finding=str(index + 1), sample=sample.name)


def _step_through_findings(opened: OpenRun, node: NodeId | None, index: int) -> None:
    result = opened.run.result
    finding = result.findings[index]
    if (first := first_divergence(result)) not in (None, node, *ids_of(finding)) and index == 0:
        st.button("First divergence", on_click=open_node, args=[first])
    if _node_of(finding, opened.outline) not in (None, node):
        st.button("Show the finding", on_click=_open_finding, args=[index, opened])
    groups = alike_findings(result)
    place, group = next((place, group) for place, group in enumerate(groups) if index in group)
    if len(group) > 1:
        st.button("Next place", on_click=_open_finding, args=[group[(group.index(index) + 1) % len(group)], opened])
    for label, other in (("Previous finding", place - 1), ("Next finding", place + 1)) if len(groups) > 1 else ():
        absent = other not in range(len(groups))
        st.button(label, on_click=_open_finding, args=[groups[other % len(groups)][0], opened], disabled=absent)


def show(folder: Path, site: Site, masthead: DeltaGenerator) -> None:
    if not folder.exists():
        raise DebuggerError(f"There is no run '{folder}'. It was deleted, or the app stopped before it ended.")
    opened = load_run(folder)
    result, outline = opened.run.result, opened.outline
    node, index = _selection(opened)
    with masthead:
        markup.show(tag("span.text", " against ".join(filter(None, (result.other_model, result.model)))))
        if index is not None:
            _step_through_findings(opened, node, index)
        fix.offer(result)
        if index is not None:
            bisect.offer(result, index)
            report.offer(index)
        follow_up.offer_hunt(opened.run, site)
    verdict.show(result, index)
    verdict.show_defects(result)
    with st.container(gap="small"):
        fix.show_known(opened.run)
        if index is not None:
            bisect.show_known(opened.run, index)
    samples.show(opened, index, partial(_open_sample, opened=opened), partial(follow_up.offer_alone, opened.run, site))
    cost = None
    if index is not None and result.findings[index].ranking:
        ranking.show(opened, index, cost := ranking.open_cost(result.findings[index], node))
    left, right = st.columns([5, 6] if opened.counterpart else [1, 2], gap="medium")
    with left:
        markup.show(verdict.status_legend(outline.statuses))
        bodies.show(outline, node)
        if opened.counterpart:
            both_models.show_graphs(opened.counterpart, node, height=540)
        else:
            graph.show(outline, graph.Selection(node), height=540)
    if node:
        with right:
            components.plot(
                "profile",
                _profile(outline.version, opened),
                label="Difference along the model",
                height="150px",
                cursor=outline.positions[node] + 1,
                on_pick=lambda position: open_node(id_of(result.nodes[position - 1])),
            )
            _show_node(opened, node, index, cost)
    with left:
        node_table.show(outline, node, height=380)
        markup.show(verdict.inputs_table(result))
        if job := jobs.find(folder):
            st.code(command_line(job.models, job.options), language=None, wrap_lines=True)


def _power(smallest_fault: float) -> str:
    if smallest_fault >= 1:
        return "Its values are too small beside its rounding for a check to bound a fault."
    caught = f"a fault of over {percent(smallest_fault)}" if smallest_fault > 1e-12 else "any fault"
    return f"Its check would have caught {caught}."


def _show_node(opened: OpenRun, chosen: NodeId, index: int | None, cost: Cost | None) -> None:
    result, outline, models = opened.run.result, opened.outline, opened.counterpart
    node = result.nodes[outline.positions[chosen]]
    finding = None if index is None else result.findings[index]
    if finding and finding.nodes and chosen not in (*ids_of(finding), _node_of(finding, outline)):
        finding = None
    first = tag("strong", "first divergence") if chosen == first_divergence(result) else None
    if any(each.ranking and chosen == _node_of(each, outline) for each in result.findings):
        first = tag("strong", "costliest")
    status, spot = outline.statuses.get(chosen), opened.blind_spots.get(chosen)
    badges = [markup.badge(palette.STATUSES[status], status)] if status else []
    if has_defect := chosen in map(id_of, result.defects):
        badges.append(markup.badge(palette.DEFECT, "defect"))
    # A node that is to blame all the same would be cleared by these words.
    caught = None if has_defect or outline.leads_to_culprit(chosen) else node.smallest_fault
    markup.show(
        node_facts.heading(outline, chosen, *badges, first, iterations=node.iterations),
        tag("div.text", spot.why) if spot else None,
        tag("div.text", f"Not checked: {node.reason.rstrip('.')}.") if node.reason else None,
        None if caught is None else tag("div.muted", _power(caught)),
    )
    # Containers keep their places as nodes change, so the browser updates the figures instead of rebuilding them.
    with st.container():
        if finding:
            region = models.region_of(chosen) if models and not chosen.scope else None
            verdict.show_evidence(finding, region.nodes if region else ())
        if models:
            both_models.show_region(models, chosen, finding)
    with st.container(gap="xsmall"):
        difference.show(opened, models.with_results(node) if models else node, index, cost)
    if models:
        both_models.show_facts(models, chosen)
    else:
        node_facts.show(outline, chosen)
    if finding:
        verdict.show_workaround(finding)
