"""How far a job has come."""

import time
from collections.abc import Callable

import streamlit as st

from .. import markup
from ..job import Job
from ..markup import tag


def show_unfinished(job: Job, subject: str, kept: str) -> None:
    """Show a job that is running, was cancelled, or failed. `kept` says what is left after a cancel."""
    if job.state == "running":
        with st.container(border=True):
            with st.container(horizontal=True, vertical_alignment="center"):
                markup.show(tag("h2.heading", f"{subject} is running"), tag("div.muted", "It goes on if you leave."))
                st.button("Cancel", on_click=job.cancel)
            follow(job)
    elif job.state == "cancelled":
        markup.show(markup.notice(f"{subject} was cancelled.", f"Its workers have ended. {kept}"))
    elif job.state == "failed":
        markup.show_error(f"{subject} gave no result.", job.error)


@st.fragment(run_every=0.4)
def follow(job: Job, on_finish: Callable[[], None] | None = None) -> None:
    """Show the stages as they pass, and draw the page again when the job ends."""
    if job.state != "running":
        if on_finish and job.state == "finished":
            on_finish()
        st.rerun()
    *earlier, (stage, (done, total)) = (job.stages or {"Starting": (0, 0)}).items()
    steps = f"{done:,} of {total:,}, " if total else f"step {done:,}, " if done else ""
    markup.show(
        *(tag("div.muted", f"✔ {name}") for name, _ in earlier),
        tag(
            "div.row", tag("strong", stage), tag("span.muted", f"{steps}{time.monotonic() - job.started:.0f} s in all")
        ),
        tag("progress", **({"value": str(done), "max": str(total)} if total else {})),
    )
