"""Try many samples: the untouched model on each, and node by node only where that may show something new."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..comparison.judge import Judgement, Symptom, beyond
from ..comparison.visits import scopes_reached
from ..errors import BackendUnavailableError, DebuggerError
from ..graph.bodies import all_graphs
from ..inputs.given import Example
from ..inspection.origins import kinds_in
from ..store.results import ROLES, Origin, SampleResult, Verdict
from .examiner import Examined, Examiner
from .known_faults import accounted_for
from .ledger import Ledger
from .report import why_not_run
from .shared_session import Glance, SharedSession
from .stages.weigh import COSTS

# Samples wait for a closer look in batches, since that ends the shared session. These bound the memory and the disk.
_MOST_WAITING, _BATCHES_IN_MEMORY = 32, 16
_TIDY_EVERY = 8
_ENOUGH_ALIKE = 8  # Once so many samples that fail alike have shown only known faults, the next are not examined.
TOO_LATE = "Its outputs differ, but the hunt ended before it could be examined."


def _never() -> bool:
    return False


class Survey:
    """Decides for each sample how closely to look at it, and enters what it shows in the ledger."""

    def __init__(self, examiner: Examiner, ledger: Ledger) -> None:
        """The ledger has the first sample."""
        self._examiner, self._ledger, first = examiner, ledger, ledger.kept[0]
        self._side = first.found.examination.comparator.model_side("baseline")
        self._session = SharedSession(examiner.sides, first.found, examiner.options.acceptable_error)
        self._unreached = {body.scope for body in all_graphs(self._side.graph)} - {()}
        self._has_valid_sample = False
        self._oddities: set[tuple[str, str]] = set()
        self._refusals: list[Symptom] = []
        """The ways in which a side has failed, without being to blame."""
        self._in_vain: Counter[Hashable] = Counter()
        self._harmless: set[Hashable] = set()
        self._as_given: dict[str, SampleResult] = {}
        """During the pass at full precision, what the samples showed in the pass before."""
        self._learn(first)

    @property
    def is_lossy(self) -> bool:
        """Whether what was `run` is still to be run `at_full_precision`."""
        return self._session.is_lossy

    @contextmanager
    def at_full_precision(self) -> Iterator[None]:
        """Within it, `run` takes samples again without the lossy settings. So a GPU holds the model only once."""
        self._as_given = dict(self._ledger.samples)
        with self._session.at_full_precision():
            yield
        self._as_given = {}

    def run(self, examples: Iterable[Example], origin: Origin, is_over: Callable[[], bool] = _never) -> None:
        """Once it `is_over`, no further sample is examined."""
        waiting: list[Glance] = []
        room = self._examiner.options.memory_budget // _BATCHES_IN_MEMORY
        for count, example in enumerate(filter(self._is_open, examples), start=1):
            if glance := self._glance(example, origin):
                self._enter(glance, "inconclusive", reason="The run was stopped before it was looked at closely.")
                if origin == "given" and not (glance.failing or self._as_given) and _has_nan(glance.whole):
                    self._ledger.remark("An output holds NaN on both sides.", example.sample)
                waiting += [glance] if self._unreached or self._is_of_interest(glance) else self._unsettled([glance])
            if len(waiting) == _MOST_WAITING or sum(each.size_in_bytes for each in waiting) > room:
                self._look_closer(waiting, is_over)
                waiting = []
            if count % _TIDY_EVERY == 0:
                self._side.workspace.tidy()
        self._look_closer(waiting, is_over)

    def explore(self, examples: Iterable[Example], origin: Origin) -> Iterator[Example]:
        """Examine the samples that run a body which no examined one has, and yield the others.

        For a few samples that is quicker than to load the untouched model for them first.
        """
        for example in examples:
            if self._unreached and self._unreached & scopes_reached(self._side, example.sample):
                self.examine(example, origin)
            else:
                yield example

    def examine(self, example: Example, origin: Origin, glance: Glance | None = None) -> None:
        """Go through a sample node by node."""
        examiner, ledger = self._examiner, self._ledger
        disk = max(examiner.options.disk_budget - ledger.bytes_kept, 0)
        self._session.hand_over()
        self._side.workspace.tidy()
        try:
            examiner.check(example.sample)
            examined = examiner.examine(example, origin, disk)
            if glance and self._session.went_wrong(glance, examined.found) and not examined.invalid:
                examined = examiner.examine(example, origin, disk, glance.history)
        except DebuggerError as error:
            self._give_up(example, origin, error)
            return
        is_new = ledger.enter_examined(examined)
        if glance and examined.found.faults:
            self._in_vain[_likeness(glance)] += not is_new
        elif glance:
            self._harmless.add(_likeness(glance))
        self._learn(examined)

    def _is_open(self, example: Example) -> bool:
        before = self._as_given.get(example.sample.name)
        return not (before and (before.examined or before.verdict == "inconclusive"))

    def _look_closer(self, waiting: Sequence[Glance], is_over: Callable[[], bool]) -> None:
        explorers, left = list(self._reaching_further(waiting)), []
        for glance in waiting:
            if (glance in explorers or self._is_of_interest(glance)) and not is_over():
                self.examine(glance.example, glance.origin, glance)
            else:
                left.append(glance)
        known: list[Examined] = []
        while left := self._unsettled(left):
            self._session.end()
            if known != self._ledger.kept:
                known, left = list(self._ledger.kept), self._unaccounted(left)
            elif is_over():
                self._enter(left.pop(), "inconclusive", reason=TOO_LATE)
            elif left := self._unsettled([self._session.without_noise(each) for each in left]):
                glance = left.pop(0)
                self.examine(glance.example, glance.origin, glance)

    def _reaching_further(self, waiting: Sequence[Glance]) -> Iterator[Glance]:
        """Yield the samples that run a body which no examined sample has."""
        for glance in waiting:
            if self._unreached and not _is_unfit(glance):
                self._session.end()
                if reached := self._unreached & scopes_reached(self._side, glance.example.sample):
                    self._unreached -= reached
                    yield glance

    def _is_of_interest(self, glance: Glance) -> bool:
        """Whether there is more to learn from it than its outputs tell, even if they agree."""
        if glance.example.sample.tried:
            return not (self._has_valid_sample or _is_unfit(glance))
        example = glance.example
        is_unmatched = example.recording is not None and not example.recording.call.prefix
        expects_inner_tensors = is_unmatched or not set(example.expected) <= set(self._side.graph.outputs)
        return expects_inner_tensors or not self._oddities.issuperset(_oddities_of(glance.whole))

    def _unsettled(self, glances: Sequence[Glance]) -> list[Glance]:
        """Enter the samples whose verdict needs no further run, and return the others."""
        left = []
        for glance in map(self._session.without_the_usual, glances):
            symptom = glance.whole.symptom
            costs = [index for index, each in enumerate(self._ledger.faults) if isinstance(each.diagnosis.cause, COSTS)]
            if not glance.failing or any(each.resembles(symptom) for each in self._refusals):
                doubt = why_not_run(glance.whole)
                self._enter(glance, "inconclusive" if doubt else "agree", reason=doubt and f"The {doubt}.")
            elif costs and self._session.costs_as_usual(glance):
                self._enter(glance, "diverges", costs)
            elif self._has_enough_alike(glance) and not self._session.noise_to_measure(glance):
                self._enter(glance, "diverges")
            else:
                left.append(glance)
        return left

    def _has_enough_alike(self, glance: Glance) -> bool:
        likeness = _likeness(glance)
        return self._in_vain[likeness] >= _ENOUGH_ALIKE and likeness not in self._harmless

    def _unaccounted(self, glances: Sequence[Glance]) -> list[Glance]:
        """Enter the samples that the known faults account for, and return the others."""
        faults = [each.diagnosis for each in self._ledger.faults]
        harmless = [each for kept in self._ledger.kept for each in kept.found.diagnoses if each.is_harmless]
        # They are looked for at full precision, which cannot clear a sample of a fault that needs a lossy setting.
        known = faults if self.is_lossy else [*faults, *harmless]
        accounted = accounted_for(self._session, known, glances, self._examiner.progress)
        for glance, shown in accounted.items():
            findings = [index for index, fault in enumerate(faults) if any(fault is each for each in shown)]
            self._enter(glance, "diverges" if findings else "agree", findings)
        return [each for each in glances if each not in accounted]

    def _learn(self, examined: Examined) -> None:
        found = examined.found
        self._session.learn(found, is_typical=examined.origin != "hunted" and not examined.invalid)
        self._oddities.update(_oddities_of(found.as_given))
        if not examined.is_unfit:
            self._has_valid_sample = True
            self._unreached -= {each.graph.scope for each in found.bodies}
        if (symptom := found.as_given.symptom) and symptom.failure and not found.faults:
            self._refusals.append(symptom)

    def _glance(self, example: Example, origin: Origin) -> Glance | None:
        try:
            self._examiner.check(example.sample)
            return self._session.glance(example, origin)
        except DebuggerError as error:
            self._give_up(example, origin, error)
            return None

    def _give_up(self, example: Example, origin: Origin, error: DebuggerError) -> None:
        """One sample may be too much for the machine, which is no reason to give the others up."""
        if isinstance(error, BackendUnavailableError):
            raise error
        self._examiner.forget()
        self._ledger.enter(example.sample, origin, "inconclusive", None, reason=str(error))

    def _enter(self, glance: Glance, verdict: Verdict, findings: Sequence[int] = (), reason: str = "") -> None:
        sample, error = glance.example.sample, glance.error
        if before := self._as_given.get(sample.name):
            error, findings = before.error, sorted({*before.findings, *findings})
            verdict, reason = ("diverges", "") if before.verdict == "diverges" else (verdict, reason)
        self._ledger.enter(sample, glance.origin, verdict, error, findings, reason)


def _is_unfit(glance: Glance) -> bool:
    return bool(glance.example.sample.tried) and len(glance.whole.failures) == len(ROLES)


def _has_nan(whole: Judgement) -> bool:
    return any(kind == "NaN" for _, kind in _oddities_of(whole))


def _oddities_of(whole: Judgement) -> set[tuple[str, str]]:
    """Return what points to a defect of the model, although the sides agree on it."""
    if whole.failures:
        return {("", "runs on neither side")} if len(whole.failures) == len(ROLES) else set()
    values = whole.outcomes["baseline"].values
    return {(name, kind) for name, stored in values.items() for kind in kinds_in(stored.load())}


def _likeness(glance: Glance) -> Hashable:
    """Return the same for samples that fail in the same outputs, in the same way, and about as badly."""
    return tuple(
        (check, each.symptom and each.symptom.kind, name, round(math.log10(each.errors.get(name) or 1)))
        for check, each in glance.failing.items()
        for name in beyond(each.differences) or [""]
    )
