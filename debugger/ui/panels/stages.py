"""How far a job has come."""

import time
from collections.abc import Callable

import streamlit as st

from .. import markup
from ..jobs import Job
from ..markup import tag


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
