"""Pass the blame from an If, Loop or Scan to the nodes inside it. It keeps the blame only if they are all innocent."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...comparison.alignment import Block, exposing_all
from ...comparison.judge import Judgement, judge
from ...diagnosis.causes import LossyCopy, LossySetting
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.expectation import Expectation
from ...diagnosis.remedies import RaisePrecision
from ...graph.dataflow import descendants
from ...graph.node import NodeId
from ..investigation import Examination, Investigation
from .body_rounding import only_rounds
from .weigh import COSTS

_OF_OUTPUTS = (LossySetting, LossyCopy)


class InnerFaults:
    """The stages around a body know nothing of its blocks, so each of its faults has a stand-in at the outer block."""

    def __init__(self, found: Examination, examined: Mapping[Block, Sequence[Investigation]]) -> None:
        self._found, self._examined = found, examined
        self._inner = {block: list(_distinct(found, block, runs)) for block, runs in examined.items()}
        self._pairs = [
            (replace(each, blocks=(block,), shows_at=block, judgement=replace(judgement)), each)
            for block, inner in self._inner.items()
            if inner and (judgement := self._judgement_of(block))
            for each in inner
        ]

    def unexplained(self) -> Examination:
        """Return the examination without the failures that the bodies account for."""
        found = self._found
        explained = {block for block in self._examined if self._explains(block)}
        cleared = explained | {block for block in self._examined if self._only_rounds(block)}
        measurements = {**found.measurements, **{b: replace(found.measurements[b], failing=None) for b in cleared}}
        failing = tuple(each for each in found.groups.failing if explained.isdisjoint(each.region.blocks))
        groups = replace(found.groups, failing=failing, unlocated=None if explained else found.groups.unlocated)
        return replace(found, measurements=measurements, groups=groups)

    def among(self, diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
        """Add the stand-ins, in the order of the graph."""
        stand_ins = (stand_in for stand_in, _ in self._pairs)
        return list(
            heapq.merge(diagnoses, stand_ins, key=lambda each: each.blocks[0].index if each.blocks else math.inf)
        )

    def resolved(self, diagnoses: Sequence[Diagnosis], expectation: Expectation) -> Iterator[Diagnosis]:
        """Exchange each stand-in for its fault, with what has been learnt about it since."""
        # The outputs' error says nothing about a setting's cost if the setting brings a fault with it.
        has_cost = not any(_needs_a_setting(inner) for _, inner in self._pairs)
        for each in diagnoses:
            inner = next((inner for stand_in, inner in self._pairs if stand_in.judgement is each.judgement), None)
            if inner is None:
                if not isinstance(each.cause, _OF_OUTPUTS):
                    yield each
                elif has_cost or isinstance(each.cause, LossyCopy):
                    yield self._with_costliest(each)
                continue
            outer, block = each.judgement, each.blocks[0]
            differs = bool(outer.failures) or any(one.kind != "identical" for one in outer.differences.values())
            if inner.wrong_side == "unknown" and not each.is_harmless:
                others = [other for one in diagnoses if one is not each for other in one.culprits]
                inner = replace(inner, wrong_side=expectation.wrong_side([block], others))
            if block.is_random or _needs_a_setting(inner):
                # The outer runs were fed one draw, or ran at full precision, so they could not show this fault.
                yield replace(inner, reaches_outputs=_may_leave(block, inner) and self._feeds_an_output(block))
                continue
            yield replace(
                inner,
                reaches_outputs=bool(each.reaches_outputs and differs and _may_leave(block, inner)),
                is_harmless=each.is_harmless or (inner.is_harmless and not isinstance(inner.cause, COSTS)),
            )

    def _judgement_of(self, block: Block) -> Judgement:
        comparator = self._found.comparator
        trial = comparator.reference.trial(exposing_all([block]))
        return self._found.failing_alone(block) or judge(comparator, trial, measure_noise=False)

    def _feeds_an_output(self, block: Block) -> bool:
        alignment = self._found.comparator.alignment
        return bool(alignment.exposing_outputs([block, *descendants(alignment.blocks, block.outputs)]).outputs)

    def _explains(self, block: Block) -> bool:
        return any(_may_leave(block, each) for each in self._inner[block])

    def _only_rounds(self, block: Block) -> bool:
        failing = self._found.measurements[block].failing
        return failing is not None and only_rounds(self._found.comparator, failing, self._examined[block])

    def _with_costliest(self, cost: Diagnosis) -> Diagnosis:
        """A cost is measured on the model's outputs, but the nodes that bear it may lie in a body."""
        runs = [run for block, each in self._examined.items() for run in each if cost.nodes[:1] == block.core]
        inner = (each for run in runs for each in run.diagnoses if type(each.cause) is type(cost.cause) and each.blocks)
        if (first := next(inner, None)) is None:
            return cost
        return replace(
            cost, blocks=first.blocks, shows_at=first.shows_at, iterations=first.iterations, ranking=first.ranking
        )


def _needs_a_setting(inner: Diagnosis) -> bool:
    """Whether it is a fault that shows only with a setting such as TF32."""
    is_fault = not (inner.is_harmless or isinstance(inner.cause, COSTS))
    return is_fault and any(isinstance(each, RaisePrecision) for each in inner.remedies)


def _may_leave(block: Block, inner: Diagnosis) -> bool:
    """Whether it may move the block's outputs. A fault that does not in one iteration may in another."""
    return bool(inner.reaches_outputs) or (block.nodes[0].op_type != "If" and not inner.is_harmless)


def _distinct(found: Examination, block: Block, runs: Sequence[Investigation]) -> Iterator[Diagnosis]:
    """Yield each located fault once, from the first iteration that shows it."""
    traces, failing = found.screening.traces, found.failing_alone(block)
    failed = {role for role, trace in traces.items() if not trace.ran(block) and role in found.untouched.failures}
    failed |= {*failing.failures} if failing else set()
    named: set[NodeId] = set()
    for each in sorted((each for run in runs for each in run.diagnoses), key=lambda each: each.is_harmless):
        # An error on a side that runs the body in its place only shows what that runtime makes of being cut.
        is_of_cutting = each.kind == "error" and failed.isdisjoint(each.judgement.failures)
        ids = {node.id for node in each.nodes}
        if ids and named.isdisjoint(ids) and not (is_of_cutting or isinstance(each.cause, _OF_OUTPUTS)):
            named |= ids
            yield each
