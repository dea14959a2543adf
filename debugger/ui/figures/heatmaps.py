"""Two tensors on one colour scale, and their difference, with linked zoom."""

from typing import Any

import numpy as np

from ...tensors.elements import ordinary
from .. import palette
from ..tensors.planes import Plane, Slice
from .frame import AXIS, figure_json

# None of these is on either scale.
ODD_COLOURS = {"NaN": "#ff5fd2", "+∞": "#ffffff", "-∞": "#000000"}
UNMATCHED_COLOUR = "#00c2d1"
# Even the smallest error stands out from none. Mere rounding has calm colours.
_NO_ERROR = (0, "rgba(138, 146, 158, 0.14)")
_FAULT_SCALE = [_NO_ERROR, (1e-9, "#fbe3b0"), (0.5, palette.ORANGE), (1, "#b32d00")]
_ROUNDING_SCALE = [_NO_ERROR, (1e-9, "#d7ecf9"), (0.5, palette.SKY), (1, "#0b62a4")]
_GAP = 0.025


def odd_masks(values: np.ma.MaskedArray) -> dict[str, np.ndarray]:
    numbers = values.filled(0)
    return dict(zip(ODD_COLOURS, (np.isnan(numbers), numbers == np.inf, numbers == -np.inf), strict=True))


def _colour_range(plane: Plane) -> tuple[float, float]:
    values = np.concatenate([plane.left.compressed(), plane.right.compressed()])
    usual = values[ordinary(values)]
    return (usual.min(), usual.max()) if usual.size else (0, 1)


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
    numbers = np.ma.masked_invalid(values).filled(np.nan)
    # A zero among the errors is left unwritten, so that the others stand out.
    written = np.isfinite(numbers) & ((numbers != 0) | (not is_error))
    layer: dict[str, Any] = {"z": numbers, "coloraxis": "coloraxis2" if is_error else "coloraxis"}
    layers = [layer | {"hovertemplate": "%{z:.9~g}"} | _cell_texts(written, numbers)]
    for kind, mask in odd_masks(values).items():
        if mask.any():
            colour, label = (UNMATCHED_COLOUR, "unmatched") if is_error else (ODD_COLOURS[kind], kind)
            layer = {"z": np.where(mask, 1, np.nan).astype(np.float32), "colorscale": [[0, colour], [1, colour]]}
            layers.append(
                layer | {"showscale": False, "hovertemplate": label} | _cell_texts(mask, "≠" if is_error else kind)
            )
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
) -> str:
    """Return the left tensor, the right one and the error, each if it has a title, with a ring around one cell."""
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
            largest = np.ma.masked_invalid(values).filled(0).max()
            layout["coloraxis2"] = _colour_axis(_ROUNDING_SCALE if calm else _FAULT_SCALE, 0, largest, start, end) | {
                "showscale": bool(largest)
            }
            if values.count() and not values.any():
                layout["annotations"][-1]["text"] += ": none here"
        else:
            layout["coloraxis"] = _colour_axis("Viridis", *_colour_range(plane), 0, end)
        if ring and ring[0] in rows and ring[1] in columns:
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
