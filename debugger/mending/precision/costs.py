"""What each unit costs the outputs on one sample, if only it has the narrower type.

A mistake's own size says little of that: a small one before a Softmax can cost more than any large one. So each is
added to the original's tensor, and the original runs on from there.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...comparison.alignment import Alignment
from ...comparison.comparator import Comparator
from ...comparison.side import ModelSide
from ...comparison.trace import Trace
from ...comparison.tracing import trace, windows_of
from ...diagnosis.injection import Injection, Mistake, Mistakes, mistake_between
from ...graph.dataflow import descendants, outputs_of
from ...progress import Progress
from ...tensors.channels import Channels
from ...tensors.dtypes import is_float
from .mistakes import overflows, own_mistakes, size_of
from .mixing import Mixer
from .units import Unit

OVERFLOWS = 1e6
"""The cost of a unit whose overflow reaches an output, however little: on the next sample it will be more."""
_BROKEN = 1e3  # That of one which does not run. Any other is at most 1.
_UNSEEN = 1e-6  # Of its own size: what a mistake is taken to cost if no output shows it, as with labels.
_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 1200, 64, 640  # Past so many runs, neighbours are measured together.
_STAGE = 64  # So many runs share a session, which starts where the first of their mistakes lies.
_SLIGHT = 0.1  # Of the tolerance. Mistakes of that size are first measured all at once.


def costs_of(
    mixer: Mixer,
    units: Sequence[Unit],
    start: Trace,
    narrow: Sequence[ModelSide],
    ruined: Mapping[str, Channels],
    tolerance: float,
    progress: Progress,
) -> dict[Unit, float]:
    """`start` has the original's sample. The error of the `ruined` channels counts like that of an output."""
    progress("Measuring what each node loses", 0, 0)
    for window in windows_of({"baseline": start}, mixer.alignment.blocks):
        start = trace({"baseline": start}, window)["baseline"]
    comparator = Comparator({"baseline": start.side, "candidate": narrow[0]}, mixer.alignment, start)
    mistakes = own_mistakes(mixer, units, comparator, narrow)
    sizes = {unit: max(map(size_of, each.values())) for unit, each in mistakes.items()}
    costs = {unit: sizes.get(unit, _BROKEN) for unit in units}
    measurable = [unit for unit, each in mistakes.items() if sizes[unit] and all(map(_can_be_added, each.values()))]
    runs = min(max(_SECONDS / max(start.seconds, 1e-3), _FEWEST_RUNS), _MOST_RUNS)
    together = max(math.ceil(len(measurable) / runs), 1)
    stages = _split(measurable, _STAGE * together)
    for done, members in enumerate(stages):
        progress("Ranking by what each loss costs the outputs", done, len(stages))
        stage = _Stage.of(comparator, {unit: mistakes[unit] for unit in members}, sizes, ruined)
        if not stage.injection.still:  # Their own sizes stand in.
            continue
        slight = [unit for unit in members if sizes[unit] < _SLIGHT * tolerance]
        cleared = stage.costs([slight]) if slight else {}
        if math.hypot(*cleared.values()) > tolerance / (2 * len(stages) ** 0.5) or ruined:
            cleared = {}
        costs |= cleared | stage.costs(_split([unit for unit in members if unit not in cleared], together))
    reaching = (unit for unit in measurable if costs[unit] > _SLIGHT * tolerance)
    return costs | {unit: OVERFLOWS for unit in reaching if any(map(overflows, mistakes[unit].values()))}


@dataclass(frozen=True)
class _Stage:
    """Some neighbouring units, and the rest of the original from them on."""

    injection: Injection
    mistakes: Mapping[Unit, Mistakes]
    sizes: Mapping[Unit, float]

    @classmethod
    def of(
        cls,
        comparator: Comparator,
        mistakes: Mapping[Unit, Mistakes],
        sizes: Mapping[Unit, float],
        ruined: Mapping[str, Channels],
    ) -> "_Stage":
        whole, blocks = comparator.alignment, [unit.block for unit in mistakes]
        tensors = outputs_of(blocks)
        onwards = [*dict.fromkeys([*blocks, *descendants(whole.steady, tensors)])]
        reached = {name: whole.ports[name] for name in outputs_of(onwards)}
        rest = replace(comparator, alignment=Alignment(whole.graph, onwards, whole.other, reached))
        finite = {
            unit: {name: mistake_between(comparator, *mistake) for name, mistake in each.items()}
            for unit, each in mistakes.items()
        }
        return cls(Injection(rest, tensors, ruined), finite, sizes)

    def costs(self, groups: Sequence[Sequence[Unit]]) -> dict[Unit, float]:
        """A group's cost is shared out by its members' own sizes. Independent mistakes add up as squares."""
        costs: dict[Unit, float] = {}
        for group, cost in zip(groups, self.injection.costs(list(map(self._joined, groups))), strict=True):
            share = min(cost, 1) / math.hypot(*(self.sizes[unit] for unit in group))
            costs |= {unit: self.sizes[unit] * max(share, _UNSEEN) for unit in group}
        return costs

    def _joined(self, group: Sequence[Unit]) -> Mistakes:
        """A block's weights and its results make two mistakes in one tensor. The second starts where the first ends."""
        joined: dict[str, Mistake] = {}
        for name, mistake in (each for unit in group for each in self.mistakes[unit].items()):
            joined[name] = Mistake(joined.get(name, mistake).right, mistake.given)
        return joined


def _can_be_added(mistake: Mistake) -> bool:
    right, given = mistake
    return right.dtype is not None and is_float(right.dtype) and right.shape == given.shape


def _split(units: Sequence[Unit], size: int) -> list[Sequence[Unit]]:
    return [units[start : start + size] for start in range(0, len(units), size)]
