"""The URL says what is shown, so every view can be reloaded and linked to."""

from collections.abc import Collection

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from ..errors import DebuggerError
from ..graph.node import NodeId


def go(**parameters: str | None) -> None:
    """Leave for another page; with no parameters, for the home page."""
    if parameters.keys() & {"model", "report", "fix"}:
        _edits().clear()
    _show(parameters)


def edit(name: str, value: str | None) -> None:
    """Change one parameter of a page that has fields, or remove it. `apply_edits` puts that into the URL."""
    _edits()[name] = value


def apply_edits() -> None:
    """A click right after an edit still comes with the URL from before it, so edits are applied until Back."""
    if (context := get_script_run_ctx()) and context.is_history_navigation:
        _edits().clear()
    if any(st.query_params.get(name) != value for name, value in _edits().items()):
        _show({**st.query_params, **_edits()})


def _edits() -> dict[str, str | None]:
    edits: dict[str, str | None] = st.session_state.setdefault("edits", {})
    return edits


def _show(parameters: dict[str, str | None]) -> None:
    st.query_params.from_dict({name: value for name, value in parameters.items() if value is not None})


def open_node(node: NodeId | None, **others: str | None) -> None:
    """`others` are more parameters to set or remove, in the same step of the browser's history.

    `twin`, the open node of a second model, belonged to the node before.
    """
    place = {"node": node.name if node else None, "scope": "/".join(node.scope) if node and node.scope else None}
    _show({**st.query_params, **place, "twin": None, **others})


def finding_in_url(count: int) -> int:
    """Return the index of the finding that a page is about, of so many."""
    number = st.query_params.get("finding", "1")
    if (index := {str(index + 1): index for index in range(count)}.get(number)) is None:
        raise DebuggerError(f"The run has no finding {number}. Open the run, and choose one there.")
    return index


def node_in_url(nodes: Collection[NodeId]) -> NodeId | None:
    """A name with no scope means the main graph's node, or else the first in a body."""
    name, scope = st.query_params.get("node"), st.query_params.get("scope", "")
    namesakes = (node for node in nodes if node.name == name and scope in ("", "/".join(node.scope)))
    return min(namesakes, key=lambda node: bool(node.scope), default=None)
