"""Tell a loss of precision from a wrong formula: float16 overflow, and a narrower float inside a backend."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import ml_dtypes
import numpy as np

from ..comparison.alignment import Block
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, judge
from ..comparison.trace import Trace
from ..graph import operators
from ..tensors.dtypes import coarsest, epsilon
from ..tensors.elements import ordinary, scale_of, widened
from .causes import InnerOverflow, LowerPrecision
from .mismatch import Mismatch

_FLOAT16, _FLOAT16_MAX = np.dtype(np.float16), 65504.0


def _through(dtype: type) -> Callable[[np.ndarray], np.ndarray]:
    return lambda value: value.astype(dtype).astype(value.dtype)


def _as_tf32(value: np.ndarray, half: int = 0x1000) -> np.ndarray:
    bits = np.asarray(value, np.float32).reshape(-1).view(np.uint32)
    return ((bits + np.uint32(half)) & np.uint32(0xFFFFE000)).view(np.float32).astype(value.dtype).reshape(value.shape)


# For each narrower type, the dtype that rounds as it does. Blocks of int8 come nearest to bfloat16.
ROUNDS_AS = {
    "int8": np.dtype(ml_dtypes.bfloat16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float16": _FLOAT16,
    "TF32": _FLOAT16,
    "float32": np.dtype(np.float32),
}
# How to round to each narrower float, the coarsest first.
_FORMATS = (
    ("bfloat16", _through(ml_dtypes.bfloat16)),
    ("float16", _through(np.float16)),
    ("TF32", _as_tf32),
    ("TF32", lambda value: _as_tf32(value, half=0)),
    ("float32", _through(np.float32)),
)
_ACCURACY_LEVELS = {2: "float16", 3: "bfloat16", 4: "int8"}  # What MatMulNBits may round its input to.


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
    """The suspect side computes in float16, and is infinite or NaN where that overflows, or not for smaller data."""
    if mismatch.mistakes is None or mismatch.right.dtype.kind != "f":
        return None
    right, wrong = widened(mismatch.right), widened(mismatch.wrong)
    lost = np.isfinite(right) & ~np.isfinite(wrong)
    data = {name: value for name, value in _floats(mismatch.data()).items() if value.size}
    if not lost.any():
        return None
    small_right, small_wrong = mismatch.rerun(_shrunk(data))
    if not (_is_float16(mismatch, mismatch.right, mismatch.wrong) or _is_float16(mismatch, small_right, small_wrong)):
        return None
    if np.array_equal(lost, np.isfinite(right) & (np.abs(right) > _FLOAT16_MAX + 16)):
        return InnerOverflow("result")
    is_large = any(float(np.abs(value).max()) ** 2 * value.size > _FLOAT16_MAX for value in data.values())
    is_cured = small_right is not None and small_wrong is not None and np.isfinite(small_wrong).all()
    return (
        InnerOverflow("intermediate")
        if is_large and is_cured and _is_close(small_right, small_wrong, _FLOAT16)
        else None
    )


def _is_float16(mismatch: Mismatch, right: np.ndarray | None, wrong: np.ndarray | None) -> bool:
    """Whether the model or a setting says float16, or only the suspect side's values are all of that type."""
    if _FLOAT16 in (mismatch.allowance.arithmetic, mismatch.right.dtype):
        return True
    if right is None or wrong is None or right.shape != wrong.shape:
        return False
    both = np.isfinite(right) & np.isfinite(wrong)
    with np.errstate(all="ignore"):
        return _fits(wrong[both], _through(np.float16)) and not _fits(right[both], _through(np.float16))


