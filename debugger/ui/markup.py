"""HTML in which every plain string stays text.

Streamlit reads most labels as Markdown, so whatever comes from a model, a runtime or a user is shown through here.
"""

import json
from collections.abc import Iterable, Sequence

import streamlit as st
from markupsafe import Markup, escape

from ..graph.node import NodeId
from ..text import without_flags
from . import palette
from .formats import shortened
from .palette import Look

_UNFOLDED = 120


def _prose(child: object) -> Markup:
    return child if isinstance(child, Markup) else escape(without_flags(str(child)))


def tag(element: str, *children: object, **attributes: str) -> Markup:
    """Return an element, given as `name.class.class`. Empty children are left out.

    Prose loses its command-line flags; a `name` and a runtime's `message` stay as they are.
    """
    kind, *classes = element.split(".")
    attributes |= {"class": " ".join(classes)} if classes else {}
    opening = Markup().join(Markup(' {}="{}"').format(*attribute) for attribute in attributes.items())
    shown = escape if {"name", "message"} & {*classes} else _prose
    content = Markup().join(shown(child) for child in children if child is not None)
    return Markup("<{0}{1}>{2}</{0}>").format(kind, opening, content)


def tinted(element: str, colour: str, *children: object, **attributes: str) -> Markup:
    return tag(element, *children, style=f"--tone: {colour}", **attributes)


def name(text: str) -> Markup:
    return tag("span.name", text)


def folded(text: str, summary: str | None = None) -> Markup:
    """Return a value from a model. If it is long or has a summary, a click unfolds the whole of it."""
    if summary is None and len(text) <= _UNFOLDED:
        return escape(text)
    return tag("details", tag("summary", escape(summary or shortened(text, _UNFOLDED // 2))), tag("div.message", text))


def link(value: str, text: str, **attributes: str) -> Markup:
    """Return a button whose value `components.links` reports."""
    return tag("button.name", text, value=value, **attributes)


def node_link(node: NodeId, text: str | None = None, **attributes: str) -> Markup:
    """Return a button that opens the node, if `components.node_links` shows it."""
    return link(json.dumps([*node.scope, node.name]), text or node.name, **attributes)


def badge(look: Look, text: str) -> Markup:
    return tinted("span.badge", look.colour, f"{look.sign} {text}", title=look.meaning)


def table(title: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> Markup:
    head = tag("tr", *(tag("th", cell) for cell in header)) if header else None
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div.table", tag("h3.subheading", title), tag("table.facts", head, *body))


def notice(title: str, text: object = None, colour: str = palette.GREY, role: str = "status") -> Markup:
    body = tag("div.text", text) if text else None
    return tinted("div.notice", colour, tag("strong", title), body, role=role)


def show(*parts: Markup | None) -> None:
    st.html(tag("div.stack", *parts))


def show_error(title: str, error: object) -> None:
    show(notice(title, str(error), palette.VERMILION, role="alert"))
