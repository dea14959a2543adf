"""Every node in a table, to search, filter and open."""

import pandas as pd
import streamlit as st

from .. import markup, palette
from ..navigation import open_node
from ..outline import Outline
from ..wording import type_text


@st.cache_resource(max_entries=4, show_spinner=False)
def _rows(version: str, _outline: Outline) -> pd.DataFrame:
    def status(name: str) -> str:
        known = _outline.statuses.get(name)
        return f"{palette.STATUSES[known].sign} {known}" if known else "constant"

    rows = [
        {
            "#": position,
            **({"Status": status(node.name)} if _outline.statuses else {}),
            "Operator": node.op_type,
            "Node": node.name,
            "Outputs": ", ".join(
                type_text(output.dtype, output.shape) + (" (observed)" if getattr(output, "observed", False) else "")
                for output in node.outputs
            ),
            "searched": "\n".join([node.name, node.op_type, *(output.name for output in node.outputs)]).lower(),
        }
        for position, node in enumerate(_outline.nodes, start=1)
    ]
    return pd.DataFrame(rows)


def show(outline: Outline, height: int) -> None:
    rows = _rows(outline.version, outline)
    if rows.empty:
        markup.show(markup.notice("The model has no nodes."))
        return
    column = "Status" if outline.statuses else "Operator"
    search, choice = st.columns([3, 2])
    text = search.text_input("Search", placeholder="Search nodes and tensors", label_visibility="collapsed", live=True)
    kinds = choice.multiselect(column, sorted(rows[column].unique()), placeholder=column, label_visibility="collapsed")
    if text:
        rows = rows[rows["searched"].str.contains(text.lower(), regex=False)]
    if kinds:
        rows = rows[rows[column].isin(kinds)]
    if rows.empty:
        markup.show(markup.notice("No node matches.", "Clear the search or the filter."))
        return

    def pick() -> None:
        for row, _ in st.session_state["nodes"]["selection"]["cells"]:
            open_node(rows["Node"].iloc[row])
        # Otherwise a second click on the same cell, after a visit elsewhere, would not count.
        st.session_state["nodes"] = {"selection": {"cells": []}}

    st.dataframe(
        rows.drop(columns="searched"),
        key="nodes",
        hide_index=True,
        height=min(height, 30 * len(rows) + 38),
        row_height=30,
        column_config={"#": st.column_config.NumberColumn(width=48, pinned=True)},
        on_select=pick,
        selection_mode="single-cell",
    )
