"""The heatmaps of one slice of a pair, and the controls that choose the slice."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from ...text import format_shape
from .. import components, markup
from ..figures.bars import channels_figure
from ..figures.heatmaps import colour_keys, heatmaps_figure
from ..markup import tag
from ..tensors.pairs import Index, Pair
from ..tensors.planes import Plane, Slice, first_slice, plane_of, span
from .shown import Shown


@dataclass
class _Choice:
    """What the user has chosen of the tensor that is open."""

    place: str
    where: Slice
    zoom: dict[str, Any]

    def move(self, **changes: Any) -> None:
        self.where = replace(self.where, **changes)

    def zoom_to(self, ends: dict[str, Any]) -> None:
        self.zoom = ends

    def jump(self, **changes: Any) -> None:
        """Move and zoom out, since the old window may hold nothing of interest."""
        self.move(**changes)
        self.zoom = {}


def _choice(shown: Shown) -> _Choice:
    choice = st.session_state.get("slice")
    if choice is None or choice.place != shown.place:
        choice = st.session_state["slice"] = _Choice(shown.place, first_slice(shown.pair, shown.start), {})
    return choice


def _pick_axes(choice: _Choice, shape: Index) -> None:
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(axes) < 2:
        return
    pairs: list[tuple[int | None, int]] = [(rows, columns) for rows in axes for columns in axes if rows != columns]
    key = f"axes {choice.place}"
    st.session_state[key] = (choice.where.row_axis, choice.where.column_axis)
    st.selectbox(
        "Axes of the heatmaps",
        pairs,
        format_func=lambda both: f"Axis {both[0]} down, {both[1]} across",
        key=key,
        width=200,
        label_visibility="collapsed",
        on_change=lambda: choice.jump(row_axis=st.session_state[key][0], column_axis=st.session_state[key][1]),
    )


@st.cache_resource(max_entries=8, show_spinner=False)
def _channels(key: str, axis: int, _shown: Shown) -> tuple[str, int]:
    worst = _shown.pair.worst_along(axis)
    return channels_figure(worst, calm=_shown.calm), int(np.count_nonzero(worst))


def _pick_index(choice: _Choice, shown: Shown, axis: int) -> None:
    pair = shown.pair
    key, size, at = f"index {axis} {choice.place}", pair.shape[axis], choice.where.at
    st.session_state[key] = at[axis]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.number_input(
            f"Index on axis {axis}",
            0,
            size - 1,
            key=key,
            width=140,
            on_change=lambda: choice.move(at=(*at[:axis], st.session_state[key], *at[axis + 1 :])),
        )
        if pair.worst:
            figure, differing = _channels(shown.key, axis, shown)
            label = f"Largest difference at each index: {differing:,} of {size:,} differ. Click a bar to see it."
            with st.container(gap=None):
                markup.show(tag("span.muted", label))
                components.plot(
                    f"channels{axis}",
                    figure,
                    label=f"Largest difference along axis {axis}",
                    height="62px",
                    cursor=at[axis],
                    lazy=True,
                    on_pick=lambda position: choice.jump(at=pair.worst_within(axis, position)),
                )


def caption(pair: Pair, where: Slice, plane: Plane, *, ringed: bool = False, is_zoomed: bool = False) -> Markup:
    index = (":" if axis in (where.row_axis, where.column_axis) else str(at) for axis, at in enumerate(where.at))
    words = f"Slice [{', '.join(index)}] of {format_shape(pair.shape)}." if len(pair.shape) > 2 else ""
    if ringed:
        words += " The ring marks the worst element."
    if plane.block != (1, 1):
        words += f" Each cell shows the worst of {format_shape(plane.block)} elements."
    if plane.error.size > 1:
        words += " Double-click to zoom out." if is_zoomed else " Drag to zoom."
    keys = colour_keys(plane, with_error=bool(pair.error.size))
    swatches = (tag("span", markup.tinted("span.swatch", colour), kind) for kind, colour in keys.items())
    return tag("div.row.muted", *swatches, tag("span", words.strip()))


def show(shown: Shown, toolbar: DeltaGenerator) -> None:
    pair, worst = shown.pair, shown.worst
    choice = _choice(shown)
    with toolbar:
        _pick_axes(choice, pair.shape)
    where = choice.where
    height, width = where.extent(pair.shape)
    plane = plane_of(pair, where, (span(choice.zoom.get("y"), height), span(choice.zoom.get("x"), width)))
    ring = where.cell(worst) if worst and where.holds(worst) else None
    if ring and not all(at in indices for at, indices in zip(ring, plane.window, strict=True)):
        ring = None
    if worst and not ring:
        toolbar.button("Go to the worst element", type="tertiary", on_click=choice.jump, kwargs={"at": worst})
    if plane.error.size <= 50:  # The ring would cover the numbers.
        ring = None
    components.plot(
        "heatmaps",
        heatmaps_figure(
            plane, where, (*shown.sides, shown.measure if pair.error.size else None), ring, calm=shown.calm
        ),
        label=f"Heatmaps of {format_shape(pair.shape)}",
        height="140px" if height == 1 else "clamp(280px, 22vw, 440px)",
        on_zoom=choice.zoom_to,
    )
    markup.show(caption(pair, where, plane, ringed=ring is not None, is_zoomed=bool(choice.zoom)))
    with st.container():
        for axis, size in enumerate(pair.shape):
            if size > 1 and axis not in (where.row_axis, where.column_axis):
                _pick_index(choice, shown, axis)
