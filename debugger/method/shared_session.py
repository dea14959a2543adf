"""Run the untouched model on one sample after another, in one session for each side, and judge only its outputs."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ..comparison.alignment import Region
from ..comparison.comparator import Comparator, Outcomes
from ..comparison.judge import Judgement, is_repeated, judge, within_noise
from ..comparison.noise import neutral
from ..comparison.side import ModelSide, RecordedSide, lowest_precision
from ..comparison.trace import Trace
from ..comparison.trial import Trial
from ..comparison.true_float16 import RoundingSide, may_hide_float16
from ..diagnosis.causes import LossyCopy
from ..graph.dataflow import outputs_of
from ..inputs.given import Example
from ..parallel import at_once
from ..runtimes.outcome import Outcome
from ..store.results import ROLES, Origin, Role
from ..tensors.dtypes import coarsest
from ..tensors.workspace import Values
from .investigation import Investigation
from .stages.settings import chosen_precision
from .stages.untouched import seeded
from .stages.weigh import COSTS
from .usual import Usual

Check = Literal["as given", "at full precision", "expected"]
"""The outputs of the sides as the user named them; without their lossy settings; or against the expected values."""

_RECENT = 3
_LEAST_SECONDS, _SLOWER = 10.0, 100


@dataclass(frozen=True, eq=False)
class Glance:
    """What the untouched model makes of one sample."""

    example: Example
    origin: Origin
    start: Trace
    whole: Judgement
    """On the sides as the user named them, unless this is the pass at full precision."""
    failing: Mapping[Check, Judgement]
    """The checks whose differences are not known to be rounding."""
    earlier: tuple[Values, ...]
    """What the session was fed in its first run, and in those just before this one."""
    run: int
    """How many runs the session had made before."""
    measured: frozenset[Check] = frozenset()
    """The checks whose noise has been measured."""

    @property
    def history(self) -> list[Values]:
        """The feeds of the session's runs up to this one. The first stands in for those that were not kept."""
        return [*self.earlier[:1] * (self.run - len(self.earlier)), *self.earlier, self.start.values]

    @property
    def size_in_bytes(self) -> int:
        held = (self.start.values, *(outcome.values for outcome in self.whole.outcomes.values()))
        return sum(stored.size_in_bytes for values in held for stored in values.values())

    @property
    def error(self) -> float | None:
        return None if self.whole.failures else max(self.whole.errors.values(), default=0.0)


