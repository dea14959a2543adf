"""Measure the difference between two tensors against what rounding allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..text import format_shape
from .difference import IDENTICAL, Difference
from .dtypes import coarsest, dtype_name, epsilon, is_float, is_integer, smallest_normal
from .elements import bulk_of, common_factor, gap_between, parts, scale_of, widened
from .packs import same_bits

_WIDE_UNITS = 100
_NARROW_UNITS = {"float16": 16, "bfloat16": 4}  # In float16, 100 units would be a tenth of the value.
_MOST_ONE_STEP_AWAY = 0.25  # A wrong rounding rule moves half of the elements, and a near tie only a few.
_UNITS_OF_WEIGHTS = 8
_UNDERFLOW = 16
_HUGE = 1e300
_NOISE_OVER_HALF_A_STEP = 8
_SURE = 8  # Standard errors.


Carried = Literal["nothing", "bulk", "outliers", "rounded weights"]
"""The error that a small element may carry besides its own: of the tensor's usual elements, or of its largest; or
several times the former, in a sum whose weights only one side has rounded.
"""


@dataclass(frozen=True)
class Allowance:
    """The differences that one tensor may show without a fault."""

    exact: bool = False
    """Its operator only moves or picks values."""
    arithmetic: np.dtype | None = None
    """The coarsest float that was computed with on the way, which may be coarser than the tensor's own."""
    carries: Carried = "bulk"
    floor: float = 0.0
    """What even a tiny element may be off by."""
    step: float = 0.0
    """It was quantised, so some elements may land this far away."""
    slack: float = 0.0
    """What rounding a sampling position, or an interpolated integer, may add."""
    limits: tuple[float, float] | None = None
    """The range of a narrower model's type. What it loses beyond that is a cost, which is weighed at the outputs."""
    noise: Any = 0.0
    """How far other roundings move it: one number, or one for each element."""
    factor: float = 0.0
    """By what share they move all of its elements together."""
    unstable: bool = False
    """They change even its shape."""
    tolerance: float = 0.0
    any_dtype: bool = False
    labels: tuple[str, str] = ("baseline", "candidate")
    """What a person knows the two tensors as."""


def measure(baseline: Any, candidate: Any, allowance: Allowance) -> Difference:
    """Compare shapes, then where NaN and the infinities stand, then values."""
    if same_bits(baseline, candidate):
        return IDENTICAL
    if isinstance(baseline, list) and isinstance(candidate, list) and len(baseline) == len(candidate):
        pairs = zip(baseline, candidate, strict=True)
        worst = max((measure(*pair, allowance) for pair in pairs), key=severity)
        return replace(worst, worst_index=None)
    if not _comparable(baseline, candidate, allowance):
        detail = _labelled([describe(baseline), describe(candidate)], allowance)
        return Difference(kind="rounding" if allowance.unstable else "shape", detail=detail)
    if not baseline.size:
        return IDENTICAL
    scale = 0.0 if baseline.dtype == object else scale_of(baseline.reshape(-1))
    worst_at, score, absolute, count, power = 0, 0.0, 0.0, 0, 0.0
    for start, gap, scores, part_power in _scored_parts(baseline, candidate, allowance, scale):
        power = max(power, part_power)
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
        smallest_fault=min(1 / power, _HUGE) if power else _HUGE,
        worst_index=index,
        detail=_labelled(_texts(baseline[index], candidate[index]), allowance),
    )


def beyond_rounding(baseline: np.ndarray, candidate: np.ndarray, allowance: Allowance) -> np.ndarray:
    """Return which elements of two tensors of one shape differ by more than the allowance."""
    scale = 0.0 if baseline.dtype == object else scale_of(baseline.reshape(-1))
    beyond = [scores > 1 for _, _, scores, _ in _scored_parts(baseline, candidate, allowance, scale)]
    return np.concatenate(beyond).reshape(baseline.shape)


def allowed_gaps(right: np.ndarray, wrong: np.ndarray, allowance: Allowance) -> tuple[np.ndarray, int]:
    """Return the allowance for a script: how far each element may be off, and how many may be off by more."""
    flat = right.reshape(-1)
    share, floor = _share_and_floor(flat, right.dtype, allowance, scale_of(flat))
    allowed = floor + _noise(flat, slice(None), allowance) + share * _sizes(flat)[0]
    if allowance.step and _comparable(right, wrong, allowance):
        gap = gap_between(right, wrong)
        if gap.any() and (gap <= allowed + allowance.step).all():
            return allowed.reshape(right.shape), int(max(2, _MOST_ONE_STEP_AWAY * gap.size))
    return allowed.reshape(right.shape) + allowance.step, 0


def has_common_factor(baseline: Any, candidate: Any, allowance: Allowance, *, in_steps: bool) -> bool:
    """Whether the candidate is the baseline times one factor. Many elements show a factor that no single one does.

    `in_steps` says that it was made from rounded tensors. Values that are small beside those all round the same way.
    """
    if not (_comparable(baseline, candidate, allowance) and is_float(baseline.dtype)):
        return False
    share = allowance.tolerance + share_of(baseline.dtype, candidate.dtype, allowance.arithmetic)
    flat = baseline.reshape(-1)
    bias = float(np.median(allowance.noise)) / _NOISE_OVER_HALF_A_STEP / (bulk_of(flat, scale_of(flat)) or 1)
    return common_factor(baseline, candidate, _SURE) > share + allowance.factor + bias * in_steps


