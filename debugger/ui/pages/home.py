"""Upload a model, give its path, pick a sample, or reopen a run."""

from datetime import datetime
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from onnx_debugger.sample_models import SAMPLES

from ...bundle.archive import is_bundle
from ...errors import DebuggerError
from ...options import Options
from ...store.run import open_run
from .. import backend_list, jobs, markup, palette, uploads
from ..formats import shortened
from ..loading import stamp
from ..markup import tag
from ..navigation import go, page_of
from ..panels.verdict import imitation_badge, sample_title
from ..site import Site
from . import progress

_SAMPLES_IN_A_ROW = 4
_RUNS_ON_A_PAGE = 8


def show(site: Site) -> None:
    backend_list.start_probing(site)
    with st.container(key="narrow"):
        markup.show(
            tag("h1.title", "Find the node where two backends part"),
            tag("div.muted", "Open an ONNX model to read its shapes, then run it node by node on two backends."),
        )
        try:
            _ask_for_model(site)
        except DebuggerError as error:
            markup.show_error("This upload cannot be used.", error)
        _offer_samples(site)
        _list_runs(site)


def _ask_for_model(site: Site) -> None:
    label = "The .onnx file, with its external weights and its inputs if it has any, or a zip of them; or a bundle"
    files = st.file_uploader(label, accept_multiple_files=True)
    if site.local and (
        typed := st.text_input(
            "Or the path of a model or a run on this machine, best for large ones", placeholder="models/unet.onnx"
        )
    ):
        path = Path(typed.strip().strip("\"'")).expanduser()
        go(**{page_of(path): site.reference(path)})
        st.rerun()
    if len(files) == 1 and is_bundle(content := files[0].getvalue()):
        # Under a name that is no zip's, it is stored without being unpacked.
        go(bundle=site.reference(uploads.store({"bug.bundle": content}, site.uploads) / "bug.bundle"))
        st.rerun()
    if files:
        with st.spinner("Storing the upload"):
            folder = uploads.store({file.name: file.getvalue() for file in files}, site.uploads)
        model, inputs = uploads.find_model(folder), uploads.find_inputs(folder)
        go(model=site.reference(model), inputs=site.reference(inputs) if inputs else None)
        st.rerun()


# Written once, so that a second click does not rewrite the files that a run is reading.
@st.cache_resource(show_spinner=False, validate=lambda paths: all(path.exists() for path in paths))
def _sample_files(name: str, folder: Path) -> tuple[Path, Path]:
    try:
        return SAMPLES[name].write(folder)
    except OSError as error:
        raise DebuggerError(
            f"Cannot write to '{folder}': {error.strerror}. Start the app in another folder."
        ) from error


def _open_sample(name: str, site: Site, *, compare: bool) -> None:
    model, inputs = _sample_files(name, site.uploads / name)
    setup = {"model": site.reference(model), "inputs": site.reference(inputs), "sample": name}
    if compare:
        options = Options(baseline=SAMPLES[name].baseline, candidate=SAMPLES[name].candidate, inputs=inputs)
        progress.start(model, options, setup, site)
    go(**setup)
    st.rerun()


def _offer_samples(site: Site) -> None:
    markup.show(tag("h2.heading", "Or try a sample"))
    for number, (name, sample) in enumerate(SAMPLES.items()):
        if number % _SAMPLES_IN_A_ROW == 0:
            cards = iter(st.columns(_SAMPLES_IN_A_ROW))
        with next(cards).container(border=True, height="stretch", vertical_alignment="distribute"):
            markup.show(sample_title(sample, "strong"), tag("div.muted", sample.description))
            if st.button("Open", key=f"sample-{name}", type="secondary" if number else "primary"):
                _open_sample(name, site, compare=number == 0)


def _run_line(state: Markup, model: str, *details: object) -> Markup:
    return tag("div.row", state, tag("strong.text", model), *details)


@st.cache_resource(max_entries=200, show_spinner=False)
def _stored_run_line(version: str, _folder: Path) -> Markup:
    try:
        result = open_run(_folder).result
    except DebuggerError as error:
        return _run_line(
            markup.badge(palette.VERDICTS["inconclusive"], "unreadable"), _folder.name, tag("span.muted", error)
        )
    when = datetime.fromisoformat(result.created).astimezone()
    baseline, candidate = (shortened(side.spec, 32) for side in (result.baseline, result.candidate))
    return _run_line(
        markup.badge(palette.VERDICTS[result.verdict], result.verdict),
        result.model,
        tag("span.muted", f"{candidate} against {baseline}, {when:%d %b %Y, %H:%M}"),
        imitation_badge(result.baseline.description + result.candidate.description),
    )


def _list_runs(site: Site) -> None:
    markup.show(tag("h2.heading", "Runs"))
    running, stored = jobs.running(), site.stored_runs()
    if not running and not stored:
        markup.show(tag("div.muted", "None yet. Each comparison is kept, and can be reopened here."))
    rows = st.container(gap="xsmall")
    pages = -(-len(stored) // _RUNS_ON_A_PAGE)
    start = (st.pagination(pages) - 1) * _RUNS_ON_A_PAGE if pages > 1 else 0
    lines = {
        job.out: _run_line(markup.badge(palette.Look("…", palette.BLUE), "running"), job.model.name) for job in running
    }
    lines |= {folder: _stored_run_line(stamp(folder), folder) for folder in stored[start : start + _RUNS_ON_A_PAGE]}
    for folder, line in lines.items():
        with rows.container(horizontal=True, vertical_alignment="center"):
            markup.show(line)
            st.button("Reopen", key=f"reopen {folder}", on_click=go, kwargs={"run": site.reference(folder)})
            with st.popover("Delete", key=f"delete {folder}", disabled=folder not in stored):
                if st.button("Delete this run and its tensors", key=f"confirm {folder}", type="primary"):
                    site.delete(folder)
                    st.rerun()
