"""Keep only the remedies that cure the untouched model. One that cures a cut need not: other passes act on the whole.

Several findings are cured together or not at all, and each then has the same remedies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, Symptom, judge
from ...comparison.side import lowest_precision
from ...diagnosis.causes import LossySetting
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.remedies import Remedy, combined, ends_the_race, fewest, remedied, single_changes
from ...progress import Progress
from ...store.results import ROLES
from ...tensors.dtypes import coarsest
from ..investigation import Examination


def with_workaround(
    diagnoses: Sequence[Diagnosis],
    precise: Examination,
    given: Examination,
    chosen: np.dtype | None,
    progress: Progress,
) -> list[Diagnosis]:
    """`given` has the user's own settings, and `chosen` is a narrower float that a side takes without being asked."""
    faults = [each for each in diagnoses if each.reaches_outputs is not False and not each.is_harmless]
    # A fault with no remedy may not show in one run of the two sides: a race, or a mistake that they share.
    is_curable = faults and all(each.remedies and each.wrong_side != "both" for each in faults)
    cure = _cure(_Model(precise, given, chosen, progress), faults) if is_curable else ()

    def stated(each: Diagnosis) -> Diagnosis:
        if each.is_harmless and isinstance(each.cause, LossySetting):  # A note on the untouched model's own outputs.
            return each
        own = cure if any(each is one for one in faults) else ()
        return replace(each, cut_remedies=each.remedies, remedies=own, shares_remedies=bool(own and faults[1:]))

    return list(map(stated, diagnoses))


def _cure(model: "_Model", faults: Sequence[Diagnosis]) -> tuple[Remedy, ...]:
    """Return the faults' own remedies if they cure the model, or else the fewest changes to their sides that do."""
    own = combined(remedy for each in faults for remedy in each.remedies)
    if len(faults) == 1 and faults[0].judgement.trial.form == "untouched" and faults[0].kind != "precision":
        return own  # That is where they were found.
    is_race = any(each.kind == "nondeterministic" for each in faults)
    views = [model] + [replace(model, given=model.precise)] * model.hides_small_faults
    if any(view.is_cured_by(own, is_race=is_race) for view in views):
        return own
    sides = {remedy.side: model.given.comparator.model_side(remedy.side) for remedy in own}
    has_hung = any(failure.kind == "hang" for failure in model.given.whole.failures.values())
    if has_hung or any(side.traits.builds_engines for side in sides.values()):  # Each try would take minutes.
        return ()
    changes = [part for remedy in own for part in remedy.parts()]
    changes += [change for role, side in sides.items() for change in single_changes(role, side)]
    needed = fewest(list(dict.fromkeys(changes)), lambda some: views[-1].is_cured_by(combined(some), is_race=is_race))
    return combined(needed)


@dataclass(frozen=True)
class _Model:
    """The untouched model, and the runs in which it went wrong."""

    precise: Examination
    given: Examination
    chosen: np.dtype | None
    progress: Progress

    @property
    def hides_small_faults(self) -> bool:
        """Whether the fault shows at full precision, but is lost in the error of a setting such as TF32."""
        return bool(self.precise.whole.symptom) and not self.given.whole.symptom

    def is_cured_by(self, remedies: Sequence[Remedy], *, is_race: bool) -> bool:
        """Whether it passes with the remedies, by a measure that it fails without them."""
        self.progress("Trying the remedies on the untouched model", 0, 0)
        whole, unchanged = self.given.whole, self.given.comparator
        comparator = self._at_own_precision(remedied(unchanged, remedies))
        if (after := self._passing(comparator, whole, is_race)) is None:
            return False
        if is_race:
            return ends_the_race(unchanged, replace(after, symptom=Symptom("nondeterministic")), remedies)
        was_wrong = _fails(whole, after)
        for trial in self.precise.untouched.wrong_after_earlier_runs:
            before = judge(unchanged, trial, measure_noise=False)
            if (after := self._passing(comparator, before, is_race)) is None:
                return False
            was_wrong |= _fails(before, after)
        return was_wrong

    def _at_own_precision(self, comparator: Comparator) -> Comparator:
        """A side whose lossy settings are off has no claim to their rounding."""
        precision = coarsest([self.chosen, lowest_precision(map(comparator.model_side, ROLES))])
        measured = self.precise if precision is None else self.given
        return replace(measured.comparator, sides=comparator.sides, precision=precision)

    def _passing(self, comparator: Comparator, before: Judgement, is_race: bool) -> Judgement | None:
        """Return the trial's judgement on the remedied sides, if it passes."""
        known = {
            role: seen.whole.outcomes[role]
            for seen in (self.precise, self.given)
            for role in ROLES
            if before is self.given.whole and not is_race
            if comparator.sides[role] == seen.comparator.sides[role]
        }
        changed = [role for role in ROLES if role not in known]
        runs = [{**known, **comparator.run(before.trial, changed)}]
        if not any(each.failure for each in runs[0].values()):  # Some faults wait for a session's second run.
            runs.append({**known, **comparator.run_again(before.trial, {role: runs[0][role] for role in changed})})
        after = judge(comparator, before.trial, done=runs, measure_noise=False)
        # Noise takes many runs to measure, and cannot be all that is left of an error that has hardly changed.
        if after.symptom and not after.failures and (is_race or not before.symptom or _has_halved(before, after)):
            after = judge(comparator, before.trial, done=runs)
        return None if after.symptom or after.failures else after


def _has_halved(before: Judgement, after: Judgement) -> bool:
    return bool(before.failures) or max(after.errors.values()) <= max(before.errors.values()) / 2


def _fails(before: Judgement, after: Judgement) -> bool:
    """Whether the earlier run is beyond the rounding that the later one was allowed."""
    return bool(before.failures) or not after.matches(*(before.outcomes[role].values for role in ROLES))
