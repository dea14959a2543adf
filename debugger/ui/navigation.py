"""The URL says what is shown, so every view can be reloaded and linked to."""

from pathlib import Path

import streamlit as st

from ..bundle.archive import is_bundle
from ..store.run import is_run
from ..sweep.store import is_sweep


def page_of(path: Path) -> str:
    """Return the parameter that opens a path. A damaged zip goes to the page that can say what is wrong with it."""
    if is_run(path):
        return "run"
    if is_sweep(path):
        return "sweep"
    return "bundle" if path.suffix.lower() == ".zip" or is_bundle(path) else "model"


def go(**parameters: str | None) -> None:
    """Leave for another page; with no parameters, for the home page."""
    st.query_params.from_dict({name: value for name, value in parameters.items() if value is not None})


def open_node(name: str) -> None:
    st.query_params["node"] = name
