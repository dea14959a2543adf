"""What a second model's narrower types cost its outputs; and if that is too much, which tensors cost most."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...comparison.alignment import Block, exposing_all
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, Symptom, judge
from ...comparison.noise import neutral
from ...comparison.true_float16 import RoundingSide, may_hide_float16
from ...diagnosis.causes import InnerOverflow, LossyCopy, LostRange
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.injection import Injection, Mistakes, mistake_between
from ...diagnosis.losses import Loss, losses_in
from ...diagnosis.ranking import costliest
from ...graph.narrowing import narrow_types
from ...progress import Progress
from ...runtimes.outcome import Outcome
from ...store.results import ROLES
from ...tensors.channels import Channels, ruined_channels
from ...tensors.dtypes import is_float
from ...tensors.elements import error_between
from ...tensors.workspace import Values
from ..investigation import Examination

_RANKED = 10
_WORTH_NAMING = 0.1  # Of the largest cost.
_HIDDEN = _UNACCOUNTED = 4


def with_conversion_cost(
    found: Examination, whole: Judgement, diagnoses: Sequence[Diagnosis], acceptable: float, progress: Progress
) -> list[Diagnosis]:
    """Return the diagnoses with one for that cost, in place of those for single blocks that run out of range."""
    comparator, alignment = found.comparator, found.comparator.alignment
    faults = [each for each in diagnoses if not _is_out_of_range(each)]
    if not alignment.is_lossy or alignment.graph.scope or whole.failures:
        return faults
    blamed = {block.index for each in faults if not each.is_harmless for block in each.judgement.region.blocks}
    own = _OwnMistakes(found, [block for block in alignment.steady if block.is_lossy and block.index not in blamed])
    if is_apart := any(each.reaches_outputs and not each.is_harmless for each in faults):
        injection = Injection(comparator, own.tensors, {})
        worst = _judged(comparator, whole, injection.still, injection.outputs(own.of(own.blocks)))
    else:
        progress("Running the copy as a GPU would", 0, 0)
        worst = _in_true_float16(comparator, whole)
    if worst is None or not worst.errors:
        return faults
    values = {role: worst.outcomes[role].values for role in ROLES}
    ruined = {
        name: each for name in worst.errors if (each := ruined_channels(*(values[role][name].load() for role in ROLES)))
    }
    output = max(worst.errors, key=lambda name: (worst.errors[name] > acceptable or name in ruined, worst.errors[name]))
    error, types = worst.errors[output], tuple(sorted(narrow_types(alignment.other) ^ narrow_types(alignment.graph)))
    cause = LossyCopy(types, output, error, is_apart_from_faults=is_apart)
    if not is_apart and error > max(_HIDDEN * whole.errors[output], acceptable):
        cause = replace(cause, seen_error=whole.errors[output])
    # Where an output is off all over, its channels say nothing more.
    ruined = {
        name: each for name, each in ruined.items() if worst.errors[name] <= acceptable or _stand_out(worst, name)
    }
    if channels := ruined.get(output):
        cause = replace(cause, axis=channels.axis, channels=channels.indices)
    seen = Diagnosis.of(replace(worst, symptom=Symptom("values")), comparator.reference, output)
    seen = replace(seen, kind="precision", blocks=(), needs_context=False, input_shapes=(), shows_at=None, cause=cause)
    if error <= acceptable and not ruined:
        return faults if is_apart else [*faults, replace(seen, is_harmless=True)]
    return [*faults, _ranked(comparator, seen, cause, own, ruined, progress)]


def _is_out_of_range(diagnosis: Diagnosis) -> bool:
    return isinstance(diagnosis.cause, LostRange | InnerOverflow) and all(each.is_lossy for each in diagnosis.blocks)


def _stand_out(judgement: Judgement, name: str) -> bool:
    return judgement.errors[name] < _WORTH_NAMING


def _in_true_float16(comparator: Comparator, whole: Judgement) -> Judgement:
    """Return the untouched runs, or the candidate's with every result rounded to float16 if that is worse."""
    if not may_hide_float16(comparator.alignment, candidate := comparator.model_side("candidate")):
        return whole
    rounded = RoundingSide.of(neutral(candidate)).run(whole.trial).values
    true = _judged(comparator, whole, whole.outcomes["baseline"].values, rounded)
    return max(filter(None, (whole, true)), key=lambda each: max(each.errors.values(), default=0))


def _judged(comparator: Comparator, whole: Judgement, right: Values, given: Values) -> Judgement | None:
    done = {"baseline": Outcome(right), "candidate": Outcome(given)}
    return (
        judge(comparator, whole.trial, done=[{role: done[role] for role in ROLES}], measure_noise=False)
        if given
        else None
    )


class _OwnMistakes:
    """How each block's float results differ when both models are fed the same values."""

    def __init__(self, found: Examination, blocks: Sequence[Block]) -> None:
        self._comparator, self._measurements = found.comparator, found.measurements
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
        return [name for name in floats if measured.differences[name].kind not in ("identical", "shape")]

    def _of_one(self, block: Block) -> Mistakes:
        if block in self._known:
            return self._known[block]
        comparator, values = self._comparator, self._measurements[block].values
        if is_lost := any(each.is_dropped for role in ROLES for each in values[role].values()):
            outcomes = comparator.run(comparator.trial(exposing_all([block]), "screening"))
            values = {role: outcomes[role].values for role in ROLES}
        mistakes = {
            name: mistake_between(comparator, *(values[role][name] for role in ROLES))
            for name in self._differing(block)
        }
        return mistakes if is_lost else self._known.setdefault(block, mistakes)  # Lost ones are past the disk budget.


def _ranked(
    comparator: Comparator,
    seen: Diagnosis,
    cause: LossyCopy,
    own: _OwnMistakes,
    ruined: Mapping[str, Channels],
    progress: Progress,
) -> Diagnosis:
    seen = replace(seen, wrong_side="candidate", reaches_outputs=True)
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
    if cause.error > _UNACCOUNTED * max(costs.values(), default=0):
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
    ordered = sorted(losses, key=lambda each: _rank(each.cost.error, each.block))
    return [each for each in ordered if each is next(one for one in ordered if one.cost.tensor == each.cost.tensor)][
        :_RANKED
    ]


def _rank(cost: float, block: Block) -> tuple[float, int]:
    """Of tensors that lose the same, such as one and its Reshape, or that ruin everything, the earliest comes first."""
    return -float(f"{min(cost, 1):.3g}"), block.index