def lower_precision(mismatch: Mismatch) -> LowerPrecision | None:
    """Something gives a narrower float away, and at that precision the suspect side is right."""
    right, wrong, mistakes = mismatch.right, mismatch.wrong, mismatch.mistakes
    # A Cast to a narrower float is the model's own, and to leave it out is no gain.
    if mistakes is None or right.dtype.kind != "f" or not any(map(operators.computes, mismatch.nodes)):
        return None
    if level := _accuracy_level(mismatch):
        name = _ACCURACY_LEVELS[level]
        return (
            LowerPrecision("accuracy_level", name, right.dtype.name) if _passes_in(mismatch, ROUNDS_AS[name]) else None
        )
    if _quantises_unasked(mismatch) and _passes_in(mismatch, ROUNDS_AS["int8"]):
        return LowerPrecision("inputs", "int8", right.dtype.name)
    for name, narrow in _FORMATS:
        dtype = ROUNDS_AS[name]
        if epsilon(dtype) <= epsilon(coarsest([right.dtype, mismatch.comparator.precision]) or dtype):
            continue
        with np.errstate(all="ignore"):
            # Round numbers fit any float, so one value must have more than 5 bits.
            is_enough = bool((np.frexp(wrong[mistakes])[0] * 2**5 % 1 > 0).any())
            is_narrow_result = is_enough and _fits(wrong, narrow) and not _fits(right, narrow)
            is_narrow = is_narrow_result or (
                _is_close(right, wrong, dtype) and _rounding_inputs_reproduces(mismatch, narrow)
            )
        if is_narrow and _passes_in(mismatch, dtype):
            return LowerPrecision("result" if is_narrow_result else "inputs", name, right.dtype.name)
    return None


def _passes_in(mismatch: Mismatch, precision: np.dtype) -> bool:
    judgement = mismatch.judgement
    again = judge(replace(mismatch.comparator, precision=precision), judgement.trial, done=[judgement.outcomes])
    # Noise as large as the values would excuse anything.
    return not again.symptom and all((each.smallest_fault or 0) < 1 for each in again.differences.values())


def _accuracy_level(mismatch: Mismatch) -> int | None:
    """Return the level that a node asks for, if the suspect side gives the other's values without it."""
    trial = mismatch.judgement.trial
    for node in (node for block in trial.region.blocks for node in block.by_graph[mismatch.wrong_graph]):
        if (level := node.attribute("accuracy_level")) in _ACCURACY_LEVELS:
            precise = replace(trial, region=trial.region.with_node(node, node.with_attribute("accuracy_level", None)))
            if mismatch.are_alike(mismatch.right, mismatch.output(mismatch.role, precise)):
                return int(level)
    return None


def _quantises_unasked(mismatch: Mismatch) -> bool:
    """Beside quantised weights a backend may quantise the data too. Then the sides agree on data that int8 holds."""
    if not any(map(operators.is_quantised, mismatch.nodes)) or any(map(operators.is_quantiser, mismatch.nodes)):
        return False
    signs = {name: np.copysign(np.ones_like(value), value) for name, value in _floats(mismatch.data()).items()}
    if not signs or judge(mismatch.comparator, mismatch.fed(signs)).symptom:
        return False
    # And a side that quantises does not notice a change of a fifth of a step.
    nearly = {name: value * np.resize(value.dtype.type([1, 0.9984]), value.shape) for name, value in signs.items()}
    outputs = (mismatch.output(mismatch.role, mismatch.fed(each)) for each in (signs, nearly))
    return mismatch.are_alike(*outputs)


def _fits(value: np.ndarray, narrow: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Narrowing is slow, and the first few elements mostly settle it."""
    return all(np.array_equal(narrow(part), part, equal_nan=True) for part in (value.flat[:1024], value))


def _is_close(right: np.ndarray, wrong: np.ndarray, precision: np.dtype) -> bool:
    if right.shape != wrong.shape:
        return False
    flat = widened(right)
    usable = ordinary(flat)
    with np.errstate(all="ignore"):
        gap = np.abs(flat[usable] - widened(wrong)[usable])
        return bool((gap <= 32 * epsilon(precision) * (np.abs(flat[usable]) + scale_of(flat))).all())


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
