"""Measure the difference between two tensors against what rounding allows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..model.dtypes import dtype_name, epsilon, is_float, is_integer
from ..model.shapes import format_shape
from ..packs import same_bits
from ..runs.results import Difference

IDENTICAL = Difference(kind="identical")
UNITS = 100
_NARROW_UNITS = {2: 16, 1: 1}  # By item size. In float16, 100 units would be a tenth of the value.
_UNITS_OF_ONE = 4
_MOST_ONE_STEP_AWAY = 0.25  # A wrong rounding rule moves half of the elements, and a near tie only a few.
_MASK_BELOW, _MASK_ABOVE = -9000.0, 1e30
_HUGE = 1e300


@dataclass(frozen=True)
class Allowance:
    """The differences that one tensor may show without a fault."""

    exact: bool = False
    """Its operator only moves or picks values."""
    arithmetic: np.dtype | None = None
    """The coarsest float that was computed with on the way, which may be coarser than the tensor's own."""
    near_one: bool = False
    """Its operator is commonly right to a few units of 1.0, not of a tiny result."""
    step: float = 0.0
    """It was quantised, so some elements may land this far away."""
    slack: float = 0.0
    """What rounding a sampling position, or an interpolated integer, may add."""
    noise: Any = 0.0
    """What nudging the inputs showed: one number, or one for each element."""
    unstable: bool = False
    """Nudging the inputs changed even its shape."""
    tolerance: float = 0.0
    any_dtype: bool = False


def measure(baseline: Any, candidate: Any, allowance: Allowance) -> Difference:
    """Compare shapes, then where NaN and the infinities stand, then values."""
    if same_bits(baseline, candidate):
        return IDENTICAL
    if isinstance(baseline, list) and isinstance(candidate, list) and len(baseline) == len(candidate):
        pairs = zip(baseline, candidate, strict=True)
        worst = max((measure(*pair, allowance) for pair in pairs), key=severity)
        return replace(worst, worst_index=None)
    if not _comparable(baseline, candidate, allowance):
        detail = f"{describe(candidate)} against {describe(baseline)}"
        return Difference(kind="rounding" if allowance.unstable else "shape", detail=detail)
    if not baseline.size:
        return IDENTICAL
    with np.errstate(all="ignore"):
        gap, allowed, scale = _gap_and_allowed(baseline, candidate, allowance)
        scores = _scores(gap, allowed, allowance)
    worst_at = int(np.argmax(scores))
    index = tuple(map(int, np.unravel_index(worst_at, baseline.shape)))
    score, absolute = min(float(scores[worst_at]), _HUGE), float(gap.max())
    if not np.isfinite(absolute):
        absolute = float(gap[np.isfinite(gap)].max(initial=0))
    return Difference(
        kind="values" if score > 1 else "rounding",
        absolute=absolute,
        relative=min(absolute / scale, _HUGE) if scale else float(absolute > 0),
        score=score,
        count=int(np.count_nonzero(scores > 1)) if score > 1 else 0,
        worst_index=index,
        detail=f"{_text(candidate[index])} against {_text(baseline[index])}",
    )


def beyond_rounding(baseline: np.ndarray, candidate: np.ndarray, allowance: Allowance) -> np.ndarray:
    """Return which elements of two tensors of one shape differ by more than the allowance."""
    with np.errstate(all="ignore"):
        gap, allowed, _ = _gap_and_allowed(baseline, candidate, allowance)
        return (_scores(gap, allowed, allowance) > 1).reshape(baseline.shape)


def allowed_gaps(right: np.ndarray, wrong: np.ndarray, allowance: Allowance) -> tuple[np.ndarray, int]:
    """Return the allowance for a script: how far each element may be off, and how many may be off by more."""
    with np.errstate(all="ignore"):
        gap, allowed, _ = _gap_and_allowed(right, wrong if _comparable(right, wrong, allowance) else right, allowance)
    allowed = np.broadcast_to(allowed, gap.shape).reshape(right.shape)
    if allowance.step and gap.any() and (gap <= allowed.ravel() + allowance.step).all():
        return allowed, int(max(2, _MOST_ONE_STEP_AWAY * gap.size))
    return allowed + allowance.step, 0


