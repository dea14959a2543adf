"""Seek remedies for a run, and hand over the model that works."""

import functools
import math
from pathlib import Path

import streamlit as st

from ...errors import DebuggerError
from ...options import ACCEPTABLE_ERROR
from ...store.fixes import Fix
from ...store.follow_ups import load_fix
from ...store.results import Comparison
from ...store.run import Run
from .. import fields, jobs, markup, palette
from ..fixed_models import zipped
from ..loading import load_run
from ..markup import tag
from ..navigation import go
from ..panels import before_and_after, remedies, stages
from ..panels.verdict import backends_row
from ..site import Site


def offer(result: Comparison) -> None:
    """Show the button that leads here from the open run."""
    if result.findings or result.defects:
        st.button("Fix it", icon=":material/build:", on_click=go, kwargs={"fix": st.query_params["run"]})


def show_known(run: Run) -> None:
    """Say on the run's page what came of it."""
    if (job := jobs.find_fix(run.folder)) and job.state == "running":
        markup.show(markup.notice("Remedies are being tried.", "“Fix it” shows how far that is.", palette.BLUE))
    elif fix := _latest(run):
        markup.show(remedies.headline(fix, "“Fix it” has the details."))


def _latest(run: Run) -> Fix | None:
    job = jobs.find_fix(run.folder)
    return load_fix(run) or (job.result if job else None)


def show(folder: Path, site: Site) -> None:
    run = load_run(folder).run
    result, job, fix = run.result, jobs.find_fix(folder), _latest(run)
    is_running = job is not None and job.state == "running"
    with st.container(key="narrow"):
        last = "Last, it installs and tries other releases." if site.local else "It installs no other release here."
        markup.show(
            tag("h1.title", f"Fix {result.other_model or result.model}"),
            tag("div.text", result.summary),
            tag(
                "div.muted",
                f"This tries settings, equivalent nodes, a higher precision, and a fallback for the culprit. {last} "
                "A remedy counts only if the whole model is then right. Your files stay as they are.",
            ),
            backends_row(result.baseline, result.candidate, has_copy=bool(result.other_model)),
        )
        _offer_start(run, site, fix, is_running=is_running)
        if job:
            stages.show_unfinished(job, "The search for a remedy", "No new model was written.")
        if fix and not is_running:
            _show_result(fix, site.fixed_models(folder).of_result(fix), result, site)


def _offer_start(run: Run, site: Site, fix: Fix | None, *, is_running: bool) -> None:
    result, tolerance, obstacle = run.result, None, None
    has_tolerance = any(each.kind == "precision" for each in result.findings) or bool(fix and fix.widening)
    try:
        for backend in (result.baseline, result.candidate):
            site.check_spec(backend.spec)
        tolerance = _share(st.query_params.get("tolerance")) if has_tolerance else None
    except DebuggerError as error:
        obstacle = error
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if has_tolerance:
            fields.text("tolerance", "Tolerance, in %", f"{100 * ACCEPTABLE_ERROR:g}")
        label, is_off = "Search again" if fix else "Find a remedy", is_running or bool(obstacle)
        # A click on a button that is still drawn as on comes together with the edit that turns it off.
        if st.button(label, key="start", type="secondary" if fix else "primary", disabled=is_off) and not is_off:
            jobs.start_fix(run.folder, site.fixed_models(run.folder), tolerance, installs=site.local)
            st.rerun()
        st.button("Back to the run", on_click=go, kwargs={"run": site.reference(run.folder)})
    if obstacle:
        markup.show_error("This cannot start.", obstacle)


def _share(percentage: str | None) -> float | None:
    if not percentage:
        return None
    try:
        share = float(percentage.removesuffix("%")) / 100
    except ValueError:
        share = math.nan
    if not 0 < share < 1:
        raise DebuggerError(f"The tolerance cannot be '{percentage}'. Give a percentage above 0 and below 100.")
    return share


def _show_result(fix: Fix, model: Path, result: Comparison, site: Site) -> None:
    markup.show(remedies.headline(fix))
    if model.is_dir():
        with st.container(horizontal=True, vertical_alignment="center"):
            name = f"{Path(result.other_model or result.model).stem}-fixed.zip"
            st.download_button(
                "Download the model", functools.partial(zipped, model), name, "application/zip", type="primary"
            )
            place = (" They also lie in ", markup.name(str(model)), ".") if site.local else ()
            markup.show(tag("div.muted", "It holds model.onnx, run.py to run it with, and report.md.", *place))
    elif fix.cured:
        markup.show(tag("div.muted", "The app does not hold this model's folder. Search again to download one."))
    remedies.show(fix)
    if model.is_dir():
        before_and_after.show(model)
    remedies.show_widening(fix)
    remedies.show_attempts(fix)
