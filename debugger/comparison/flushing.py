"""How far a region's outputs move when subnormal float32 numbers are flushed to zero, as CuPy's kernels do."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..graph import operators
from ..runtimes.spec import Setting
from ..tensors.workspace import Values
from .comparator import Comparator
from .noise import Draw, neutral_side
from .trial import Trial

_FLUSH = Setting("config.session.set_denormal_as_zero", "1")


def draws_of_flushing(comparator: Comparator, trial: Trial) -> Iterator[Draw]:
    """Yield a draw with the inputs flushed, and then one with the weights and the results flushed too."""
    nodes = trial.region.nodes
    names = {name for node in nodes for name in (*node.inputs, *node.outputs)}
    if all(map(operators.only_moves, nodes)) or not any(map(_has_subnormals, map(comparator.reference.at_hand, names))):
        return
    side = neutral_side(comparator)
    if (kept := side.run(trial)).failure:
        return
    feeds = {name: stored.load() for name, stored in trial.feeds.items()}
    if changed := {name: np.where(_is_subnormal(x), 0, x) for name, x in feeds.items() if _has_subnormals(x)}:
        trial = trial.fed(comparator.workspace.put(changed))
        if not (outcome := side.run(trial)).failure:
            yield kept.values, _excusable(comparator, outcome.values, kept.values, infinities=True)
    # An infinity that the model makes out of its own flushed result is worth a finding.
    if not (outcome := side.with_settings([_FLUSH]).run(trial)).failure:
        yield kept.values, _excusable(comparator, outcome.values, kept.values, infinities=False)


def _is_subnormal(value: np.ndarray) -> np.ndarray:
    return (np.abs(value) < np.finfo(np.float32).smallest_normal) & (value != 0)


def _has_subnormals(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32 and bool(_is_subnormal(value).any())


def _excusable(comparator: Comparator, flushed: Values, kept: Values, *, infinities: bool) -> Values:
    """Return the flushed values where they are an excuse. Another shape is none, as it would excuse every element."""

    def excusable(moved: Any, still: Any) -> Any:
        if not isinstance(moved, np.ndarray) or moved.shape != np.shape(still):
            return still
        return moved if infinities or moved.dtype.kind != "f" else np.where(np.isfinite(moved), moved, still)

    return comparator.workspace.put({name: excusable(flushed[name].load(), kept[name].load()) for name in kept})
