"""A comparison that is running, was cancelled, or failed."""

import time

import streamlit as st

from ...options import path_of
from .. import components, markup
from ..command_line import command_line
from ..jobs import Job
from ..markup import tag
from ..navigation import go
from ..panels.verdict import imitation_badge
from ..site import Site


def show(job: Job, site: Site) -> None:
    baseline, candidate = job.options.baseline, job.options.candidate or ""
    with st.container(key="narrow"):
        markup.show(
            tag("h1.title", job.model.name),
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
            _follow(job)
            st.button("Cancel", on_click=job.cancel)
        else:
            if job.state == "cancelled":
                markup.show(markup.notice("The run was cancelled.", "Its workers have ended, and nothing was kept."))
            else:
                markup.show_error("The run gave no verdict.", job.error)
            inputs = site.reference(path) if (path := path_of(job.options.inputs)) else None
            st.button("Back to the model", on_click=go, kwargs={"model": site.reference(job.model), "inputs": inputs})
        markup.show(tag("div.muted", "The same from a terminal:"))
        st.code(command_line(job.model, job.options), language=None, wrap_lines=True)
        components.preload_plotly()


@st.fragment(run_every=0.4)
def _follow(job: Job) -> None:
    if job.state != "running":
        st.rerun()
    *earlier, (stage, (done, total)) = (job.stages or {"Starting": (0, 0)}).items()
    steps = f"{done:,} of {total:,}, " if total else ""
    markup.show(
        *(tag("div.muted", f"✔ {name}") for name, _ in earlier),
        tag(
            "div.row", tag("strong", stage), tag("span.muted", f"{steps}{time.monotonic() - job.started:.0f} s in all")
        ),
        tag("progress", **({"value": str(done), "max": str(total)} if total else {})),
    )
