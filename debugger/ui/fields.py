"""Widgets whose values live in the URL, so that they survive a reload and follow Back."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from ..errors import DebuggerError
from . import markup
from .markup import tag
from .navigation import edit


def showing(key: str, value: object, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Return the arguments that make a widget show a value, and report the one that the user gives it."""
    # Setting it needlessly would wipe what the user is typing.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": lambda: on_change(st.session_state[key])}


def checkbox(label: str, parameter: str) -> bool:
    ticked = parameter in st.query_params
    return st.checkbox(label, **showing(f"field {parameter}", ticked, lambda on: edit(parameter, "1" if on else None)))


def text(parameter: str, label: str, placeholder: str, caption: object = None) -> None:
    """Numbers are typed here too: Streamlit's number box keeps its old value in silence if it dislikes the new one."""
    given = st.query_params.get(parameter, "")
    with st.container(width=150, gap="xxsmall"):
        # The widget's own label is Markdown, even when it is hidden.
        markup.show(tag("span.muted", caption or label))
        bound = showing(f"field {parameter}", given, lambda typed: edit(parameter, typed.strip() or None))
        st.text_input(label, placeholder=placeholder, label_visibility="collapsed", **bound)


def whole_number(text: str | None, what: str, least: int = 0) -> int | None:
    if not text:
        return None
    if not (text.isdecimal() and len(text) < 20 and int(text) >= least):
        raise DebuggerError(f"{what} cannot be '{text}'. Give a whole number, {least} or more.")
    return int(text)
