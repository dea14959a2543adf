"""The two outputs and their difference as small pictures, around the worst element."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ..tensors.allowance import describe
from ..tensors.elements import gap_between, is_text
from .excerpt import Window, masks_in

Colour = tuple[int, int, int, int]

_MOST_CELLS = 64
_VIRIDIS = ((68, 1, 84, 255), (59, 82, 139, 255), (33, 145, 140, 255), (94, 201, 98, 255), (253, 231, 37, 255))
# The smaller an error, the more of the page shows through, so that it is faint in either theme.
_NO_ERROR, _ERROR = (138, 146, 158, 36), ((230, 159, 0, 66), (250, 80, 0, 255))
_NOT_FINITE, _MASKED, _ABSENT = (255, 95, 210, 255), (138, 146, 158, 255), (150, 205, 255, 255)


@dataclass(frozen=True)
class Heatmap:
    title: str
    source: str
    """A PNG as a data URL, with one pixel for each element."""
    caption: str


def heatmaps(tensors: dict[str, np.ndarray]) -> list[Heatmap]:
    """Draw one or two tensors on one grid and one colour scale, and the difference of two."""
    numbers = {name: each for name, each in tensors.items() if not is_text(each)}
    if not any(each.size for each in numbers.values()):
        return []
    window = Window.on(list(numbers.values()), _MOST_CELLS)
    planes = [_Plane.of(window, window.of(each), window.of(masks_in(each))) for each in numbers.values()]
    usual = np.concatenate([plane.usual for plane in planes])
    low, high = (usual.min(), usual.max()) if usual.size else (0, 0)
    maps = [
        plane.drawn(name, f"{window.place_in(tensor)} of {describe(tensor)}", low, high, _VIRIDIS)
        for (name, tensor), plane in zip(numbers.items(), planes, strict=True)
    ]
    return [*maps, _difference(window, *numbers.values())] if len(numbers) == 2 else maps


def _difference(window: Window, first: np.ndarray, second: np.ndarray) -> Heatmap:
    parts = [np.atleast_1d(window.of(each)) for each in (first, second, masks_in(first), masks_in(second))]
    shared = tuple(slice(min(sizes)) for sizes in zip(parts[0].shape, parts[1].shape, strict=True))
    one, other, one_masked, other_masked = (part[shared] for part in parts)
    gap = gap_between(one, other).reshape(one.shape)
    # A mask on one side only is a fault, and gets the last colour. It does not set the scale.
    usual = gap[np.isfinite(gap) & ~one_masked & ~other_masked].max(initial=0)
    high = usual or gap[np.isfinite(gap)].max(initial=0)  # The masks may be all that differs.
    plane = _Plane.of(window, gap, one_masked & other_masked & bool(usual))
    where = window.place_in(first) if first.shape == second.shape else "Where both have elements"
    return plane.drawn("difference", where, 0, high, _ERROR)


@dataclass(frozen=True)
class _Plane:
    """A whole window of values, with the places that take no colour of the scale."""

    values: np.ndarray
    is_masked: np.ndarray
    is_absent: np.ndarray

    @classmethod
    def of(cls, window: Window, part: np.ndarray, is_masked: np.ndarray) -> "_Plane":
        rows, columns = (1, 1, *window.shape)[-2:]

        def filled(array: np.ndarray, filler: bool) -> np.ndarray:
            array = np.atleast_2d(array)
            return np.pad(array, ((0, rows - array.shape[0]), (0, columns - array.shape[1])), constant_values=filler)

        values = (np.abs(part) if part.dtype.kind == "c" else part).astype(np.float64)
        return cls(filled(values, False), filled(is_masked, False), filled(np.zeros(part.shape, bool), True))

    @property
    def usual(self) -> np.ndarray:
        return self.values[np.isfinite(self.values) & ~self.is_masked & ~self.is_absent]

    def drawn(self, title: str, where: str, low: float, high: float, stops: Sequence[Colour]) -> Heatmap:
        with np.errstate(all="ignore"):
            shares = np.nan_to_num((self.values - low) / (high - low))
        steps = np.linspace(0, 1, len(stops))
        colours = np.dstack([np.interp(shares, steps, channel) for channel in np.array(stops).T])
        if stops is _ERROR:
            colours[self.values == 0] = _NO_ERROR
        caption = f"{where}; colours from {low:.4g} to {high:.4g}"
        for places, colour, legend in (
            (~np.isfinite(self.values), _NOT_FINITE, "pink is NaN or infinite"),
            (self.is_masked, _MASKED, "grey is off the scale"),
            (self.is_absent, _ABSENT, "light blue is missing from a shape"),
        ):
            colours[places] = colour
            caption += f"; {legend}" * bool(places.any())
        return Heatmap(title, _png(colours.astype(np.uint8)), caption)


def _png(colours: np.ndarray) -> str:
    Image.fromarray(colours).save(buffer := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