class SharedSession:
    """It goes on for as long as nothing else runs on the sides' workers."""

    def __init__(self, sides: Mapping[Role, ModelSide], first: Investigation, acceptable: float) -> None:
        self.precise = precise = first.examination.comparator
        self._given = precise.between(*(replace(precise.model_side(role), spec=sides[role].spec) for role in ROLES))
        candidate = self._given.model_side("candidate")
        if may_hide_float16(precise.alignment, candidate) and candidate.spec == neutral(candidate).spec:
            self._given = self._given.between(self._given.sides["baseline"], RoundingSide.of(candidate))
        self._usual: dict[Check, Usual] = {check: Usual(acceptable) for check in get_args(Check)}
        for check in ("as given", "at full precision"):
            self._usual[check].is_of_a_lossy_copy = precise.alignment.is_lossy
        self._seconds = max(outcome.seconds for outcome in first.as_given.outcomes.values())
        self._has_hung = False
        self._is_precise = False
        alignment = precise.alignment
        self._random = [block for block in alignment.blocks if block.is_random]
        self._whole = Region.of(alignment.blocks, alignment.outputs)
        self._steady = Region.of(alignment.steady, alignment.outputs)
        self._drawing = self.exposing([*alignment.outputs, *outputs_of(self._random)])
        self.end()

    def end(self) -> None:
        """Take note that the workers run something else."""
        self._first: list[Values] = []
        self._recent: deque[Values] = deque(maxlen=_RECENT)
        self._runs = 0

    @property
    def is_lossy(self) -> bool:
        """Whether it runs with settings that were seen to lose precision, and whose rounding would bury a fault."""
        return bool(self._given.precision) and self._on.sides != self.precise.sides

    @contextmanager
    def at_full_precision(self) -> Iterator[None]:
        """Go on in a session without those settings."""
        self.hand_over()
        self._is_precise = True
        yield
        self._is_precise = False
        self.end()

    def hand_over(self) -> None:
        """End it, and leave the GPU to the workers at full precision."""
        self.end()
        _make_room(self.precise, self._given)

    def exposing(self, tensors: list[str]) -> Region:
        """Return the whole model with these outputs. Its draws are seeded, so that a command repeats its verdict."""
        return seeded(Region.of(self._whole.blocks, dict.fromkeys(tensors)), self._random)

    def learn(self, found: Investigation, *, is_typical: bool) -> None:
        """Take from a sample that was examined node by node what to expect of the others."""
        self._has_hung |= any(each.kind == "hang" for each in found.faults)
        if found.as_given is not found.examination.whole:
            settings = lowest_precision(map(self._given.model_side, ROLES))
            precision = coarsest([self._given.precision, chosen_precision(found.diagnoses), settings])
            self._given, self._usual["as given"].is_narrowed = replace(self._given, precision=precision), True
        if is_typical and all(isinstance(each.cause, COSTS) for each in found.faults if each.reaches_outputs):
            for check, judgement in _checks_of(found).items():
                self._usual[check].learn(judgement)
            for each in (each for each in found.diagnoses if isinstance(each.cause, LossyCopy)):
                self._usual["as given"].learn(each.judgement)
            for judgement in found.expectation.judged["baseline"].values():
                self._usual["expected"].learn(judgement)

    def timeout(self, origin: Origin) -> float | None:
        """A made-up sample may make a loop endless, and a hang that is known is not worth waiting for again."""
        return max(_LEAST_SECONDS, _SLOWER * self._seconds) if self._has_hung or origin != "given" else None

    def glance(self, example: Example, origin: Origin) -> Glance:
        start, timeout = Trace.of(self.precise.model_side("baseline"), example.sample), self.timeout(origin)
        if not self._is_precise:
            _make_room(self._given, self.precise)
        whole = self._judged(start, timeout)
        checks: dict[Check, Judgement] = {"at full precision" if self._is_precise else "as given": whole}
        if example.expected and not (whole.failures or self.is_lossy):
            checks["expected"] = self._against_expected(whole, example)
        glance = Glance(example, origin, start, whole, checks, (*self._first, *self._recent), self._runs)
        (self._recent if self._runs else self._first).append(start.values)
        self._runs += 1
        if not all(
            failure.kind == "error" and self._given.model_side(role).traits.survives_errors
            for role, failure in whole.failures.items()
        ):
            self.end()
        return self.without_the_usual(glance)

    def without_the_usual(self, glance: Glance) -> Glance:
        """Return the glance without the checks that are no further off than is usual for the model."""
        failing = {
            check: each
            for check, each in glance.failing.items()
            if not self._usual[check].passes(each, is_given=glance.origin == "given")
        }
        return replace(glance, failing=failing)

    def noise_to_measure(self, glance: Glance) -> set[Check]:
        unmeasured = glance.failing.keys() - glance.measured
        return {check for check in unmeasured if self._usual[check].may_be_noise(glance.failing[check])}

    def without_noise(self, glance: Glance) -> Glance:
        """Return the glance without the checks that the sample's own noise explains. It runs the baseline's worker."""
        glance = self.without_the_usual(glance)
        due, failing = self.noise_to_measure(glance), dict(glance.failing)
        for check in due:
            if within_noise(self._comparator(check), failing[check]):
                self._usual[check].count_as_noise(failing.pop(check))
        return replace(glance, failing=failing, measured=glance.measured | due)

    def costs_as_usual(self, glance: Glance) -> bool:
        """Whether it only loses about as much to a lower precision as a sample that was examined."""
        return list(glance.failing) == ["as given"] and self._usual["as given"].is_as_usual(glance.whole)

    def went_wrong(self, glance: Glance, found: Investigation) -> bool:
        """Whether the sample failed here, although it passes in a new session. Draws would differ anyway."""
        if self._random or any(each.reaches_outputs for each in found.faults):
            return False
        for check, fresh in _checks_of(found).items():
            if not (seen := glance.failing.get(check)) or fresh.symptom or fresh.failures:
                continue
            if seen.failures or not is_repeated(fresh, seen.outcomes):
                on = replace(self._comparator(check), reference=found.examination.comparator.reference)
                symptom = judge(on, seen.trial, done=[seen.outcomes]).symptom
                if symptom and not (symptom.kind == "hang" and self.timeout(glance.origin)):
                    return True
        return False

    @property
    def _on(self) -> Comparator:
        return self.precise if self._is_precise else self._given

    def _comparator(self, check: Check) -> Comparator:
        return self._given if check == "as given" else self.precise

    def _judged(self, start: Trace, timeout: float | None) -> Judgement:
        on = self._on

        def run(role: Role, trial: Trial) -> Outcome:
            return on.model_side(role).run(trial, timeout=timeout)

        trial = start.trial(self._whole, "untouched")
        if not self._random:
            return judge(on, trial, done=[at_once(lambda role: run(role, trial), ROLES)], measure_noise=False)
        # The baseline draws, and the candidate is fed that draw.
        drawn = run("baseline", start.trial(self._drawing, "screening"))
        if not drawn.failure:
            draws = {name: drawn.values[name] for name in outputs_of(self._random)}
            trial = start.with_values(draws).trial(self._steady, "screening")
        return judge(on, trial, done=[{"baseline": drawn, "candidate": run("candidate", trial)}], measure_noise=False)

    def _against_expected(self, whole: Judgement, example: Example) -> Judgement:
        """Return the judgement of the side that is nearer. If only one misses, the sides differ from each other."""
        outputs = tuple(name for name in whole.region.outputs if name in example.expected)
        recorded = RecordedSide(self.precise.workspace.put({name: example.expected[name] for name in outputs}))
        trial = replace(whole.trial, region=replace(whole.region, outputs=outputs))

        def judged(role: Role) -> Judgement:
            done: Outcomes = {"baseline": whole.outcomes[role], "candidate": recorded.run(trial)}
            on = self.precise.between(self.precise.sides[role], recorded)
            return judge(on, trial, done=[done], measure_noise=False)

        return min(map(judged, ROLES), key=lambda each: (bool(each.symptom), max(each.errors.values(), default=0)))


def _make_room(on: Comparator, other: Comparator) -> None:
    """A GPU may have no room for a second copy of the model, so a side's two workers take turns."""
    for role in ROLES:
        side, idle = on.model_side(role), other.model_side(role)
        if side.spec != idle.spec and side.traits.uses_gpu:
            idle.backend.restart()


def _checks_of(found: Investigation) -> dict[Check, Judgement]:
    return {"as given": found.as_given, "at full precision": found.examination.whole}
