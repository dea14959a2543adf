"""Run a model on plain ONNX Runtime, at its sample's size and at others, for its real types and its defects."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..comparison.alignment import align
from ..comparison.side import ModelSide
from ..comparison.trace import Trace
from ..graph.bodies import all_graphs
from ..graph.graph import Graph
from ..graph.limits import check_elements
from ..graph.node import NodeId, Scope
from ..graph.shapes import Dim, TensorType
from ..inputs.sample import Sample, input_types, make_sample
from ..options import InputOptions
from ..runtimes.backend import Backends
from ..runtimes.registry import parse_spec
from ..store.results import Defect
from ..tensors.workspace import Workspace
from .body_types import Types
from .defects import contradicted_shapes, first_failure, frozen_size, input_sizes
from .nonfinite import nonfinite_defects
from .traces import traced, traces_of_bodies


@dataclass(frozen=True)
class Probe:
    types: dict[Scope, Types]
    """At the sample's size. Those of a body are from its first run."""
    defects: list[Defect]
    notes: list[str]


def probe(graph: Graph, sample: Sample, seed: int, suspected: Sequence[Defect], *, checks_values: bool) -> Probe:
    """`suspected` are the defects that inference found. They stand only where their node does not run."""
    # A runtime refuses a model that contradicts itself, or believes it, so it gets no declared shapes.
    bare = graph.without_declared_shapes()
    check_elements(bare, sample.symbols)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Backends(workspace := Workspace(Path(folder))) as backends,
    ):
        side, alignment = ModelSide(bare, parse_spec("ort-cpu"), backends, workspace), align(bare)
        traces = [traced(Trace.of(side, each)) for each in (sample, *other_sizes(graph, sample, seed))]
        working = next((trace for trace in traces if not first_failure(trace)), None)
        found = list(filter(None, (frozen_size(alignment, working, trace) for trace in traces)))
        by_scope = {(): traces[0], **traces_of_bodies(traces[0])}
        of_values, notes = nonfinite_defects(traces[0], sample) if checks_values else ([], [])
    found += false_declarations(graph, [*by_scope.values(), *traces[1:]])
    failures = [(input_sizes(trace), *failure) for trace in traces if (failure := first_failure(trace))]
    if failures and not found:
        inputs, node, why = failures[0]
        notes.append(f"With {inputs}, {node.label} fails on ort-cpu: {why.brief}.")
    ran = {node for block in filter(traces[0].ran, traces[0].outcomes) for node in block.nodes}
    unrun = [node for node in bare.operators if node not in ran]
    if unrun and not failures:
        notes.append(f"ort-cpu did not run {len(unrun)} nodes, from {unrun[0].label} on.")
    never_ran = {node.id for node in unrun}
    found += [defect for defect in suspected if (defect.scope, defect.node) in never_ran]
    types = {scope: _types_of(trace) for scope, trace in by_scope.items()}
    return Probe(types, one_for_each_node(graph, [*found, *of_values]), notes)


def false_declarations(graph: Graph, traces: Iterable[Trace]) -> Iterator[Defect]:
    """Yield the declared shapes that these traces, of the graph or of its bodies, contradict."""
    graphs = {each.scope: each for each in all_graphs(graph)}
    for trace in traces:
        yield from contradicted_shapes(graphs[trace.side.graph.scope], _types_of(trace), trace.symbols)


def one_for_each_node(graph: Graph, defects: Sequence[Defect]) -> list[Defect]:
    """Return each node's first defect, in the order of the nodes."""
    by_node = {NodeId(defect.scope, defect.node): defect for defect in reversed(defects)}
    return [by_node[node.id] for node in graph.walk() if node.id in by_node] if by_node else []


def other_sizes(graph: Graph, sample: Sample, seed: int) -> Iterator[Sample]:
    """Yield inputs with every dynamic size made odd; then with a batch of 1, which most exports are traced at."""
    slots, shapes = input_types(graph), sample.shapes

    def odd(dim: Dim, size: int, axis: int) -> int:
        return 3 if size < 3 else size - 1 - size % 2 if size > 8 else size + 1 + size % 2

    def single(dim: Dim, size: int, axis: int) -> int:
        return 1 if axis == 0 else size

    seen = [shapes]
    for change in (odd, single):
        changed = {
            name: tuple(
                size if isinstance(dim, int) or "channel" in str(dim) else change(dim, size, axis)
                for axis, (dim, size) in enumerate(zip(slots[name].shape or shape, shape, strict=True))
            )
            for name, shape in shapes.items()
        }
        if changed not in seen:
            seen.append(changed)
            kept = {name: value for name, value in sample.values.items() if changed.get(name) == shapes.get(name)}
            yield make_sample(graph, InputOptions(inputs=kept, shapes=changed, seed=seed))


def _types_of(trace: Trace) -> Types:
    return {name: TensorType(each.dtype, each.shape) for name, each in trace.values.items() if each.shape is not None}
