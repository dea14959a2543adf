"""Tell a loss of precision from a wrong formula: float16 overflow, and a narrower float inside a backend."""

from collections.abc import Callable, Iterable

import ml_dtypes
import numpy as np

from ..model.graph import Node
from ..runs.tensors import Values
from .bench import Bench, other
from .difference import ordinary, scale_of, widened
from .scene import Scene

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


def first_overflow(bench: Bench, nodes: Iterable[Node]) -> Node | None:
    """Return the first node that makes an infinite float16 out of finite inputs."""

    def is_finite(name: str) -> bool:
        value = bench.value(name)
        return not isinstance(value, np.ndarray) or value.dtype.kind != "f" or bool(np.isfinite(value).all())

    for node in nodes:
        halves = [
            bench.value(name) for name in node.outputs if name in bench.values and bench.dtype(name) == np.float16
        ]
        if any(np.isinf(value).any() for value in halves) and all(map(is_finite, node.inputs)):
            return node
    return None


def inner_overflow(scene: Scene) -> str | None:
    """The suspect side is infinite or NaN just where float16 would be, or no longer is for smaller data."""
    if scene.mistakes is None or scene.right.dtype.kind != "f":
        return None
    right, wrong = widened(scene.right), widened(scene.wrong)
    lost = np.isfinite(right) & ~np.isfinite(wrong)
    too_large = np.isfinite(right) & (np.abs(right) > _FLOAT16_MAX + 16)
    if lost.any() and np.array_equal(lost, too_large):
        return f"it overflows float16, whose largest value is {_FLOAT16_MAX:g}"
    data = {name: value for name, value in scene.data().items() if value.dtype.kind == "f" and value.size}
    if not (lost.any() and any(float(np.abs(value).max()) ** 2 * value.size > _FLOAT16_MAX for value in data.values())):
        return None
    right, wrong = scene.rerun({name: value / value.dtype.type(1024) for name, value in data.items()})
    if right is not None and wrong is not None and np.isfinite(wrong).all() and _is_close(right, wrong, 2.0**-10):
        return "it overflows inside, as float16 would: for smaller values the sides agree"
    return None


def lower_precision(scene: Scene) -> str | None:
    """The suspect side's error is that of a narrower float, which its output or its rounded inputs give away."""
    if scene.mistakes is None or scene.right.dtype.kind != "f":
        return None
    for name, epsilon, narrow in _FORMATS:
        if epsilon <= np.finfo(scene.right.dtype).eps or not _is_close(scene.right, scene.wrong, epsilon):
            continue
        with np.errstate(all="ignore"):
            only_wrong_fits = _fits(scene.wrong, narrow) and not _fits(scene.right, narrow)
            if only_wrong_fits and len(np.unique(scene.wrong[scene.mistakes][:1024])) >= _ENOUGH_VALUES:
                return f"it computes in {name}, not in {scene.right.dtype.name}"
            if _rounding_inputs_reproduces(scene, narrow):
                return f"it rounds its inputs to {name}"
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


def _rounding_inputs_reproduces(scene: Scene, narrow: Callable[[np.ndarray], np.ndarray]) -> bool:
    bench, trial = scene.bench, scene.judgement.trial

    def rounded(values: dict[str, np.ndarray | None]) -> Values:
        floats = {name: value for name, value in values.items() if value is not None and value.dtype.kind == "f"}
        return bench.workspace.put({name: narrow(value) for name, value in floats.items()})

    feeds = rounded({**scene.data()})
    # A bias is added at full precision, so only matrices and kernels are rounded.
    weights = rounded(
        {name: bench.graph.weight(name) for name in trial.cut.weights if len(bench.shape(name) or ()) > 1}
    )
    changed = bench.variant(trial, feeds, weights=weights)
    return scene.is_reproduced_by(scene.output(other(scene.side), changed))
