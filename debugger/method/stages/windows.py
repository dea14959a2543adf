"""The short runs of blocks in which a fault shows that the noise of a longer run would hide."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...comparison.alignment import Alignment, Block
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement
from ...graph.dataflow import ancestors
from ...graph.operators import is_quantised
from ...store.results import ROLES
from ...tensors.difference import Difference
from .quantised import with_dequantisers

WINDOW = 32
_VISIBLE_SHARE = 1e-2  # An output that is off by more, and is excused as noise, may hide a fault.
_SURPRISE = 8
_WEAK_SHARE = 0.05
_MOST_READERS = 8


def windows_worth_judging(
    comparator: Comparator, blocks: Sequence[Block], rest: Judgement | None, traced: Mapping[str, Difference]
) -> list[list[Block]]:
    """`rest` is the judgement of all these blocks together, if there is one."""
    alignment, sides = comparator.alignment, map(comparator.model_side, ROLES)
    # Under TF32 or float16 a healthy output is often far off, and each window would cost an engine.
    if rest and comparator.precision and any(side.traits.builds_engines for side in sides):
        if not any(_is_surprising(rest, name, traced) for name in rest.differences):
            return []
    elif rest and not (rest.failures or _doubtful(rest, traced)):
        return []
    return [with_dequantisers(alignment, window) for window in _windows(alignment, blocks)]


def halves_worth_judging(window: Judgement, traced: Mapping[str, Difference]) -> list[list[Block]]:
    """Return three overlapping halves of what leads to each output that a window's noise excused too easily."""

    def is_weak(name: str) -> bool:
        arithmetic = window.allowances[name].arithmetic
        # Healthy 16-bit windows have single elements that are far off, and halving each would take minutes.
        is_usual = arithmetic is not None and arithmetic.itemsize < 4 and window.errors[name] < 2 * _VISIBLE_SHARE
        return not is_usual and (window.differences[name].smallest_fault or 1) > _WEAK_SHARE

    blocks = ancestors(window.region.blocks, filter(is_weak, _doubtful(window, traced)))
    # Integer kernels have been judged one by one.
    if any(map(is_quantised, window.region.nodes)) or len(blocks) < 2:
        return []
    if len(blocks) == 2:
        return [blocks] if len(window.region.blocks) > 2 else []
    size = (len(blocks) + 1) // 2
    return [blocks[start : start + size] for start in sorted({0, size // 2, len(blocks) - size})]


def _doubtful(judgement: Judgement, traced: Mapping[str, Difference]) -> list[str]:
    """Return the outputs that passed although they are far off, or further off than is to be expected."""

    def is_doubtful(name: str, difference: Difference) -> bool:
        is_far = max(difference.relative, judgement.errors[name]) > _VISIBLE_SHARE
        return judgement.allowances[name].unstable or is_far or _is_surprising(judgement, name, traced)

    return [name for name, difference in judgement.differences.items() if is_doubtful(name, difference)]


def _is_surprising(judgement: Judgement, name: str, traced: Mapping[str, Difference]) -> bool:
    """Whether an output needed its noise, and is much further off than with every tensor exposed."""
    is_further = name in traced and judgement.differences[name].relative > _SURPRISE * traced[name].relative
    return is_further and bool(np.any(judgement.allowances[name].noise))


def _windows(alignment: Alignment, blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Yield overlapping windows, each with its blocks' readers, so that every tensor is hidden inside one of them."""
    for start in range(0, max(len(blocks) - WINDOW // 2, 1), WINDOW // 2):
        window = blocks[start : start + WINDOW]
        readers = [alignment.consumers.get(name, []) for block in window for name in block.outputs]
        close = [reader for group in readers if len(group) <= _MOST_READERS for reader in group]
        yield sorted({*window, *close}, key=lambda block: block.index)
