"""The original's values of one tensor or weight, against the range that the copy has for them."""

import numpy as np
import streamlit as st

from ...store.results import Cost
from ...text import counted
from .. import components, markup
from ..figures.spread import spread_figure
from ..markup import tag
from ..ranges import Range
from ..tensors.spread import Spread, edges_for, spread_of


def _caption(spread: Spread, held: Range, size: int) -> str:
    if held.limits is None:
        return "The range is not drawn, since its scale in the copy is not known."
    (low, high), beyond = held.limits, int(spread.beyond.sum())
    values = f"{beyond:,} of {counted(size, 'value')}"
    if held.smallest:
        outside = f"Overflow in {values}." if beyond else "No value overflows."
        tiny = f" Too small to keep all digits: {spread.tiny:,}." * bool(spread.tiny)
        return f"{held.dtype} holds magnitudes from {held.smallest:.2g} to {high:.5g}. {outside}{tiny}"
    if held.scales > 1:
        ends = f"Together they hold {low:.4g} to {high:.4g}, in steps of up to {held.step:.3g}"
        return f"Each of {held.scales:,} channels or blocks has a range of its own. {ends}."
    outside = f"Clipping in {values}." if beyond else "No value is clipped."
    zeros = f" Rounded to 0: {spread.zeros:,}." * bool(spread.zeros)
    return f"{held.dtype} holds {low:.4g} to {high:.4g}, in steps of {held.step:.3g}. {outside}{zeros}"


@st.cache_resource(max_entries=16, show_spinner=False)
def _drawn(version: str, _values: np.ndarray, _held: Range, _cost: Cost | None) -> tuple[str, str]:
    edges = edges_for(_values, _held)
    spread, of_channels = spread_of(_values, _held, edges), None
    if _cost and _cost.channels:
        of_channels = spread_of(_values.take(_cost.channels, _cost.axis), _held, edges)
    return spread_figure(spread, _held, of_channels), _caption(spread, _held, _values.size)


def show(key: str, version: str, name: str, values: np.ndarray, held: Range, cost: Cost | None = None) -> None:
    """`version` tells these values from all others. `cost` is the ranking's, if it lists them."""
    figure, caption = _drawn(f"{version} {name} {held} {cost}", values, held, cost)
    with st.container(gap=None):
        title = tag("h3.subheading", "The original's ", markup.name(name), f" against {held.dtype}")
        markup.show(tag("div.range", title, tag("div.muted", caption)))
        components.plot(key, figure, label=f"Histogram against {held.dtype}", height="190px", lazy=True)
