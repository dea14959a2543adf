"""Every node in a table, to search, filter and open. It follows the open node."""

import math

import streamlit as st
from markupsafe import Markup

from .. import components, markup, palette
from ..formats import type_text
from ..markup import tag
from ..navigation import open_node
from ..outline import Outline

_ROWS_ON_A_PAGE = 50


@st.cache_resource(max_entries=4, show_spinner=False)
def _index(version: str, _outline: Outline) -> list[tuple[str, str]]:
    """Return what each node is searched by, and what it is filtered by."""
    return [
        (
            "\n".join([node.name, node.op_type, *node.inputs, *(output.name for output in node.outputs)]).lower(),
            _outline.statuses.get(node.name, "constant") if _outline.statuses else node.op_type,
        )
        for node in _outline.nodes
    ]


def _row(outline: Outline, position: int, current: bool) -> Markup:
    node = outline.nodes[position]
    last: object = ", ".join(
        type_text(output.dtype, output.shape) + (" (observed)" if getattr(output, "observed", False) else "")
        for output in node.outputs
    )
    if outline.statuses:
        status = outline.statuses.get(node.name)
        last = markup.badge(palette.STATUSES[status], status) if status else tag("span.muted", "constant")
    name = tag("button.name", tag("bdi", node.name), value=node.name, title=node.name)
    cells = (tag("span.muted", position + 1), node.op_type, name, last)
    return tag("tr.current" if current else "tr", *(tag("td", cell) for cell in cells))


def show(outline: Outline, node: str | None, height: int) -> None:
    index = _index(outline.version, outline)
    facet = "Status" if outline.statuses else "Operator"
    search, choice = st.columns([3, 2])
    text = search.text_input("Search", placeholder="Search nodes and tensors", label_visibility="collapsed", live=True)
    kinds = choice.multiselect(
        facet, sorted({kind for _, kind in index}), placeholder=facet, label_visibility="collapsed"
    )
    wanted = text.lower()
    found = [place for place, (words, kind) in enumerate(index) if wanted in words and (not kinds or kind in kinds)]
    if not found:
        markup.show(markup.notice("No node matches.", "Clear the search or the filter."))
        return
    table = st.container()
    current = outline.positions.get(node or "", -1)
    page = found.index(current) // _ROWS_ON_A_PAGE + 1 if current in found else 1
    if (pages := math.ceil(len(found) / _ROWS_ON_A_PAGE)) > 1:
        page = st.pagination(pages, default=page, max_visible_pages=5, key=f"page {node} {text} {kinds}")
    header = tag(
        "tr", *(tag("th", title) for title in ("#", "Operator", "Node", facet if outline.statuses else "Outputs"))
    )
    rows = (_row(outline, place, place == current) for place in found[(page - 1) * _ROWS_ON_A_PAGE :][:_ROWS_ON_A_PAGE])
    with table:
        scroller = tag("div.nodes", tag("table.facts", header, *rows), style=f"max-height: {height}px")
        components.links("nodes", scroller, open_node)
