"""What is mended in one go, and the checks that tell whether it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..comparison.alignment import Block, Region
from ..diagnosis import causes
from ..graph.dataflow import ancestors, outputs_of
from ..store.results import Finding, opposite
from .checks import Check, Checker
from .deployment import Deployment
from .samples import Example
from .sides import Sides, cause_of, is_only_expected, is_too_narrow

_REPEATS_OF_A_RACE = 2


@dataclass(frozen=True, eq=False)
class Fault:
    """One finding, or several that share a node, as those in the body of one Loop do."""

    findings: dict[int, Finding]
    """By their index in the run."""
    blocks: tuple[Block, ...] = ()
    suspects: tuple[str, ...] = ()
    """Nodes that no finding names. A mended node meets sizes at which the run never compared it."""

    @property
    def repeats(self) -> int:
        return max(map(_repeats_of, self.findings.values()), default=0)


def faults_of(findings: Sequence[Finding], sides: Sides) -> list[Fault]:
    """Return the faults that have culprits, in the order in which they run. The others concern the whole model."""
    faults: list[Fault] = []
    for index, finding in own_findings(findings, sides).items():
        is_a_cost = is_too_narrow(finding) or cause_of(finding) == causes.LossySetting.id
        if not (is_a_cost or is_only_expected(finding)) and (blocks := set(sides.blocks_of(finding))):
            sharing = [each for each in faults if not blocks.isdisjoint(each.blocks)]
            merged = {at: one for each in sharing for at, one in each.findings.items()} | {index: finding}
            ordered = sorted(blocks.union(*(each.blocks for each in sharing)), key=lambda block: block.index)
            faults = [*(each for each in faults if each not in sharing), Fault(merged, tuple(ordered))]
    return sorted(faults, key=lambda fault: fault.blocks[-1].index)


def own_findings(findings: Sequence[Finding], sides: Sides) -> dict[int, Finding]:
    """Return the findings that the mended side may be to blame for."""
    return {at: each for at, each in enumerate(findings) if each.wrong_side != opposite(sides.role)}


def whole_check(checker: Checker, examples: Sequence[Example], repeats: int, outputs: Sequence[str]) -> Check:
    """A model that draws random numbers cannot be compared as it is. It is fed the right side's draws."""
    alignment = checker.sides.alignment
    is_whole = alignment.steady == alignment.blocks and set(outputs) <= set(alignment.outputs)
    blocks = alignment.blocks if is_whole else ancestors(alignment.steady, outputs)
    region = Region.of(blocks, outputs if is_whole else (name for name in outputs_of(blocks) if name in outputs))
    return checker.runnable(Check(region, tuple(examples), is_whole, alignment.is_lossy, repeats))


def checks_for(
    fault: Fault, later: Sequence[Fault], whole: Check, checker: Checker, deployment: Deployment
) -> list[Check]:
    """Return what a remedy for the fault must pass, while the `later` faults are not yet mended.

    That is the model without their culprits, whose results the right side gives. For the last it is the whole model.
    """
    alignment, findings = checker.sides.alignment, fault.findings.values()
    spared = {block for each in later for block in each.blocks}
    rest = whole
    if spared and not alignment.is_lossy:
        region = alignment.exposing_crossing([block for block in alignment.steady if block not in spared])
        rest = checker.runnable(Check(region, whole.examples, repeats=fault.repeats))
    shown = [each for each in whole.examples if any(each.name == finding.sample for finding in findings)]
    alone = checker.runnable(Check(alignment.exposing_crossing(fault.blocks), tuple(shown), repeats=fault.repeats))
    if alignment.is_lossy:  # What narrower types cost is left to the last step.
        return [alone]
    # The rounding of a whole model could hide a small fault, and its outputs need not depend on the culprit at all.
    is_subtle = any(each.kind in ("values", "precision") and not each.needs_context for each in findings)
    if (is_subtle or not checker.objection(deployment, rest)) and checker.objection(deployment, alone):
        return [alone, rest]
    return [rest]


def _repeats_of(finding: Finding) -> int:
    if finding.pattern == causes.LaterRun.id and finding.diagnosis:
        return int(finding.diagnosis.parameters["run"])
    return _REPEATS_OF_A_RACE * (finding.kind == "nondeterministic")
