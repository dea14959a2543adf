"""What single channels show that a whole tensor hides."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .dtypes import is_float
from .elements import MASK_BELOW

_RUINED = 0.5
_TIMES_TOLERANCE, _TIMES_ERROR = 5, 10
_ENOUGH_ELEMENTS = 4  # Fewer may lie near zero by chance.
# Training leaves dead channels, which hold nothing but rounding: tiny in themselves, and beside the others.
_DEAD, _DEAD_SHARE = 1e-6, 1e-5
_OUTLYING, _UNLIKE = 3, 16
_FEW, _SOME = 50, 10  # One in so many channels.


class Channels(NamedTuple):
    axis: int
    indices: tuple[int, ...]


def ruined_channels(baseline: Any, candidate: Any, tolerance: float = 0) -> Channels | None:
    """Return the channels that are off by half of their own size, along the axis where they are the largest share.

    Along an axis of probabilities, the small ones are meant not to matter. Noise that a wide `tolerance` accepts in the
    whole tensor is several times as much of a small channel, and does not ruin it.
    """
    if not (_is_real(baseline) and isinstance(candidate, np.ndarray) and baseline.shape == candidate.shape):
        return None
    with np.errstate(all="ignore"):
        counted = np.isfinite(baseline) & (baseline > MASK_BELOW)
        right = np.where(counted, baseline, 0).astype(np.float64)
        squares, gaps = np.square(right), np.square(np.where(counted, right - candidate, 0))
    found, dead = [], min(_DEAD, _DEAD_SHARE * float(squares.mean()) ** 0.5)
    error = (float(gaps.sum()) / (float(squares.sum()) or 1)) ** 0.5
    limit = max(_RUINED, min(_TIMES_TOLERANCE * tolerance, _TIMES_ERROR * error))
    for axis, others in _axes(right):
        if right.min() < 0 or not np.allclose(right.sum(axis), 1, atol=1e-2):
            is_full = np.count_nonzero(np.abs(right) > dead, others) >= _ENOUGH_ELEMENTS
            is_ruined = is_full & (gaps.sum(others) >= limit**2 * squares.sum(others))
            found.append((is_ruined.mean(), Channels(axis, tuple(map(int, np.flatnonzero(is_ruined))))))
    share, channels = max(found, default=(0, None))
    return channels if share else None


def outlying_channels(value: np.ndarray) -> Channels | None:
    """Return the few channels without which the tensor's range would be several times smaller."""
    found = []
    for axis, peaks in _peaks(value):
        order = np.argsort(-peaks)
        rest = peaks[order[max(1, peaks.size // _FEW)]]
        if peaks.size > 2 and rest and peaks[order[0]] >= _OUTLYING * rest:
            outliers = tuple(int(each) for each in order if peaks[each] > 2 * rest)
            found.append((peaks[order[0]] / rest, Channels(axis, outliers)))
    return max(found, default=(0, None))[1]


def dwarfed_channels(value: np.ndarray) -> Channels | None:
    """Return the channels that are tiny beside the largest, if there are more than a few."""
    found = []
    for axis, peaks in _peaks(value):
        is_small = (peaks > 0) & (_UNLIKE * peaks < peaks.max())
        if is_small.mean() * _SOME >= 1:
            found.append((is_small.mean(), Channels(axis, tuple(map(int, np.flatnonzero(is_small))))))
    return max(found, default=(0, None))[1]


def _is_real(value: Any) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype) and value.dtype.kind != "c" and bool(value.size)


def _axes(value: np.ndarray) -> Iterator[tuple[int, tuple[int, ...]]]:
    for axis in (axis for axis, size in enumerate(value.shape) if size > 1):
        yield axis, tuple(other for other in range(value.ndim) if other != axis)


def _peaks(value: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    sizes = np.nan_to_num(np.abs(value.astype(np.float32)), posinf=0)
    for axis, others in _axes(sizes) if sizes.size else ():
        if sizes.size >= _ENOUGH_ELEMENTS * sizes.shape[axis] or sizes.size == sizes.shape[axis]:
            yield axis, sizes.max(others)
