"""How far a region's outputs move when subnormal float32 numbers are flushed to zero, as CuPy's kernels do."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..graph import operators
from ..runtimes.spec import Setting
from .comparator import Comparator
from .noise import Draw, neutral_side
from .trial import Trial

_FLUSH = Setting("config.session.set_denormal_as_zero", "1")


def draws_of_flushing(comparator: Comparator, trial: Trial) -> Iterator[Draw]:
    """Yield a draw with the inputs flushed, and then one with the weights and the results flushed too."""
    nodes, put = trial.region.nodes, comparator.workspace.put
    names = {name for node in nodes for name in (*node.inputs, *node.outputs)}
    if all(map(operators.only_moves, nodes)) or not any(map(_has_subnormals, map(comparator.reference.at_hand, names))):
        return
    side = neutral_side(comparator)
    if (kept := side.run(trial)).failure:
        return
    feeds = {name: stored.load() for name, stored in trial.feeds.items()}
    if changed := {name: np.where(_is_subnormal(x), 0, x) for name, x in feeds.items() if _has_subnormals(x)}:
        trial = trial.fed(put(changed))
        if not (outcome := side.run(trial)).failure:
            yield kept.values, outcome.values
    # An infinity that the model makes out of its own flushed result is worth a finding.
    if not (outcome := side.with_settings([_FLUSH]).run(trial)).failure:
        finite = {name: _if_finite(each.load(), kept.values[name].load()) for name, each in outcome.values.items()}
        yield kept.values, put(finite)


def _is_subnormal(value: np.ndarray) -> np.ndarray:
    return (np.abs(value) < np.finfo(np.float32).smallest_normal) & (value != 0)


def _has_subnormals(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32 and bool(_is_subnormal(value).any())


def _if_finite(moved: Any, kept: Any) -> Any:
    is_alike = isinstance(moved, np.ndarray) and moved.dtype.kind == "f" and moved.shape == np.shape(kept)
    return np.where(np.isfinite(moved), moved, kept) if is_alike else moved
