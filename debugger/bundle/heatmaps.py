"""The two outputs and their difference as small pictures, around the worst element."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..tensors.elements import gap_between, ordinary

_MOST_CELLS = 64
_VIRIDIS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))
_ERROR = ((251, 227, 176), (230, 159, 0), (179, 45, 0))
_NO_ERROR, _NOT_FINITE = (236, 238, 241), (255, 95, 210)


@dataclass(frozen=True)
class Heatmap:
    title: str
    source: str
    """A PNG as a data URL, with one pixel for each element."""
    caption: str


def heatmaps(tensors: dict[str, np.ndarray]) -> list[Heatmap]:
    """Draw tensors on one colour scale and, if the last two have one shape, their difference."""
    numbers = {name: np.atleast_1d(each) for name, each in tensors.items() if each.size and each.dtype.kind != "U"}
    if not numbers:
        return []
    pair = list(numbers.values())[-2:]
    comparable = len(pair) == 2 and pair[0].shape == pair[1].shape
    gap = gap_between(*pair).reshape(pair[0].shape) if comparable else None
    worst = () if gap is None else tuple(map(int, np.unravel_index(np.argmax(gap), gap.shape)))
    planes = {name: _plane(each, worst if each.shape == pair[0].shape else ()) for name, each in numbers.items()}
    values = np.concatenate([plane.ravel() for plane, _ in planes.values()])
    usual = values[ordinary(values)]
    low, high = (usual.min(), usual.max()) if usual.size else (0, 0)
    maps = [
        Heatmap(name, _png(_colours(plane, low, high, _VIRIDIS)), f"{where}, from {low:.4g} to {high:.4g}")
        for name, (plane, where) in planes.items()
    ]
    if gap is not None:
        plane, where = _plane(gap, worst)
        colours = _colours(plane, 0, plane[np.isfinite(plane)].max(initial=0), _ERROR)
        colours[plane == 0] = _NO_ERROR
        maps.append(Heatmap("difference", _png(colours), f"{where}, from 0 to {plane.max():.4g}"))
    return maps


def _plane(tensor: np.ndarray, worst: tuple[int, ...]) -> tuple[np.ndarray, str]:
    """Return a window on the last two long axes, and its place in NumPy's notation."""
    free = [axis for axis, size in enumerate(tensor.shape) if size > 1][-2:]
    key: list[int | slice] = list(worst or (0,) * tensor.ndim)
    for axis in free:
        start = max(min((worst[axis] if worst else 0) - _MOST_CELLS // 2, tensor.shape[axis] - _MOST_CELLS), 0)
        key[axis] = slice(start, min(start + _MOST_CELLS, tensor.shape[axis]))
    where = ", ".join(f"{each.start}:{each.stop}" if isinstance(each, slice) else str(each) for each in key)
    window = np.atleast_2d(tensor[tuple(key)])
    return (np.abs(window) if window.dtype.kind == "c" else window).astype(np.float64), f"[{where}]"


def _colours(plane: np.ndarray, low: float, high: float, stops: tuple[tuple[int, int, int], ...]) -> np.ndarray:
    with np.errstate(all="ignore"):
        shares = np.nan_to_num((plane - low) / (high - low))
    colours = np.dstack([np.interp(shares, np.linspace(0, 1, len(stops)), channel) for channel in np.array(stops).T])
    colours[~np.isfinite(plane)] = _NOT_FINITE
    return colours.astype(np.uint8)


def _png(colours: np.ndarray) -> str:
    Image.fromarray(colours).save(buffer := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
