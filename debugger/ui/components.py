"""The three widgets that Streamlit lacks. Their scripts are in static/."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st
from markupsafe import Markup

from ..graph.node import NodeId
from .navigation import open_node

STATIC = Path(__file__).parent / "static"

Handler = Callable[[Any], None]


@functools.cache
def _component(name: str) -> Callable[..., Any]:
    script = (STATIC / f"{name}.js").read_text(encoding="utf-8")
    return st.components.v2.component(f"onnx_debugger_{name}", js=script, isolate_styles=False)


def _mount(name: str, key: str, data: dict[str, Any], **handlers: Handler | None) -> None:
    def deliver(event: str) -> None:
        handler, value = handlers[event], st.session_state[key].get(event)
        if handler and value is not None:
            handler(value)

    callbacks = {f"on_{event}_change": functools.partial(deliver, event) for event in handlers}
    _component(name)(key=key, data=data, **callbacks)


def graph(key: str, scene: dict[str, Any], on_pick: Handler) -> None:
    _mount("graph", key, scene, pick=on_pick)


def links(key: str, markup: Markup, on_pick: Handler) -> None:
    """Show markup, and report the value of a button in it that is clicked."""
    _mount("links", key, {"markup": str(markup)}, pick=on_pick)


def node_links(key: str, markup: Markup, on_open: Callable[[NodeId], None] = open_node) -> None:
    """Show markup in which each `node_link` opens its node."""

    def pick(value: str) -> None:
        *scope, name = json.loads(value)
        on_open(NodeId(tuple(scope), name))

    links(key, markup, pick)


def preload_plotly() -> None:
    _mount("plot", "preload", {})


def plot(
    key: str,
    figure: str,
    *,
    label: str,
    height: str,
    cursor: float | None = None,
    lazy: bool = False,
    on_pick: Handler | None = None,
    on_zoom: Handler | None = None,
) -> None:
    """Show a figure given as JSON. `cursor` marks a place on its x axis; `height` is in CSS.

    A lazy figure is drawn only once it is in view.
    """
    data = {"figure": figure, "label": label, "height": height, "cursor": cursor, "lazy": lazy}
    _mount("plot", key, data | {"picks": bool(on_pick), "zooms": bool(on_zoom)}, pick=on_pick, zoom=on_zoom)
