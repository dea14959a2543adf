"""The one rule for how far two elements are apart, and for which elements are masks. The judge and the app share it."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .dtypes import is_float

MASK_BELOW, _MASK_ABOVE = -9000.0, 1e30
_PART = 2**17
_SAMPLED = 1021  # A prime, so that the sample lines up with no axis.
_ENOUGH_RATIOS = 8


def is_text(array: np.ndarray) -> bool:
    return array.dtype.kind in "OSU"


def parts(size: int) -> Iterator[slice]:
    """Split flat work into parts that fit the processor's cache: that is faster, and needs no memory to speak of."""
    return (slice(start, start + _PART) for start in range(0, size, _PART))


def gap_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the flat absolute difference.

    It is 0 where both hold the same NaN or infinity, and infinite only where one of those has no twin.
    """
    if is_text(first) or is_text(second):
        return (first.astype(object) != second.astype(object)).ravel().astype(np.float32)
    if first.dtype.kind == second.dtype.kind and first.dtype.kind in "iu":
        # Floats would round away a difference of 1 between two large integers.
        low, high = (pick(first, second).ravel().astype(np.uint64) for pick in (np.minimum, np.maximum))
        return (high - low).astype(np.float64)
    one, other = widened(first), widened(second)
    with np.errstate(all="ignore"):
        gap = one - other
        gap = np.abs(gap, out=None if gap.dtype.kind == "c" else gap)
    if not (is_float(first.dtype) or is_float(second.dtype)):
        return np.maximum(gap, (first != second).ravel())
    if gap.size and not np.isfinite(gap.max()):
        gap[np.isnan(gap)] = np.inf
        gap[np.isinf(gap) & np.isfinite(one) & np.isfinite(other)] = np.finfo(gap.dtype).max
        gap[(one == other) | (np.isnan(one) & np.isnan(other))] = 0
    return gap


def widened(array: np.ndarray) -> np.ndarray:
    """Return the flat values in a dtype that NumPy computes well in."""
    if array.dtype.kind == "c":
        return array.ravel()
    narrow = is_float(array.dtype) and array.dtype.itemsize <= 4
    return array.ravel().astype(np.float32 if narrow else np.float64, copy=False)


def ordinary(values: np.ndarray) -> np.ndarray | slice:
    """Select the flat values that are finite and no mask constant, such as -10000 or -3.4e38."""
    if values.dtype.kind == "c":
        return np.isfinite(values)
    if not values.size or (values.min() > MASK_BELOW and float(values.max()) < _MASK_ABOVE):
        return slice(None)
    finite = np.isfinite(values)
    unmasked = finite & (values > MASK_BELOW) & (values < _MASK_ABOVE)
    # A mask stands far from the rest. Without that gap, the tensor merely has large values.
    stands_apart = unmasked.any() and np.abs(values[unmasked]).max() < -MASK_BELOW / 4
    return unmasked if stands_apart else finite


def scale_of(values: np.ndarray) -> float:
    """Return the root mean square of the ordinary ones among these flat values."""
    squares = 0.0
    for part in parts(values.size):
        widened_part = widened(values[part])
        with np.errstate(all="ignore"):
            square = float(np.einsum("i,i", widened_part, widened_part.conj()).real)
        # A small sum rules out masks and infinities with no further pass.
        if not (square < MASK_BELOW**2 or (np.isfinite(square) and isinstance(ordinary(widened_part), slice))):
            break
        squares += square
    else:
        if squares > 1e-20:  # Otherwise the squares may have underflowed.
            return (squares / values.size) ** 0.5
    flat = widened(values)
    sizes = np.abs(flat[ordinary(flat)])
    largest = float(sizes.max(initial=0))
    if largest == 0:
        return 0.0
    sizes /= largest
    return largest * float(np.sqrt(np.square(sizes, out=sizes).mean()))


def error_between(first: Any, second: Any) -> float:
    """Return the norm of the difference over the norm of the first, without its masks.

    It is at least 1 for another shape, or where only one has a NaN or an infinity.
    """
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return max(map(error_between, first, second), default=0.0)
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and first.shape == second.shape):
        return float(first is not second)
    first, second = first.reshape(-1), second.reshape(-1)
    if is_text(first) or is_text(second):
        return float(np.mean(gap_between(first, second))) ** 0.5 if first.size else 0.0
    has_masks = not isinstance(ordinary(widened(first)), slice)
    norm, count, is_finite = 0.0, 0, True
    for part in parts(first.size):
        gap, flat = gap_between(first[part], second[part]).astype(np.float64), widened(first[part]).real
        if has_masks:  # A mask may be rounded, or be more than float16 holds.
            is_huge = (flat < -1e8) & (widened(second[part]).real < -65000)
            gap[is_huge | ((flat < MASK_BELOW) & (gap < -flat / 100))] = 0
        count += int(np.count_nonzero(np.isfinite(flat) & (flat > MASK_BELOW))) if has_masks else gap.size
        if not np.isfinite(gap.max()):
            gap, is_finite = gap[np.isfinite(gap)], False
        norm = math.hypot(norm, np.linalg.norm(gap.clip(max=1e150, out=gap)))
    size, scale = norm / max(count, 1) ** 0.5, scale_of(first) if first.size else 0.0
    return float(max(min(size / scale, 1e300) if scale else size > 0, not is_finite))


def are_labels(value: Any) -> bool:
    """Classes, indices and masks have no size. Narrower integers are quantised floats or pixels."""
    return isinstance(value, np.ndarray) and (
        value.dtype.kind == "b" or (value.dtype.kind in "iu" and value.itemsize >= 4)
    )


def loss_between(first: Any, second: Any) -> float:
    """Return the error, or for labels the share of them that differ."""
    if are_labels(first) and are_labels(second) and first.shape == second.shape:
        return float(np.mean(first != second)) if first.size else 0.0
    return error_between(first, second)


def bulk_of(values: np.ndarray, scale: float) -> float:
    """Return the size of the usual one among these flat values: their `scale`, unless a few outliers make that."""
    sizes = np.abs(widened(values[_sample(values.size)]))
    sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
    return min(scale, 3 * float(np.partition(sizes, sizes.size // 2)[sizes.size // 2])) if sizes.size else scale


def common_factor(first: np.ndarray, second: np.ndarray, errors: float) -> float:
    """Return by what share the second is the first times one factor, less so many standard errors of that estimate."""
    if first.shape != second.shape or not all(
        is_float(each.dtype) and each.dtype.kind != "c" for each in (first, second)
    ):
        return 0.0
    one, other = (each.reshape(-1)[_sample(first.size)].astype(np.float64) for each in (first, second))
    usable = np.isfinite(one) & np.isfinite(other) & (one != 0) & (other != 0)
    # A repeated value has the same error each time, so it counts once.
    distinct, places = np.unique(one[usable], return_index=True)
    if distinct.size < _ENOUGH_RATIOS:
        return 0.0
    with np.errstate(all="ignore"):
        ratios = other[usable][places] / distinct
        factor = np.median(ratios)
        standard_error = 1.86 * np.median(np.abs(ratios - factor)) / ratios.size**0.5
        return float(np.fmax(abs(factor - 1) - errors * standard_error, 0))


@functools.lru_cache(maxsize=256)
def _sample(size: int) -> np.ndarray | slice:
    return slice(None) if size <= _SAMPLED else np.arange(_SAMPLED) * size // _SAMPLED
