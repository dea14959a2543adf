"""Numbers about whole tensors, computed a chunk at a time."""

import collections
from dataclasses import dataclass

import numpy as np

from ...tensors.elements import ordinary, scale_of, widened
from .pairs import Index, as_floats, chunks

BINS_PER_DECADE = 4


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """The extremes are those of the finite values; the mean and the RMS leave out masks, as the judge does."""

    minimum: float | None
    maximum: float | None
    mean: float | None
    rms: float | None
    nans: int
    infinities: int


@dataclass(frozen=True, kw_only=True)
class Histogram:
    """How many errors have each size."""

    counts: dict[int, int]
    """Bin k starts at 10 ** (k / BINS_PER_DECADE)."""
    zero: int
    infinite: int


def statistics_of(tensor: np.ndarray) -> Statistics:
    extremes: list[float] = []
    nans = infinities = 0
    for values in map(as_floats, chunks(tensor)):
        finite = values[np.isfinite(values)]
        missing = int(np.isnan(values).sum())
        nans += missing
        infinities += values.size - finite.size - missing
        if finite.size:
            extremes += [finite.min(), finite.max()]
    flat = widened(np.abs(tensor) if tensor.dtype.kind == "c" else tensor)
    usual = flat[ordinary(flat)]
    return Statistics(
        minimum=min(extremes, default=None),
        maximum=max(extremes, default=None),
        mean=float(usual.mean(dtype=np.float64)) if usual.size else None,
        rms=scale_of(flat) if usual.size else None,
        nans=nans,
        infinities=infinities,
    )


def histogram_of(error: np.ndarray) -> Histogram:
    counts: collections.Counter[int] = collections.Counter()
    infinite = 0
    for values in chunks(error):
        differing = values[values > 0]
        finite = differing[np.isfinite(differing)]
        infinite += differing.size - finite.size
        bins, sizes = np.unique(np.floor(np.log10(finite) * BINS_PER_DECADE).astype(np.int16), return_counts=True)
        counts.update(dict(zip(bins.tolist(), sizes.tolist(), strict=True)))
    zero = error.size - infinite - counts.total()
    return Histogram(counts=dict(sorted(counts.items())), zero=zero, infinite=infinite)


def largest_errors(error: np.ndarray, count: int) -> list[Index]:
    """Return the indices of the largest errors above 0, the largest first."""
    best: list[tuple[float, int]] = []
    start = 0
    for values in chunks(error):
        rivals = np.flatnonzero(values > (-best[-1][0] if len(best) == count else 0))
        if rivals.size > count:
            rivals = rivals[np.argpartition(values[rivals], -count)[-count:]]
        best = sorted(best + [(-float(values[place]), start + int(place)) for place in rivals])[:count]
        start += values.size
    return [tuple(map(int, np.unravel_index(place, error.shape))) for _, place in best]
