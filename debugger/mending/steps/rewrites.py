"""A `rewrite`: the culprits are written as other nodes that mean the same."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...diagnosis.finding_kinds import is_of_conversion
from ...graph.graph import Graph
from ...graph.node import Scope
from ...graph.shapes import TensorType
from ...rewrites.catalog import rewrites_of
from ...rewrites.rule import Rewrite
from ..deployment import Deployment, Remedy, remedied
from ..goal import Goal
from ..sides import is_too_narrow

_MOST_COMBINATIONS = 48


def rewrites(goal: Goal) -> Iterator[Remedy]:
    """Findings in one body cannot be checked apart, so each gets a rewrite, in every combination."""
    findings = [each for each in goal.fault.findings.values() if not (is_of_conversion(each) or is_too_narrow(each))]
    is_a_copy = goal.checker.sides.alignment.ports and not goal.checker.sides.is_own_float32_form
    places = [(each.other_nodes if is_a_copy else each.nodes, each.scope) for each in findings]
    choices = [_rewrites_for(goal, nodes, scope) for nodes, scope in (*places, (goal.fault.suspects, ())) if nodes]
    if len(choices) == 1:
        yield from choices[0]
    elif lists := [each for each in map(list, choices) if each]:
        # Findings with one cause take the same rewrite, so those combinations go first.
        combinations = dict.fromkeys(
            itertools.chain(zip(*lists, strict=False), itertools.islice(itertools.product(*lists), _MOST_COMBINATIONS))
        )
        yield from map(_together, combinations)


def _rewrites_for(goal: Goal, nodes: Sequence[str], scope: Scope) -> Iterator[Remedy]:
    checker = goal.checker
    values = {} if scope else checker.in_own_terms(checker.first.trace.values)
    seen = {name: TensorType(each.dtype, each.shape) for name, each in values.items() if each.shape is not None}

    def remedy_of(rewrite: Rewrite) -> Remedy:
        @functools.cache
        def rewritten(graph: Graph) -> Graph | None:
            """Another model comes when an earlier rewrite is left out, to see if it is needed."""
            if graph is goal.deployment.graph:
                return rewrite.graph
            alike = rewrites_of(graph, nodes, scope, seen)
            return next((each.graph for each in alike if each.description == rewrite.description), None)

        def apply(deployment: Deployment) -> Deployment | None:
            graph = rewritten(deployment.graph)
            return replace(deployment, graph=graph) if graph else None

        return Remedy("rewrite", rewrite.description, apply, rewrite.nodes)

    return map(remedy_of, rewrites_of(goal.deployment.graph, nodes, scope, seen))


def _together(remedies: Sequence[Remedy]) -> Remedy:
    nodes = tuple(name for each in remedies for name in each.nodes)
    description = ". ".join(each.description for each in remedies)
    return Remedy("rewrite", description, lambda deployment: remedied(deployment, remedies), nodes)
