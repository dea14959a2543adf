"""Trace the model on both sides, and clear each block whose own difference is only rounding. It blames nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from ...comparison.alignment import Block, each_apart, exposing_all
from ...comparison.comparator import Comparator, Outcomes
from ...comparison.disk_budget import DiskBudget
from ...comparison.judge import Judgement, beyond, compare_values, failures_in, is_merely_missing, within_noise
from ...comparison.rounding import plain_allowances
from ...comparison.trace import Traces
from ...comparison.tracing import trace_in_windows
from ...errors import DebuggerError
from ...parallel import meanwhile
from ...progress import Progress
from ...store.results import ROLES
from ...tensors.allowance import Allowance
from ...tensors.difference import IDENTICAL, Difference
from ...tensors.workspace import Values
from .measurement import Measurement, Unchecked, measurement_of, own_views
from .placement import fallback_in_trace, is_listed, place

_NARROW = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))


@dataclass(frozen=True)
class Screening:
    traces: Traces
    accumulated: Mapping[str, Difference]
    """Each tensor's difference, with each side fed its own earlier values."""
    settled: Mapping[Block, Measurement]
    """The blocks that were cleared, or that cannot be checked."""
    suspects: tuple[Block, ...]
    pictures: Values
    """What is left of the tensors that were past the disk budget."""


@dataclass(frozen=True)
class _Compared:
    outcomes: Outcomes
    differences: Mapping[str, Difference]
    allowances: Mapping[str, Allowance]
    unchecked: Unchecked | None = None


def screen(comparator: Comparator, traces: Traces, disk: int, wanted: Collection[str], progress: Progress) -> Screening:
    """`disk` is the budget in bytes, and `wanted` has tensors to keep whole beyond it."""
    alignment = comparator.alignment
    budget = DiskBudget(alignment, comparator.workspace, disk)
    budget.keep(wanted)
    accumulated: dict[str, Difference] = {}
    settled: dict[Block, Measurement] = {}
    progress("Comparing node by node", 0, len(alignment.steady))
    start, done = traces, 0
    for window, traces in trace_in_windows(start, alignment, alignment.steady):
        _refuse_unknown_operators(traces, window)
        comparator = replace(comparator, reference=traces["baseline"])
        traced, cleared = _compare_window(comparator, traces, window)
        accumulated |= {name: each for compared in traced.values() for name, each in compared.differences.items()}
        measured = {**_unmeasurable(traces, window), **cleared}
        settled |= measured
        for block in window:
            if block not in measured or not traces["baseline"].ran(block):  # The latter cannot be computed again.
                budget.keep([*block.inputs, *block.outputs])
        budget.settle(window, [*(trace.values for trace in traces.values()), *own_views(measured).values()])
        progress("Comparing node by node", done := done + len(window), len(alignment.steady))
    suspects = tuple(block for block in alignment.steady if block not in settled)
    return Screening(traces, accumulated, settled, suspects, budget.pictures)


def has_same_inputs(traces: Traces, block: Block) -> bool:
    """The traces share one file for each tensor that has the same bits on both sides."""
    return not any(name in block.ports and block.ports[name].is_lossy for name in block.inputs) and all(
        traces["baseline"].values.get(name) == traces["candidate"].values.get(name) for name in block.inputs
    )


def _compare_window(
    comparator: Comparator, traces: Traces, window: Sequence[Block]
) -> tuple[dict[Block, _Compared], dict[Block, Measurement]]:
    """Return how the traces differ at each block that ran, and the measurements of those that are cleared."""
    ran = (block for block in window if all(trace.ran(block) for trace in traces.values()))
    runs = {block: {role: traces[role].outcome_of(block) for role in ROLES} for block in ran}
    fed_alike = _compare(comparator, {block: runs[block] for block in runs if has_same_inputs(traces, block)})
    others = {block: runs[block] for block in runs if block not in fed_alike}
    # This thread never needs a worker, since no tensor of a window is dropped before the window ends.
    with meanwhile(lambda: _compare(comparator, others, inherit=True)) as inheriting:
        cleared = _cleared(comparator, traces, list(runs), fed_alike)
        return fed_alike | inheriting.result(), cleared


