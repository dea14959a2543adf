"""Turn an investigation into a status for each node, and a verdict."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..model.dtypes import dtype_name, is_float
from ..model.graph import Graph, Node
from ..runs.results import SIDES, Difference, NodeResult, Status, TensorResult, Verdict
from ..wording import counted
from .bench import Bench
from .investigate import Investigation
from .isolate import Own


def node_results(bench: Bench, found: Investigation) -> Iterator[NodeResult]:
    culprits = {node for fault in found.faults for node in fault.nodes}
    # Each tensor that a culprit has changed, and whether by more than rounding.
    tainted: dict[str, bool] = {}
    for node in bench.graph.nodes:
        own = found.own.get(node, Own())
        accumulated = {name: found.accumulated.get(name) for name in node.outputs}
        differing = {
            name: each.beyond_rounding for name, each in accumulated.items() if each and each.kind != "identical"
        }
        fed = [tainted[name] for name in node.inputs if name in tainted]
        failed_in_trace = bool(own.differences) and not all(accumulated.values())
        status: Status = "identical"
        if node in culprits:
            status = "culprit"
        elif own.unchecked:
            status = "unchecked"
        elif fed and (failed_in_trace or (differing and (any(fed) or any(differing.values())))):
            status = "inherited"
        elif differing or any(each.kind != "identical" for each in own.differences.values()):
            status = "rounding"
        if fed or node in culprits:
            tainted |= differing
        else:
            accumulated = {name: each and _as_rounding(each) for name, each in accumulated.items()}
        reason = "a constant, which counts as a weight" if node.is_constant else own.unchecked
        outputs = tuple(_tensor_result(bench, name, accumulated[name], own) for name in node.outputs)
        yield NodeResult(
            name=node.name, op_type=node.op_type, status=status, reason=reason, inputs=node.inputs, outputs=outputs
        )


def first_divergence(found: Investigation) -> Node | None:
    """Return the first node whose output a fault moves. A setting counts only where nothing else is wrong."""
    pinned = [fault for fault in found.faults if fault.nodes]
    firsts = [fault.shows_at for fault in pinned or found.faults if fault.shows_at]
    firsts += [
        node
        for fault in pinned
        for node in fault.nodes
        if any(name in found.accumulated and found.accumulated[name].beyond_rounding for name in node.outputs)
        if all(name not in found.accumulated or not found.accumulated[name].beyond_rounding for name in node.inputs)
    ]
    return min(firsts, key=lambda node: node.index, default=None)


def verdict_of(graph: Graph, found: Investigation, checked: int, unchecked: int) -> tuple[Verdict, str]:
    """Return the verdict, and one sentence that says it."""
    counts = f"{counted(checked, 'node')} checked" + (f", {unchecked} unchecked" if unchecked else "")
    if found.faults:
        first = first_divergence(found)
        where = f" first at {first.label}" if first else ""
        return "diverges", f"The backends diverge{where}: {counted(len(found.faults), 'finding')}, {counts}."
    if failures := found.untouched.failures:
        side, failure = next(iter(failures.items()))
        where = "either side" if len(failures) == 2 else f"the {side}"
        return "inconclusive", f"No fault found ({counts}), but the model does not run on {where}: {failure.brief}."
    for side in reversed(SIDES):
        outcome = found.untouched.outcomes[side]
        if outcome.placement is not None and not outcome.ran_itself:
            return "inconclusive", f"The {side} ran no node of the untouched model itself: every one fell back."
    if not checked:
        return "inconclusive", f"No node could be checked: {counted(len(graph.operators), 'operator')}, {counts}."
    return "agree", f"The backends agree: {counts}."


def shared_non_finite_outputs(found: Investigation) -> list[str]:
    """Return the outputs that hold NaN on both sides. They agree, but hardly as the user hopes."""
    if found.untouched.failures:
        return []

    def has_nan(value: object) -> bool:
        return isinstance(value, np.ndarray) and is_float(value.dtype) and bool(np.isnan(value).any())

    outcomes = found.untouched.outcomes.values()
    return [name for name in found.untouched.cut.outputs if all(has_nan(each.values[name].load()) for each in outcomes)]


def _as_rounding(difference: Difference) -> Difference:
    """With no fault upstream, even a large accumulated difference is only rounding that the model has amplified."""
    return replace(difference, kind="rounding", score=1.0, count=0) if difference.beyond_rounding else difference


def _tensor_result(bench: Bench, name: str, accumulated: Difference | None, own: Own) -> TensorResult:
    dtype = bench.dtype(name)
    return TensorResult(
        name=name,
        dtype=None if dtype is None else dtype_name(dtype),
        shape=bench.shape(name),
        accumulated=accumulated,
        own=own.differences.get(name),
    )
