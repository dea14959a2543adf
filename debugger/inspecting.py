"""`inspect`: every tensor's type, and the defects of the model itself."""

import math
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .analysis.bench import Bench
from .analysis.budget import Keeper, windows
from .analysis.defects import Sized, contradicted_shapes, frozen_size, may_be_frozen
from .analysis.trace import new_trace, trace
from .backends.backend import Backend
from .backends.launch import Launch
from .backends.spec import parse_spec
from .errors import DebuggerError, system_errors
from .model.dtypes import dtype_name
from .model.graph import Graph, load_graph
from .model.inputs import Feed, input_types, make_feed, symbols_of
from .model.options import InputOptions, Tensors
from .model.shapes import Dim, TensorType, infer_types
from .model.weights import write_weights
from .request import no_progress
from .runs.inspection import Defect, Inspection, NodeInfo, TensorInfo
from .runs.tensors import Workspace
from .setting_up import describe_inputs, make_bench


def inspect(
    model: str | os.PathLike[str],
    *,
    inputs: Tensors | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
) -> Inspection:
    """Return the dtype and shape of every tensor, and the model's own defects. Raises DebuggerError for bad input.

    Given `inputs`, `shapes` or `dims`, a real run fills in what inference leaves open.
    """
    with system_errors():
        graph = load_graph(model)
        options = InputOptions(inputs, shapes or {}, dims or {}, seed)
        feed = make_feed(graph, options) if options.given else None
        inferred = infer_types(graph, _shapes_of(feed) if feed else None)
        observed: dict[str, TensorType] = {}
        defects = list(contradicted_shapes(graph, inferred, feed.symbols if feed else {}))
        notes = list(feed.notes) if feed else []
        is_dynamic = not all(slot.is_static for slot in input_types(graph).values())
        is_open = not all(inferred.get(name, TensorType()).is_static for name in graph.producer)
        if defects or (is_dynamic and may_be_frozen(graph)) or (is_open and (feed or not is_dynamic)):
            try:
                observed, defects = _run(graph, feed or make_feed(graph, options), seed, notes, defects)
            except DebuggerError as error:
                notes.append(f"The model was not run: {error}")

    def info(name: str) -> TensorInfo:
        known = inferred.get(name, TensorType())
        real = observed.get(name, known) if feed or not is_dynamic else known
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
        fed=describe_inputs(feed) if feed else (),
        defects=tuple(defects),
        notes=tuple(notes),
        nodes=tuple(
            NodeInfo(
                name=n.name, op_type=n.op_type, domain=n.domain, inputs=n.inputs, outputs=tuple(map(info, n.outputs))
            )
            for n in graph.nodes
        ),
    )


def _run(
    graph: Graph, feed: Feed, seed: int, notes: list[str], suspected: list[Defect]
) -> tuple[dict[str, TensorType], list[Defect]]:
    """Run the model at the feed's size and at others. Return the types at that size, and the defects."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Backend(Launch(parse_spec("ort-cpu")), workspace := Workspace(Path(folder))) as backend,
    ):
        # A runtime refuses a model that contradicts itself, or believes it, so it gets no declared shapes.
        bench = make_bench(graph.without_declared_shapes(), feed, workspace, {"baseline": backend}, no_progress)
        write_weights(graph.weights.values(), workspace.folder)
        first = _traced(bench, feed)
        runs = [first, *(_traced(bench, other) for other in _other_sizes(graph, feed, seed))]
        working = next((run for run in runs if not run.first_failure), None)
        found = [frozen_size(working, run) for run in runs]
        for run in runs:
            found += contradicted_shapes(graph, _types_of(run.bench), run.bench.symbols)
        failures = [(run.inputs, *run.first_failure) for run in runs if run.first_failure]
        if failures and not any(found):
            inputs, node, failure = failures[0]
            notes.append(f"With {inputs}, {node.label} fails on ort-cpu: {failure.brief}.")
        unrun = [node for node in bench.graph.operators if not first.trace.ran(node)]
        if unrun and not failures:
            notes.append(f"ort-cpu did not run {len(unrun)} nodes, from {unrun[0].label} on.")
        never_ran = {node.name for node in unrun}
        found += [defect for defect in suspected if defect.node in never_ran]
        by_node = {defect.node: defect for defect in reversed(found) if defect}
        return _types_of(first.bench), [by_node[node.name] for node in graph.nodes if node.name in by_node]


def _traced(bench: Bench, feed: Feed) -> Sized:
    bench = replace(bench, symbols=feed.symbols, values=bench.workspace.put(feed.values))
    traces, keeper = new_trace(bench), Keeper(bench, disk=0)
    for window in windows(bench, bench.graph.operators):
        trace(bench, window, traces)
        for name in (name for node in window for name in node.outputs if name in bench.values):
            keeper.add(name, [bench.values[name]])
        keeper.tidy(window[-1])
    return Sized(bench, traces["baseline"])


def _other_sizes(graph: Graph, feed: Feed, seed: int) -> Iterator[Feed]:
    """Yield inputs with every dynamic size made odd; then with a batch of 1, which most exports are traced at."""
    slots, shapes = input_types(graph), _shapes_of(feed)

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
            kept = {name: value for name, value in feed.values.items() if changed.get(name) == shapes.get(name)}
            yield make_feed(graph, InputOptions(kept, changed, seed=seed))


def _shapes_of(feed: Feed) -> dict[str, tuple[int, ...]]:
    return {name: value.shape for name, value in feed.values.items() if hasattr(value, "shape")}


def _types_of(bench: Bench) -> dict[str, TensorType]:
    return {name: TensorType(each.dtype, each.shape) for name, each in bench.values.items() if each.shape is not None}
