"""Say whether a release has a finding's fault, from the shrunk model and the whole one together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..comparison.alignment import align
from ..comparison.comparator import Comparator
from ..comparison.side import ModelSide
from ..diagnosis.causes import LaterRun
from ..errors import DebuggerError
from ..graph.shapes import symbols_in
from ..inputs.sample import Sample
from ..matching.blocks import aligned
from ..method.stages.untouched import run_untouched
from ..progress import Progress, no_progress
from ..reduction.deadline import Deadline
from ..reduction.harness import Evidence, Harness
from ..reduction.reproduce import harnesses_for, is_the_finding
from ..reduction.rerun import Rerun
from ..reduction.same_fault import SameFault
from ..reduction.shrink import Shrinker
from ..store.results import Finding, Role, opposite
from ..store.run import Run
from .check import Check, OnRelease, Seen, judged
from .search import Result

_SHRINKING_SECONDS = 20.0


class Answer(NamedTuple):
    result: Result
    reason: str = ""
    confirmed: bool = False
    is_wrong_otherwise: bool = False
    """Whether the whole model gives wrong values on a good release."""


@dataclass(frozen=True)
class Tester:
    """The shrunk model tells this fault from the model's others. The whole one is what the user has to run."""

    shrunk: Check | None
    whole: Check | None
    """None if another fault keeps it from running."""
    shows_in_whole: bool
    """Whether the whole model went wrong by this fault, and not only by others."""
    is_only_fault: bool
    """Whether no other finding could make it go wrong in the same way, once this fault is gone."""
    is_by_chance: bool
    """Whether a run may pass although the fault is there."""

    def __call__(self, release: OnRelease) -> Answer:
        whole, shrunk = (check.on(release) if check else Seen("nothing") for check in (self.whole, self.shrunk))
        if self.whole and whole.what in ("nothing", "too old"):
            return _skipped(whole, "whole")
        # Wrong values are no sign of a finding that is an error or a crash.
        is_bad = shrunk.what == "same" or (shrunk.what == "other" and self.shrunk and not self.shrunk.fails_to_run)
        if self.shows_in_whole:
            if whole.what == "right" and not (is_bad and self.is_by_chance):
                return Answer("good", confirmed=True)
            if whole.what == "same" and (is_bad or self.is_only_fault or not self.shrunk):
                return Answer("bad", confirmed=True)
        if is_bad:
            return Answer("bad")
        if shrunk.what == "right":
            return Answer("good", is_wrong_otherwise=whole.what in ("same", "other"))
        return _skipped(shrunk, "shrunk") if self.shrunk else _skipped(whole, "whole")


def _skipped(seen: Seen, model: str) -> Answer:
    reason = seen.reason or "runs, but is wrong in another way than the finding"
    return Answer("too old" if seen.what == "too old" else "skipped", f"The {model} model {reason}.")


def tester_for(run: Run, index: int, role: Role, rerun: Rerun, progress: Progress) -> Tester:
    """Shrink the finding, and run the whole model. Raises DebuggerError if neither shows it."""
    result, finding = run.result, run.result.findings[index]
    progress("Making the finding show again", 0, 0)
    harness, shrunk = harnesses_for(finding, rerun.sides, rerun.arbiter, result.tolerance or 0.0)[0], None
    if found := _shrunk(rerun, finding, Deadline(_SHRINKING_SECONDS, progress)):
        harness, evidence = found
        shrunk = _check_of(harness, evidence, finding, role)
    progress("Running the whole model", 0, 0)
    sides = {each: replace(side, spec=harness.sides[each].spec) for each, side in rerun.sides.items()}
    whole = None if _are_both_wrong(finding) else _whole(run, finding, role, sides, harness)
    others = [each for at, each in enumerate(result.findings) if at != index]
    if whole and whole.fails_to_run:
        shows_in_whole, rivals = True, [each for each in others if each.kind == finding.kind]
    else:
        rivals = [each for each in others if each.reaches_outputs is not False]
        shows_in_whole = bool(whole and whole.shows_the_fault) and (finding.reaches_outputs is not False or not others)
    if not (shrunk or shows_in_whole):
        raise DebuggerError(
            f"The finding does not show again with {result.candidate.spec} against {result.baseline.spec}, so there "
            "is nothing to search for. Bisect it on the machine, and in the environment, where the model was "
            "compared; if a backend has changed since, compare again."
        )
    is_by_chance = finding.kind in ("nondeterministic", "crash", "hang") or finding.pattern == LaterRun.id
    return Tester(shrunk, whole, shows_in_whole, not rivals, is_by_chance)


def _are_both_wrong(finding: Finding) -> bool:
    """Then a release that is right would differ from the other side."""
    return finding.wrong_side == "both" and finding.kind != "nondeterministic"


def _check_of(harness: Harness, evidence: Evidence, finding: Finding, role: Role) -> Check | None:
    comparator = evidence.comparator
    if not (harness.truth or _are_both_wrong(finding)):
        return Check(comparator, role, evidence.judgement, finding.kind == "nondeterministic")
    truth = comparator.sides["baseline"] if harness.truth else evidence.arbiter
    comparator = comparator.between(truth, harness.sides[role].on(evidence.reproducer.graph))
    first = judged(comparator, evidence.judgement.trial, is_race=False)
    return Check(comparator, "candidate", first, is_race=False) if first.symptom and not first.failures else None


def _shrunk(rerun: Rerun, finding: Finding, deadline: Deadline) -> tuple[Harness, Evidence] | None:
    """Return None for a fault that shows only in the whole model."""
    try:
        if not (one := rerun.in_one_model(deadline)):
            pair = rerun.in_both_models()
            return pair.harness, pair.evidence
    except DebuggerError:
        return None
    shrinker = Shrinker(SameFault(one.harness, finding, one.evidence), one.evidence, deadline)
    if not one.harness.is_recorded:
        shrinker.shrink_dimensions()
    return one.harness, shrinker.best


def _whole(run: Run, finding: Finding, role: Role, sides: Mapping[Role, ModelSide], harness: Harness) -> Check | None:
    graph, matching = sides["baseline"].graph, run.result.matching
    alignment = aligned(graph, sides["candidate"].graph, matching.ports) if matching else align(graph)
    inputs = {name: run.tensor(name, "baseline", sample=finding.sample) for name in graph.inputs}
    sample = Sample(finding.sample, inputs, {}, symbols_in(graph, inputs), [])
    untouched = run_untouched(sides, alignment, sample, no_progress)
    comparator = replace(Comparator.of(untouched.traces, alignment, harness.tolerance), precision=harness.precision)
    is_race = finding.kind == "nondeterministic"
    trial = untouched.trial
    if finding.pattern == LaterRun.id and untouched.life:
        trial, right = untouched.life[-1].trials[role], opposite(role)
        comparator = replace(comparator, sides={**comparator.sides, right: comparator.model_side(right).fresh()})
    first = judged(comparator, trial, is_race)
    if first.failures and not (first.failures.keys() == {role} and is_the_finding(first, finding)):
        return None
    return Check(comparator, role, first, is_race)
