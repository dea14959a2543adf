"""Weigh what a second model's narrower types cost its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...comparison.alignment import Alignment
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, Symptom, judge
from ...comparison.noise import neutral
from ...comparison.true_float16 import RoundingSide, may_hide_float16
from ...diagnosis.causes import InnerOverflow, LossyCopy, LostRange, SaturatingKernel
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.injection import Injection
from ...graph.narrowing import narrow_types
from ...progress import Progress
from ...runtimes.outcome import Outcome
from ...store.results import ROLES
from ...tensors.channels import Channels, ruined_channels
from ...tensors.workspace import Values
from ..investigation import Examination
from .rank import OwnMistakes, ranked

_OFF_ALL_OVER = 0.1  # Of such an output, single channels say nothing more.
# Rounding each result doubles or triples a healthy copy's error. That is no reason to overrule its own backend.
_HIDDEN = 5


@dataclass(frozen=True)
class _Damage:
    """How far the copy's outputs lie from the original's."""

    judgement: Judgement
    acceptable: float

    @cached_property
    def ruined(self) -> dict[str, Channels]:
        outcomes = self.judgement.outcomes
        names = (name for name, error in self.judgement.errors.items() if error < max(_OFF_ALL_OVER, self.acceptable))
        found = {name: ruined_channels(*(outcomes[role].values[name].load() for role in ROLES)) for name in names}
        return {name: channels for name, channels in found.items() if channels}

    @cached_property
    def output(self) -> str:
        """The one that suffers most."""
        errors = self.judgement.errors
        return max(errors, key=lambda name: (errors[name] > self.acceptable or name in self.ruined, errors[name]))

    @property
    def error(self) -> float:
        return self.judgement.errors[self.output]

    @property
    def is_too_much(self) -> bool:
        return self.error > self.acceptable or bool(self.ruined)


def with_conversion_cost(
    found: Examination, whole: Judgement, diagnoses: Sequence[Diagnosis], acceptable: float, progress: Progress
) -> list[Diagnosis]:
    """Return the diagnoses with one for that cost, in place of those for single blocks that run out of range."""
    comparator, alignment = found.comparator, found.comparator.alignment
    faults = [each for each in diagnoses if not _is_out_of_range(each)]
    if not alignment.is_lossy or not whole.differences:
        return faults
    blamed = {block.index for each in faults if not each.is_harmless for block in each.judgement.region.blocks}
    own = OwnMistakes(found, [block for block in alignment.steady if block.is_lossy and block.index not in blamed])
    saturating = tuple(each.nodes[0].name for each in diagnoses if isinstance(each.cause, SaturatingKernel))
    damage, cause = _Damage(whole, acceptable), LossyCopy(_types(alignment), "", 0, saturating=saturating)
    if any(each.reaches_outputs and not each.is_harmless for each in faults):
        injection = Injection(comparator, own.tensors, {})
        apart = _judged(comparator, whole, injection.still, injection.outputs(own.of(own.blocks)))
        if not (apart and (damage := _Damage(apart, acceptable)).is_too_much):
            return faults
        cause = replace(cause, is_apart_from_faults=True)
    elif true := _in_true_float16(comparator, whole, progress):
        as_on_gpu = _Damage(true, acceptable)
        seen_error = whole.errors[as_on_gpu.output]
        is_hidden = as_on_gpu.error > max(acceptable, _HIDDEN * seen_error) or (
            as_on_gpu.ruined and not damage.is_too_much
        )
        damage = as_on_gpu if is_hidden else damage
        cause = replace(cause, seen_error=seen_error) if is_hidden else replace(cause, true_error=as_on_gpu.error)
    axis, channels = damage.ruined.get(damage.output, (None, ()))
    cause = replace(cause, output=damage.output, error=damage.error, axis=axis, channels=channels)
    seen = Diagnosis.of(replace(damage.judgement, symptom=Symptom("values")), comparator.reference, damage.output)
    seen = replace(seen, kind="precision", blocks=(), needs_context=False, input_shapes=(), shows_at=None, cause=cause)
    if not damage.is_too_much:
        return faults if alignment.graph.scope else [*faults, replace(seen, is_harmless=True)]
    seen = replace(seen, wrong_side="candidate", reaches_outputs=True)
    return [*faults, ranked(comparator, seen, cause, own, damage.ruined, progress)]


def _is_out_of_range(diagnosis: Diagnosis) -> bool:
    return isinstance(diagnosis.cause, LostRange | InnerOverflow | SaturatingKernel) and all(
        each.is_lossy for each in diagnosis.blocks
    )


def _types(alignment: Alignment) -> tuple[str, ...]:
    ours, theirs = map(narrow_types, (alignment.graph, alignment.other))
    return tuple(sorted(ours ^ theirs or theirs))


def _in_true_float16(comparator: Comparator, whole: Judgement, progress: Progress) -> Judgement | None:
    """Return the copy's run with every result rounded to float16, if its own backend may not do that."""
    if not may_hide_float16(comparator.alignment, candidate := comparator.model_side("candidate")):
        return None
    progress("Running the copy with every result rounded to float16", 0, 0)
    rounded = RoundingSide.of(neutral(candidate)).run(whole.trial).values
    return _judged(comparator, whole, whole.outcomes["baseline"].values, rounded)


def _judged(comparator: Comparator, whole: Judgement, right: Values, given: Values) -> Judgement | None:
    done = {role: Outcome(values) for role, values in zip(ROLES, (right, given), strict=True)}
    return judge(comparator, whole.trial, done=[done], measure_noise=False) if right and given else None
