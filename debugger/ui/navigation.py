"""The URL says what is shown, so every view can be reloaded and linked to."""

import streamlit as st


def go(**parameters: str | None) -> None:
    """Leave for another page; with no parameters, for the home page."""
    st.query_params.from_dict({name: value for name, value in parameters.items() if value is not None})


def open_node(name: str) -> None:
    st.query_params["node"] = name
