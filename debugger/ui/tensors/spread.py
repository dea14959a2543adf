"""How a tensor's values lie in the range of a narrower type, counted a chunk at a time."""

from dataclasses import dataclass

import numpy as np

from ..ranges import Range
from .pairs import as_floats, chunks
from .statistics import BINS_PER_DECADE, statistics_of

_BINS = 96
_SPARE = 0.04
# A float's axis shows this many decades on each side of its range, at the most. The outer bars hold the rest.
_DECADES_BEYOND = 8


@dataclass(frozen=True, kw_only=True)
class Spread:
    edges: np.ndarray
    """Values, or for a float the logarithms of magnitudes."""
    held: np.ndarray
    beyond: np.ndarray
    """For each bar, the finite values that the type cannot reach."""
    tiny: int
    """How many are not 0, but too small to keep all their digits."""
    zeros: int
    """How many become 0, and were not."""


def edges_for(tensor: np.ndarray, held: Range) -> np.ndarray:
    """Return the edges of bars that cover both the values and the range."""
    numbers = statistics_of(tensor)
    ends = [numbers.minimum or 0, numbers.maximum or 0, *(held.limits or ())]
    if held.smallest and held.limits:
        low, high = np.log10(held.smallest), np.log10(held.limits[1])
        top = min(np.log10(max(map(abs, ends))), high + _DECADES_BEYOND)
        return np.arange(np.floor(low) - 3, np.ceil(top) + 1, 1 / BINS_PER_DECADE)
    spare = _SPARE * (max(ends) - min(ends) or 1)
    low, high = min(ends) - spare, max(ends) + spare
    if not (held.step and held.limits):
        return np.linspace(low, high, _BINS + 1)
    # A bar is a whole number of steps, so that values which become one integer share a bar.
    width = held.step * np.ceil((high - low) / _BINS / held.step)
    start = held.limits[0] - held.step / 2
    return np.arange(start - np.ceil((start - low) / width) * width, high + width, width)


def spread_of(tensor: np.ndarray, held: Range, edges: np.ndarray) -> Spread:
    low, high = held.limits or (-np.inf, np.inf)
    slack = (held.step or 0) / 2
    counts, tiny, zeros = np.zeros((2, len(edges) - 1), np.int64), 0, 0
    for chunk in map(as_floats, chunks(tensor)):
        values = chunk[np.isfinite(chunk) & ((chunk != 0) | (held.smallest is None))]
        is_beyond, sizes = (values < low - slack) | (values > high + slack), np.abs(values)
        places = (np.log10(sizes) if held.smallest else values).clip(edges[0], edges[-1])
        counts += [np.histogram(places[which], edges)[0] for which in (~is_beyond, is_beyond)]
        tiny += int((sizes < (held.smallest or 0)).sum())
        zeros += int(((sizes > 0) & (sizes < slack)).sum())
    return Spread(edges=edges, held=counts[0], beyond=counts[1], tiny=tiny, zeros=zeros)