def severity(difference: Difference) -> tuple[bool, float, bool]:
    return difference.kind == "shape", difference.score, difference.kind != "identical"


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)} {format_shape(value.shape)}"
    return "nothing" if value is None else f"a sequence of {len(value)}"


def gap_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the flat absolute difference: 0 where the same NaN or infinity stands, and infinite where not."""
    if first.dtype == object:
        return (first != second).ravel().astype(np.float32)
    one, other = widened(first), widened(second)
    with np.errstate(all="ignore"):
        gap = np.abs(one - other)
    if not (is_float(first.dtype) or is_float(second.dtype)):
        return np.maximum(gap, (first != second).ravel())  # float64 cannot tell large integers apart.
    if gap.size and not np.isfinite(gap.max()):
        gap[np.isnan(gap)] = np.inf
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
    if not values.size or (values.min() > _MASK_BELOW and float(values.max()) < _MASK_ABOVE):
        return slice(None)
    finite = np.isfinite(values)
    unmasked = finite & (values > _MASK_BELOW) & (values < _MASK_ABOVE)
    # A mask stands far from the rest. Without that gap, the tensor merely has large values.
    stands_apart = unmasked.any() and np.abs(values[unmasked]).max() < -_MASK_BELOW / 4
    return unmasked if stands_apart else finite


def scale_of(values: np.ndarray) -> float:
    """Return the root mean square of the ordinary values."""
    sizes = np.abs(values[ordinary(values)])
    largest = float(sizes.max(initial=0))
    if largest == 0:
        return 0.0
    sizes /= largest
    return largest * float(np.sqrt(np.square(sizes, out=sizes).mean()))


def _comparable(baseline: Any, candidate: Any, allowance: Allowance) -> bool:
    if not (isinstance(baseline, np.ndarray) and isinstance(candidate, np.ndarray)):
        return False
    numbers = allowance.any_dtype and object not in (baseline.dtype, candidate.dtype)
    return baseline.shape == candidate.shape and (numbers or baseline.dtype == candidate.dtype)


def _gap_and_allowed(baseline: np.ndarray, candidate: np.ndarray, allowance: Allowance) -> tuple[Any, Any, float]:
    gap = gap_between(baseline, candidate)
    noise = allowance.noise if np.size(allowance.noise) in (1, gap.size) else np.min(allowance.noise)
    if baseline.dtype == object:
        return gap, noise, 0.0
    values = widened(baseline)
    scale = scale_of(values)
    share, floor = 0.0, 0.0
    if is_float(baseline.dtype):
        dtypes = [baseline.dtype, candidate.dtype, allowance.arithmetic]
        coarsest = max((dtype for dtype in dtypes if dtype is not None and is_float(dtype)), key=epsilon)
        share = allowance.tolerance
        if not allowance.exact:
            share += _NARROW_UNITS.get(coarsest.itemsize, UNITS) * epsilon(coarsest)
        # GPUs flush subnormal numbers to zero.
        floor = float(np.finfo(baseline.dtype if baseline.dtype.kind in "fc" else np.float32).tiny)
        floor += _UNITS_OF_ONE * epsilon(coarsest) * allowance.near_one
    elif is_integer(baseline.dtype) and allowance.step:
        share = allowance.tolerance
    allowed = np.abs(values)
    if allowed.size and not np.isfinite(allowed.max()):
        allowed[~np.isfinite(allowed)] = 0
    allowed *= share
    allowed += share * scale + floor + allowance.slack
    return gap, allowed + noise if np.any(noise) else allowed, scale


def _scores(gap: np.ndarray, allowed: Any, allowance: Allowance) -> np.ndarray:
    if allowance.unstable:
        return np.zeros_like(gap)
    if allowance.step and np.count_nonzero(gap > allowed) <= max(2, _MOST_ONE_STEP_AWAY * gap.size):
        allowed = allowed + allowance.step
    scores = gap / allowed
    if np.isnan(scores.max()):  # Nothing over nothing, or an infinite gap where the noise is infinite too.
        scores[np.isnan(scores)] = 0
    return scores


def _text(value: Any) -> str:
    if isinstance(value, str):
        return repr(value[:60])
    return f"{float(value):.7g}" if is_float(value.dtype) and value.dtype.kind != "c" else str(value)
