"""A stored sweep: its bugs and its models. A model's row leads to its run."""

from pathlib import Path

import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from ...sweep.results import WORST_FIRST, Bug, ModelResult, ModelVerdict, Sweep
from ...sweep.store import SWEEP_FILE, open_sweep
from ...text import counted
from .. import components, markup, palette
from ..loading import stamp
from ..markup import tag
from ..navigation import go
from ..panels.verdict import backend_line
from ..site import Site

_MODELS_ON_A_PAGE = 50


@st.cache_resource(max_entries=4, show_spinner=False)
def _sweep(version: str, _folder: Path) -> Sweep:
    return open_sweep(_folder)


def show(folder: Path, site: Site) -> None:
    sweep = _sweep(stamp(folder / SWEEP_FILE), folder)
    bugs = {str(number): bug for number, bug in enumerate(sweep.bugs, start=1)}
    chosen = bugs.get(st.query_params.get("bug", ""))
    _show_verdict(sweep)
    if rows := [_bug_row(number, bug) for number, bug in bugs.items() if chosen in (None, bug)]:
        header = ("Operators", "Models", "Kind", "Cause", "In the first model")
        table = markup.table("Bug" if chosen else "Bugs", header, rows)
        components.links("bugs", table, lambda number: st.query_params.update(bug=number))
    _show_models(sweep, chosen, site)


def offer_return(masthead: DeltaGenerator) -> None:
    """Above a run that was opened from a sweep, show the way back."""
    if "sweep" in st.query_params:
        place = {name: st.query_params.get(name) for name in ("sweep", "bug")}
        masthead.button("Back to the sweep", on_click=go, kwargs=place)


def _text(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def _badge(verdict: ModelVerdict, text: str) -> Markup:
    return markup.badge(palette.VERDICTS["inconclusive" if verdict == "unreadable" else verdict], text)


def _show_verdict(sweep: Sweep) -> None:
    look = palette.VERDICTS[sweep.verdict]
    word = markup.tinted("span.badge.word", look.colour, f"{look.sign} {sweep.verdict}")
    title = f"{counted(len(sweep.bugs), 'bug')} in a sweep of {counted(len(sweep.models), 'model')}"
    counts = (_badge(verdict, f"{verdict}: {count:,}") for verdict, count in sweep.counts.items())
    lines = (
        tag("div.row", word, tag("h1.heading", title), *counts),
        tag("div.row", backend_line("Baseline", sweep.baseline), backend_line("Candidate", sweep.candidate)),
        *(tag("div.muted", note) for note in sweep.notes),
    )
    markup.show(markup.tinted("div.notice.verdict.stack", look.colour, *lines))


def _bug_row(number: str, bug: Bug) -> tuple[object, ...]:
    return markup.node_link(number, bug.place), len(bug.models), bug.kind, bug.cause, tag("span.text", bug.example)


def _show_models(sweep: Sweep, bug: Bug | None, site: Site) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        text = st.text_input("Search", placeholder="Search models", label_visibility="collapsed", live=True)
        if bug:
            st.button("Show all bugs and models", on_click=go, kwargs={"sweep": st.query_params["sweep"]})
    wanted = set(bug.models) if bug else {model.name for model in sweep.models}
    models = [model for model in sweep.models if model.name in wanted and text.lower() in model.name.lower()]
    if not models:
        markup.show(markup.notice("No model matches.", "Clear the search."))
        return
    models.sort(key=lambda model: WORST_FIRST.index(model.verdict))
    place, pages = st.container(), -(-len(models) // _MODELS_ON_A_PAGE)
    start = (st.pagination(pages) - 1) * _MODELS_ON_A_PAGE if pages > 1 else 0
    rows = (_model_row(model, site) for model in models[start : start + _MODELS_ON_A_PAGE])
    with place:
        table = markup.table("Its models" if bug else "Models", ("Model", "Verdict", "Summary"), rows)
        components.links("models", table, lambda reference: st.query_params.update(run=reference))


def _model_row(model: ModelResult, site: Site) -> tuple[object, ...]:
    name = _text(model.name)
    link = markup.node_link(site.reference(Path(model.run)), name) if model.run else markup.name(name)
    return link, _badge(model.verdict, model.verdict), tag("span.text", _text(model.summary))
