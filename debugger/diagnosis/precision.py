"""Tell a loss of precision from a wrong formula: float16 overflow, and a narrower float inside a backend."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import ml_dtypes
import numpy as np

from ..comparison.alignment import Block
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement
from ..comparison.trace import Trace
from ..tensors.elements import ordinary, scale_of, widened
from .causes import InnerOverflow, LowerPrecision
from .mismatch import Mismatch

_FLOAT16_MAX = 65504.0
_ENOUGH_VALUES = 4


def _through(dtype: type) -> Callable[[np.ndarray], np.ndarray]:
    return lambda value: value.astype(dtype).astype(value.dtype)


def _as_tf32(value: np.ndarray, half: int = 0x1000) -> np.ndarray:
    bits = np.asarray(value, np.float32).reshape(-1).view(np.uint32)
    return ((bits + np.uint32(half)) & np.uint32(0xFFFFE000)).view(np.float32).astype(value.dtype).reshape(value.shape)


# Each narrower float, its epsilon, and how to round to it.
_FORMATS = (
    ("bfloat16", 2.0**-7, _through(ml_dtypes.bfloat16)),
    ("float16", 2.0**-10, _through(np.float16)),
    ("TF32", 2.0**-10, _as_tf32),
    ("TF32", 2.0**-10, lambda value: _as_tf32(value, half=0)),
    ("float32", 2.0**-23, _through(np.float32)),
)


def first_overflow(reference: Trace, blocks: Iterable[Block]) -> Block | None:
    """Return the first block that makes an infinite float16 out of finite inputs."""

    def is_finite(name: str) -> bool:
        value = reference.value(name)
        return not isinstance(value, np.ndarray) or value.dtype.kind != "f" or bool(np.isfinite(value).all())

    for block in blocks:
        halves = (name for name in block.outputs if name in reference.values and reference.dtype(name) == np.float16)
        overflows = any(np.isinf(reference.value(name)).any() for name in halves)
        if overflows and all(is_finite(name) for node in block.nodes for name in node.inputs):
            return block
    return None


def overflow_in_group(comparator: Comparator, judgement: Judgement) -> Block | None:
    """Return a block of the group that overflows, unless the sides also differ for data too small to overflow."""
    mismatch = Mismatch(comparator, judgement, "candidate")
    if not (judgement.region.is_group and mismatch.is_of_arrays):
        return None
    if not (block := first_overflow(comparator.reference, judgement.region.blocks)):
        return None
    mistakes = mismatch.mistakes_in(*mismatch.rerun(_shrunk(_floats(mismatch.data()))))
    # Small data may underflow instead, so a side that was infinite and no longer is settles it too.
    was_infinite = np.isfinite(mismatch.right).all() != np.isfinite(mismatch.wrong).all()
    return block if was_infinite or (mistakes is not None and not mistakes.any()) else None


def inner_overflow(mismatch: Mismatch) -> InnerOverflow | None:
    """The suspect side is infinite or NaN just where float16 would be, or no longer is for smaller data."""
    if mismatch.mistakes is None or mismatch.right.dtype.kind != "f":
        return None
    right, wrong = widened(mismatch.right), widened(mismatch.wrong)
    lost = np.isfinite(right) & ~np.isfinite(wrong)
    too_large = np.isfinite(right) & (np.abs(right) > _FLOAT16_MAX + 16)
    if lost.any() and np.array_equal(lost, too_large):
        return InnerOverflow("result")
    data = {name: value for name, value in _floats(mismatch.data()).items() if value.size}
    if not (lost.any() and any(float(np.abs(value).max()) ** 2 * value.size > _FLOAT16_MAX for value in data.values())):
        return None
    right, wrong = mismatch.rerun(_shrunk(data))
    if right is not None and wrong is not None and np.isfinite(wrong).all() and _is_close(right, wrong, 2.0**-10):
        return InnerOverflow("intermediate")
    return None


def lower_precision(mismatch: Mismatch) -> LowerPrecision | None:
    """The suspect side's error is that of a narrower float, which its output or its rounded inputs give away."""
    if mismatch.mistakes is None or mismatch.right.dtype.kind != "f":
        return None
    for name, epsilon, narrow in _FORMATS:
        if epsilon <= np.finfo(mismatch.right.dtype).eps or not _is_close(mismatch.right, mismatch.wrong, epsilon):
            continue
        with np.errstate(all="ignore"):
            only_wrong_fits = _fits(mismatch.wrong, narrow) and not _fits(mismatch.right, narrow)
            if only_wrong_fits and len(np.unique(mismatch.wrong[mismatch.mistakes][:1024])) >= _ENOUGH_VALUES:
                return LowerPrecision("result", name, mismatch.right.dtype.name)
            if _rounding_inputs_reproduces(mismatch, narrow):
                return LowerPrecision("inputs", name, mismatch.right.dtype.name)
    return None


def _fits(value: np.ndarray, narrow: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Narrowing is slow, and the first few elements mostly settle it."""
    return all(np.array_equal(narrow(part), part, equal_nan=True) for part in (value.flat[:1024], value))


def _is_close(right: np.ndarray, wrong: np.ndarray, epsilon: float) -> bool:
    if right.shape != wrong.shape:
        return False
    flat = widened(right)
    usable = ordinary(flat)
    with np.errstate(all="ignore"):
        gap = np.abs(flat[usable] - widened(wrong)[usable])
        return bool((gap <= 32 * epsilon * (np.abs(flat[usable]) + scale_of(flat))).all())


def _rounding_inputs_reproduces(mismatch: Mismatch, narrow: Callable[[np.ndarray], np.ndarray]) -> bool:
    graph = mismatch.graph
    weights = _floats({name: graph.weight(name) for name in mismatch.judgement.region.cut(graph).weights})
    # A bias is added at full precision, so only matrices and kernels are rounded.
    matrices = {name: narrow(value) for name, value in weights.items() if value.ndim > 1}
    trial = mismatch.fed({name: narrow(value) for name, value in _floats(mismatch.data()).items()})
    rounded = replace(trial, weights={graph: mismatch.comparator.workspace.put(matrices)})
    return mismatch.is_reproduced_by(mismatch.right_output(rounded))


def _floats(values: Mapping[str, np.ndarray | None]) -> dict[str, np.ndarray]:
    return {name: value for name, value in values.items() if value is not None and value.dtype.kind == "f"}


def _shrunk(values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: value / value.dtype.type(1024) for name, value in values.items()}
