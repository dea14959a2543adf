"""Two tensors on one colour scale, and their difference, with linked zoom."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...tensors.elements import ordinary
from .. import palette
from ..tensors.planes import Plane, Slice
from .frame import AXIS, figure_json

UNMATCHED_COLOUR = "#00c2d1"
_LONE_COLOUR = "#8e6bd8"
# Even the smallest error stands out from none, and mere rounding has calm colours.
# Small errors let the page shine through, so the largest stand out most in the light theme and in the dark.
_NO_ERROR = (0, "rgba(138, 146, 158, 0.14)")
_FAULT_SCALE = [_NO_ERROR, (1e-9, "rgba(230, 159, 0, 0.26)"), (1, "rgba(250, 80, 0, 1)")]
_ROUNDING_SCALE = [_NO_ERROR, (1e-9, "rgba(86, 180, 233, 0.24)"), (1, "rgba(20, 135, 245, 1)")]
_ROUNDING_OF_A_MASK = 0.01
_GAP = 0.025
_LABEL_ROOM = 0.05  # A colour bar's last label sticks out, towards the next bar's first.


@dataclass(frozen=True)
class _Overlay:
    """Cells that have a colour of their own, off the scale."""

    name: str
    colour: str
    cells: np.ndarray
    sign: str | None
    """What is written in a cell; None for its value."""


def _colour_range(plane: Plane) -> tuple[float, float]:
    values = np.concatenate([plane.left.compressed(), plane.right.compressed()])
    usual = values[ordinary(values)]
    return (usual.min(), usual.max()) if usual.size else (0, 1)


def _off_scale(plane: Plane, values: np.ma.MaskedArray) -> np.ndarray:
    """Return the cells of one side that hold a mask constant, such as -10000."""
    low, high = _colour_range(plane)
    numbers = np.ma.masked_invalid(values).filled(low)
    return (numbers < low) | (numbers > high)


def _overlays(plane: Plane, values: np.ma.MaskedArray) -> list[_Overlay]:
    numbers = values.filled(0)
    if values is plane.error:
        overlays = [
            _Overlay("NaN or ∞ unmatched", UNMATCHED_COLOUR, np.isinf(numbers), "≠"),
            _Overlay("on one side only", _LONE_COLOUR, plane.lone, ""),
        ]
    else:
        overlays = [
            _Overlay("NaN", "#ff5fd2", np.isnan(numbers), "NaN"),
            _Overlay("+∞", "#ffffff", numbers == np.inf, "+∞"),
            _Overlay("-∞", "#000000", numbers == -np.inf, "-∞"),
            _Overlay("off the scale", palette.GREY, _off_scale(plane, values), None),
        ]
    return [overlay for overlay in overlays if overlay.cells.any()]


def colour_keys(plane: Plane, *, with_error: bool) -> dict[str, str]:
    """Return the colours in the heatmaps that are on no scale, by what they mean."""
    panels = (plane.left, plane.right, plane.error)[: 2 + with_error]
    return {overlay.name: overlay.colour for values in panels for overlay in _overlays(plane, values)}


def _largest_error(plane: Plane) -> float:
    """The rounding of a mask constant would dwarf every other error, so it counts only if there is none."""
    errors = np.ma.masked_invalid(plane.error).filled(0)
    is_mask = _off_scale(plane, plane.left) & _off_scale(plane, plane.right)
    is_mask &= errors < _ROUNDING_OF_A_MASK * np.abs(np.ma.masked_invalid(plane.left).filled(0))
    return errors[~is_mask].max(initial=0) or errors.max()


def _colour_axis(scale: Any, low: float, high: float, start: float, end: float) -> dict[str, Any]:
    bar = {"orientation": "h", "x": start, "xanchor": "left", "len": end - start, "xpad": 0, "ypad": 0, "thickness": 8}
    bar |= {"y": 0, "yref": "container", "yanchor": "bottom", "outlinewidth": 0, "exponentformat": "e", "nticks": 5}
    return {
        "colorscale": scale,
        "cmin": low,
        "cmax": high if high > low else low + 1,
        "colorbar": bar | {"tickangle": 0},
    }


def _cell_texts(written: np.ndarray, content: np.ndarray | str) -> dict[str, Any]:
    """Write in some cells, if the grid is small enough to read."""
    if written.shape[0] > 10 or written.shape[1] > 5:
        return {}
    texts = content if isinstance(content, str) else np.strings.mod("%.3g", content)
    return {"text": np.where(written, texts, "").tolist(), "texttemplate": "%{text}"}


def _layers(plane: Plane, values: np.ma.MaskedArray, is_error: bool) -> list[dict[str, Any]]:
    """Return a heatmap of the finite values, and one of a single colour for each other kind."""
    numbers, overlays = np.ma.masked_invalid(values).filled(np.nan), _overlays(plane, values)
    plain = np.where(np.any([overlay.cells for overlay in overlays], axis=0), np.nan, numbers)
    # A zero among the errors is left unwritten, so that the others stand out.
    written = np.isfinite(plain) & ((plain != 0) | (not is_error))
    layer: dict[str, Any] = {"z": plain, "coloraxis": "coloraxis2" if is_error else "coloraxis"}
    layers = [layer | {"hovertemplate": "%{z:.9~g}"} | _cell_texts(written, numbers)]
    for each in overlays:
        has_values = each.sign is None
        layer = {"z": np.where(each.cells, numbers if has_values else np.float32(1), np.float32("nan"))}
        layer |= {"colorscale": [[0, each.colour], [1, each.colour]], "showscale": False}
        layer |= {"hovertemplate": "%{z:.9~g}" if has_values else each.name}
        layers.append(layer | _cell_texts(each.cells, numbers if each.sign is None else each.sign))
    (rows, columns), (height, width) = plane.window, plane.block
    common = {"type": "heatmap", "hoverongaps": False, "dx": width, "dy": height}
    common |= {"x0": columns.start + (width - 1) / 2, "y0": rows.start + (height - 1) / 2}
    place = "row %{y}, column %{x}"
    if plane.block != (1, 1):
        common["customdata"] = np.dstack([plane.rows, plane.columns])
        place = "row %{customdata[0]}, column %{customdata[1]}"
    return [
        layer | common | {"hovertemplate": f"{layer['hovertemplate']}<br>{place}<extra></extra>"} for layer in layers
    ]


def _index_axis(indices: range) -> dict[str, Any]:
    ends = [indices.start - 0.5, indices.stop - 0.5]
    return AXIS | {"showgrid": False, "range": ends, "dtick": 1 if len(indices) < 9 else None, "tickformat": "d"}


def heatmaps_figure(
    plane: Plane,
    where: Slice,
    titles: tuple[str | None, str | None, str | None],
    ring: tuple[int, int] | None,
    *,
    calm: bool = False,
    beside: Plane | None = None,
) -> str:
    """Return the left tensor, the right one and the error, each if it has a title, with a ring around one cell.

    It has the same colour scales as the figure of the plane that it stands `beside`.
    """
    planes = [plane, beside or plane]
    panels = [
        (title, values) for title, values in zip(titles, (plane.left, plane.right, plane.error), strict=True) if title
    ]
    width = (1 + _GAP) / max(len(panels), 2) - _GAP
    rows, columns = plane.window
    y_axis = _index_axis(rows) | {"range": [rows.stop - 0.5, rows.start - 0.5], "visible": where.row_axis is not None}
    layout: dict[str, Any] = {"yaxis": y_axis | {"fixedrange": len(rows) == 1}, "annotations": []}
    traces = []
    for number, (title, values) in enumerate(panels, start=1):
        start, axis, is_error = (number - 1) * (width + _GAP), f"x{number}", values is plane.error
        end = min(start + width, 1)
        layout[f"xaxis{number}"] = _index_axis(columns) | {
            "domain": [start, end],
            "matches": "x" if number > 1 else None,
        }
        heading = {"text": title, "xref": "paper", "yref": "paper", "x": start, "xanchor": "left", "showarrow": False}
        layout["annotations"].append(
            heading | {"y": 1, "yanchor": "bottom", "yshift": 4, "font": {"size": 14, "weight": 600}}
        )
        traces += [layer | {"xaxis": axis, "name": title} for layer in _layers(plane, values, is_error)]
        if is_error:
            largest = max(map(_largest_error, planes))
            layout["coloraxis2"] = _colour_axis(_ROUNDING_SCALE if calm else _FAULT_SCALE, 0, largest, start, end) | {
                "showscale": bool(largest)
            }
            if values.count() and not values.any() and not plane.lone.any():
                layout["annotations"][-1]["text"] += ": none here"
        else:
            lows, highs = zip(*map(_colour_range, planes), strict=True)
            layout["coloraxis"] = _colour_axis("Viridis", min(lows), max(highs), 0, end - _LABEL_ROOM)
        if ring:
            point = {"x": [ring[1]], "y": [ring[0]], "xaxis": axis, "hoverinfo": "skip", "cliponaxis": False}
            traces += [
                point | {"marker": {"symbol": "circle-open", "size": 20, "color": colour, "line": {"width": thickness}}}
                for colour, thickness in (("white", 4), ("#1f2733", 1.5))
            ]
    return figure_json(traces, margin={"l": 12 + 7 * len(str(rows.stop)), "r": 14, "t": 26, "b": 56}, **layout)


def pooled_figure(picture: np.ndarray, *, calm: bool) -> str:
    """Return the picture that stands in for a tensor past the disk budget."""
    largest = float(picture[np.isfinite(picture)].max(initial=0)) or 1.0
    return figure_json(
        [{"type": "heatmap", "z": np.minimum(picture, largest), "coloraxis": "coloraxis", "hoverinfo": "z"}],
        coloraxis=_colour_axis(_ROUNDING_SCALE if calm else _FAULT_SCALE, 0, largest, 0, 1),
        xaxis={"visible": False},
        yaxis={"visible": False, "autorange": "reversed"},
        margin={"l": 6, "r": 14, "t": 4, "b": 56},
    )
