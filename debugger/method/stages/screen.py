"""Trace the model on both sides, and clear each block whose own difference is only rounding. It blames nothing."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from ...comparison.alignment import Alignment, Block, exposing_all
from ...comparison.comparator import Comparator, Outcomes
from ...comparison.disk_budget import DiskBudget
from ...comparison.judge import beyond, compare_values, failures_in, judge
from ...comparison.rounding import plain_allowances
from ...comparison.trace import Traces
from ...comparison.tracing import trace_in_windows
from ...errors import DebuggerError
from ...progress import Progress
from ...store.results import ROLES
from ...tensors.allowance import Allowance
from ...tensors.difference import IDENTICAL, Difference
from ...tensors.workspace import Values
from .measurement import Measurement, Unchecked, is_placement_known, measurement_of, own_views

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
        traced = _compare_traces(comparator, traces, window)
        accumulated |= {name: each for compared in traced.values() for name, each in compared.differences.items()}
        measured = {**_unmeasurable(traces, window), **_cleared(comparator, traces, traced)}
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
    return all(traces["baseline"].values.get(name) == traces["candidate"].values.get(name) for name in block.inputs)


def _compare_traces(comparator: Comparator, traces: Traces, window: Sequence[Block]) -> dict[Block, _Compared]:
    ran = [block for block in window if all(trace.ran(block) for trace in traces.values())]
    return _compare(
        comparator,
        {block: {role: traces[role].outcome_of(block) for role in ROLES} for block in ran},
        inherits=lambda block: not has_same_inputs(traces, block),
    )


def _unmeasurable(traces: Traces, window: Sequence[Block]) -> dict[Block, Measurement]:
    unmeasurable = {}
    for block in window:
        failures = {role: failure for role, trace in traces.items() if (failure := trace.failure(block))}
        if not all(block in trace.outcomes for trace in traces.values()):
            unmeasurable[block] = Measurement(unchecked=Unchecked("unfed"))
        elif any(failure.is_unsupported for failure in failures.values()):
            unmeasurable[block] = Measurement.not_run(failures)
    return unmeasurable


def _cleared(comparator: Comparator, traces: Traces, traced: Mapping[Block, _Compared]) -> dict[Block, Measurement]:
    """Where both traces fed a block the same bits, they are its measurement. Others run again, fed the baseline's."""
    own = {block: compared for block, compared in traced.items() if has_same_inputs(traces, block)}
    for batch in _batches(comparator.alignment, [block for block in traced if block not in own]):
        own |= _run_batch(comparator, batch)
    own |= {block: _with_noise(comparator, block, each) for block, each in own.items() if beyond(each.differences)}
    return {
        block: measurement_of(traces, block, each.outcomes, each.differences, each.allowances, ran_alone=False)
        for block, each in own.items()
        if not beyond(each.differences)
        if all(is_placement_known(traces[role], block, each.outcomes[role]) for role in ROLES)
    }


def _with_noise(comparator: Comparator, block: Block, compared: _Compared) -> _Compared:
    """Noise is measured now, while the block's tensors are at hand, so that the disk budget may then drop them."""
    judgement = judge(comparator, comparator.reference.trial(exposing_all([block])), done=[compared.outcomes])
    return compared if judgement.symptom else _Compared(compared.outcomes, judgement.differences, judgement.allowances)


def _batches(alignment: Alignment, blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Group the blocks so that none shares a batch with a producer of its inputs. A batch then runs as one model."""
    colours: dict[Block, int] = {}
    for block in blocks:
        taken = {colours.get(alignment.producer[name]) for name in block.inputs if name in alignment.producer}
        colours[block] = min(set(range(len(taken) + 1)) - taken)
    for colour in sorted(set(colours.values())):
        yield [block for block in blocks if colours[block] == colour]


def _run_batch(comparator: Comparator, blocks: Sequence[Block]) -> dict[Block, _Compared]:
    """A block that fails is left out."""
    reference = comparator.reference
    # The baseline's trace was fed these very values. Only 16-bit nodes differ there, by float32 kept between them.
    names = (name for block in blocks for node in block.nodes for name in (*node.inputs, *node.outputs))
    is_narrow = any(reference.dtype(name) in _NARROW for name in names)
    batch = comparator.run(reference.trial(exposing_all(blocks), "screening"), ROLES if is_narrow else ["candidate"])
    if not failures_in(batch):
        return _compare(comparator, {block: {"baseline": reference.outcome_of(block), **batch} for block in blocks})
    if len(blocks) == 1:
        return {}
    return _run_batch(comparator, blocks[: len(blocks) // 2]) | _run_batch(comparator, blocks[len(blocks) // 2 :])


def _compare(
    comparator: Comparator, runs: Mapping[Block, Outcomes], inherits: Callable[[Block], bool] = lambda _: False
) -> dict[Block, _Compared]:
    """A block that `inherits` a difference may pass its inputs' rounding on, even if it only moves values."""

    def compared(block: Block) -> _Compared:
        baseline, candidate = (runs[block][role].values for role in ROLES)
        if all(baseline[name].is_known_to_equal(candidate[name]) for name in block.outputs):
            return _Compared(runs[block], dict.fromkeys(block.outputs, IDENTICAL), {})
        allowances = plain_allowances(comparator, exposing_all([block]))
        if inherits(block):
            allowances = {name: replace(each, exact=False, carries="outliers") for name, each in allowances.items()}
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
