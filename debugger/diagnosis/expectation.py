"""What expected values show: the wrong side of a fault, and mistakes that both sides make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..comparison.alignment import Alignment, Block, exposing_all
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, Symptom, judge
from ..comparison.side import RecordedSide, Side
from ..graph import operators
from ..graph.dataflow import ancestors, descendants, outputs_of
from ..progress import Progress
from ..runtimes.outcome import Outcome
from ..store.results import ROLES, Role, WrongSide
from ..store.run import Source
from ..tensors.allowance import measure
from ..tensors.elements import error_between
from ..tensors.workspace import Stored, Values
from .causes import NarrowModel, SharedMistake
from .diagnosis import Diagnosis
from .precision import first_overflow
from .wrong_side import arbitrate, as_wrong_side

_MOST_ARBITRATED = 500


@dataclass(frozen=True)
class Expectation:
    """Which of the expected tensors each side misses."""

    alignment: Alignment
    expected: Values
    judged: Mapping[Role, Mapping[str, Judgement]]
    """For each side and tensor, the judgement of that side, as the baseline, against the expected values."""
    acceptable_error: float = 0.0

    @classmethod
    def of_nothing(cls, alignment: Alignment) -> "Expectation":
        return cls(alignment, {}, {role: {} for role in ROLES})

    @cached_property
    def compared(self) -> list[str]:
        return [name for name in self.expected if all(name in self.judged[role] for role in ROLES)]

    def error(self, name: str) -> float:
        """Return the error of the side that is nearer."""
        return min(error_between(self.expected[name].load(), self.values(role, name).load()) for role in ROLES)

    def values(self, role: Role, name: str) -> Stored:
        return self.judged[role][name].outcomes["baseline"].values[name]

    @cached_property
    def far(self) -> list[str]:
        """The tensors that both sides are far from, although noise excuses it. That is no agreement."""
        missed = self.missed["baseline"] & self.missed["candidate"]
        return [name for name in self.compared if name not in missed and self.error(name) > self.acceptable_error]

    @cached_property
    def missed(self) -> dict[Role, set[str]]:
        return {
            role: {name for name in self.compared if self.judged[role][name].differences[name].beyond_rounding}
            for role in ROLES
        }

    def wrong_side(self, blocks: Sequence[Block], others: Sequence[Block]) -> WrongSide:
        """Return the side that misses what these blocks lead to. `others` are the culprits of other findings."""
        reached = self.downstream(blocks) - self.downstream(others)
        roles = [role for role in ROLES if reached & self.missed[role]]
        if len(roles) < 2:
            return as_wrong_side(roles)
        # Both may miss for a common fault elsewhere, unless the tensor could have gone wrong only in these blocks.
        direct = [name for name in outputs_of(blocks) if name in reached and name in self.compared]
        if direct and all(set(self.suspects(name)) <= set(blocks) for name in direct):
            return as_wrong_side([role for role in ROLES if self.missed[role].intersection(direct)])
        return "unknown"

    def suspects(self, name: str) -> list[Block]:
        """Return the blocks between this tensor and the nearest ones that are known to be right."""
        right = set(self.compared) - self.missed["baseline"] - self.missed["candidate"]
        return ancestors([block for block in self.alignment.blocks if not right.issuperset(block.outputs)], [name])

    def downstream(self, blocks: Sequence[Block]) -> set[str]:
        outputs = outputs_of(blocks)
        return {*outputs, *outputs_of(descendants(self.alignment.blocks, outputs))}


def shared_mistakes(
    comparator: Comparator, arbiter: Side, expectation: Expectation, culprits: Sequence[Block], progress: Progress
) -> list[Diagnosis]:
    """Diagnose each first tensor that both sides miss, apart from those that a culprit explains."""
    producer, mistakes = comparator.alignment.producer, []
    explained = expectation.downstream(culprits)
    missed = {*expectation.far, *(expectation.missed["baseline"] & expectation.missed["candidate"])} & producer.keys()
    for name in sorted(missed, key=lambda name: (producer[name].index, name)):
        if name not in explained and (mistake := _shared_mistake(comparator, arbiter, expectation, name, progress)):
            behind = expectation.downstream([*mistake.culprits, producer[name]])
            mistakes.append(replace(mistake, reaches_outputs=not behind.isdisjoint(comparator.alignment.outputs)))
            explained |= set() if mistake.is_harmless else behind
    # One cost is enough to tell, and the last is nearest to the outputs.
    return [each for each in mistakes if not each.is_harmless or each is mistakes[-1]]


def _shared_mistake(
    comparator: Comparator, arbiter: Side, expectation: Expectation, name: str, progress: Progress
) -> Diagnosis | None:
    whole, suspects = expectation.judged["baseline"][name], expectation.suspects(name)
    difference = whole.differences[name]
    # A tensor that is right in the trace goes wrong only when nodes run together, so right tensors clear none of them.
    traced = comparator.reference.values
    is_right_in_trace = (
        name in traced
        and not measure(traced[name].load(), expectation.expected[name].load(), whole.allowances[name]).beyond_rounding
    )
    if is_right_in_trace and difference.beyond_rounding:
        suspects = ancestors(comparator.alignment.blocks, [name])
    evidence: dict[Source, Values] = {"expected": {name: expectation.expected[name]}}
    for role in ROLES:
        evidence[role] = {name: expectation.values(role, name)}
    seen = replace(
        Diagnosis.of(replace(whole, symptom=Symptom("values"), differences={name: difference}), comparator.reference),
        kind="shape" if difference.kind == "shape" else "values",
        wrong_side="both",
        evidence=evidence,
    )
    if culprit := first_overflow(comparator.reference, suspects):
        return replace(seen.at(culprit), kind="precision", cause=SharedMistake("expected", overflows=True))
    nodes = [node for block in ancestors(comparator.alignment.blocks, [name]) for node in block.nodes]
    is_quantised = difference.kind != "shape" and any(map(operators.is_quantised, nodes))
    if difference.beyond_rounding:
        is_alone = len(suspects) == 1 and not is_quantised
        if culprit := suspects[0] if is_alone else _first_against_arbiter(comparator, arbiter, suspects, progress):
            return replace(seen.at(culprit), cause=SharedMistake("expected"))
    arithmetic = whole.allowances[name].arithmetic
    if is_quantised or (not difference.beyond_rounding and arithmetic is not None and arithmetic.itemsize < 4):
        error = expectation.error(name)
        seen = replace(seen, kind="precision", blocks=(), needs_context=False, cause=NarrowModel(error))
        return replace(seen, is_harmless=error <= expectation.acceptable_error)
    if not difference.beyond_rounding:
        return None
    return replace(seen, blocks=tuple(suspects), needs_context=True, cause=SharedMistake("expected", is_located=False))


def _first_against_arbiter(
    comparator: Comparator, arbiter: Side, suspects: Sequence[Block], progress: Progress
) -> Block | None:
    reference = comparator.reference
    for done, block in enumerate(suspects[:_MOST_ARBITRATED]):
        progress("Checking nodes against the arbiter", done, len(suspects))
        trial = reference.trial(exposing_all([block]))
        traced = Outcome({name: reference.values[name] for name in block.outputs})
        truth = arbitrate(comparator, arbiter, trial, {"baseline": traced})
        if truth and judge(comparator.between(comparator.sides["baseline"], RecordedSide(truth)), trial).symptom:
            return block
    return None
