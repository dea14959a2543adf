"""The nodes whose values, taken while every node was watched, do not tell what the untouched model does."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..graph.bodies import all_graphs
from ..graph.dataflow import descendants, outputs_of
from ..graph.graph import Graph
from ..graph.node import Node, NodeId, Scope
from ..store.results import ROLES, Finding, NodeResult, opposite
from ..store.run import Run
from .formats import side_name
from .palette import ShownStatus
from .views import hidden_error

_CLEAN = ("identical", "rounding")


@dataclass(frozen=True)
class BlindSpot:
    status: ShownStatus
    why: str


def blind_spots(run: Run, graph: Graph) -> dict[NodeId, BlindSpot]:
    listed: dict[Scope, dict[str, NodeResult]] = {}
    for node in run.result.nodes:
        listed.setdefault(node.scope, {})[node.name] = node
    return {
        NodeId(each.scope, name): spot
        for each in all_graphs(graph)
        if each.scope in listed
        for name, spot in _within(run, each, listed[each.scope]).items()
    }


def _within(run: Run, graph: Graph, results: dict[str, NodeResult]) -> dict[str, BlindSpot]:
    """Return those of one graph or body."""
    differing = {name for name, output in run.result.outputs.items() if output.beyond_rounding and not graph.scope}
    spots: dict[str, BlindSpot] = {}
    for sources, why in (*_failures(run, graph, results), *_hidden_findings(run, graph, results)):
        # One that lies behind an earlier one adds nothing, and there may be thousands.
        if all(source.name in spots for source in sources):
            continue
        for node in (*sources, *descendants(graph.operators, outputs_of(sources))):
            status: ShownStatus = results[node.name].status
            if status in _CLEAN:
                status = "downstream" if differing.isdisjoint(node.outputs) else "inherited"
            elif node not in sources and _shows_a_fault(results[node.name]):
                continue
            spots.setdefault(node.name, BlindSpot(status, why))
    for node in filter(None, map(graph.producer.get, differing)):
        if results[node.name].status in _CLEAN:
            why = "In the untouched model its output is beyond rounding, which watching the nodes did not show."
            spots.setdefault(node.name, BlindSpot("inherited", why))
    return spots


def _shows_a_fault(node: NodeResult) -> bool:
    return any(output.accumulated and output.accumulated.beyond_rounding for output in node.outputs)


def _failures(run: Run, graph: Graph, results: dict[str, NodeResult]) -> Iterator[tuple[list[Node], str]]:
    """Yield each node for which one side has no values."""
    for node in graph.operators:
        result = results[node.name]
        unmeasured = [output.name for output in result.outputs if not output.accumulated]
        lacking = {role for name in unmeasured for role in ROLES if run.at(result).tensor(name, role) is None}
        if len(lacking) == 1:
            [role] = lacking
            one, other = (side_name(each, has_copy=bool(run.result.other_model)) for each in (role, opposite(role)))
            why = f"The {one} gave no values for {node.label}, so its later nodes were fed the {other}'s."
            yield [node], why + " The untouched model has no outputs to compare." * (not run.result.outputs)


def _hidden_findings(run: Run, graph: Graph, results: dict[str, NodeResult]) -> Iterator[tuple[list[Node], str]]:
    nodes = {node.name: node for node in graph.nodes}
    matched = run.result.matching.regions if run.result.matching and not graph.scope else ()
    for finding in (each for each in run.result.findings if each.scope == graph.scope):
        if finding.nodes and hidden_error(finding):
            why = "The CPU keeps float32 between nodes, so accumulated values do not inherit what float16 loses."
            yield [nodes[name] for name in finding.nodes], why
        is_of_one_side = finding.wrong_side != "both" and finding.kind != "precision"
        # Of two models, only the last nodes of a region have values.
        regions = (each.nodes for each in matched if not set(finding.nodes).isdisjoint(each.core))
        watched = set(finding.nodes).union(*regions)
        if is_of_one_side and finding.nodes and not any(_shows_a_fault(results[name]) for name in watched):
            yield [nodes[name] for name in finding.nodes], _why_hidden(finding, nodes[finding.nodes[-1]])


def _why_hidden(finding: Finding, last: Node) -> str:
    effect = "hides the fault"
    if finding.optimizers:
        effect = f"turns off the fusion ({', '.join(finding.optimizers)}) that goes wrong"
    elif finding.needs_context:
        effect = "turns fusions off, and hides the fault"
    return f"Watching the nodes {effect} at {last.label}, so their accumulated values do not show it."
