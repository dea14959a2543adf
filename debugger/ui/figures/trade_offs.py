"""The outputs' error against how much of a narrow model is kept in float32."""

import math

from ...store.fixes import Widening
from ...text import counted, percent
from .. import palette
from .frame import AXIS, figure_json

_SMALLEST, _LARGEST = 1e-7, 100.0  # A log axis has no place for zero, or for an infinite error.


def trade_offs_figure(widening: Widening, tolerance: float | None) -> str:
    """Return the points that were measured, with the one that was chosen marked, and a line at the tolerance."""
    points = sorted(widening.trade_offs, key=lambda each: each.widened)
    errors = [min(max(each.error, _SMALLEST), _LARGEST) for each in points]
    is_chosen = [each.widened == len(widening.names) for each in points]
    line = {
        "x": [each.widened for each in points],
        "y": errors,
        "mode": "lines+markers+text",
        "text": ["chosen" * each for each in is_chosen],
        "textposition": "top right",
        "textfont": {"color": palette.GREEN},
        "hovertext": [f"{counted(each.widened, widening.unit)}: error {percent(each.error)}" for each in points],
        "hoverinfo": "text",
        "cliponaxis": False,
        "line": {"color": palette.BLUE},
        "marker": {
            "color": [palette.GREEN if each else palette.BLUE for each in is_chosen],
            "size": [14 if each else 7 for each in is_chosen],
            "opacity": 1,
        },
    }
    levels = [math.log10(each) for each in (*errors, *filter(None, [tolerance]))]
    low, high = math.floor(min(levels) - 0.05), math.ceil(max(levels) + 0.05)
    ticks = [10.0**power for power in range(low, high + 1)]
    limit = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": tolerance, "y1": tolerance}
    limit["line"] = {"color": palette.ORANGE, "dash": "dash", "width": 1.5}
    limit["label"] = {"text": f"tolerance {percent(tolerance or 0)}", "textposition": "start", "yanchor": "top"}
    x_axis = {"title": f"{widening.unit.title()}s in float32", "rangemode": "tozero", "tickformat": ",d"}
    y_axis = {"title": "Error", "type": "log", "range": [low, high], "tickvals": ticks}
    return figure_json(
        [line],
        xaxis=AXIS | x_axis | {"dtick": 1 if points[-1].widened < 9 else None},
        yaxis=AXIS | y_axis | {"ticktext": list(map(percent, ticks))},
        shapes=[limit] if tolerance else [],
        margin={"l": 80, "r": 48, "t": 12, "b": 44},
        dragmode=False,
    )