def share_of(*dtypes: np.dtype | None) -> float:
    """Return the share of its size by which a result may differ, if it was computed in the coarsest of these floats."""
    unit = coarsest(dtypes)
    if unit is None:
        return 0.0
    return epsilon(unit) * (_WIDE_UNITS if unit.itemsize >= 4 else _NARROW_UNITS.get(unit.name, 1))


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
) -> Iterator[tuple[int, np.ndarray, np.ndarray, float]]:
    """Yield each part's start, its differences, those over what is allowed, and its largest size over that."""
    first, second = baseline.reshape(-1), candidate.reshape(-1)
    share, floor = _share_and_floor(first, candidate.dtype, allowance, scale)
    if allowance.step:
        scored = _scored_parts(baseline, candidate, replace(allowance, step=0), scale)
        if sum(np.count_nonzero(each[2] > 1) for each in scored) <= max(2, _MOST_ONE_STEP_AWAY * baseline.size):
            floor += allowance.step
    has_float16 = is_float(first.dtype) and np.float16 in (first.dtype, allowance.arithmetic)
    for part in parts(first.size):
        gap, (sizes, largest) = gap_between(first[part], second[part]), _sizes(first[part])
        with np.errstate(all="ignore"):
            added = floor + _noise(first, part, allowance)
            # Where every element is allowed the same addition, the largest is held most tightly.
            held = np.asarray(sizes if np.ndim(added) else largest)
            power = 0.0 if allowance.unstable else float(np.fmax.reduce(held / (held * share + added), None, initial=0))
            sizes *= share
            sizes += added
            scores = np.zeros_like(gap) if allowance.unstable else gap / sizes
        if np.isnan(scores.max()):  # Nothing over nothing, or an infinite gap where the noise is infinite too.
            scores[np.isnan(scores)] = 0
        if (has_float16 or allowance.limits) and (far := np.flatnonzero(scores > 1)).size:
            ours, theirs = (widened(each[part][far]) for each in (first, second))
            low, high = allowance.limits or (-np.inf, np.inf)
            scores[far[(ours < low) | (ours > high) | (has_float16 & _is_out_of_float16(ours, theirs))]] = 0
        yield part.start, gap, scores, power


def _sizes(flat: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the size of each finite element, and the largest."""
    sizes = np.ones(flat.size) if flat.dtype == object else np.abs(widened(flat))
    if not np.isfinite(largest := sizes.max(initial=0)):
        sizes[~np.isfinite(sizes)] = 0
        largest = sizes.max(initial=0)
    return sizes, float(largest)


def _noise(flat: np.ndarray, part: slice, allowance: Allowance) -> Any:
    noise = np.asarray(allowance.noise)
    return noise.reshape(-1)[part] if noise.size == flat.size else float(noise.min())


def _is_out_of_float16(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where one side has flushed a subnormal number to zero, or cannot hold a float32 mask constant."""
    with np.errstate(all="ignore"):
        flushed = ((first == 0) | (second == 0)) & (np.abs(first - second) < smallest_normal(np.dtype(np.float16)))
    low, high = np.minimum(first, second), np.maximum(first, second)
    return flushed | ((high < -65000) & (np.where(np.isinf(low), high, low) < -1e8))


def _share_and_floor(flat: np.ndarray, other: np.dtype, allowance: Allowance, scale: float) -> tuple[float, float]:
    """Return the share of an element's size that may differ, and an absolute amount."""
    unit = coarsest([flat.dtype, other, allowance.arithmetic])
    if unit is None or not is_float(flat.dtype):
        tolerance = allowance.tolerance if is_integer(flat.dtype) and allowance.step else 0.0
        return tolerance, tolerance * scale + allowance.slack
    share = 0.0 if allowance.exact else share_of(unit)
    floor = allowance.floor + allowance.slack + allowance.tolerance * scale
    if unit.itemsize >= 4 or unit.name == "bfloat16":
        # GPUs flush subnormal numbers to zero, and kernels such as Exp give up a little before that.
        floor += smallest_normal(unit) * (1 if allowance.exact else _UNDERFLOW)
    else:
        floor += smallest_normal(unit) * share  # Below it, the numbers are evenly spaced.
    if share and allowance.carries != "nothing":
        # A small element may be the sum of larger terms. In 16 bits that would hide much, so noise has to show it.
        size = scale if allowance.carries == "outliers" else bulk_of(flat, scale)
        units = _UNITS_OF_WEIGHTS if allowance.carries == "rounded weights" else 1
        floor += (share if unit.itemsize >= 4 else units * epsilon(unit)) * size
    return allowance.tolerance + share, floor


def _labelled(texts: list[str], allowance: Allowance) -> str:
    return f"{allowance.labels[1]} {texts[1]}, {allowance.labels[0]} {texts[0]}"


def _texts(*values: Any) -> list[str]:
    """Write the values with enough digits to tell them apart."""

    def text(value: Any, digits: int) -> str:
        if isinstance(value, str):
            return repr(value[:60])
        return f"{float(value):.{digits}g}" if is_float(value.dtype) and value.dtype.kind != "c" else str(value)

    digits = next((digits for digits in range(7, 18) if len({text(value, digits) for value in values}) > 1), 7)
    return [text(value, digits) for value in values]
