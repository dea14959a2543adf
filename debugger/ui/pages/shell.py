"""What is around every page, and which page a URL means."""

import streamlit as st

from ...errors import DebuggerError
from .. import arrivals, jobs, markup, palette
from ..components import STATIC
from ..navigation import apply_edits, go
from ..site import Site
from . import bisect, bundle, fix, home, model, progress, report, run, sweep

NO_LOGIN = (
    "There is no login: anyone who reaches this address can upload models, and open and delete every run. "
    "Paths on the server, and backends that run or install code, are turned off."
)


def show(site: Site) -> None:
    # Streamlit would fetch a named icon from the internet.
    icon = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 2'><path fill='#0b62a4' d='M0 0h2v1H1v1H0z'/>"
    st.set_page_config("ONNX Debugger", f"{icon}<path fill='#d55e00' d='M1 1h1v1H1z'/></svg>", layout="wide")
    st.html(STATIC / "page.css")
    masthead = st.container(key="masthead", horizontal=True, vertical_alignment="center")
    masthead.button("ONNX Debugger", key="home", type="tertiary", icon=":material/home:", on_click=go)
    if not site.local:
        markup.show(markup.notice("This app listens beyond this machine.", NO_LOGIN, palette.ORANGE))
    try:
        _open_target(site)
        if reference := st.query_params.get("run"):
            folder = site.locate(reference)
            sweep.offer_return(masthead)
            job = jobs.find(folder)
            if job and job.state != "finished":
                progress.show(job)
            else:
                if job:
                    with masthead:
                        progress.offer_return(job)
                run.show(folder, site, masthead)
        elif reference := st.query_params.get("report"):
            apply_edits()
            report.show(site.locate(reference), site)
        elif reference := st.query_params.get("fix"):
            apply_edits()
            fix.show(site.locate(reference), site)
        elif reference := st.query_params.get("bisect"):
            bisect.show(site.locate(reference), site)
        elif reference := st.query_params.get("bundle"):
            bundle.show(site.locate(reference))
        elif reference := st.query_params.get("sweep"):
            sweep.show(site.locate(reference), site)
        elif reference := st.query_params.get("model"):
            apply_edits()
            model.show(site.locate(reference), site, masthead)
        else:
            home.show(site)
    except DebuggerError as error:
        markup.show_error("This cannot be opened.", error)
        st.button("Choose another model", on_click=go)


def _open_target(site: Site) -> None:
    """Start a visit at the model or run that the command line named."""
    is_first = "arrived" not in st.session_state
    st.session_state["arrived"] = True
    if site.target and is_first and not st.query_params:
        go(**arrivals.place_of(arrivals.unzipped(site.target, site), site))


def show_fault(error: Exception) -> bool:
    """Stand in for Streamlit's traceback, which still goes to the terminal."""
    text = f"{type(error).__name__}. This says nothing about the model. The app's terminal has the details to report."
    markup.show_error("The debugger itself failed.", text)
    return True
