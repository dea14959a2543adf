"""Build a bug-report bundle for one finding of a run."""

import functools
import secrets
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from ...diagnosis.finding_kinds import is_of_conversion
from .. import fields, jobs, markup
from ..loading import load_run
from ..markup import tag
from ..navigation import finding_in_url, go
from ..panels import stages
from ..site import Site


def offer(index: int) -> None:
    """Show the button that leads here from the open run."""
    place = {"report": st.query_params["run"], "finding": str(index + 1)}
    st.button("Report it", icon=":material/bug_report:", on_click=go, kwargs=place)


def show(folder: Path, site: Site) -> None:
    result = load_run(folder).run.result
    index = finding_in_url(len(result.findings))
    number = str(index + 1)
    for backend in (result.baseline, result.candidate):
        site.check_spec(backend.spec)
    finding = result.findings[index]
    what, whose = "the smallest model that still fails", "exporter" if finding.submodules else "runtime"
    if is_converted := is_of_conversion(finding):
        what, whose = "the smallest part of both models that still differs", "converter"
    with st.container(key="narrow"):
        markup.show(
            tag("h1.title", f"Report finding {number} of {result.model}"),
            tag("div.text", finding.cause),
            tag(
                "div.muted",
                f"A bundle holds {what}, a script that shows the bug, and a report for the {whose}'s issue form. "
                "Building it runs ",
                Markup(" and ").join(map(markup.name, dict.fromkeys((result.candidate.spec, result.baseline.spec)))),
                " again.",
            ),
        )
        if not (is_converted or finding.submodules):
            anonymize = fields.checkbox("Anonymize: replace the names, weights and inputs", "anonymize")
        else:
            anonymize = False
            markup.show(markup.notice("This bundle cannot be anonymized.", "It has real names, weights and inputs."))
        builds = {anonymous: jobs.find_build(folder, index, anonymous) for anonymous in (False, True)}
        is_running = (asked := builds[anonymize]) is not None and asked.state == "running"
        with st.container(horizontal=True):
            if st.button("Build the bundle", type="primary", disabled=is_running):
                jobs.start_build(folder, index, anonymize, site.bundles / f"bug-{secrets.token_hex(3)}.zip")
                st.rerun()
            st.button("Back to the run", on_click=go, kwargs={"run": site.reference(folder), "finding": number})
        for anonymous, job in builds.items():
            if job and (job.state != "finished" or job.out.exists()):
                with st.container(border=job.state in ("running", "finished")):
                    _show_build(job, anonymous, site, is_asked=anonymous == anonymize)


def _show_build(job: jobs.WritingJob, anonymous: bool, site: Site, *, is_asked: bool) -> None:
    """Only the kind of bundle that the checkbox asks for opens by itself, lest the other pass for it."""
    bundle = "The anonymous bundle" if anonymous else "The bundle with real names, weights and inputs"
    open_bundle = functools.partial(go, bundle=site.reference(job.out))
    if job.state == "running":
        with st.container(horizontal=True, vertical_alignment="center"):
            markup.show(tag("h2.heading", f"{bundle} is being built"), tag("div.muted", "It goes on if you leave."))
            st.button("Cancel", key=f"cancel {anonymous}", on_click=job.cancel)
        stages.follow(job, open_bundle if is_asked else None)
    elif job.state == "finished":
        markup.show(tag("h2.heading", f"{bundle} is ready"))
        st.button("Open the bundle", key=f"open {anonymous}", on_click=open_bundle)
    elif job.state == "cancelled":
        markup.show(markup.notice(f"{bundle} was cancelled.", "Its workers have ended, and no bundle was written."))
    else:
        markup.show_error(f"{bundle} cannot be built.", job.error)
