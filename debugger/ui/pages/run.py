"""A stored run: the verdict, the graph, the chart, and the open node's difference."""

from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ...errors import DebuggerError
from ...store.results import Finding
from ...store.summary import alike_findings
from ...text import percent
from .. import components, jobs, markup, palette
from ..command_line import command_line
from ..figures.profile import profile_figure
from ..loading import OpenRun, load_run
from ..markup import tag
from ..navigation import open_node
from ..outline import Outline
from ..panels import difference, graph, node_facts, node_table, verdict
from . import report


@st.cache_resource(max_entries=4, show_spinner=False)
def _profile(version: str, _opened: OpenRun) -> str:
    return profile_figure(_opened.run.result, _opened.blind_spots)


def _node_of(finding: Finding, outline: Outline) -> str | None:
    """Return the node whose output shows a finding, or else the last of its group."""
    if producer := outline.graph.producer.get(finding.tensor or ""):
        return producer.name
    return finding.nodes[-1] if finding.nodes else None


def _selection(opened: OpenRun) -> tuple[str | None, int | None]:
    """Return the open node and the open finding's index: the URL's, or else the first divergence."""
    result, outline = opened.run.result, opened.outline
    node, number = st.query_params.get("node"), st.query_params.get("finding", "")
    numbered = {str(index + 1): index for index in range(len(result.findings))}
    holding = [index for index, finding in enumerate(result.findings) if node in finding.nodes]
    index = numbered.get(number, 0 if result.findings else None)
    if holding and index not in holding:
        index = holding[0]
    of_finding = None if index is None else _node_of(result.findings[index], outline)
    wanted = [node, of_finding, result.first_divergence, *(defect.node for defect in result.defects)]
    wanted += [last.name for last in outline.graph.operators[-1:]]
    return next((name for name in wanted if name in outline.positions), None), index


def _open_finding(index: int, opened: OpenRun) -> None:
    node = _node_of(opened.run.result.findings[index], opened.outline)
    st.query_params.update({"finding": str(index + 1), "node": node or ""})


def _step_through_findings(opened: OpenRun, node: str | None, index: int) -> None:
    result = opened.run.result
    finding = result.findings[index]
    if result.first_divergence not in (None, node, *finding.nodes) and index == 0:
        st.button("First divergence", on_click=open_node, args=[result.first_divergence])
    if _node_of(finding, opened.outline) not in (None, node):
        st.button("Show the finding", on_click=_open_finding, args=[index, opened])
    groups = alike_findings(result)
    place, group = next((place, group) for place, group in enumerate(groups) if index in group)
    if len(group) > 1:
        st.button("Next place", on_click=_open_finding, args=[group[(group.index(index) + 1) % len(group)], opened])
    for label, other in (("Previous finding", place - 1), ("Next finding", place + 1)) if len(groups) > 1 else ():
        absent = other not in range(len(groups))
        st.button(label, on_click=_open_finding, args=[groups[other % len(groups)][0], opened], disabled=absent)


def show(folder: Path, masthead: DeltaGenerator) -> None:
    if not folder.exists():
        raise DebuggerError(f"There is no run '{folder}'. It was deleted, or the app stopped before it ended.")
    opened = load_run(folder)
    result, outline = opened.run.result, opened.outline
    node, index = _selection(opened)
    with masthead:
        markup.show(tag("span.text", " against ".join(filter(None, (result.other_model, result.model)))))
        if index is not None:
            _step_through_findings(opened, node, index)
            if not result.other_model:
                report.offer(index)
    verdict.show(result, index)
    verdict.show_defects(result.defects)
    left, right = st.columns([1, 2], gap="medium")
    with left:
        markup.show(verdict.status_legend(outline.statuses))
        graph.show(outline, node, height=540)
    if node:
        with right:
            components.plot(
                "profile",
                _profile(outline.version, opened),
                label="Difference along the model",
                height="150px",
                cursor=outline.positions[node] + 1,
                on_pick=lambda position: open_node(result.nodes[position - 1].name),
            )
            _show_node(opened, node, index)
    with left:
        node_table.show(outline, node, height=380)
        markup.show(verdict.inputs_table(result))
        if job := jobs.find(folder):
            st.code(command_line(job.model, job.options), language=None, wrap_lines=True)


def _power(smallest_fault: float) -> str:
    if smallest_fault >= 1:
        return "Its values are too small beside its rounding for a check to bound a fault."
    caught = f"a fault of over {percent(smallest_fault)}" if smallest_fault > 1e-12 else "any fault"
    return f"Its check would have caught {caught}."


def _show_node(opened: OpenRun, name: str, index: int | None) -> None:
    result, outline = opened.run.result, opened.outline
    node = result.nodes[outline.positions[name]]
    finding = None if index is None else result.findings[index]
    if finding and finding.nodes and name not in (*finding.nodes, _node_of(finding, outline)):
        finding = None
    first = tag("strong", "first divergence") if name == result.first_divergence else None
    status, spot = outline.statuses.get(name), opened.blind_spots.get(name)
    badges = [markup.badge(palette.STATUSES[status], status)] if status else []
    if has_defect := any(defect.node == name for defect in result.defects):
        badges.append(markup.badge(palette.DEFECT, "defect"))
    # A node that is to blame all the same would be cleared by these words.
    caught = None if has_defect or status == "culprit" else node.smallest_fault
    markup.show(
        node_facts.heading(outline, name, *badges, first),
        tag("div.text", spot.why) if spot else None,
        tag("div.text", f"Not checked: {node.reason.rstrip('.')}.") if node.reason else None,
        None if caught is None else tag("div.muted", _power(caught)),
    )
    # Containers keep their places as nodes change, so the browser updates the figures instead of rebuilding them.
    with st.container():
        if finding:
            verdict.show_evidence(finding)
    with st.container(gap="xsmall"):
        difference.show(opened, node, index)
    node_facts.show(outline, name)
    if finding:
        verdict.show_workaround(finding)
