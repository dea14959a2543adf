"""Give each node its status, and find the first node that diverges."""

from collections.abc import Iterator
from dataclasses import replace

from ..comparison.alignment import Block
from ..comparison.comparator import Comparator
from ..comparison.trace import Trace
from ..diagnosis.causes import LossySetting
from ..graph.node import Node
from ..graph.operators import is_exact
from ..runtimes.worker.ort import CPU
from ..store.results import NodeResult, Status, TensorResult
from ..tensors.allowance import share_of
from ..tensors.difference import Difference
from ..tensors.dtypes import dtype_name
from .investigation import Investigation
from .stages.measurement import Measurement, Unchecked
from .stages.placement import shape_arithmetic


def node_results(found: Investigation) -> Iterator[NodeResult]:
    screening, comparator = found.examination.screening, found.examination.comparator
    reference = screening.traces["baseline"]
    culprits = {node.id for each in found.faults for block in each.culprits for node in block.nodes}
    measured = {node.id: each for block, each in found.examination.measurements.items() for node in block.nodes}
    on_shapes = shape_arithmetic(reference) if any(_ran_on_cpu(each) for each in measured.values()) else set()
    # Each tensor that a culprit has changed, and whether by more than rounding.
    tainted: dict[str, bool] = {}
    for node in comparator.alignment.graph.nodes:
        own = measured.get(node.id, Measurement(unchecked=None if node.is_constant else Unchecked("stopped")))
        if node.id not in culprits:
            own = replace(own, differences={name: as_rounding(each) for name, each in own.differences.items()})
        accumulated = {name: screening.accumulated.get(name) for name in node.outputs}
        differing = {
            name: each.beyond_rounding for name, each in accumulated.items() if each and each.kind != "identical"
        }
        fed = [tainted[name] for name in node.inputs if name in tainted]
        failed_in_trace = bool(own.differences) and not all(accumulated.values())
        status: Status = "identical"
        if node.id in culprits:
            status = "culprit"
        elif own.unchecked:
            status = "unchecked"
        elif fed and (failed_in_trace or (differing and (any(fed) or any(differing.values())))):
            status = "inherited"
        elif differing or any(each.kind != "identical" for each in own.differences.values()):
            status = "rounding"
        if fed or node.id in culprits:
            tainted |= differing
        else:
            accumulated = {name: each and as_rounding(each) for name, each in accumulated.items()}
        kept_on_cpu = status == "unchecked" and node in on_shapes and _ran_on_cpu(own)
        yield NodeResult(
            name=node.name,
            scope=node.scope,
            op_type=node.op_type,
            status=status,
            reason="a constant, which counts as a weight" if node.is_constant else _reason(own.unchecked, kept_on_cpu),
            kept_on_cpu=kept_on_cpu,
            smallest_fault=None if own.failing or own.unchecked else _smallest_fault(node, own, comparator),
            inputs=node.inputs,
            outputs=tuple(_tensor_result(reference, name, accumulated[name], own) for name in node.outputs),
        )


def first_divergence(found: Investigation) -> Node | None:
    """Return the first node whose output a fault moves. A setting counts only where nothing else is wrong."""
    accumulated = found.examination.screening.accumulated

    def is_wrong(name: str) -> bool:
        return name in accumulated and accumulated[name].beyond_rounding

    def starts_to_differ(block: Block) -> bool:
        return any(map(is_wrong, block.outputs)) and not any(map(is_wrong, block.inputs))

    located = [each for each in found.faults if each.culprits and not isinstance(each.cause, LossySetting)]
    firsts = [each.shows_at for each in located or found.faults if each.shows_at]
    firsts += [block for each in located for block in each.culprits if starts_to_differ(block)]
    return min(firsts, key=lambda block: block.index).nodes[0] if firsts else None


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
    dtype = reference.dtype(name)
    return TensorResult(
        name=name,
        dtype=None if dtype is None else dtype_name(dtype),
        shape=reference.shape(name),
        accumulated=accumulated,
        own=own.differences.get(name),
    )
