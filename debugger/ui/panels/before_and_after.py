"""An output of the model before and after its remedies, each against the right values."""

from pathlib import Path

import numpy as np
import streamlit as st

from ...mending.folder import outputs_of
from ...tensors.elements import error_between, is_text
from ...text import format_shape, percent
from .. import components, markup
from ..figures.heatmaps import heatmaps_figure
from ..markup import tag
from ..tensors.pairs import Pair
from ..tensors.planes import first_slice, plane_of
from .slices import caption

_CLEAR_GAIN = 2
_HIDDEN = "These values were about as good before. The fault needs another sample or device, or does not reach them."

Pairs = dict[str, tuple[Pair, float]]
"""For "before", if the model ran then, and for "after": the values beside the right ones, and their error."""


@st.cache_resource(max_entries=2, show_spinner=False)
def _outputs(folder: Path) -> dict[str, Pairs]:
    """Return the outputs that can be drawn, the one that was furthest off first."""
    stored = {
        when: {name: each for name, each in values.items() if _can_be_drawn(each)}
        for when, values in outputs_of(folder).items()
    }
    outputs = {
        name: {
            when: (Pair.of(right, stored[when][name]), error_between(right, stored[when][name]))
            for when in ("before", "after")
            if name in stored[when]
        }
        for name, right in stored["right"].items()
        if name in stored["after"]
    }
    return dict(sorted(outputs.items(), key=lambda item: -max(error for _, error in item[1].values())))


def _can_be_drawn(value: object) -> bool:
    return isinstance(value, np.ndarray) and bool(value.size) and not is_text(value)


def show(folder: Path) -> None:
    if not (outputs := _outputs(folder)):
        return
    name = next(iter(outputs))
    with st.container(horizontal=True, vertical_alignment="center"):
        title = st.container()
        if len(outputs) > 1:
            name = st.selectbox(
                "Output", list(outputs), key=f"output {folder}", width=220, label_visibility="collapsed"
            )
    with title:
        markup.show(tag("h2.heading", "Before and after: ", markup.name(name)))
    pairs = outputs[name]
    first, _ = next(iter(pairs.values()))
    worst = first_slice(first, first.worst)
    # Both show the slice that was worst before, if they have the same shape.
    slices = {
        when: worst if pair.shape == first.shape else first_slice(pair, pair.worst) for when, (pair, _) in pairs.items()
    }
    planes = {when: plane_of(pair, slices[when]) for when, (pair, _) in pairs.items()}
    was_wrong = "before" in pairs and pairs["before"][1] > _CLEAR_GAIN * pairs["after"][1]
    if not was_wrong:
        markup.show(tag("div.muted", _HIDDEN if "before" in pairs else "Before, the model gave no values to draw."))
    for when, (pair, error) in pairs.items():
        where, other = slices[when], planes.get("before" if when == "after" else "after")
        is_calm = when == "after" or not was_wrong
        shapes = f", shape {format_shape(pair.right.shape)} for {format_shape(pair.left.shape)}"
        markup.show(tag("h3.subheading", f"{when.title()}: error {percent(error)}", shapes * bool(pair.unequal_axes)))
        components.plot(
            f"heatmaps {when}",
            heatmaps_figure(
                planes[when],
                where,
                ("Right values", when.title(), "Difference"),
                None,
                calm=is_calm,
                beside=other,
            ),
            label=f"Heatmaps {when}",
            height="140px" if where.extent(pair.shape)[0] == 1 else "clamp(200px, 19vw, 300px)",
        )
        markup.show(caption(pair, where, planes[when]))
