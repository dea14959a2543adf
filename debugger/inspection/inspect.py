"""`inspect`: every tensor's type, and the defects of the model itself."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..comparison.alignment import Alignment, align
from ..comparison.disk_budget import DiskBudget
from ..comparison.side import ModelSide
from ..comparison.trace import Trace
from ..comparison.tracing import trace_in_windows
from ..errors import DebuggerError, system_errors
from ..graph.graph import Graph
from ..graph.limits import check_elements
from ..graph.load import load_graph
from ..graph.shapes import Dim, TensorType, infer_types
from ..inputs.sample import Sample, input_types, make_sample, symbols_of
from ..options import InputOptions
from ..runtimes.backend import Backends
from ..runtimes.registry import parse_spec
from ..store.inspection import Inspection, NodeInfo, TensorInfo
from ..store.results import Defect
from ..tensors.dtypes import dtype_name
from ..tensors.workspace import Workspace
from .defects import contradicted_shapes, first_failure, frozen_size, input_sizes, looks_frozen, may_be_frozen


def inspect_model(model: Path, options: InputOptions) -> Inspection:
    with system_errors():
        graph = load_graph(model)
        sample = make_sample(graph, options) if options.given else None
        inferred = infer_types(graph, sample.shapes if sample else None)
        observed: dict[str, TensorType] = {}
        defects = list(contradicted_shapes(graph, inferred, sample.symbols if sample else {}))
        notes = list(sample.notes) if sample else []
        is_dynamic = not all(slot.is_static for slot in input_types(graph).values())
        is_open = not all(inferred.get(name, TensorType()).is_static for name in graph.producer)
        if defects or (is_dynamic and may_be_frozen(graph)) or (is_open and (sample or not is_dynamic)):
            try:
                observed, defects = _run(graph, sample or make_sample(graph, options), options.seed, notes, defects)
            except DebuggerError as error:
                notes.append(f"The model was not run: {error}")

    def info(name: str) -> TensorInfo:
        known = inferred.get(name, TensorType())
        real = observed.get(name, known) if sample or not is_dynamic else known
        if real.dtype is None and name in graph.declared:
            real = known = TensorType.of(graph.declared[name])
        dtype = real.dtype or observed.get(name, real).dtype
        return TensorInfo(name=name, dtype=dtype and dtype_name(dtype), shape=real.shape, observed=real != known)

    proto = graph.proto
    return Inspection(
        model=graph.path.name,
        ir_version=proto.ir_version,
        opsets={domain or "ai.onnx": version for domain, version in graph.opsets.items()},
        producer=f"{proto.producer_name} {proto.producer_version}".strip(),
        parameters=sum(math.prod(tensor.dims) for tensor in graph.initializers.values()),
        inputs=tuple(map(info, graph.inputs)),
        outputs=tuple(map(info, graph.outputs)),
        dims=tuple(symbols_of(graph)),
        fed=sample.describe() if sample else (),
        defects=tuple(defects),
        notes=tuple(notes),
        nodes=tuple(
            NodeInfo(
                name=n.name, op_type=n.op_type, domain=n.domain, inputs=n.inputs, outputs=tuple(map(info, n.outputs))
            )
            for n in graph.nodes
        ),
    )


def defects_behind(trace: Trace, sample: Sample, seed: int, *, has_failed: bool) -> tuple[list[Defect], list[str]]:
    """Return the defects of a model that was just compared, and notes. It runs again only if it gives cause."""
    graph = trace.side.graph
    is_contradicted = any(contradicted_shapes(graph, _types_of(trace), trace.symbols))
    if not (has_failed or is_contradicted or looks_frozen(graph)):
        return [], []
    suspected = list(contradicted_shapes(graph, infer_types(graph, sample.shapes), sample.symbols))
    if not (suspected or is_contradicted or may_be_frozen(graph)):
        return [], []
    try:
        return _run(graph, sample, seed, [], suspected)[1], []
    except DebuggerError as error:
        return suspected, [f"The model was not searched for defects of its own: {error}"]


def _run(
    graph: Graph, sample: Sample, seed: int, notes: list[str], suspected: list[Defect]
) -> tuple[dict[str, TensorType], list[Defect]]:
    """Run the model at the sample's size and at others. Return the types at that size, and the defects."""
    # A runtime refuses a model that contradicts itself, or believes it, so it gets no declared shapes.
    bare = graph.without_declared_shapes()
    check_elements(bare, sample.symbols)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Backends(workspace := Workspace(Path(folder))) as backends,
    ):
        side, alignment = ModelSide(bare, parse_spec("ort-cpu"), backends, workspace), align(bare, bare)
        traces = [_traced(side, alignment, each) for each in (sample, *_other_sizes(graph, sample, seed))]
        working = next((trace for trace in traces if not first_failure(trace)), None)
        found = [frozen_size(alignment, working, trace) for trace in traces]
    for trace in traces:
        found += contradicted_shapes(graph, _types_of(trace), trace.symbols)
    failures = [(input_sizes(trace), *failure) for trace in traces if (failure := first_failure(trace))]
    if failures and not any(found):
        inputs, node, why = failures[0]
        notes.append(f"With {inputs}, {node.label} fails on ort-cpu: {why.brief}.")
    unrun = [node for block in alignment.blocks if not traces[0].ran(block) for node in block.nodes]
    if unrun and not failures:
        notes.append(f"ort-cpu did not run {len(unrun)} nodes, from {unrun[0].label} on.")
    never_ran = {node.name for node in unrun}
    found += [defect for defect in suspected if defect.node in never_ran]
    by_node = {defect.node: defect for defect in reversed(found) if defect}
    return _types_of(traces[0]), [by_node[node.name] for node in graph.nodes if node.name in by_node]


def _traced(side: ModelSide, alignment: Alignment, sample: Sample) -> Trace:
    trace, budget = Trace.of(side, sample), DiskBudget(alignment, side.workspace, limit=0)
    for window, traces in trace_in_windows({"baseline": trace}, alignment, alignment.blocks):
        trace = traces["baseline"]
        budget.settle(window, [trace.values])
    return trace


def _other_sizes(graph: Graph, sample: Sample, seed: int) -> Iterator[Sample]:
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


def _types_of(trace: Trace) -> dict[str, TensorType]:
    return {name: TensorType(each.dtype, each.shape) for name, each in trace.values.items() if each.shape is not None}
