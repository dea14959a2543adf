"""Inspect a model, and start a comparison."""

from dataclasses import replace
from functools import partial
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
from ..panels import (
    backend_pickers,
    bodies,
    file_picker,
    graph,
    input_picker,
    limits,
    node_facts,
    node_table,
    reference_picker,
)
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
        references, backends = st.container(), st.container()
        inputs, start = st.columns([3, 2], vertical_alignment="bottom")
        problems = st.container()
    other = expected = None
    try:
        with references:
            other, expected = reference_picker.pick(path, site)
        is_usable = True
    except DebuggerError as error:
        is_usable = False
        with problems:
            markup.show_error("This cannot be compared with the model.", error)
    try:
        with inputs:
            chosen: InputOptions | None = input_picker.pick(path, plain.inspection, site)
        with problems, st.spinner("Working out the shapes"):
            opened = load_model(path, chosen or InputOptions())
            file_picker.show_unused(path, path_of(chosen.inputs) if chosen else None, other, expected, site)
    except DebuggerError as error:
        chosen, opened = None, plain
        with problems:
            markup.show_error("These inputs cannot be used.", error)
    with summary:
        _summarise(opened.inspection)
    _show_nodes(opened)
    # Last, because the first listing of backends takes seconds.
    given = Options(**vars(chosen), expected=expected) if chosen and is_usable else None
    _offer_run([path, other] if other else [path], given, site, backends, start, problems)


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
        bodies.show(outline, node)
        graph.show(outline, graph.Selection(node), height=640)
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
    models: list[Path],
    given: Options | None,
    site: Site,
    backends: DeltaGenerator,
    start: DeltaGenerator,
    problems: DeltaGenerator,
) -> None:
    with backends:
        with st.container(), st.spinner("Checking which backends start on this machine"):
            known = backend_list.start_probing(site).result()
        sample = SAMPLES.get(st.query_params.get("sample", ""))
        # With two files the question is what the change did, so both run on one backend.
        default = "ort-cpu" if models[1:] else known.default_candidate
        preset = sample.candidate if sample and sample.candidate else default
        pick = partial(backend_pickers.pick, known=known, site=site, has_copy=len(models) > 1)
        left, right = st.columns(2, gap="medium")
        with left:
            baseline = pick("baseline", (sample and sample.baseline) or "ort-cpu")
        with right:
            candidate = pick("candidate", preset)
            if not models[1:] and candidate == default and (candidate or "candidate" not in st.query_params):
                markup.show(tag("div.muted", f"The default: {known.reason}." if candidate else known.reason))
    options = None
    with start.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center", gap="medium"):
        backend_pickers.show_unavailable(known)
        try:
            raised, seconds = limits.pick(), limits.hunt_seconds(st.query_params)
            if baseline and candidate and given:
                options = replace(given, baseline=baseline, candidate=candidate, **raised)
        except DebuggerError as error:
            with problems:
                markup.show_error("These limits cannot be used.", error)
        with st.popover("Command line", type="tertiary", disabled=options is None):
            st.code(command_line(models, options) if options else "", language=None, wrap_lines=True)
        if limits.hunt_button(disabled=options is None) and options:
            progress.start(models, replace(options, hunt=seconds), st.query_params.to_dict(), site)
        if st.button("Compare", type="primary", icon=":material/play_arrow:", disabled=options is None) and options:
            progress.start(models, options, st.query_params.to_dict(), site)
