"""The experiment that shows the mistakes to keep to one part of a tensor."""

import numpy as np

from .causes import OneRegion
from .mismatch import Mismatch


def one_region(mismatch: Mismatch) -> OneRegion | None:
    """The mistakes keep to one part of the tensor, for other data too."""
    again = mismatch.mistakes_in(*mismatch.on_other_data)
    if mismatch.mistakes is None or again is None or not again.any() or again.shape != mismatch.mistakes.shape:
        return None
    mistakes = mismatch.mistakes | again
    if 4 * np.count_nonzero(mistakes) > 3 * mistakes.size:
        return None
    places, shape = np.nonzero(np.atleast_1d(mistakes)), mistakes.shape
    count, first = len(places[0]), int(np.argmax(mistakes))
    if count == 0:
        return None
    if count == 1 and first < mistakes.size - 1:
        return OneRegion("element", index=tuple(int(place[0]) for place in places))
    if len(shape) > 2 and shape[1] > 1 and np.ptp(places[1]) == 0 and 2 * count > mistakes.size / shape[1]:
        return OneRegion("channel", 1, (int(places[1][0]),))
    tail = mistakes.size - first
    if 2 * tail <= mistakes.size and 2 * count > tail:
        return OneRegion("last row" if len(shape) > 3 and tail == shape[-1] else "tail", length=tail)
    # A few stray elements lie on some border or in some channel by chance, so the part must be well filled.
    if 4 * count < mistakes.size / max(shape):
        return None
    spatial = [axis for axis in range(2 if len(shape) > 3 else max(len(shape) - 2, 0), len(shape)) if shape[axis] > 2]
    depths = [np.minimum(places[axis], shape[axis] - 1 - places[axis]) for axis in spatial]
    width = int(np.min(depths, axis=0).max()) + 1 if depths else 0
    if width and all(4 * width <= shape[axis] or width == 1 for axis in spatial):
        return OneRegion("row ends" if shape[-1] - places[-1].min() <= width else "border", length=width)
    for axis, place in enumerate(places):
        if shape[axis] > 1 and np.ptp(place) == 0:
            return OneRegion("channel" if axis in (1, len(shape) - 1) else "index", axis, (int(place[0]),))
        if 2 * place.min() > shape[axis] and place.max() == shape[axis] - 1:
            return OneRegion("axis tail", axis, (int(place.min()),))
    return None
