"""Every node in a table, to search, filter and open. It follows the open node."""

import itertools
import math
from collections.abc import Iterator, Sequence

import streamlit as st
from markupsafe import Markup

from ...graph.node import NodeId
from ...store.summary import place_in_words
from ...text import listed
from .. import components, markup, palette
from ..formats import type_text
from ..ids import id_of
from ..markup import tag
from ..outline import Outline

_ROWS_ON_A_PAGE = 50
_LONGEST_TYPES = 80


@st.cache_resource(max_entries=4, show_spinner=False)
def _index(version: str, _outline: Outline) -> list[tuple[str, str]]:
    """Return what each node is searched by, and what it is filtered by."""
    return [
        (
            "\n".join(
                [node.name, node.op_type, *node.scope, *node.inputs, *(each.name for each in node.outputs)]
            ).lower(),
            _outline.statuses.get(id_of(node), "constant") if _outline.statuses else node.op_type,
        )
        for node in _outline.nodes
    ]


def _row(outline: Outline, position: int, current: bool) -> Markup:
    node = outline.nodes[position]
    types = [type_text(each.dtype, each.shape) + " (observed)" * getattr(each, "observed", 0) for each in node.outputs]
    last: object = listed(types, 1 if sum(map(len, types)) > _LONGEST_TYPES else len(types))
    if outline.statuses:
        status = outline.statuses.get(id_of(node))
        last = markup.badge(palette.STATUSES[status], status) if status else tag("span.muted", "constant")
    name = markup.node_link(id_of(node), tag("bdi", node.name), title=node.name)
    cells = (tag("span.muted", position + 1), node.op_type, name, last)
    return tag("tr" + ".current" * current + ".inner" * bool(node.scope), *(tag("td", cell) for cell in cells))


def _rows(outline: Outline, positions: Sequence[int], current: int | None) -> Iterator[Markup]:
    """Yield the nodes' rows, with a title wherever another body starts."""
    stretches = itertools.groupby(positions, key=lambda position: outline.nodes[position].scope)
    for number, (scope, stretch) in enumerate(stretches):
        if scope or number:
            title = place_in_words(scope).strip() or "in the main graph"
            yield tag("tr.scope", tag("th", title, colspan="4", scope="rowgroup"))
        yield from (_row(outline, position, position == current) for position in stretch)


def show(outline: Outline, node: NodeId | None, height: int) -> None:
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
    current = outline.positions[node] if node else -1
    page = found.index(current) // _ROWS_ON_A_PAGE + 1 if current in found else 1
    if (pages := math.ceil(len(found) / _ROWS_ON_A_PAGE)) > 1:
        page = st.pagination(pages, default=page, max_visible_pages=5, key=f"page {node} {text} {kinds}")
    header = tag(
        "tr", *(tag("th", title) for title in ("#", "Operator", "Node", facet if outline.statuses else "Outputs"))
    )
    rows = _rows(outline, found[(page - 1) * _ROWS_ON_A_PAGE :][:_ROWS_ON_A_PAGE], current)
    with table:
        scroller = tag("div.nodes", tag("table.facts", header, *rows), style=f"max-height: {height}px")
        components.node_links("nodes", scroller)
