"""Two bar charts of a tensor's errors: by size, and by channel."""

import numpy as np

from .. import palette
from ..tensors.planes import pool
from ..tensors.statistics import BINS_PER_DECADE, Histogram
from .frame import AXIS, figure_json
from .heatmaps import UNMATCHED_COLOUR

_MAX_BARS = 128
# With less room, one or two bars would be slabs.
_MIN_SLOTS = 16
_MIN_DECADES = 6


def _colour(calm: bool) -> str:
    return palette.SKY if calm else palette.ORANGE


def histogram_figure(histogram: Histogram, *, calm: bool) -> str:
    """Return the bars of a histogram that has some. The x axis holds powers of ten, so they are equally wide."""
    powers = np.array(list(histogram.counts)) / BINS_PER_DECADE
    counts = np.array(list(histogram.counts.values()))
    width = 1 / BINS_PER_DECADE
    low, high = int(np.floor(powers[0])), int(np.floor(powers[-1])) + 1
    low = min(low, high - _MIN_DECADES)
    ticks = list(range(low, high + 1, (high - low) // 6 + 1))
    bars = {"type": "bar", "x": powers + width / 2, "y": counts, "width": width * 0.9, "hoverinfo": "text"}
    bars["hovertext"] = [f"{count:,} from {10**power:.2g}" for power, count in zip(powers, counts, strict=True)]
    return figure_json(
        [bars | {"marker": {"color": _colour(calm)}}],
        xaxis=AXIS | {"range": [low, high], "tickvals": ticks, "ticktext": [f"1e{tick}" for tick in ticks]},
        yaxis=AXIS | {"type": "log", "dtick": 1, "range": [-0.3, np.log10(counts.max()) + 0.3], "title": "elements"},
        margin={"l": 54, "r": 18, "t": 4, "b": 20},
        dragmode=False,
    )


def channels_figure(worst: np.ndarray, *, calm: bool) -> str:
    """Return the largest error at each index of an axis. A bar's custom data is its index."""
    _, (indices,), (_, width) = pool(worst[None, :], _MAX_BARS)
    errors = worst[indices].astype(np.float64)
    unmatched = np.isinf(errors)
    top = errors[~unmatched].max(initial=0) or 1
    bars = {"type": "bar", "x": indices, "y": np.minimum(errors, top), "customdata": indices.tolist()}
    bars |= {"width": width * 0.8, "marker": {"color": np.where(unmatched, UNMATCHED_COLOUR, _colour(calm)).tolist()}}
    bars |= {"hovertext": [f"{index}: {error:.3g}" for index, error in zip(indices, errors, strict=True)]}
    x_axis: dict[str, object] = {"range": [-0.6, max(len(worst), _MIN_SLOTS) - 0.4]}
    if len(worst) <= _MIN_SLOTS:
        x_axis["tickvals"] = list(range(len(worst)))
    return figure_json(
        [bars | {"hoverinfo": "text"}],
        margin={"l": 6, "r": 10, "t": 4, "b": 20},
        xaxis=AXIS | x_axis | {"showgrid": False},
        yaxis={"visible": False, "range": [0, top * 1.05]},
        hovermode="x",
        hoverdistance=-1,
        dragmode=False,
    )
