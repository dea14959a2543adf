"""Make a finding of a run of two models show again: in both of them, or in the one that a backend gets wrong."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ..comparison.alignment import Block, Region, exposing_all
from ..comparison.comparator import Comparator
from ..comparison.noise import neutral
from ..comparison.side import ModelSide, Side
from ..comparison.trial import Trial
from ..comparison.true_float16 import HIDDEN, RoundingSide
from ..diagnosis.finding_kinds import is_a_cost, is_hidden_on_cpu
from ..graph.narrowing import quantiser_of
from ..matching.blocks import aligned
from ..store.results import ROLES, Cost, Role
from ..store.run import Run
from .harness import Evidence, Harness
from .pair import Pair, PairEvidence
from .reproduce import NotReproducedError, can_run, exposures_of, harnesses_for, is_the_finding, not_shown
from .stored import inputs_of, restored, trials_of


class TwoModels:
    """The sides are on the main graphs. A finding in a body goes with the whole If or loop around it."""

    def __init__(self, run: Run, index: int, sides: Mapping[Role, ModelSide], arbiter: Side) -> None:
        assert run.result.matching is not None
        self._run, self._index, self._finding = run, index, run.result.findings[index]
        self._alignment = aligned(sides["baseline"].graph, sides["candidate"].graph, run.result.matching.ports)
        self._harnesses = harnesses_for(self._finding, sides, arbiter, run.result.tolerance or 0.0)
        self._reference = inputs_of(run, self._finding.sample, self._harnesses[0].sides["baseline"])

    def in_one_model(self) -> tuple[Role, Harness, Evidence] | None:
        """Return the model whose region shows the fault on the two backends, if one does."""
        for harness, pair in () if self._finding.scope else self._cuts():
            for role, part in pair.parts.items():
                if is_the_finding((evidence := harness.examine(part)).judgement, self._finding):
                    return role, harness, evidence
        return None

    def in_both(self) -> PairEvidence:
        """Raises DebuggerError if the difference does not show."""
        if is_a_cost(self._finding):
            return self._costliest()
        for harness, pair in self._cuts():
            for each in () if pair.original.earlier else self._tidied_or_not(pair):
                if is_the_finding((found := each.examined(harness)).evidence.judgement, self._finding):
                    return found
        if self._finding.scope:
            raise NotReproducedError(
                f'The finding lies inside "{self._finding.scope[0]}", and a bundle of two models holds that node '
                "whole. Its results do not show the difference, so no bundle was written. Share the run instead."
            )
        raise not_shown(self._run.result, self._finding)

    def _cuts(self) -> Iterator[tuple[Harness, Pair]]:
        blocks = self._own_blocks
        for harness in self._harnesses if blocks else ():
            comparator = self._comparator(harness, blocks)
            for region in (exposure(blocks) for exposure in exposures_of(self._alignment, blocks)):
                if can_run(region, comparator.reference):
                    trials = trials_of(self._run, self._index, comparator, region)
                    yield from ((harness, Pair.of(comparator, trial)) for trial in trials)

    @cached_property
    def _own_blocks(self) -> Sequence[Block]:
        finding, blocks = self._finding, self._alignment.blocks
        ours, theirs = set(finding.scope[:1] or finding.nodes), set(finding.other_nodes)
        if not ours:
            foreign = {name for other in self._run.result.findings for name in other.scope[:1] or other.nodes}
            return [block for block in self._alignment.steady if foreign.isdisjoint(node.name for node in block.core)]
        if finding.needs_context and not finding.scope:
            return [block for block in blocks if ours.issuperset(node.name for node in block.core)]

        def fit(block: Block) -> tuple[bool, int]:
            return finding.tensor in block.outputs, sum(node.name in theirs for node in block.other_core)

        # Blocks may share the nodes that it names.
        holders = [block for block in blocks if not ours.isdisjoint(node.name for node in block.nodes)]
        return sorted(holders, key=fit, reverse=True)[:1]

    def _comparator(self, harness: Harness, blocks: Sequence[Block]) -> Comparator:
        run, sample, first = self._run, self._finding.sample, self._harnesses[0]
        self._reference = restored(run, sample, self._reference, first, self._alignment, blocks)
        return harness.comparator(self._alignment, self._reference)

    def _tidied_or_not(self, pair: Pair) -> tuple[Pair, ...]:
        """A copy may fail to load for the very declarations that tidying drops."""
        values = self._reference.values
        return pair.tidied({name: values[name].load() for name in pair.original.graph.outputs if name in values}), pair

    def _costliest(self) -> PairEvidence:
        """Return the region where the ranking's first entry is lost, or the whole models if no region explains it."""
        finding, harness = self._finding, replace(self._harnesses[0], measures_noise=False)
        assert finding.diagnosis is not None
        regions = [Region.of(self._alignment.steady, [finding.tensor or ""])]
        if finding.ranking and finding.diagnosis.parameters.get("accounted") is None:
            regions = [exposing_all([block]) for block in self._losing(finding.ranking[0])] or regions
        looks = []
        for region in regions:
            comparator = self._comparator(harness, region.blocks)
            if can_run(region, comparator.reference):
                looks.append(self._with_nothing_hidden(harness, comparator, comparator.trial(region)))
        if not any(map(_error, looks)):
            raise not_shown(self._run.result, finding)
        return max(looks, key=_error)

    def _losing(self, cost: Cost) -> list[Block]:
        """A tensor that the copy holds as floats is quantised by each block that reads it."""
        alignment = self._alignment
        if self._finding.scope:
            return list(self._own_blocks)
        if cost.is_weight:
            return [block for block in alignment.blocks if any(node.name == cost.node for node in block.core)]
        maker = alignment.producer.get(cost.tensor)
        if maker and (cost.step is None or quantiser_of(alignment.other, alignment.ports[cost.tensor].name)):
            return [maker]
        return [block for block in alignment.consumers.get(cost.tensor, ()) if block.is_lossy]

    def _with_nothing_hidden(self, harness: Harness, comparator: Comparator, trial: Trial) -> PairEvidence:
        """The CPU does round a model's outputs to float16, so most regions show their overflow as they are."""
        plain = self._tidied_or_not(Pair.of(comparator, trial))[0].examined(harness)
        if not is_hidden_on_cpu(self._finding):
            return plain
        baseline, candidate = map(comparator.model_side, ROLES)
        pair = Pair.of(comparator.between(baseline, RoundingSide.of(neutral(candidate))), trial)
        on_cpu = replace(harness, sides={"baseline": baseline, "candidate": neutral(candidate)})
        rounded = self._tidied_or_not(pair)[0].examined(on_cpu)
        return replace(rounded, is_rounded=True) if _error(rounded) > HIDDEN * _error(plain) else plain


def _error(found: PairEvidence) -> float:
    return min(max(found.evidence.judgement.errors.values(), default=0.0), 1.0)
