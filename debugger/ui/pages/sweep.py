"""A stored sweep: its bugs and its models. A model's row leads to its run."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from ...sweep.grouping import first_findings
from ...sweep.results import WORST_FIRST, Bug, ModelResult, Sweep
from ...sweep.store import SWEEP_FILE, is_running, is_sweep, open_sweep
from ...text import printable
from .. import components, fields, markup, palette
from ..loading import stamp
from ..markup import tag
from ..navigation import go
from ..panels.verdict import backends_row
from ..site import Site

_MODELS_ON_A_PAGE = 50
_SEARCH = "search of models"


@st.cache_resource(max_entries=4, show_spinner=False)
def _sweep(version: str, _folder: Path) -> Sweep:
    return open_sweep(_folder)


def show(folder: Path, site: Site) -> None:
    version, running = stamp(folder / SWEEP_FILE), is_running(folder)
    if running:
        _follow(folder, version)
    if running and not is_sweep(folder):
        markup.show(markup.notice("The sweep is still running.", "It has not compared a model yet.", palette.BLUE))
        return
    sweep = _sweep(version, folder)
    bugs = {str(number): bug for number, bug in enumerate(sweep.bugs, start=1)}
    chosen = bugs.get(st.query_params.get("bug", ""))
    _show_verdict(sweep, running)
    if rows := [_bug_row(number, bug) for number, bug in bugs.items() if chosen in (None, bug)]:
        header = ("Operators", "Models", "Kind", "Cause", "In the first model")
        table = markup.table("Bug" if chosen else "Bugs", header, rows)
        components.links("bugs", table, lambda number: _change(bug=number, page=None))
    _show_models(sweep, chosen, site, running)


def offer_return(masthead: DeltaGenerator) -> None:
    """Above a run that was opened from a sweep, show the way back."""
    if "sweep" in st.query_params:
        place = {name: st.query_params.get(name) for name in ("sweep", "bug", "models", "page")}
        masthead.button("Back to the sweep", on_click=go, kwargs=place)


@st.fragment(run_every=2)
def _follow(folder: Path, version: str) -> None:
    if stamp(folder / SWEEP_FILE) != version or not is_running(folder):
        st.rerun()


def _change(**parameters: str | None) -> None:
    # A click right after typing still comes with the URL from before, so the search is taken from its box.
    go(**{**st.query_params, "models": st.session_state.get(_SEARCH) or None, **parameters})


def _badge(state: str, text: str) -> Markup:
    return markup.badge(palette.VERDICTS[state if state in palette.VERDICTS else "inconclusive"], text)


def _state(model: ModelResult) -> str:
    return model.verdict if model.reached else "not reached"


def _show_verdict(sweep: Sweep, running: bool) -> None:
    look = palette.RUNNING if running else palette.VERDICTS[sweep.verdict]
    word = markup.tinted("span.badge.word", look.colour, f"{look.sign} {'running' if running else sweep.verdict}")
    counts = Counter(map(_state, _worst_first(sweep.models)))
    badges = (_badge(state, f"{state}: {count:,}") for state, count in counts.items())
    lines = (
        tag("div.row", word, tag("h1.heading", sweep.headline(is_running=running)), *badges),
        backends_row(sweep.baseline, sweep.candidate),
        *(tag("div.muted", note) for note in sweep.notes),
    )
    markup.show(markup.tinted("div.notice.verdict.stack", look.colour, *lines))


def _worst_first(models: Iterable[ModelResult]) -> list[ModelResult]:
    return sorted(models, key=lambda model: (not model.reached, WORST_FIRST.index(model.verdict)))


def _bug_row(number: str, bug: Bug) -> tuple[object, ...]:
    return markup.link(number, bug.place), len(bug.models), bug.kind, bug.cause, tag("span.text", bug.example)


def _show_models(sweep: Sweep, bug: Bug | None, site: Site, running: bool) -> None:
    text = st.query_params.get("models", "")
    with st.container(horizontal=True, vertical_alignment="center"):
        bound = fields.showing(_SEARCH, text, lambda _: _change(page=None))
        st.text_input("Search", placeholder="Search models", label_visibility="collapsed", live=True, **bound)
        if bug:
            st.button("Show all bugs and models", on_click=go, kwargs={"sweep": st.query_params["sweep"]})
    wanted = set(bug.models) if bug else {model.name for model in sweep.models}
    models = _worst_first(each for each in sweep.models if each.name in wanted and text.lower() in each.name.lower())
    if not models:
        markup.show(markup.notice("No model matches.", "Clear the search."))
        return
    place, pages = st.container(), -(-len(models) // _MODELS_ON_A_PAGE)
    page = {str(number): number for number in range(1, pages + 1)}.get(st.query_params.get("page", ""), 1)
    if pages > 1:
        st.pagination(pages, **fields.showing("page of models", page, lambda number: _change(page=str(number))))
    shown = models[(page - 1) * _MODELS_ON_A_PAGE :][:_MODELS_ON_A_PAGE]
    findings = first_findings(bug, sweep.models) if bug else {}
    numbers = {_reference(model, site): str(findings[model.name] + 1) for model in shown if model.name in findings}
    with place:
        rows = (_model_row(model, site, running) for model in shown)
        table = markup.table("Its models" if bug else "Models", ("Model", "Verdict", "Summary"), rows)
        components.links("models", table, lambda run: _change(run=run, finding=numbers.get(run)))


def _reference(model: ModelResult, site: Site) -> str | None:
    return model.run and site.reference(Path(model.run))


def _model_row(model: ModelResult, site: Site, running: bool) -> tuple[object, ...]:
    name, run = printable(model.name), _reference(model, site)
    summary = "Waiting, or being compared." if running and not model.reached else model.summary
    link = markup.link(run, name) if run else markup.name(name)
    return link, _badge(_state(model), _state(model)), tag("span.text", printable(summary))
