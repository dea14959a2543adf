"""A comparison that is running, was cancelled, or failed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import streamlit as st

from ...options import Options
from .. import components, jobs, markup
from ..command_line import command_line
from ..markup import tag
from ..navigation import go
from ..panels import stages
from ..panels.verdict import imitation_badge
from ..site import Site


def start(models: Sequence[Path], options: Options, setup: Mapping[str, str], site: Site) -> None:
    """Start a comparison, and leave for its page. Only a click may lead here, never a URL: a spec can run code."""
    job = jobs.start(models, options, site.new_run(models[0]), setup)
    go(run=site.reference(job.out))
    st.rerun()


def show(job: jobs.RunJob) -> None:
    baseline, candidate = job.options.baseline, job.options.candidate or ""
    with st.container(key="narrow"):
        markup.show(
            tag("h1.title", job.title),
            tag(
                "div.muted",
                markup.name(candidate),
                " against ",
                markup.name(baseline),
                " ",
                imitation_badge(baseline + candidate),
            ),
        )
        if job.state == "running":
            stages.follow(job)
            st.button("Cancel", on_click=job.cancel)
        else:
            if job.state == "cancelled":
                markup.show(markup.notice("The run was cancelled.", "Its workers have ended, and nothing was kept."))
            else:
                markup.show_error("The run gave no verdict.", job.error)
            offer_return(job)
        markup.show(tag("div.muted", "The same from a terminal:"))
        st.code(command_line(job.models, job.options), language=None, wrap_lines=True)
        components.preload_plotly()


def offer_return(job: jobs.RunJob) -> None:
    st.button("Back to the model", on_click=go, kwargs=dict(job.setup))
