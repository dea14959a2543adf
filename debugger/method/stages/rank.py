"""Rank the tensors and weights of a narrower copy by what each costs the outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...comparison.alignment import Block, exposing_all
from ...comparison.comparator import Comparator
from ...comparison.noise import neutral
from ...comparison.true_float16 import RoundingSide, may_hide_float16
from ...diagnosis.causes import LossyCopy
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.injection import Injection, Mistakes, mistake_between
from ...diagnosis.losses import Loss, losses_in
from ...diagnosis.ranking import costliest
from ...progress import Progress
from ...store.results import ROLES
from ...tensors.channels import Channels
from ...tensors.dtypes import is_float
from ...tensors.elements import error_between
from ..investigation import Examination

_RANKED = 10
_WORTH_NAMING = 0.1  # Of the largest cost.
_UNACCOUNTED = 4


class OwnMistakes:
    """How each block's float results differ when both models are fed the same values."""

    def __init__(self, found: Examination, blocks: Sequence[Block]) -> None:
        self._comparator, self._measurements = found.comparator, found.measurements
        self._hides = may_hide_float16(found.comparator.alignment, found.comparator.model_side("candidate"))
        differing = {block: self._differing(block) for block in blocks}
        self.blocks = [block for block, names in differing.items() if names]
        self.tensors = [name for names in differing.values() for name in names]
        self._known: dict[Block, Mistakes] = {}

    def of(self, blocks: Sequence[Block]) -> Mistakes:
        return {name: each for block in blocks for name, each in self._of_one(block).items()}

    def size(self, block: Block) -> float:
        return max(error_between(each.right.load(), each.given.load()) for each in self._of_one(block).values())

    def _differing(self, block: Block) -> list[str]:
        measured = self._measurements[block]
        dtypes = {name: measured.values["baseline"][name].dtype for name in measured.differences}
        floats = (name for name, dtype in dtypes.items() if dtype is not None and is_float(dtype))
        skipped = ("shape",) if self._may_hide(block) else ("shape", "identical")
        return [name for name in floats if measured.differences[name].kind not in skipped]

    def _may_hide(self, block: Block) -> bool:
        """The CPU rounds a block's results to float16, but not the tensors inside it."""
        return self._hides and sum(1 for node in block.other_core for _ in node.walk()) > 1

    def _of_one(self, block: Block) -> Mistakes:
        if block in self._known:
            return self._known[block]
        comparator, values = self._comparator, self._measurements[block].values
        if is_lost := any(each.is_dropped for role in ROLES for each in values[role].values()):
            outcomes = comparator.run(comparator.trial(exposing_all([block]), "screening"))
            values = {role: outcomes[role].values for role in ROLES}
        if self._may_hide(block):
            side = RoundingSide.of(neutral(comparator.model_side("candidate")))
            rounded = side.run(comparator.trial(exposing_all([block]), "screening")).values
            is_usable = rounded and all(each.shape == values["baseline"][name].shape for name, each in rounded.items())
            values = {**values, "candidate": rounded} if is_usable else values
        mistakes = {
            name: mistake_between(comparator, *(values[role][name] for role in ROLES))
            for name in self._differing(block)
        }
        return mistakes if is_lost else self._known.setdefault(block, mistakes)  # Lost ones are past the disk budget.


def ranked(
    comparator: Comparator,
    seen: Diagnosis,
    cause: LossyCopy,
    own: OwnMistakes,
    ruined: Mapping[str, Channels],
    progress: Progress,
) -> Diagnosis:
    """Return the diagnosis with its ranking, and with the nodes that lead it."""
    if not (injection := Injection(comparator, own.tensors, ruined)).still:
        return seen
    done = 0

    def measure(groups: Sequence[Sequence[Block]]) -> list[float]:
        nonlocal done
        progress("Ranking the tensors by what they cost the outputs", done := done + len(groups), 0)
        return injection.costs([own.of(group) for group in groups])

    costs = costliest({block: own.size(block) for block in own.blocks}, measure, _RANKED)
    top = sorted(costs, key=lambda block: _rank(costs[block], block))[:_RANKED]
    parts = {block: losses_in(comparator, block, own.of([block])) for block in top}
    split = [loss for losses in parts.values() if losses[1:] for loss in losses]
    measured = [(costs[block], losses[0]) for block, losses in parts.items() if not losses[1:]]
    measured += zip(injection.costs([loss.mistakes for loss in split]), split, strict=True)
    losses = _in_order([replace(loss, cost=replace(loss.cost, error=cost)) for cost, loss in measured if cost])
    if cause.seen_error is None and cause.error > _UNACCOUNTED * max(costs.values(), default=0):
        (accounted,) = measure([own.blocks])
        cause = replace(cause, accounted=accounted) if cause.error > _UNACCOUNTED * accounted else cause
    named = {
        each.cost.node: each.block
        for each in reversed(losses)
        if each.cost.error >= _WORTH_NAMING * min(losses[0].cost.error, 1)
    }
    blocks = tuple(named[each] for each in dict.fromkeys(each.cost.node for each in losses) if each in named)
    return replace(
        seen, cause=cause, blocks=blocks, shows_at=next(iter(blocks), None), ranking=tuple(each.cost for each in losses)
    )


def _in_order(losses: Sequence[Loss]) -> list[Loss]:
    """A tensor that several blocks quantise for themselves is listed once, with its largest cost."""
    first: dict[str, Loss] = {}
    for each in sorted(losses, key=lambda each: _rank(each.cost.error, each.block)):
        first.setdefault(each.cost.tensor, each)
    return [*first.values()][:_RANKED]


def _rank(cost: float, block: Block) -> tuple[float, int]:
    """Of tensors that lose the same, such as one and its Reshape, or that ruin everything, the earliest comes first."""
    return -float(f"{min(cost, 1):.3g}"), block.index
