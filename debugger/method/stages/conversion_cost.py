"""Weigh what a second model's narrower types cost its outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...comparison.alignment import Alignment
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, Symptom, judge
from ...comparison.noise import neutral
from ...comparison.true_float16 import HIDDEN, RoundingSide, may_hide_float16
from ...diagnosis.causes import InnerOverflow, LossyBody, LossyCopy, LostRange, SaturatingKernel
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.injection import Injection
from ...graph.narrowing import narrow_types
from ...graph.operators import sums
from ...progress import Progress
from ...runtimes.outcome import Outcome
from ...store.results import ROLES
from ...tensors.channels import Channels, ruined_channels
from ...tensors.workspace import Values
from ..investigation import Examination
from .rank import OwnMistakes, ranked

_LOSSES = (LostRange, InnerOverflow, SaturatingKernel, LossyBody)
_OFF_ALL_OVER = 0.1  # Of such an output, single channels say nothing more.


@dataclass(frozen=True)
class _Damage:
    """How far the copy's outputs lie from the original's."""

    judgement: Judgement
    acceptable: float

    @cached_property
    def ruined(self) -> dict[str, Channels]:
        outcomes = self.judgement.outcomes
        names = (name for name, error in self.judgement.losses.items() if error < max(_OFF_ALL_OVER, self.acceptable))
        found = {name: ruined_channels(*(outcomes[role].values[name].load() for role in ROLES)) for name in names}
        return {name: channels for name, channels in found.items() if channels}

    @cached_property
    def cause(self) -> LossyCopy:
        """Of the output that suffers most."""
        losses = self.judgement.losses
        name = max(losses, key=lambda name: (losses[name] > self.acceptable or name in self.ruined, losses[name]))
        axis, channels = self.ruined.get(name, (None, ()))
        return LossyCopy((), name, losses[name], channels, axis)

    @property
    def is_too_much(self) -> bool:
        return self.cause.error > self.acceptable or bool(self.ruined)


def with_conversion_cost(
    found: Examination, whole: Judgement, diagnoses: Sequence[Diagnosis], acceptable: float, progress: Progress
) -> list[Diagnosis]:
    """Return the diagnoses with one for that cost, in place of those for single blocks that only lose precision."""
    comparator, alignment = found.comparator, found.comparator.alignment
    faults, losses = ([each for each in diagnoses if _is_a_loss(each) == wanted] for wanted in (False, True))
    if not alignment.is_lossy or not whole.differences:
        return faults
    broken = {block.index for block, each in found.measurements.items() if each.failing}
    broken |= {block.index for each in faults if not each.is_harmless for block in each.judgement.region.blocks}
    broken -= {block.index for each in losses for block in each.blocks}
    own = OwnMistakes(found, [block for block in alignment.steady if block.is_lossy and block.index not in broken])
    has_fault = any(each.reaches_outputs and not each.is_harmless for each in faults)
    seen = _Damage(whole, acceptable)
    damage, cause = _apart_from_faults(comparator, seen, own) if has_fault else _as_on_a_gpu(comparator, seen, progress)
    if not damage.is_too_much and (has_fault or alignment.graph.scope):
        return faults
    cause = replace(cause, types=_types(alignment), saturating=tuple(_saturating(losses)))
    cost = replace(
        Diagnosis.of(replace(damage.judgement, symptom=Symptom("values")), comparator.reference, cause.output),
        kind="precision",
        blocks=(),
        needs_context=False,
        input_shapes=(),
        shows_at=None,
        cause=cause,
        wrong_side="candidate",
        reaches_outputs=True,
        is_harmless=not damage.is_too_much,
    )
    return [*faults, cost if cost.is_harmless else ranked(comparator, cost, cause, own, damage.ruined, progress)]


def _apart_from_faults(comparator: Comparator, seen: _Damage, own: OwnMistakes) -> tuple[_Damage, LossyCopy]:
    """The outputs' error is mostly the fault's, so only the other blocks' mistakes are given to the original."""
    injection = Injection(comparator, own.tensors, {})
    right = injection.still or seen.judgement.outcomes["baseline"].values
    damage = _between(comparator, seen, right, injection.outputs(own.of(own.blocks)) or right)
    return damage, replace(damage.cause, is_apart_from_faults=True)


def _as_on_a_gpu(comparator: Comparator, seen: _Damage, progress: Progress) -> tuple[_Damage, LossyCopy]:
    """Return what was seen, unless rounding every result to float16 shows that the backend hides much more."""
    if not may_hide_float16(comparator.alignment, candidate := comparator.model_side("candidate")):
        return seen, seen.cause
    progress("Running the copy with every result rounded to float16", 0, 0)
    if not (rounded := RoundingSide.of(neutral(candidate)).run(seen.judgement.trial).values):
        return seen, seen.cause
    true = _between(comparator, seen, seen.judgement.outcomes["baseline"].values, rounded)
    seen_error = seen.judgement.losses[true.cause.output]
    if true.cause.error > max(seen.acceptable, HIDDEN * seen_error) or (true.ruined and not seen.is_too_much):
        return true, replace(true.cause, seen_error=seen_error)
    return seen, replace(seen.cause, true_error=true.cause.error)


def _between(comparator: Comparator, like: _Damage, right: Values, given: Values) -> _Damage:
    done = {role: Outcome(values) for role, values in zip(ROLES, (right, given), strict=True)}
    return replace(like, judgement=judge(comparator, like.judgement.trial, done=[done], measure_noise=False))


def _is_a_loss(diagnosis: Diagnosis) -> bool:
    return isinstance(diagnosis.cause, _LOSSES) and all(each.is_lossy for each in diagnosis.blocks)


def _saturating(losses: Sequence[Diagnosis]) -> Iterator[str]:
    for each in (each for each in losses if isinstance(each.cause, SaturatingKernel)):
        yield next(filter(sums, each.nodes), each.nodes[-1]).name


def _types(alignment: Alignment) -> tuple[str, ...]:
    ours, theirs = map(narrow_types, (alignment.graph, alignment.other))
    floats = {block.precision.name for block in alignment.blocks if block.precision}
    return tuple(sorted(floats | (ours ^ theirs) or theirs))