def _unmeasurable(traces: Traces, window: Sequence[Block]) -> dict[Block, Measurement]:
    unmeasurable = {}
    for block in window:
        failures = {role: failure for role, trace in traces.items() if (failure := trace.failure(block))}
        if not all(block in trace.outcomes for trace in traces.values()):
            unmeasurable[block] = Measurement(unchecked=Unchecked("unfed"))
        elif any(
            each.kind == "declined" or is_merely_missing(exposing_all([block]), role, each)
            for role, each in failures.items()
        ):
            unmeasurable[block] = Measurement.not_run(failures)
    return unmeasurable


def _cleared(
    comparator: Comparator, traces: Traces, traced: Sequence[Block], fed_alike: Mapping[Block, _Compared]
) -> dict[Block, Measurement]:
    """Where both traces fed a block the same bits and say where it ran, they are its measurement. Others run again."""
    passed = _passing(comparator, fed_alike)
    own = {
        block: replace(each, unchecked=fallback_in_trace(traces, block))
        for block, each in passed.items()
        if all(is_listed(trace, block) for trace in traces.values())
    }
    again = [block for block in traced if block not in own and (block in passed or block not in fed_alike)]
    own |= _passing(comparator, _run_apart(comparator, traces, again))
    return {
        block: measurement_of(block, each.outcomes, each.differences, each.allowances, each.unchecked)
        for block, each in own.items()
    }


def _passing(comparator: Comparator, runs: Mapping[Block, _Compared]) -> dict[Block, _Compared]:
    """Noise is measured now, while the block's tensors are at hand, so that the disk budget may then drop them."""
    passing = {}
    for block, each in runs.items():
        if not beyond(each.differences):
            passing[block] = each
            continue
        trial = comparator.trial(exposing_all([block]), "screening")
        plain = Judgement(trial, each.outcomes, None, dict(each.differences), dict(each.allowances))
        if noisy := within_noise(comparator, plain):
            passing[block] = replace(each, differences=noisy.differences, allowances=noisy.allowances)
    return passing


def _run_apart(comparator: Comparator, traces: Traces, blocks: Sequence[Block]) -> dict[Block, _Compared]:
    """Run the blocks as one model, each fed the baseline's values. A block that fails is left out."""
    if not blocks:
        return {}
    reference = comparator.reference
    # The baseline's trace was fed these very values. Only 16-bit nodes differ there, by float32 kept between them.
    names = (name for block in blocks for node in block.nodes for name in (*node.inputs, *node.outputs))
    trial = comparator.trial(each_apart(blocks), "screening")
    is_narrow = any(reference.dtype(name) in _NARROW for name in names) or any(
        block.ports[name].is_lossy for block in blocks for name in block.inputs if name in block.ports
    )
    roles = ROLES if is_narrow or not all(is_listed(reference, block) for block in blocks) else ROLES[1:]
    outcomes = comparator.run(trial, roles)
    placed = {} if failures_in(outcomes) else place(traces, blocks, outcomes)
    compared = _compare(comparator, {block: {"baseline": reference.outcome_of(block), **outcomes} for block in placed})
    own = {block: replace(each, unchecked=placed[block]) for block, each in compared.items()}
    if len(blocks) > 1:
        rest = [block for block in blocks if block not in placed]
        for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
            own |= _run_apart(comparator, traces, half)
    return own


def _compare(
    comparator: Comparator, runs: Mapping[Block, Outcomes], *, inherit: bool = False
) -> dict[Block, _Compared]:
    """Blocks that `inherit` a difference may pass their inputs' rounding on, even if they only move values."""

    def compared(block: Block) -> _Compared:
        baseline, candidate = (runs[block][role].values for role in ROLES)
        if all(baseline[name].is_known_to_equal(candidate[name]) for name in block.outputs):
            return _Compared(runs[block], dict.fromkeys(block.outputs, IDENTICAL), {})
        allowances = plain_allowances(comparator, exposing_all([block]))
        if inherit:
            allowances = {
                name: replace(each, exact=False, carries="outliers", limits=None) for name, each in allowances.items()
            }
        return _Compared(runs[block], compare_values(baseline, candidate, allowances), allowances)

    return {block: compared(block) for block in runs}


def _refuse_unknown_operators(traces: Traces, window: Sequence[Block]) -> None:
    graph = traces["baseline"].side.graph
    for block in window:
        if all((failure := trace.failure(block)) and failure.is_unsupported for trace in traces.values()):
            for node in (node for node in block.nodes if not graph.schema(node)):
                name = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
                raise DebuggerError(
                    f"Neither backend knows the operator {name}, of the node '{node.name}'. "
                    "Choose backends that implement it, or export the model without it."
                )
