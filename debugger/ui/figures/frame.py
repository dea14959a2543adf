"""What all figures share."""

from typing import Any

import plotly.graph_objects as go

from .. import palette

AXIS = {"gridcolor": palette.GRID, "linecolor": palette.GRID, "zeroline": False}


def headed(title: str) -> dict[str, Any]:
    """Return the layout of a wide chart that has its title and its legend in one line above it."""
    return {
        "title": {
            "text": title,
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 4},
            "font": {"size": 14, "weight": 600},
        },
        "margin": {"l": 68, "r": 10, "t": 28, "b": 20},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
    }


def figure_json(traces: list[dict[str, Any]], **layout: Any) -> str:
    """Return a figure with a clear background; the page's style sheet colours its text."""
    clear = "rgba(0, 0, 0, 0)"
    base = {
        "template": {},
        "paper_bgcolor": clear,
        "plot_bgcolor": clear,
        "font": {"size": 12},
        "showlegend": False,
        "hoverlabel": {"bgcolor": "#1f2733", "bordercolor": palette.GREY, "font": {"color": "white"}, "align": "left"},
    }
    # Plotly would draw the figure a second time to fit the margins.
    layout["margin"] |= {"autoexpand": False}
    return go.Figure(traces, base | layout).to_json()
