"""Search the releases of a runtime for the one that broke a finding, and the one that fixed it."""

from pathlib import Path

import streamlit as st

from ...bisection.subject import planned_download, why_not_bisectable
from ...errors import DebuggerError
from ...store.bisections import Bisection
from ...store.follow_ups import load_bisection
from ...store.results import Comparison
from ...store.run import Run
from .. import jobs, markup, palette
from ..loading import load_run, run_stamp
from ..markup import tag
from ..navigation import finding_in_url, go
from ..panels import releases, stages
from ..panels.verdict import backends_row
from ..site import Site

_OFF = (
    "The search installs releases, which is turned off while the app listens beyond this machine. "
    "Run `onnx-debugger bisect` on the server."
)


def offer(result: Comparison, index: int) -> None:
    """Show the button that leads here from the open run."""
    if not why_not_bisectable(result, index):
        place = {"bisect": st.query_params["run"], "finding": str(index + 1)}
        st.button("Which release?", icon=":material/history:", on_click=go, kwargs=place)


def show_known(run: Run, index: int) -> None:
    """Say on the run's page what came of it."""
    if (job := jobs.find_bisection(run.folder, index)) and job.state == "running":
        markup.show(markup.notice("Releases are being tried.", "“Which release?” shows how far that is.", palette.BLUE))
    elif bisection := _latest(run, index):
        markup.show(releases.headline(bisection, "“Which release?” has the details."))


def _latest(run: Run, index: int) -> Bisection | None:
    job = jobs.find_bisection(run.folder, index)
    return load_bisection(run, index) or (job.result if job else None)


def show(folder: Path, site: Site) -> None:
    run = load_run(folder).run
    result, index = run.result, finding_in_url(len(run.result.findings))
    job, bisection = jobs.find_bisection(folder, index), _latest(run, index)
    is_running = job is not None and job.state == "running"
    with st.container(key="narrow"):
        markup.show(
            tag("h1.title", f"Which release has finding {index + 1} of {result.model}?"),
            tag("div.text", result.findings[index].cause),
            tag(
                "div.muted",
                "This shrinks the finding once, and tries it on other releases from the index that pip is set to. "
                "It names the release that broke it and the one that fixed it, and checks them on the whole model.",
            ),
            backends_row(result.baseline, result.candidate, has_copy=bool(result.other_model)),
        )
        if bisection and not is_running:
            releases.show(bisection)
        plan, buttons = st.container(), st.container(horizontal=True)
        start = buttons.empty()
        buttons.button(
            "Back to the run", on_click=go, kwargs={"run": site.reference(folder), "finding": f"{index + 1}"}
        )
        if job:
            stages.show_unfinished(job, "The search", "The releases that it has installed are kept for the next one.")
        if is_running:
            return
        # The index takes seconds to answer, so the rest of the page comes first.
        with plan:
            can_start = _show_plan(run, index, site, job.started if job else None)
        label = "Search again" if bisection else "Search the releases"
        if can_start and start.button(label, key="start", type="secondary" if bisection else "primary"):
            jobs.start_bisection(folder, index)
            st.rerun()


def _show_plan(run: Run, index: int, site: Site, last_search: float | None) -> bool:
    """Say what a search would download, or why there can be none. Return whether there can."""
    try:
        if obstacle := why_not_bisectable(run.result, index) if site.local else _OFF:
            raise DebuggerError(obstacle)
        with st.spinner("Asking the index which releases there are"):
            markup.show(
                markup.notice("Before a search starts", _plan(run_stamp(run.folder), index, last_search, run.result))
            )
    except DebuggerError as error:
        markup.show_error("This cannot start.", error)
        return False
    return True


@st.cache_resource(max_entries=16, ttl=600, show_spinner=False)
def _plan(version: str, index: int, last_search: float | None, _result: Comparison) -> str:
    """A search installs releases, so each calls for a new plan."""
    return planned_download(_result, index)
