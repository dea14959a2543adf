"""Experiments on a wrong value. Each returns its cause if it confirms that for the suspect side, and else None."""

import itertools

import numpy as np

from ..tensors.dtypes import is_float, is_integer
from ..tensors.elements import ordinary, widened
from ..tensors.packs import same_bits
from .causes import ConstantOutput, FrozenDimension, LostInfinity, LostNan, PermutedAxes, ScaledOutput, WrappedInteger
from .mismatch import Mismatch

_MOST_PERMUTED_AXES = 5


def constant_output(mismatch: Mismatch) -> ConstantOutput | None:
    right, wrong = mismatch.on_other_data
    if right is None or not mismatch.wrong.size:
        return None
    if not same_bits(wrong, mismatch.wrong) or same_bits(right, mismatch.right):
        return None
    first = mismatch.wrong.ravel()[:1]
    if same_bits(np.broadcast_to(first, mismatch.wrong.size), mismatch.wrong.ravel()) and first.dtype != object:
        return ConstantOutput(True, float(widened(first)[0].real))
    return ConstantOutput(False, None)


def frozen_dimension(mismatch: Mismatch) -> FrozenDimension | None:
    if mismatch.right.ndim != mismatch.wrong.ndim:
        return None
    for axis in np.flatnonzero(np.not_equal(mismatch.right.shape, mismatch.wrong.shape)).tolist():
        data = {name: value for name, value in mismatch.data().items() if value.ndim > max(axis, 1)}
        # Three times the length moves the output whatever the stride or the rounding.
        right, wrong = mismatch.rerun({name: np.concatenate([value] * 3, axis) for name, value in data.items()})
        if right is None or wrong is None or right.ndim != wrong.ndim:
            continue
        if right.shape[axis] != mismatch.right.shape[axis] and wrong.shape[axis] == mismatch.wrong.shape[axis]:
            return FrozenDimension(axis, wrong.shape[axis])
    return None


def permuted_axes(mismatch: Mismatch) -> PermutedAxes | None:
    right, wrong = mismatch.right, mismatch.wrong
    if not 1 < right.ndim <= _MOST_PERMUTED_AXES or right.size != wrong.size or right.size < 4:
        return None
    for order in itertools.islice(itertools.permutations(range(right.ndim)), 1, None):
        moved = right.transpose(order)
        if moved.shape != wrong.shape and right.shape != wrong.shape:
            continue
        # A look at a few elements spares copying a large tensor for every order.
        few = mismatch.mistakes_in(np.asarray(moved.flat[:64]), np.asarray(wrong.flat[:64]))
        if few is not None and not few.any() and mismatch.is_reproduced_by(moved.reshape(wrong.shape)):
            # Values that are all alike are their own permutation, so other data must show the same order.
            other_right, other_wrong = mismatch.on_other_data
            if (
                other_right is None
                or other_wrong is None
                or (other_right.shape, other_wrong.shape) != (right.shape, wrong.shape)
            ):
                return PermutedAxes(order)
            again = mismatch.mistakes_in(other_right.transpose(order).reshape(wrong.shape), other_wrong)
            if again is not None and not again.any():
                return PermutedAxes(order)
    return None


def wrapped_integer(mismatch: Mismatch) -> WrappedInteger | None:
    if mismatch.mistakes is None or not is_integer(mismatch.right.dtype) or mismatch.right.dtype.kind not in "iu":
        return None
    right, wrong = mismatch.right[mismatch.mistakes], mismatch.wrong[mismatch.mistakes]
    for narrow in map(np.dtype, ("int8", "uint8", "int16", "uint16", "int32", "uint32")):
        limits = np.iinfo(narrow)
        if narrow.itemsize < right.itemsize and np.array_equal(right.astype(narrow).astype(right.dtype), wrong):
            return WrappedInteger(narrow.name, "wraps")
        fits = narrow == right.dtype or (narrow.itemsize < right.itemsize and narrow.kind == right.dtype.kind)
        if fits and np.isin(wrong, (limits.min, limits.max)).all() and wrong.any():
            if narrow != right.dtype and np.array_equal(right.clip(limits.min, limits.max), wrong):
                return WrappedInteger(narrow.name, "saturates")
            if narrow == right.dtype and _overflows(mismatch):
                return WrappedInteger(narrow.name, "saturates where the other wraps")
    return None


def lost_nan(mismatch: Mismatch) -> LostNan | None:
    replacement = _replacement(mismatch, np.isnan, np.positive)
    return None if replacement is None else LostNan(replacement)


def lost_infinity(mismatch: Mismatch) -> LostInfinity | None:
    replacement = _replacement(mismatch, np.isinf, np.abs)
    return LostInfinity(replacement) if replacement is not None and np.isfinite(replacement) else None


def _replacement(mismatch: Mismatch, is_lost: np.ufunc, alike: np.ufunc) -> float | None:
    """Return the one number that the wrong side has wherever it is wrong, if those are all lost values."""
    mistakes = mismatch.mistakes
    if mistakes is None or not is_float(mismatch.right.dtype) or not is_lost(widened(mismatch.right[mistakes])).all():
        return None
    replacements = np.unique(alike(widened(mismatch.wrong[mistakes])))
    return float(replacements[0].real) if len(replacements) == 1 else None


def scaled_output(mismatch: Mismatch) -> ScaledOutput | None:
    if mismatch.mistakes is None or mismatch.right.dtype.kind != "f" or mismatch.mistakes.sum() < 2:
        return None
    usable = ordinary(widened(mismatch.right))
    right, wrong = (value.ravel()[usable].astype(np.float64) for value in (mismatch.right, mismatch.wrong))
    with np.errstate(all="ignore"):
        factor = right @ wrong / (right @ right)
        pairs = [(mismatch.right, mismatch.wrong), mismatch.on_other_data]
        for right, wrong in pairs:
            if right is None or not factor or not np.isfinite(factor):
                return None
            mistakes = mismatch.mistakes_in((right * factor).astype(right.dtype), wrong, rounded=True)
            if mistakes is None or mistakes.any():
                return None
    return ScaledOutput(float(factor))


def _overflows(mismatch: Mismatch) -> bool:
    """The sides agree once the integers are small."""
    small = {name: value // 16 for name, value in mismatch.data().items() if value.dtype == mismatch.right.dtype}
    mistakes = mismatch.mistakes_in(*mismatch.rerun(small)) if small else None
    return mistakes is not None and mismatch.mistakes is not None and mistakes.sum() < mismatch.mistakes.sum()
