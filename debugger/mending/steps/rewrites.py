"""A `rewrite`: the culprits are written as other nodes that mean the same."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...diagnosis.finding_kinds import is_of_conversion
from ...graph.graph import Graph
from ...graph.node import Scope
from ...graph.shapes import TensorType
from ...inspection.body_types import Types
from ...rewrites.catalog import rewrites_of
from ...rewrites.rule import Rewrite
from ...store.results import Finding
from ...text import listed
from ..deployment import Deployment, Remedy, remedied
from ..goal import Goal
from ..lookalikes import Lookalikes
from ..sides import is_too_narrow

_MOST_COMBINATIONS = 48


def rewrites(goal: Goal) -> Iterator[Remedy]:
    """Findings in one body cannot be checked apart, so each gets a rewrite, in every combination."""
    findings = [each for each in goal.fault.findings.values() if not (is_of_conversion(each) or is_too_narrow(each))]
    is_a_copy = goal.checker.sides.alignment.ports and not goal.checker.sides.is_own_float32_form
    choices = [
        _with_lookalikes(goal, each, _rewrites_for(goal, nodes, each.scope))
        for each in findings
        if (nodes := each.other_nodes if is_a_copy else each.nodes)
    ]
    choices += [_rewrites_for(goal, goal.fault.suspects, ())] if goal.fault.suspects and not is_a_copy else []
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
            is_ours = graph is goal.deployment.graph
            return rewrite.graph if is_ours else _again(graph, nodes, scope, rewrite.description, seen)

        def apply(deployment: Deployment) -> Deployment | None:
            graph = rewritten(deployment.graph)
            return replace(deployment, graph=graph) if graph else None

        return Remedy("rewrite", rewrite.description, apply, rewrite.nodes)

    return map(remedy_of, rewrites_of(goal.deployment.graph, nodes, scope, seen))


def _with_lookalikes(goal: Goal, finding: Finding, remedies: Iterator[Remedy]) -> Iterator[Remedy]:
    """The same node in a branch that no sample takes gets the same rewrite, which means the same there too."""
    graph = goal.deployment.graph
    others = Lookalikes.of(finding, goal.checker.truth.result, graph).suspects
    labels = [node.label for node in graph.walk() if (node.scope, (node.name,)) == (finding.scope, finding.nodes)]

    def extended(remedy: Remedy) -> Remedy:
        @functools.cache
        def rewritten(graph: Graph) -> Graph:
            for node in others:
                graph = (
                    _again(graph, [node.name], node.scope, remedy.description.replace(labels[0], node.label)) or graph
                )
            return graph

        def apply(deployment: Deployment) -> Deployment | None:
            changed = remedy.apply(deployment)
            return changed and replace(changed, graph=rewritten(changed.graph))

        alone = remedy.apply(goal.deployment)
        if not alone or rewritten(alone.graph) is alone.graph:
            return remedy
        where = listed([f"{node.label} in {'/'.join(node.scope)}" for node in others], 3)
        return replace(remedy, description=f"{remedy.description}. Likewise, where it applies: {where}", apply=apply)

    return map(extended, remedies)


def _again(
    graph: Graph, nodes: Sequence[str], scope: Scope, description: str, seen: Types | None = None
) -> Graph | None:
    return next(
        (each.graph for each in rewrites_of(graph, nodes, scope, seen) if each.description == description), None
    )


def _together(remedies: Sequence[Remedy]) -> Remedy:
    nodes = tuple(name for each in remedies for name in each.nodes)
    description = ". ".join(each.description for each in remedies)
    return Remedy("rewrite", description, lambda deployment: remedied(deployment, remedies), nodes)
