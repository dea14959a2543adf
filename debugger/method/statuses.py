"""Give each node its status, and find the first node that diverges."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..comparison.alignment import Block
from ..comparison.comparator import Comparator
from ..comparison.trace import Trace
from ..comparison.visits import can_step_through
from ..diagnosis.causes import LossyCopy, LossySetting
from ..diagnosis.diagnosis import Diagnosis
from ..graph.bodies import bodies
from ..graph.graph import Graph
from ..graph.node import Node, NodeId, Scope
from ..graph.operators import is_exact
from ..graph.shapes import TensorType, plain_types
from ..runtimes.worker.ort import CPU
from ..store.results import NodeResult, Status, TensorResult
from ..tensors.allowance import share_of
from ..tensors.difference import Difference
from ..tensors.dtypes import dtype_name
from .investigation import Investigation
from .stages.measurement import Measurement, Unchecked
from .stages.placement import shape_arithmetic

CONSTANT = "a constant, which counts as a weight"
_TELLING: list[Status] = ["unchecked", "identical", "rounding", "inherited", "culprit"]


def node_results(found: Investigation, sample: str = "") -> Iterator[NodeResult]:
    """Yield every node, and after an If, Loop or Scan those of its bodies, each from the run that says most of it."""
    results: dict[NodeId, list[NodeResult]] = {}
    for run in found.with_bodies:
        blamed = (each for each in found.faults if found.home_of(each) is run)
        culprits = {node.id for each in blamed for block in each.culprits for node in block.core}
        within = (each for each in found.faults if each.iterations[: len(run.iterations)] == run.iterations)
        holders = {each.nodes[0].scope for each in within if each.culprits}
        for result in _of_one_run(run, sample, culprits, holders):
            results.setdefault(NodeId(result.scope, result.name), []).append(result)
    for graph, node, reason in _in_order(found, found.graph, ""):
        known = results.get(node.id) or [_never_run(graph, node, reason, sample)]
        yield max(known, key=lambda each: _TELLING.index(each.status))


def _never_run(graph: Graph, node: Node, reason: str, sample: str) -> NodeResult:
    return NodeResult(
        name=node.name,
        scope=node.scope,
        sample=sample,
        op_type=node.op_type,
        status="identical" if node.is_constant else "unchecked",
        reason=CONSTANT if node.is_constant else reason,
        inputs=node.inputs,
        outputs=tuple(_untraced(graph, name) for name in node.outputs),
    )


def _in_order(found: Investigation, graph: Graph, reason: str) -> Iterator[tuple[Graph, Node, str]]:
    """Yield each node with its graph, and with why it would be unchecked if no run of that graph was examined."""
    for node in graph.nodes:
        yield graph, node, reason
        for body in bodies(graph, node).values() if node.has_body else ():
            is_examined = any(each.graph is graph for each in found.with_bodies)
            yield from _in_order(found, body, _why_not_inside(found, graph, node) if is_examined else reason)


def _why_not_inside(found: Investigation, graph: Graph, node: Node) -> str:
    run = next(each for each in found.with_bodies if each.graph is graph)
    comparator = run.examination.comparator
    if not (block := next((block for block in comparator.alignment.blocks if node in block.nodes), None)):
        return _reason(Unchecked("unused"), kept_on_cpu=False)
    if not found.is_complete:
        return "the run was stopped first"
    if not comparator.reference.can_feed(block):
        return "neither side could compute its inputs"
    entered = any(each.graph in bodies(graph, node).values() for each in found.bodies)
    if not can_step_through(graph, node) or (len(block.by_graph) > 1 and not entered):
        return f"its body was judged only as a whole, at {node.label}"
    return "its branch was never taken" if node.op_type == "If" else "its loop never ran"


def _untraced(graph: Graph, name: str) -> TensorResult:
    dtype = plain_types(graph).get(name, TensorType()).dtype
    return TensorResult(
        name=name, dtype=None if dtype is None else dtype_name(dtype), shape=None, accumulated=None, own=None
    )


def _of_one_run(
    found: Investigation, sample: str, culprits: Collection[NodeId], holders: Collection[Scope]
) -> Iterator[NodeResult]:
    """`holders` are the bodies that hold a culprit."""
    screening, comparator = found.examination.screening, found.examination.comparator
    reference = screening.traces["baseline"]
    # A node that several blocks share is told with the first.
    blocks = {node.id: block for block in reversed(comparator.alignment.blocks) for node in block.nodes}
    measured = {node: each for node, block in blocks.items() if (each := found.examination.measurements.get(block))}
    on_shapes = shape_arithmetic(reference) if any(_ran_on_cpu(each) for each in measured.values()) else set()
    # Each tensor that a culprit has changed, and whether by more than rounding.
    tainted: dict[str, bool] = {}
    for node in comparator.alignment.graph.nodes:
        block = blocks.get(node.id)
        why = None if node.is_constant else Unchecked("stopped" if block else "unused")
        own = measured.get(node.id) or Measurement(unchecked=why)
        path = (*node.scope, node.name)
        holds_culprit = any(scope[: len(path)] == path for scope in holders)
        if node.id not in culprits and not holds_culprit:
            if own.failing and own.failing.failures:
                own = Measurement.not_run(own.failing.failures)
            own = replace(own, differences={name: as_rounding(each) for name, each in own.differences.items()})
        accumulated = {name: screening.accumulated.get(name) for name in (block or node).outputs}
        differing = {
            name: each.beyond_rounding for name, each in accumulated.items() if each and each.kind != "identical"
        }
        fed = [tainted[name] for name in (block or node).inputs if name in tainted]
        failed_in_trace = bool(own.differences) and not all(accumulated.values())
        status: Status = "identical"
        if node.id in culprits:
            status = "culprit"
        elif own.unchecked:
            status = "unchecked"
        elif holds_culprit or (fed and (failed_in_trace or (differing and (any(fed) or any(differing.values()))))):
            status = "inherited"
        elif differing or any(each.kind != "identical" for each in own.differences.values()):
            status = "rounding"
        if fed or holds_culprit or node.id in culprits:
            tainted |= differing
        else:
            accumulated = {name: each and as_rounding(each) for name, each in accumulated.items()}
        kept_on_cpu = status == "unchecked" and node in on_shapes and _ran_on_cpu(own)
        yield NodeResult(
            name=node.name,
            scope=node.scope,
            iterations=found.iterations,
            sample=sample,
            op_type=node.op_type,
            status=status,
            reason=CONSTANT if node.is_constant else _reason(own.unchecked, kept_on_cpu),
            kept_on_cpu=kept_on_cpu,
            smallest_fault=None if own.failing or own.unchecked else _smallest_fault(node, own, comparator),
            inputs=node.inputs,
            outputs=tuple(_tensor_result(reference, name, accumulated.get(name), own) for name in node.outputs),
        )


def first_divergence(found: Investigation) -> Node | None:
    """Return the first node whose output a fault moves. A setting counts only where nothing else is wrong."""

    def starts_to_differ(fault: Diagnosis, block: Block) -> bool:
        accumulated = found.home_of(fault).examination.screening.accumulated
        wrong = {
            name
            for name in (*block.inputs, *block.outputs)
            if name in accumulated and accumulated[name].beyond_rounding
        }
        return bool(wrong) and wrong.isdisjoint(block.inputs)

    located = [each for each in found.faults if each.culprits and not isinstance(each.cause, LossySetting | LossyCopy)]
    firsts = [(each, each.shows_at) for each in located or found.faults if each.shows_at]
    firsts += [(each, block) for each in located for block in each.culprits if starts_to_differ(each, block)]
    if not firsts:
        return None
    order = {node.id: position for position, node in enumerate(found.graph.walk())}

    def when(fault: Diagnosis, node: Node) -> tuple[int, tuple[int, ...], int]:
        return order[NodeId((), (*node.scope, node.name)[0])], fault.iterations, order[node.id]

    return min(((each, block.core[0]) for each, block in firsts), key=lambda pair: when(*pair))[1]


def _smallest_fault(node: Node, own: Measurement, comparator: Comparator) -> float | None:
    """Identical outputs were not measured. A fault in them would first have met what their dtype allows."""

    def plain(name: str) -> float:
        return comparator.tolerance + (0.0 if is_exact(node) else share_of(comparator.reference.dtype(name)))

    shares = (
        plain(name) if each.smallest_fault is None else each.smallest_fault for name, each in own.differences.items()
    )
    return max(shares, default=None)


def _ran_on_cpu(own: Measurement) -> bool:
    return own.unchecked is not None and (own.unchecked.provider == CPU or own.unchecked.why == "folded")


def _reason(unchecked: Unchecked | None, kept_on_cpu: bool) -> str:
    if unchecked is None:
        return ""
    if kept_on_cpu:
        return f"it is shape arithmetic, which the {unchecked.role} keeps on the CPU by design"
    match unchecked.why:
        case "unfed":
            return "neither side could compute its inputs"
        case "random":
            return "it is random, so both sides were fed the same draw"
        case "fell back":
            return f"the {unchecked.role} fell back to {unchecked.provider}"
        case "folded":
            return f"the {unchecked.role} folded it away on the CPU"
        case "all noise":
            return "its rounding is as large as its values, so no check could tell them from zeros"
        case "unused":
            return "no output that the two models share depends on it"
        case "stopped":
            return "the run was stopped first"
        case "failed":
            return "; ".join(
                f"the {role} {'does not support it' if each.is_unsupported else 'cannot run it alone'}: {each.brief}"
                for role, each in unchecked.failures.items()
            )


def as_rounding(difference: Difference) -> Difference:
    """With no fault upstream, even a large accumulated difference is only rounding that the model has amplified."""
    return replace(difference, kind="rounding", score=1.0, count=0) if difference.beyond_rounding else difference


def _tensor_result(reference: Trace, name: str, accumulated: Difference | None, own: Measurement) -> TensorResult:
    dtype, shape = reference.dtype(name), reference.shape(name)
    if shape is None and own.differences and name not in own.differences:  # It lies inside a block, and is not traced.
        shape = plain_types(reference.side.graph).get(name, TensorType()).sizes(reference.symbols)
    return TensorResult(
        name=name,
        dtype=None if dtype is None else dtype_name(dtype),
        shape=shape,
        accumulated=accumulated,
        own=own.differences.get(name),
    )
