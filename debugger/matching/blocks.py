"""Turn matched tensors into blocks: for each, the nodes of both models back to the nearest matched tensors.

Blocks may share nodes. So a mask that no tensor of the other model matches is part of each block that reads it, and
does not join them all into one.
"""

import graphlib
import heapq
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..comparison.alignment import Alignment, Block
from ..graph import operators
from ..graph.bodies import all_graphs, bodies
from ..graph.dataflow import outputs_of
from ..graph.graph import Graph
from ..graph.narrowing import dtypes_of, has_float16_weights, widens_integers
from ..graph.node import Node
from ..tensors.dtypes import coarsest
from ..tensors.packs import dtype_named
from ..tensors.ports import Port
from .skeleton import skeleton_of


@dataclass(frozen=True, eq=False)
class _Cones:
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    ours: tuple[Node, ...]
    theirs: tuple[Node, ...]


def aligned(baseline: Graph, candidate: Graph, ports: Mapping[str, Port]) -> Alignment:
    """`ports` has the surest first. Where the two models compute some in opposite orders, the least sure is dropped."""
    kept = dict(ports)
    while True:
        try:
            cones = _in_order(list(_cones(baseline, candidate, kept)))
            break
        except graphlib.CycleError as error:
            surety = {name: rank for rank, name in enumerate(kept)}
            del kept[max((name for each in error.args[1] for name in each.outputs), key=surety.__getitem__)]
    uses = Counter(node for each in cones for node in (*each.ours, *each.theirs))

    def core(graph: Graph, nodes: Sequence[Node]) -> tuple[Node, ...]:
        steps = [node for node in nodes if node in skeleton_of(graph).nodes] or nodes
        return tuple([node for node in steps if uses[node] == 1] or steps)

    blocks = [
        Block(
            index,
            {baseline: each.ours, candidate: each.theirs},
            each.inputs,
            each.outputs,
            ports=kept,
            cores=(core(baseline, each.ours), core(candidate, each.theirs)),
        )
        for index, each in enumerate(cones)
    ]
    return Alignment(baseline, list(map(_with_its_losses, blocks)), candidate, kept)


def _made_together(baseline: Graph, candidate: Graph, ports: Mapping[str, Port]) -> list[tuple[str, ...]]:
    """Group the computed tensors by the step that makes them, in either model."""
    groups: dict[object, list[str]] = {}
    makers: dict[str, list[object]] = {}
    for name in (name for node in baseline.operators for name in node.outputs if name in ports):
        sides = zip(map(skeleton_of, (baseline, candidate)), (name, ports[name].name), strict=True)
        makers[name] = [skeleton.producer.get(skeleton.source(each)) or name for skeleton, each in sides]
        joined = list(dict.fromkeys([*(each for maker in makers[name] for each in groups.get(maker, ())), name]))
        groups |= {maker: joined for each in joined for maker in makers[each]}
    return list(dict.fromkeys(map(tuple, groups.values())))


def _cones(baseline: Graph, candidate: Graph, ports: dict[str, Port]) -> Iterator[_Cones]:
    shared = {port.name: name for name, port in reversed(ports.items())}
    for outputs in _made_together(baseline, candidate, ports):
        ours, fed = _cone(baseline, outputs, ports)
        theirs, twins = _cone(candidate, [ports[name].name for name in outputs], shared)
        yield _Cones(outputs, tuple(dict.fromkeys([*fed, *map(shared.__getitem__, twins)])), ours, theirs)


def _cone(graph: Graph, outputs: Collection[str], matched: Collection[str]) -> tuple[tuple[Node, ...], list[str]]:
    """Return the nodes that compute the outputs, and the matched tensors that they start from."""
    nodes: set[Node] = set()
    fed, waiting = [], list(outputs)
    for name in waiting:
        if name in graph.inputs or (name in matched and name not in outputs and not graph.is_weight(name)):
            fed.append(name)
        elif not graph.is_weight(name) and (node := graph.producer.get(name)) and node not in nodes:
            nodes.add(node)
            waiting += node.inputs
    return tuple(sorted(nodes, key=lambda node: node.index)), fed


def _in_order(cones: Sequence[_Cones]) -> list[_Cones]:
    """Keep to the baseline's order as far as the candidate allows. Raises CycleError if no order suits both."""
    maker = {name: each for each in cones for name in each.outputs}
    sorter = graphlib.TopologicalSorter(
        {each: [maker[name] for name in each.inputs if name in maker] for each in cones}
    )
    sorter.prepare()
    place = {each: (each.ours[-1].index, number) for number, each in enumerate(cones)}
    ready: list[tuple[int, int]] = []
    ordered = []
    while sorter.is_active():
        for each in sorter.get_ready():
            heapq.heappush(ready, place[each])
        ordered.append(cones[heapq.heappop(ready)[1]])
        sorter.done(ordered[-1])
    return ordered


def _with_its_losses(block: Block) -> Block:
    """Return the block with what one model's narrower types may cost there."""
    ports = [block.ports[name] for name in (*block.inputs, *block.outputs) if name in block.ports]
    (graph, nodes), (other, other_nodes) = block.by_graph.items()
    narrowest = {_narrowest(graph, nodes), _narrowest(other, other_nodes)} - {None}
    floats = [dtype_named(each) for port in ports if port.dtypes and not port.quantiser for each in port.dtypes]
    floats += [each for each in narrowest if each and len(narrowest) > 1]
    if has_float16_weights(other) and not has_float16_weights(graph):
        floats.append(np.dtype(np.float16))
    is_quantised = any(port.quantiser for port in ports) or (_has_integers(block) and block.is_changed)
    return replace(block, precision=coarsest(floats), is_quantised=is_quantised) if floats or is_quantised else block


def _has_integers(block: Block) -> bool:
    return any(
        widens_integers(graph, node) or any(map(operators.is_quantised, node.walk()))
        for graph, nodes in block.by_graph.items()
        for node in nodes
    )


def _narrowest(graph: Graph, nodes: Iterable[Node]) -> np.dtype | None:
    """An 8-bit float is quantised, and no node computes in it."""
    dtypes: list[np.dtype | None] = []
    for node in nodes:
        dtypes += map(dtypes_of(graph).get, (*node.inputs, *node.outputs))
        for body in itertools.chain(*map(all_graphs, bodies(graph, node).values() if node.has_body else ())):
            dtypes += map(dtypes_of(body).get, (*body.initializers, *outputs_of(body.nodes)))
    return coarsest(each for each in dtypes if each is not None and each.itemsize > 1)
