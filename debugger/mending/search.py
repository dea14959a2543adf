"""The method: for each fault the cheapest remedy that is seen to cure it, and then no remedy to spare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ..progress import Progress
from ..store.fixes import Attempt, Widening
from ..store.results import Finding
from .checks import Check, Checker
from .deployment import Deployment, Remedy, remedied
from .faults import Fault, checks_for, faults_of, own_findings
from .goal import Goal, Limits, first_objection
from .steps.fallbacks import fallbacks
from .steps.releases import releases
from .steps.restoring import restorations
from .steps.rewrites import rewrites
from .steps.settings import full_precision, settings
from .steps.widening import widenings
from .unreported import unreported_faults

Steps = dict[str, Callable[[Goal], Iterable[Remedy]]]

STEPS: Steps = {
    "Trying settings": settings,
    "Trying rewrites": rewrites,
    "Putting the original's nodes back": restorations,
    "Choosing what stays in float32": widenings,
}
"""From the cheapest to the dearest. Each takes a `Goal`, and yields the remedies that are worth a try."""
LAST_RESORTS: Steps = {"Trying a fallback": fallbacks, "Trying other releases": releases}


@dataclass
class Search:
    """It starts from the user's model and backend, and from the remedies for the model's own defects."""

    start: Deployment
    remedies: list[Remedy]
    whole: Check
    checker: Checker
    limits: Limits
    progress: Progress
    has_last_resorts: bool = True
    """Whether it goes on to a fallback and to another release."""
    tried: list[Attempt] = field(default_factory=list)
    uncured: list[Fault] = field(default_factory=list)
    unreported: list[Fault] | None = None
    """The faults that only fresh samples show. None until a fault has no cheap cure, as the search for them is dear."""
    _passed: dict[Fault, Sequence[Check]] = field(default_factory=dict)
    _chosen: dict[Fault, Remedy] = field(default_factory=dict)

    @property
    def deployment(self) -> Deployment:
        deployment = remedied(self.start, self.remedies)
        assert deployment is not None
        return deployment

    @property
    def can_check(self) -> bool:
        """Whether some right outputs are known."""
        return bool(self.whole.examples and self.whole.region.outputs)

    @property
    def widening(self) -> Widening | None:
        return next(filter(None, (each.widening for each in self.remedies)), None)

    def mend(self, findings: Sequence[Finding]) -> None:
        sides, mends = self.checker.sides, list(self.remedies)
        if not self.can_check:
            return

        # 1. Switch TF32 and the like off, since their error would hide whether a remedy cures.
        self.remedies += full_precision(self.start.spec)

        # 2. Cure each fault in turn, while the later ones are kept out of the way.
        faults = faults_of(findings, sides)
        self._cure_in_turn(faults)
        faults += self.unreported or ()

        # 3. Cure what is left: a fault with no culprit, or that a cut hid, and the cost of narrower types.
        if not self.uncured or faults[1:] or self.whole.is_a_cost:  # A lone fault has met the whole model already.
            left = {index: each for index, each in own_findings(findings, sides).items() if not self.cure_of(index)}
            blocks = dict.fromkeys(block for fault in faults if fault not in self._chosen for block in fault.blocks)
            rest = Fault(left, tuple(blocks), tuple(name for each in mends for name in each.nodes))
            if not self._is_cured(rest, [self.whole], STEPS):
                self._resort(rest, [self.whole])

        # 4. Drop each remedy that a later one has made needless. That a race does not show proves too little.
        needed = [*mends, *(remedy for fault, remedy in self._chosen.items() if fault.repeats)]
        for remedy in reversed(self.remedies) if not self.objection() else ():
            if remedy not in needed and self._passes([each for each in self.remedies if each is not remedy]):
                self.remedies = [each for each in self.remedies if each is not remedy]

    def objection(self) -> str:
        """Return why the whole model is not cured, or "" if it is."""
        return self.checker.objection(self.deployment, self.whole)

    def is_uncured(self, finding: int) -> bool:
        return any(finding in fault.findings for fault in self.uncured) and not self.cure_of(finding)

    def cure_of(self, finding: int) -> Remedy | None:
        """Return the remedy that was chosen for a finding, or else the one from which on its checks pass."""
        for fault in (fault for fault in self._passed if finding in fault.findings):
            if (chosen := self._chosen.get(fault)) in self.remedies:
                return chosen
            stages = (remedied(self.start, self.remedies[:count]) for count in range(len(self.remedies) + 1))
            passing = (at for at, each in enumerate(stages) if each and not self._objects(each, self._passed[fault]))
            if count := next(passing, 0):
                return self.remedies[count - 1]
        return None

    def _cure_in_turn(self, faults: Sequence[Fault]) -> None:
        waiting = list(faults)
        while waiting:
            fault, earlier_tries = waiting.pop(0), len(self.tried)
            checks = checks_for(fault, [*self.uncured, *waiting], self.whole, self.checker, self.deployment)
            if self._is_cured(fault, checks, STEPS):
                continue
            if self.unreported is None:
                self.progress("Looking for faults that only fresh samples show", 0, 0)
                self.unreported = unreported_faults(faults, self.whole, self.checker, self.deployment)
                if self.unreported:  # They may be all that its remedies failed for.
                    del self.tried[earlier_tries:]
                    waiting = [fault, *waiting, *self.unreported]
                    continue
            self._resort(fault, checks)

    def _resort(self, fault: Fault, checks: Sequence[Check]) -> None:
        if not (self.has_last_resorts and self._is_cured(fault, checks, LAST_RESORTS)):
            self.uncured.append(fault)

    def _is_cured(self, fault: Fault, checks: Sequence[Check], steps: Steps) -> bool:
        """Add the cheapest of the steps' remedies that cures the fault, if it needs one."""
        goal = Goal(fault, self.deployment, checks, self.checker, self.limits, self.progress, self.tried)
        if self._objects(goal.deployment, checks):
            if (remedy := self._cheapest(goal, steps)) is None:
                return False
            self.remedies, self._chosen[fault] = [*self.remedies, remedy], remedy
        self._passed[fault] = checks
        return True

    def _cheapest(self, goal: Goal, steps: Steps) -> Remedy | None:
        for stage, step in steps.items():
            for remedy in step(goal):
                self.progress(stage, 0, 0)
                if not (objection := goal.objection(remedy)):
                    return remedy
                goal.give_up(remedy.kind, remedy.description, objection)
        return None

    def _passes(self, remedies: Sequence[Remedy]) -> bool:
        """Whether these remedies cure the whole model, and each fault that it does not show."""
        self.progress("Dropping the remedies that are not needed", 0, 0)
        alone = [checks[0] for checks in self._passed.values() if checks[1:] or self.whole.is_a_cost]
        deployment = remedied(self.start, remedies)
        return deployment is not None and not self._objects(deployment, [*alone, self.whole])

    def _objects(self, deployment: Deployment, checks: Sequence[Check]) -> bool:
        return bool(first_objection(self.checker, deployment, checks))
