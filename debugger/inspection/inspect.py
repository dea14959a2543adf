"""`inspect`: every tensor's type, and the defects of the model itself."""

import math
from collections.abc import Sequence
from pathlib import Path

from ..comparison.trace import Trace
from ..errors import DebuggerError, system_errors
from ..graph.bodies import all_graphs
from ..graph.load import load_graph
from ..graph.node import Node, Scope, initializers_of
from ..graph.shapes import TensorType, infer_types
from ..inputs.given import first_sample
from ..inputs.sample import Sample, input_types, make_sample, symbols_of, with_overrides
from ..options import InputOptions
from ..store.inspection import Inspection, NodeInfo, TensorInfo
from ..store.results import Defect
from ..tensors.dtypes import dtype_name
from .body_types import Types, types_by_scope
from .defects import contradicted_shapes, looks_frozen, may_be_frozen, may_misname_a_size
from .nonfinite import nonfinite_defects
from .probing import false_declarations, one_for_each_node, probe


def inspect_model(model: Path, options: InputOptions) -> Inspection:
    with system_errors():
        graph = with_overrides(load_graph(model), options)
        sample = first_sample(graph, options) if options.given else None
        graphs = {each.scope: each for each in all_graphs(graph)}
        inferred = types_by_scope(graph, sample.shapes if sample else None)
        observed: dict[Scope, Types] = {}
        defects = list(contradicted_shapes(graph, inferred[()], sample.symbols if sample else {}))
        notes = list(sample.notes) if sample else []
        is_dynamic = not all(slot.is_static for slot in input_types(graph).values())
        is_open = not all(
            inferred[scope].get(name, TensorType()).is_static for scope in graphs for name in graphs[scope].producer
        )
        is_suspect = defects or (is_dynamic and (may_be_frozen(graph) or may_misname_a_size(graph, inferred[()])))
        has_values = options.inputs is not None
        if is_suspect or has_values or (is_open and (sample or not is_dynamic)):
            try:
                run = probe(
                    graph, sample or make_sample(graph, options), options.seed, defects, checks_values=has_values
                )
                observed, defects, notes = run.types, run.defects, notes + run.notes
            except DebuggerError as error:
                notes.append(f"The model was not run: {error}")

    def info(name: str, scope: Scope = ()) -> TensorInfo:
        known, seen = inferred[scope].get(name, TensorType()), observed.get(scope, {})
        real = seen.get(name, known) if sample or not is_dynamic else known
        if real.dtype is None and name in graphs[scope].declared:
            real = known = TensorType.of(graphs[scope].declared[name])
        dtype = real.dtype or seen.get(name, real).dtype
        return TensorInfo(name=name, dtype=dtype and dtype_name(dtype), shape=real.shape, observed=real != known)

    def listed(node: Node) -> NodeInfo:
        outputs = tuple(info(name, node.scope) for name in node.outputs)
        return NodeInfo(
            name=node.name,
            scope=node.scope,
            op_type=node.op_type,
            domain=node.domain,
            inputs=node.inputs,
            outputs=outputs,
        )

    proto = graph.proto
    return Inspection(
        model=graph.path.name,
        ir_version=proto.ir_version,
        opsets={domain or "ai.onnx": version for domain, version in graph.opsets.items()},
        producer=f"{proto.producer_name} {proto.producer_version}".strip(),
        parameters=sum(math.prod(tensor.dims) for tensor in initializers_of(proto.graph)),
        inputs=tuple(map(info, graph.inputs)),
        outputs=tuple(map(info, graph.outputs)),
        dims=tuple(symbols_of(graph)),
        fed=sample.describe() if sample else (),
        defects=tuple(defects),
        notes=tuple(notes),
        nodes=tuple(map(listed, graph.walk())),
    )


def defects_behind(
    trace: Trace,
    sample: Sample,
    seed: int,
    *,
    has_failed: bool,
    candidate: Trace | None = None,
    bodies: Sequence[Trace] = (),
) -> tuple[list[Defect], list[str]]:
    """Return the defects of a model that was just compared, and notes. It runs again only if it gives cause.

    `trace` is the baseline's, and so are those of the `bodies`.
    """
    graph, of_shapes, of_values, notes = trace.side.graph, list[Defect](), list[Defect](), list[str]()
    try:
        of_values, notes = nonfinite_defects(trace, sample, candidate)
        is_contradicted = any(false_declarations(graph, [trace, *bodies]))
        if has_failed or is_contradicted or looks_frozen(graph):
            of_shapes = list(contradicted_shapes(graph, infer_types(graph, sample.shapes), sample.symbols))
            if of_shapes or is_contradicted or may_be_frozen(graph):
                of_shapes = probe(graph, sample, seed, of_shapes, checks_values=False).defects
    except DebuggerError as error:
        notes.append(f"The model was not searched for defects of its own: {error}")
    return one_for_each_node(graph, [*of_shapes, *of_values]), notes
