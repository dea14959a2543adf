"""The answer: the verdict, the open finding, and what was run."""

import collections
from collections.abc import Collection
from dataclasses import replace

import streamlit as st
from markupsafe import Markup

from onnx_debugger.sample_models import SampleModel

from ...graph.node import NodeId
from ...store.inspection import Inspection
from ...store.results import BackendInfo, Comparison, Finding
from ...store.summary import (
    alike_findings,
    matching_in_words,
    origin_in_words,
    output_text,
    place_in_words,
    reach_of,
    same_again,
)
from ...text import percent
from .. import components, markup, palette
from ..formats import number_text, side_name, type_text
from ..ids import id_of, ids_of
from ..markup import tag
from ..views import hidden_error

_MOST_OUTPUTS = 4


def imitation_badge(description: str) -> Markup | None:
    """Return a label for a backend that only stands in for the real thing."""
    word = next((word for word in ("simulated", "emulated") if word in description.lower()), None)
    return markup.badge(palette.Look("!", palette.ORANGE), word) if word else None


def sample_title(sample: SampleModel, element: str) -> Markup:
    label = imitation_badge("simulated") if sample.simulated else None
    return tag("div", tag(element, sample.headline), " ", label)


def _backend_line(side: str, backend: BackendInfo) -> Markup:
    words = tag("span.muted", f"{side} ", markup.name(backend.spec), f": {backend.description}")
    return tag("span", words, " ", imitation_badge(backend.description))


def backends_row(baseline: BackendInfo, candidate: BackendInfo, *, has_copy: bool = False) -> Markup:
    titles = ("Original on", "Copy on") if has_copy else ("Baseline", "Candidate")
    return tag("div.row", *map(_backend_line, titles, (baseline, candidate)))


def _in_sample(result: Comparison, name: str) -> str:
    """Say which of several samples shows a finding or a defect, and whether it is made up."""
    for sample in result.samples if result.samples[1:] else ():
        if sample.name == name:
            return (
                f"It shows in the sample '{name}'" + f", {origin_in_words(sample)}" * (sample.origin != "given") + "."
            )
    return ""


def _cause(result: Comparison, index: int) -> Markup:
    groups = alike_findings(result)
    place, group = next((place, group) for place, group in enumerate(groups, start=1) if index in group)
    number = tag("strong", f"Finding {place} of {len(groups)}. ") if len(groups) > 1 else None
    others = [result.findings[each] for each in group if each != index]
    finding = result.findings[index]
    where = f"It lies{place_in_words(finding.scope, finding.iterations)}." * bool(finding.scope)
    more = [
        same_again(others) if others else "",
        reach_of([finding, *others]),
        where,
        _in_sample(result, finding.sample),
    ]
    return tag("div.text", number, " ".join(filter(None, [finding.cause, *more])))


def _departure(result: Comparison, output: str) -> str:
    """Say how far the candidate's output lies from the recorded one."""
    difference = result.expected.get("candidate", {}).get(output) if result.recording else None
    if difference is None:
        return ""
    side = side_name("candidate", has_copy=bool(result.other_model))
    if not difference.beyond_rounding:
        return f"; the {side} matches the recording"
    if difference.kind == "shape":
        return f"; the {side} is unlike the recording: {difference.detail}"
    return f"; the {side} is up to {number_text(difference.absolute, 2)} from the recording"


def _outputs(result: Comparison) -> Markup | None:
    worst_first = sorted(result.outputs.values(), key=lambda output: -(output.error or 0))
    where = " on the CPU" * any(map(hidden_error, result.findings)) + " between the two sides" * bool(result.recording)
    shown = [
        tag(
            "span.muted",
            "Output ",
            markup.name(each.name),
            f": {output_text(each)}{where}{_departure(result, each.name)}",
        )
        for each in worst_first
    ]
    rest = len(shown) - _MOST_OUTPUTS
    more = tag("span.muted", f"and {rest} more, with no larger error") if rest > 0 else None
    return tag("div.row", *shown[:_MOST_OUTPUTS], more) if shown else None


