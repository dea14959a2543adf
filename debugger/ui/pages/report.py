"""Build a bug-report bundle for one finding of a run."""

import secrets
from pathlib import Path

import streamlit as st

from ... import api
from ...errors import DebuggerError
from .. import markup
from ..loading import load_run
from ..markup import tag
from ..navigation import go
from ..site import Site


def offer(index: int) -> None:
    """Show the button that leads here from the open run."""
    place = {"report": st.query_params["run"], "finding": str(index + 1)}
    st.button("Report it", icon=":material/bug_report:", on_click=go, kwargs=place)


def show(folder: Path, site: Site) -> None:
    result, number = load_run(folder).run.result, st.query_params.get("finding", "1")
    index = {str(index + 1): index for index in range(len(result.findings))}.get(number)
    if index is None:
        raise DebuggerError(f"The run has no finding {number}. Open the run, and choose one there.")
    for backend in (result.baseline, result.candidate):
        site.check_spec(backend.spec)
    with st.container(key="narrow"):
        markup.show(
            tag("h1.title", f"Report finding {number} of {result.model}"),
            tag("div.text", result.findings[index].cause),
            tag(
                "div.muted",
                "A bundle holds the smallest model that still fails, a script that shows the bug, and a report for the "
                "runtime's issue form. Building it runs ",
                markup.name(result.candidate.spec),
                " and ",
                markup.name(result.baseline.spec),
                " again.",
            ),
        )
        anonymize = st.checkbox("Anonymize: replace the names, weights and inputs")
        with st.container(horizontal=True):
            build = st.button("Build the bundle", type="primary")
            # Any click stops the page's script at its next step, and the workers with it.
            back = {"run": site.reference(folder), "finding": number}
            st.button("Cancel" if build else "Back to the run", on_click=go, kwargs=back)
        if build:
            _build(folder, index, anonymize, site)


def _build(folder: Path, index: int, anonymize: bool, site: Site) -> None:
    output, status = site.runs / "bundles" / f"bug-{secrets.token_hex(3)}.zip", st.empty()

    def progress(stage: str, done: int, total: int) -> None:
        with status:
            steps = tag("span.muted", f"step {done:,}") if done else None
            markup.show(tag("div.row", tag("strong", stage), steps), tag("progress"))

    try:
        api.write_bundle(folder, output, finding=index, anonymize=anonymize, progress=progress)
    except DebuggerError as error:
        with status:
            markup.show_error("The bundle cannot be built.", error)
        return
    go(bundle=site.reference(output))
    st.rerun()
