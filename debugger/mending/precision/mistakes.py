"""How each unit's results differ from the original's, when it is fed the original's values."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...comparison.alignment import Block, each_apart
from ...comparison.comparator import Comparator
from ...comparison.side import ModelSide
from ...comparison.trace import Trace
from ...comparison.tracing import windows_of
from ...diagnosis.injection import Mistake, Mistakes
from ...matching.blocks import aligned
from ...tensors.elements import loss_between
from ...tensors.ports import Port
from ...tensors.workspace import Stored, Values
from .mixing import Mixer
from .units import Unit


def own_mistakes(
    mixer: Mixer, units: Sequence[Unit], comparator: Comparator, narrow: Sequence[ModelSide]
) -> Mapping[Unit, Mistakes]:
    """A block's mistake is its largest on the `narrow` sides. A unit that does not run on the first is left out.

    Where a block has two units, that of its results starts from what its dequantised weights give.
    """
    right = comparator.reference.values
    given = _worst_results(comparator, narrow, [*dict.fromkeys(each.block for each in units)])
    halfway = {**right, **_with_narrow_weights(mixer, units, comparator.reference)}
    mistakes = {}
    for unit in units:
        before, after = (right, halfway) if unit.is_weights else (halfway, given)
        if all(name in before and name in after for name in unit.block.outputs):
            mistakes[unit] = {name: Mistake(before[name], after[name]) for name in unit.block.outputs}
    return mistakes


def size_of(mistake: Mistake) -> float:
    return min(loss_between(mistake.right.load(), mistake.given.load()), 1.0)


def overflows(mistake: Mistake) -> bool:
    """Whether a finite float has become an infinity or NaN."""
    return bool((np.isfinite(mistake.right.load()) & ~np.isfinite(mistake.given.load())).any())


def _worst_results(comparator: Comparator, sides: Sequence[ModelSide], blocks: Sequence[Block]) -> Values:
    right = comparator.reference.values
    worst, *others = (dict(_results(comparator, side, blocks)) for side in sides)
    for name, stored in (each for other in others for each in other.items() if each[0] in worst):
        if not stored.has_bits_of(worst[name]):
            worst[name] = max(worst[name], stored, key=lambda each: size_of(Mistake(right[name], each)))
    return worst


def _with_narrow_weights(mixer: Mixer, units: Sequence[Unit], reference: Trace) -> Values:
    """Return the results of the original's own nodes, when they read the copy's dequantised weights."""
    if not (wanted := {name for unit in units if unit.is_weights for name in unit.block.outputs}):
        return {}
    original, graph = mixer.alignment.graph, mixer.mixed(mixer.alignment.producer.keys())
    made = (name for name in mixer.alignment.producer if mixer.wide_name(name) in graph.producer)
    ports = {name: port for name, port in mixer.alignment.ports.items() if name in original.inputs}
    alignment = aligned(original, graph, ports | {name: Port(name=mixer.wide_name(name)) for name in made})
    side = reference.side.on(graph)
    comparator = Comparator({"baseline": reference.side, "candidate": side}, alignment, reference)
    return dict(_results(comparator, side, [each for each in alignment.blocks if not wanted.isdisjoint(each.outputs)]))


def _results(comparator: Comparator, side: ModelSide, blocks: Sequence[Block]) -> Iterator[tuple[str, Stored]]:
    """Run many blocks at once, each as if alone. A run that fails is halved."""
    reference = comparator.reference
    fed = [block for block in blocks if reference.values.keys() >= {*block.inputs, *block.outputs}]
    waiting = list(windows_of({"baseline": reference, "candidate": Trace(side, {}, {})}, fed))
    for window in waiting:
        outcome = side.run(comparator.trial(each_apart(window), "screening"))
        if outcome.failure and window[1:]:
            waiting += [window[: len(window) // 2], window[len(window) // 2 :]]
        yield from outcome.values.items()
