"""A tensor's histogram against the range of a narrower type."""

from typing import Any

import numpy as np

from .. import palette
from ..ranges import Range
from ..tensors.spread import Spread
from .frame import AXIS, figure_json, headed


def _bars(name: str, spread: Spread, counts: np.ndarray, colour: str, *, is_log: bool) -> dict[str, Any]:
    shown, width = np.flatnonzero(counts), spread.edges[1] - spread.edges[0]
    ends = 10**spread.edges if is_log else spread.edges
    return {
        "type": "bar",
        "name": name,
        "x": (spread.edges[shown] + width / 2).tolist(),
        "y": counts[shown].tolist(),
        "width": width * 0.9,
        "marker": {"color": colour},
        "hovertext": [f"{counts[at]:,} from {ends[at]:.3g} to {ends[at + 1]:.3g}" for at in shown],
        "hoverinfo": "text",
    }


def _band(held: Range) -> list[dict[str, Any]]:
    if held.limits is None:
        return []
    low, high = np.log10([held.smallest, held.limits[1]]) if held.smallest else held.limits
    band = {"type": "rect", "yref": "paper", "x0": low, "x1": high, "y0": 0, "y1": 1, "layer": "below"}
    band |= {"fillcolor": palette.SKY, "opacity": 0.2, "line": {"width": 0}}
    return [band | {"name": f"{held.dtype} range", "showlegend": True}]


def spread_figure(spread: Spread, held: Range, of_channels: Spread | None = None) -> str:
    """A float's axis holds the powers of ten of the magnitudes. `of_channels` has the channels that a reason names."""
    is_log, edges = held.smallest is not None, spread.edges
    bars = [
        _bars(
            "beyond it", spread, (spread.held + spread.beyond) * (spread.beyond > 0), palette.VERMILION, is_log=is_log
        ),
        _bars("values", spread, spread.held, palette.BLUE, is_log=is_log) | {"showlegend": False},
    ]
    if of_channels:
        bars.append(
            _bars("named channels", spread, of_channels.held + of_channels.beyond, palette.ORANGE, is_log=is_log)
        )
    x_axis: dict[str, Any] = {"range": [edges[0], edges[-1]], "showgrid": False}
    if is_log:
        ticks = range(int(edges[0]) + 1, int(edges[-1]) + 1, int(edges[-1] - edges[0]) // 7 + 1)
        x_axis |= {"tickvals": list(ticks), "ticktext": [f"1e{tick}" for tick in ticks]}
    top = np.log10(max((spread.held + spread.beyond).max(), 10))
    return figure_json(
        [each for each in bars if each["x"]],
        shapes=_band(held),
        xaxis=AXIS | x_axis,
        yaxis=AXIS | {"type": "log", "dtick": top // 4 + 1, "range": [-0.3, top + 0.3], "title": "elements"},
        barmode="overlay",
        dragmode=False,
        **headed("") | {"margin": {"l": 54, "r": 10, "t": 26, "b": 20}},
    )
