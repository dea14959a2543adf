"""Look inside each If, Loop and Scan: a run of a body is investigated as a model of its own, with its own sample."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

from ...comparison.alignment import Alignment, Block, Region, align
from ...comparison.judge import judge
from ...comparison.nesting import NestedSide, passing_through
from ...comparison.side import ModelSide
from ...comparison.visits import FEW_ITERATIONS, MOST_ITERATIONS, Visit, run_by_first, scopes_within, visits
from ...graph.bodies import all_graphs, bodies
from ...graph.dataflow import ancestors
from ...inputs.sample import Sample
from ...matching.interface import interface_of_bodies
from ...matching.match import match
from ...store.results import ROLES, Role
from ..investigation import Examination, Investigation

Investigate = Callable[[Mapping[Role, ModelSide], Alignment, Sample, int], Investigation]
"""Takes the sides on a body, its alignment, what it is fed, and the disk budget that is left."""

MOST_EXAMINED = 6


def examine_bodies(
    found: Examination, sides: Mapping[Role, ModelSide], sample: Sample, disk: int, investigate: Investigate
) -> dict[Block, list[Investigation]]:
    """Return the runs of each block's bodies that were examined. `sides` are as the user named them."""
    examined: dict[Block, list[Investigation]] = {}
    sides = {role: replace(found.comparator.model_side(role), spec=side.spec) for role, side in sides.items()}
    for block in (block for block in found.comparator.alignment.blocks if has_own_bodies(block)):
        inner = (each.examination for runs in examined.values() for run in runs for each in run.with_bodies)
        left = max(disk - sum(each.bytes_kept for each in (found, *inner)), 0)
        examined[block] = _Control(found, block, sides, sample, left, investigate).examine()
    return examined


def has_own_bodies(block: Block) -> bool:
    """Whether the block is one If or loop in each model. One that is part of a larger block is judged with that."""
    controls = [node.op_type for node in block.other_core if node.has_body]
    return len(block.nodes) == len(block.other_core) == 1 and controls == [block.nodes[0].op_type]


@dataclass
class _Control:
    """Chooses which runs of one node's bodies are worth going through node by node."""

    outer: Examination
    block: Block
    sides: Mapping[Role, ModelSide]
    sample: Sample
    disk: int
    investigate: Investigate

    def examine(self) -> list[Investigation]:
        """Take the first run, those that fail or reach a new body, and a late one, as a state starts as zeros."""
        comparator = self.outer.comparator
        steps = visits(comparator.reference, self.block.nodes[0], comparator.model_side("candidate"))
        if not (batch := list(itertools.islice(steps, FEW_ITERATIONS))) or not (alignment := self._aligned(batch[0])):
            return []
        done, late = {batch[0].iteration: self._examined(batch[0], alignment)}, batch[-1]

        def add(chosen: Callable[[Sequence[Visit]], Iterator[Visit]], later: Sequence[Visit]) -> None:
            while len(done) < MOST_EXAMINED and (visit := next(chosen(later), None)):
                done[visit.iteration] = self._examined(visit, alignment)
                later = later[later.index(visit) + 1 :]

        def failing(later: Sequence[Visit]) -> Iterator[Visit]:
            return _failing(list(done.values()), later)

        add(failing, batch[1:])
        add(lambda later: _reaching_further(list(done.values()), later), batch[1:])
        if late.iteration not in done:
            done[late.iteration] = self._examined(late, alignment)
        for _ in range(MOST_ITERATIONS // FEW_ITERATIONS if self.outer.failing_alone(self.block) else 0):
            if any(each.faults for each in done.values()) or not (batch := [*itertools.islice(steps, FEW_ITERATIONS)]):
                break
            add(failing, batch)
        if self.outer.failing_alone(self.block) and not any(each.diagnoses for each in done.values()):
            done[late.iteration] = self._nested(late, done[late.iteration]) or done[late.iteration]
        return sorted(done.values(), key=lambda each: each.iterations)

    def _nested(self, visit: Visit, plain: Investigation) -> Investigation | None:
        """Look for nodes that fail only inside a body, unless a body that merely hands values on fails too."""
        comparator = plain.examination.comparator
        nested = comparator.between(*(NestedSide.of(comparator.model_side(role)) for role in ROLES))
        outputs = [name for name in plain.graph.outputs if name in comparator.reference.values]
        if comparator.alignment.ports or not outputs:
            return None
        if (control := judge(nested, passing_through(comparator, outputs))).symptom or control.failures:
            return None
        found = self._examined(visit, comparator.alignment, NestedSide.of)
        diagnoses = tuple(replace(each, needs_context=True, needs_body=True) for each in found.diagnoses)
        return replace(found, diagnoses=diagnoses) if any(each.blocks for each in found.faults) else None

    def _aligned(self, visit: Visit) -> Alignment | None:
        """Bodies of two models that are not fed the same tensors are judged only as a whole."""
        baseline, candidate = (self._inside(self.sides[role], visit) for role in ROLES)
        if baseline.graph is candidate.graph:
            return align(visit.body)
        interface = interface_of_bodies(self.outer.comparator.alignment, self.block, visit.body.scope[-1])
        return interface and match(replace(visit.start, side=baseline), candidate, interface)

    def _inside(self, side: ModelSide, visit: Visit) -> ModelSide:
        (node,) = self.block.core if side.graph is self.outer.comparator.alignment.graph else self.block.other_core
        return side.on(bodies(side.graph, node)[visit.body.scope[-1]])

    def _examined(
        self, visit: Visit, alignment: Alignment, as_side: Callable[[ModelSide], ModelSide] = copy
    ) -> Investigation:
        sides = {role: self._inside(as_side(each), visit) for role, each in self.sides.items()}
        values = {name: stored.load() for name, stored in visit.start.values.items()}
        found = self.investigate(sides, alignment, replace(self.sample, values=values), self.disk)
        self.disk = max(self.disk - found.examination.bytes_kept, 0)
        return found.within(visit.iterations)


def _failing(done: Sequence[Investigation], later: Sequence[Visit]) -> Iterator[Visit]:
    """Yield the visits in which the body fails as a whole, with the blocks that are blamed already cut out."""
    comparator = done[0].examination.comparator
    alignment = comparator.alignment
    blamed = {block for each in done for judgement in each.examination.failing for block in judgement.region.blocks}
    region = alignment.exposing_crossing([block for block in alignment.steady if block not in blamed])
    if not (later and region.outputs):
        return
    starts = [replace(visit.start, side=comparator.reference.side) for visit in later]
    if lacking := [name for name in region.inputs if name in alignment.producer]:
        feeder = Region.of(ancestors(alignment.blocks, lacking), lacking)
        sides = [comparator.model_side(role) for role in ROLES]
        starts = [start.with_values(run_by_first(sides, start.trial(feeder, "screening"))) for start in starts]
    for visit, start in zip(later, starts, strict=True):
        fed = replace(comparator, reference=start)
        if start.can_feed(region) and judge(fed, start.trial(region, "screening")).symptom:
            yield visit


def _reaching_further(done: Sequence[Investigation], later: Sequence[Visit]) -> Iterator[Visit]:
    """Yield the visits that run a nested body which no examined one has."""
    seen = {each.graph.scope for run in done for each in run.with_bodies}
    if unseen := {body.scope for body in all_graphs(done[0].graph)} - seen:
        yield from (visit for visit in later if not unseen.isdisjoint(scopes_within(visit.start)))
