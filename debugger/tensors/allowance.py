"""Measure the difference between two tensors against what rounding allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..text import format_shape
from .difference import IDENTICAL, Difference
from .dtypes import coarsest, dtype_name, epsilon, is_float, is_integer
from .elements import gap_between, parts, scale_of, widened
from .packs import same_bits

UNITS = 100
_NARROW_UNITS = {2: 16, 1: 1}  # By item size. In float16, 100 units would be a tenth of the value.
_UNITS_OF_ONE = 4
_MOST_ONE_STEP_AWAY = 0.25  # A wrong rounding rule moves half of the elements, and a near tie only a few.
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
    scale = 0.0 if baseline.dtype == object else scale_of(baseline.reshape(-1))
    worst_at, score, absolute, count = 0, 0.0, 0.0, 0
    for start, gap, scores in _scored_parts(baseline, candidate, allowance, scale):
        at, largest = int(scores.argmax()), float(gap.max())
        if float(scores[at]) > score:
            worst_at, score = start + at, min(float(scores[at]), _HUGE)
        absolute = max(absolute, largest if np.isfinite(largest) else float(gap[np.isfinite(gap)].max(initial=0)))
        count += int(np.count_nonzero(scores > 1)) if scores[at] > 1 else 0
    index = tuple(map(int, np.unravel_index(worst_at, baseline.shape)))
    return Difference(
        kind="values" if count else "rounding",
        absolute=absolute,
        relative=min(absolute / scale, _HUGE) if scale else float(absolute > 0),
        score=score,
        count=count,
        worst_index=index,
        detail=f"{_text(candidate[index])} against {_text(baseline[index])}",
    )


def beyond_rounding(baseline: np.ndarray, candidate: np.ndarray, allowance: Allowance) -> np.ndarray:
    """Return which elements of two tensors of one shape differ by more than the allowance."""
    scale = 0.0 if baseline.dtype == object else scale_of(baseline.reshape(-1))
    beyond = [scores > 1 for _, _, scores in _scored_parts(baseline, candidate, allowance, scale)]
    return np.concatenate(beyond).reshape(baseline.shape)


def allowed_gaps(right: np.ndarray, wrong: np.ndarray, allowance: Allowance) -> tuple[np.ndarray, int]:
    """Return the allowance for a script: how far each element may be off, and how many may be off by more."""
    flat = right.reshape(-1)
    share, floor = _share_and_floor(right.dtype, right.dtype, allowance)
    floor += share * scale_of(flat) + allowance.slack
    allowed = np.broadcast_to(_allowed(flat, slice(None), share, floor, allowance), flat.shape)
    if allowance.step and _comparable(right, wrong, allowance):
        gap = gap_between(right, wrong)
        if gap.any() and (gap <= allowed + allowance.step).all():
            return allowed.reshape(right.shape), int(max(2, _MOST_ONE_STEP_AWAY * gap.size))
    return allowed.reshape(right.shape) + allowance.step, 0


def severity(difference: Difference) -> tuple[bool, float, bool]:
    return difference.kind == "shape", difference.score, difference.kind != "identical"


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtype_name(value.dtype)} {format_shape(value.shape)}"
    return "nothing" if value is None else f"a sequence of {len(value)}"


def _comparable(baseline: Any, candidate: Any, allowance: Allowance) -> bool:
    if not (isinstance(baseline, np.ndarray) and isinstance(candidate, np.ndarray)):
        return False
    numbers = allowance.any_dtype and object not in (baseline.dtype, candidate.dtype)
    return baseline.shape == candidate.shape and (numbers or baseline.dtype == candidate.dtype)


def _scored_parts(
    baseline: np.ndarray, candidate: np.ndarray, allowance: Allowance, scale: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each part's start, its differences, and those as a multiple of what is allowed."""
    share, floor = _share_and_floor(baseline.dtype, candidate.dtype, allowance)
    floor += share * scale + allowance.slack
    if allowance.step:
        scored = _scored_parts(baseline, candidate, replace(allowance, step=0), scale)
        if sum(np.count_nonzero(scores > 1) for *_, scores in scored) <= max(2, _MOST_ONE_STEP_AWAY * baseline.size):
            floor += allowance.step
    first, second = baseline.reshape(-1), candidate.reshape(-1)
    for part in parts(first.size):
        gap = gap_between(first[part], second[part])
        with np.errstate(all="ignore"):
            allowed = _allowed(first, part, share, floor, allowance)
            scores = np.zeros_like(gap) if allowance.unstable else gap / allowed
        if np.isnan(scores.max()):  # Nothing over nothing, or an infinite gap where the noise is infinite too.
            scores[np.isnan(scores)] = 0
        yield part.start, gap, scores


def _allowed(flat: np.ndarray, part: slice, share: float, floor: float, allowance: Allowance) -> Any:
    noise = np.asarray(allowance.noise)
    allowed = floor + (noise.reshape(-1)[part] if noise.size == flat.size else float(noise.min()))
    if not share:
        return allowed
    sizes = np.abs(widened(flat[part]))
    if not np.isfinite(sizes.max(initial=0)):
        sizes[~np.isfinite(sizes)] = 0
    sizes *= share
    return np.add(sizes, allowed, out=sizes)


def _share_and_floor(baseline: np.dtype, candidate: np.dtype, allowance: Allowance) -> tuple[float, float]:
    """Return the share of an element's size and the tensor's scale that may differ, and an absolute amount."""
    if not is_float(baseline):
        return allowance.tolerance if is_integer(baseline) and allowance.step else 0.0, 0.0
    unit = coarsest([baseline, candidate, allowance.arithmetic])
    assert unit is not None
    units = 0 if allowance.exact else _NARROW_UNITS.get(unit.itemsize, UNITS)
    subnormal = float(np.finfo(baseline if baseline.kind in "fc" else np.float32).tiny)  # GPUs flush these to zero.
    floor = subnormal + _UNITS_OF_ONE * epsilon(unit) * allowance.near_one
    return allowance.tolerance + units * epsilon(unit), floor


def _text(value: Any) -> str:
    if isinstance(value, str):
        return repr(value[:60])
    return f"{float(value):.7g}" if is_float(value.dtype) and value.dtype.kind != "c" else str(value)