def _submodules(finding: Finding) -> Markup | None:
    names = (tag("span.member", markup.name(name)) for name in finding.submodules)
    title = tag("strong", f"Submodule{'s' * (len(finding.submodules) > 1)} of the recording:")
    return tag("div.row.submodules", title, *names) if finding.submodules else None


def _hidden_by_the_cpu(finding: Finding) -> Markup | None:
    if not (errors := hidden_error(finding)):
        return None
    what = "overflow" if any(cost.reason == "overflow" for cost in finding.ranking[:1]) else "loss"
    return tag(
        "div.row.hidden-loss",
        tag("strong", f"The CPU hides this {what}:"),
        markup.badge(palette.STATUSES["rounding"], f"error {percent(errors[0])} on the CPU"),
        markup.badge(
            palette.STATUSES["culprit"], f"error {percent(errors[1])} in true float16, as on a GPU (simulated)"
        ),
    )


def look_of(result: Comparison) -> palette.Look:
    """Beside a defect of the model, green would say that all is well."""
    look = palette.VERDICTS[result.verdict]
    return replace(look, colour=palette.ORANGE) if result.defects and result.verdict == "agree" else look


def show(result: Comparison, index: int | None) -> None:
    look = look_of(result)
    word = markup.tinted("span.badge.word", look.colour, f"{look.sign} {result.verdict}")
    lines = [
        tag("div.row", word, tag("h1.heading", result.summary)),
        None if index is None else _cause(result, index),
        None if index is None else _submodules(result.findings[index]),
        None if index is None else _hidden_by_the_cpu(result.findings[index]),
        _outputs(result),
        tag("div.muted", f"Matched: {matching_in_words(result.matching)}") if result.matching else None,
        backends_row(result.baseline, result.candidate, has_copy=bool(result.other_model)),
        *(tag("div.muted", note) for note in result.notes),
    ]
    markup.show(markup.tinted("div.notice.verdict.stack", look.colour, *lines))


def show_defects(result: Comparison | Inspection) -> None:
    notices = [
        markup.notice(
            tag("span", "The model itself has a defect: ", markup.node_link(id_of(defect))),
            f"{defect.cause} {_in_sample(result, defect.sample)}" if isinstance(result, Comparison) else defect.cause,
            palette.VERMILION,
        )
        for defect in result.defects
    ]
    if notices:
        if isinstance(result, Inspection):
            notices.append(tag("div.muted", "To mend it, press “Compare”, and then “Fix it”."))
        components.node_links("defects", tag("div.stack", *notices))


def status_legend(statuses: dict[NodeId, palette.ShownStatus]) -> Markup:
    counts = collections.Counter(statuses.values())
    present = ((status, look) for status, look in palette.STATUSES.items() if counts[status])
    return tag("div.row", *(markup.badge(look, f"{counts[status]:,} {status}") for status, look in present))


def show_evidence(finding: Finding, shown: Collection[str] = ()) -> None:
    """Show what a finding holds besides its tensor. The page lists the `shown` nodes already."""
    parts = []
    is_listed = finding.ranking or (not finding.needs_context and set(finding.nodes) <= set(shown))
    if (len(finding.nodes) > 1 or finding.tensor is None) and not is_listed:
        label = "It fails only with these nodes together:" if finding.needs_context else "It shows at"
        fed = f"fed {', '.join(finding.input_shapes)}" if finding.input_shapes else None
        if finding.nodes:
            parts.append(
                tag("div.row", tag("span", label), *map(markup.node_link, ids_of(finding)), tag("span.muted", fed))
            )
    if finding.message:
        parts.append(tag("div.message", finding.message))
    if parts:
        components.node_links("evidence", tag("div.stack", *parts))


def show_workaround(finding: Finding, title: str = "Workaround") -> None:
    if finding.workaround:
        markup.show(tag("h3.subheading", title))
        st.code(finding.workaround, language="python", wrap_lines=True)


def inputs_table(result: Comparison) -> Markup:
    rows = ([markup.name(each.name), type_text(each.dtype, each.shape), each.origin] for each in result.inputs)
    return markup.table(f"Inputs of '{result.sample}'" if len(result.samples) > 1 else "Inputs of the run", (), rows)
