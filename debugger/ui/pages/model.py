"""Inspect a model, and start a comparison."""

from dataclasses import replace
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from onnx_debugger.sample_models import SAMPLES

from ...errors import DebuggerError
from ...options import InputOptions, Options, path_of
from ...store.inspection import Inspection
from ...text import counted
from .. import backend_list, markup
from ..command_line import command_line
from ..formats import type_text
from ..ids import id_of
from ..loading import OpenModel, load_model
from ..markup import tag
from ..navigation import node_in_url
from ..panels import backend_pickers, file_picker, graph, input_picker, limits, node_facts, node_table
from ..panels.verdict import sample_title, show_defects
from ..site import Site
from . import progress


def show(path: Path, site: Site, masthead: DeltaGenerator) -> None:
    backend_list.start_probing(site)
    with st.container(), st.spinner("Reading the model"):
        plain = load_model(path, InputOptions())
    with masthead:
        markup.show(tag("span.text", plain.inspection.model))
    summary = st.container()
    with st.container(border=True):
        backends = st.container()
        inputs, start = st.columns([3, 2], vertical_alignment="bottom")
        problems = st.container()
    try:
        with inputs:
            chosen: InputOptions | None = input_picker.pick(path, plain.inspection, site)
        with problems, st.spinner("Working out the shapes"):
            opened = load_model(path, chosen or InputOptions())
            file_picker.show_unused(path, path_of(chosen.inputs) if chosen else None, site)
    except DebuggerError as error:
        chosen, opened = None, plain
        with problems:
            markup.show_error("These inputs cannot be used.", error)
    with summary:
        _summarise(opened.inspection)
    _show_nodes(opened)
    # Last, because the first listing of backends takes seconds.
    _offer_run(path, chosen, site, backends, start, problems)


def _summarise(inspection: Inspection) -> None:
    if sample := SAMPLES.get(st.query_params.get("sample", "")):
        markup.show(sample_title(sample, "span.heading"), tag("div", sample.description))
    facts = [
        counted(len(inspection.nodes), "node"),
        counted(inspection.parameters, "parameter"),
        "opset " + ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in inspection.opsets.items()),
        f"IR version {inspection.ir_version}",
        *([f"made by {inspection.producer}"] if inspection.producer else []),
    ]
    markup.show(tag("div.muted", " · ".join(facts)), *(tag("div.muted", note) for note in inspection.notes))
    show_defects(inspection)


def _show_nodes(opened: OpenModel) -> None:
    inspection, outline = opened.inspection, opened.outline
    node = node_in_url(outline.positions) or next(map(id_of, inspection.defects), None)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        graph.show(outline, node, height=640)
    with right:
        node_table.show(outline, node, height=280)
        with st.container():
            if node:
                markup.show(node_facts.heading(outline, node))
                node_facts.show(outline, node)
            else:
                markup.show(tag("div.muted", "Click a node, in the graph or the table, to see its attributes."))
        origins = {fed.name: fed.origin for fed in inspection.fed}
        ends = {"Inputs of the model": inspection.inputs, "Outputs of the model": inspection.outputs}
        for column, (title, tensors) in zip(st.columns(2, gap="medium"), ends.items(), strict=True):
            rows = (
                [
                    markup.name(each.name),
                    tag("span", type_text(each.dtype, each.shape), tag("div.muted", origins.get(each.name))),
                ]
                for each in tensors
            )
            with column:
                markup.show(markup.table(title, (), rows))


def _offer_run(
    path: Path,
    chosen: InputOptions | None,
    site: Site,
    backends: DeltaGenerator,
    start: DeltaGenerator,
    problems: DeltaGenerator,
) -> None:
    with backends:
        with st.container(), st.spinner("Checking which backends start on this machine"):
            known = backend_list.start_probing(site).result()
        sample = SAMPLES.get(st.query_params.get("sample", ""))
        preset = sample.candidate if sample and sample.candidate else known.default_candidate
        left, right = st.columns(2, gap="medium")
        with left:
            baseline = backend_pickers.pick("baseline", (sample and sample.baseline) or "ort-cpu", known, site)
        with right:
            candidate = backend_pickers.pick("candidate", preset, known, site)
            if candidate == known.default_candidate and (candidate or "candidate" not in st.query_params):
                markup.show(tag("div.muted", f"The default: {known.reason}." if candidate else known.reason))
    options = None
    with start.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center", gap="medium"):
        backend_pickers.show_unavailable(known)
        try:
            raised, seconds = limits.pick(), limits.hunt_seconds(st.query_params)
            if baseline and candidate and chosen:
                options = Options(baseline=baseline, candidate=candidate, **vars(chosen), **raised)
        except DebuggerError as error:
            with problems:
                markup.show_error("These limits cannot be used.", error)
        with st.popover("Command line", type="tertiary", disabled=options is None):
            st.code(command_line(path, options) if options else "", language=None, wrap_lines=True)
        if limits.hunt_button(disabled=options is None) and options:
            progress.start(path, replace(options, hunt=seconds), st.query_params.to_dict(), site)
        if st.button("Compare", type="primary", icon=":material/play_arrow:", disabled=options is None) and options:
            progress.start(path, options, st.query_params.to_dict(), site)
