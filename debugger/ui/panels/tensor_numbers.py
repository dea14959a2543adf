"""The statistics of a pair, its largest differences and their histogram."""

import numpy as np
import streamlit as st
from markupsafe import Markup

from ...tensors.elements import is_text
from .. import components, markup
from ..figures.bars import histogram_figure
from ..formats import element_text, number_text
from ..markup import tag
from ..tensors.pairs import Index
from ..tensors.statistics import Histogram, histogram_of, largest_errors, statistics_of
from .shown import Shown

_LISTED = 6


def _statistics(tensor: np.ndarray) -> dict[str, str]:
    numbers = statistics_of(tensor)
    return {
        "Type": str(tensor.dtype),
        "Minimum": number_text(numbers.minimum, 6),
        "Maximum": number_text(numbers.maximum, 6),
        "Mean": number_text(numbers.mean, 6),
        "RMS": number_text(numbers.rms, 6),
        "NaN, infinite": f"{numbers.nans:,}, {numbers.infinities:,}",
    }


def _elements(title: str, tensors: dict[str, np.ndarray], indices: list[Index], error: np.ndarray | None) -> Markup:
    def row(index: Index) -> list[object]:
        values: list[object] = [markup.folded(element_text(tensor[index])) for tensor in tensors.values()]
        if error is not None:
            values.append("unmatched" if np.isinf(error[index]) else number_text(error[index], 3))
        return [str(list(index)), *values]

    return markup.table(title, ["Index", *tensors, *([] if error is None else ["Difference"])], map(row, indices))


@st.cache_resource(max_entries=16, show_spinner=False)
def _tables(key: str, _shown: Shown) -> tuple[list[Markup], Histogram | None]:
    pair = _shown.pair
    tensors = {side: tensor for side, tensor in zip(_shown.sides, (pair.left, pair.right), strict=True) if side}
    worst = largest_errors(pair.error, _LISTED)
    title = "Largest differences"
    if _shown.worst:
        # The run's worst element is the furthest beyond its own rounding, which a larger difference may not be.
        if pair.error[_shown.worst] < pair.error[worst[0]]:
            title = "The worst element for its size, then the largest differences"
        worst = list(dict.fromkeys([_shown.worst, *worst]))[:_LISTED]
    if any(map(is_text, tensors.values())):
        shared = tuple(map(min, zip(*(tensor.shape for tensor in tensors.values()), strict=True)))
        first = [index for index, _ in zip(np.ndindex(shared), range(_LISTED), strict=False)]
        title = f"Strings that differ: {np.count_nonzero(pair.error):,}" if worst else "The first strings"
        return [_elements(title, tensors, worst or first, None)], None
    columns = [_statistics(tensor) for tensor in tensors.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    tables = [markup.table("Statistics", ["", *tensors], rows)]
    if not worst:
        return tables, None
    return [*tables, _elements(title, tensors, worst, pair.error)], histogram_of(pair.error)


def show(shown: Shown) -> None:
    pair = shown.pair
    tables, histogram = _tables(shown.key, shown)
    for column, table in zip(st.container(key="numbers").columns([2, 3], gap="medium"), tables, strict=False):
        with column:
            markup.show(table)
    if histogram and histogram.counts and pair.error.size > 1:
        counts = f"{histogram.zero:,} of {pair.error.size:,} elements are equal"
        counts += f", and {histogram.infinite:,} hold an unmatched NaN or infinity." if histogram.infinite else "."
        with st.container(gap=None):
            markup.show(tag("div.row", tag("h3.subheading", f"{shown.measure}s by size"), tag("span.muted", counts)))
            components.plot(
                "histogram",
                histogram_figure(histogram, calm=shown.calm),
                label="Histogram of the error",
                height="130px",
                lazy=True,
            )
