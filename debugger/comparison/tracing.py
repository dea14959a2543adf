"""Trace every block's output on each side, and go on past a block that fails."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..graph.dataflow import outputs_of
from ..graph.shapes import TensorType, infer_types, plain_types
from ..parallel import at_once
from ..runtimes.outcome import Outcome
from ..store.results import Role, opposite
from ..tensors.workspace import Values
from .alignment import Alignment, Block, exposing_all
from .trace import Trace, Traces

# Once a run has hung, its halves get less time. The block that is left is later given the whole timeout again.
_SECONDS_AFTER_A_HANG = 10.0
# Two workers each hold a window's outputs and weights, and about as much again while they compute.
_WINDOWS_IN_MEMORY = 4
# Where a window is cheap to load, small ones are faster: each reuses the memory of the last, and new memory is dear.
_REUSED_BYTES = 64 * 2**20
_FEW_BLOCKS = 32  # Only the budget makes a window shorter, since its edges part a node from its neighbours.
_MOST_BLOCKS = 2000  # Runtimes take more than linear time over a model with very many outputs.
_LEAD_INS_IN_MEMORY = 16


def trace_in_windows(
    traces: Traces, alignment: Alignment, blocks: Sequence[Block]
) -> Iterator[tuple[Sequence[Block], Traces]]:
    """Trace the blocks a few at a time, within the memory budget. Yield each window, and the traces so far."""
    for window in windows_of(traces, blocks):
        traces = _sharing_files(trace(traces, window, _lead_in(traces, alignment, window)), window)
        yield window, traces


def trace(traces: Traces, blocks: Sequence[Block], lead_in: Sequence[Block] = ()) -> Traces:
    """Return the traces with these blocks too. `lead_in` has traced blocks that run again beside them."""
    return _trace(traces, list(traces), blocks, lead_in, timeout=None, is_half=False)


def _trace(
    traces: Traces,
    roles: Sequence[Role],
    blocks: Sequence[Block],
    lead_in: Sequence[Block],
    timeout: float | None,
    is_half: bool,
) -> Traces:
    """Run the blocks together. Where that fails, halve them until one is left, and borrow the other side's values."""
    if not (blocks := _feedable(blocks, traces[roles[0]].values)):
        return traces
    region, known = exposing_all([*sorted(lead_in, key=lambda block: block.index), *blocks]), traces[roles[0]].values
    # Once the sides' shapes have parted, a mixture of their values would fail at node after node.
    starts_anew = is_half and len(blocks) >= _FEW_BLOCKS and _shapes_have_parted(traces)
    feeders = dict.fromkeys(roles, traces["baseline"]) if starts_anew else traces
    outcomes = at_once(
        lambda role: traces[role].side.run(feeders[role].trial(region, "screening"), known, timeout), roles
    )
    failed = [role for role in roles if outcomes[role].failure]
    settled = [role for role in roles if role not in failed or not region.is_group]
    traces = {**traces, **{role: _extended(traces[role], blocks, outcomes[role]) for role in settled}}
    if failed and region.is_group:
        if any(outcome.failure and outcome.failure.kind == "hang" for outcome in outcomes.values()):
            timeout = _SECONDS_AFTER_A_HANG
        for half in (blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]):
            traces = _trace(traces, failed, half, (), timeout, is_half=True)
        return traces
    for role in failed:
        lender = traces[opposite(role)].values if opposite(role) in traces else {}
        borrowed = {name: lender[name] for name in region.outputs if name in lender}
        traces = {**traces, role: traces[role].with_values(borrowed)}
    return traces


def _shapes_have_parted(traces: Traces) -> bool:
    """Whether some tensor has two shapes, although the baseline has been traced at least as far as the candidate."""
    baseline, candidate = traces["baseline"].values, traces.get("candidate", traces["baseline"]).values
    return candidate.keys() <= baseline.keys() and any(each.shape != baseline[n].shape for n, each in candidate.items())


def _extended(earlier: Trace, blocks: Sequence[Block], outcome: Outcome) -> Trace:
    made = {} if outcome.failure else {name: outcome.values[name] for name in outputs_of(blocks)}
    return replace(
        earlier.with_values(made),
        outcomes={**earlier.outcomes, **dict.fromkeys(blocks, replace(outcome, values={}))},
        seconds=earlier.seconds + (0 if outcome.failure else outcome.seconds),
    )


def _feedable(blocks: Sequence[Block], values: Values) -> list[Block]:
    made: set[str] = set()
    feedable = []
    for block in blocks:
        if block.outputs and all(name in made or name in values for name in block.inputs):
            made.update(block.outputs)
            feedable.append(block)
    return feedable


def _sharing_files(traces: Traces, window: Sequence[Block]) -> Traces:
    """Keep one copy of each tensor that has the same bits on both sides."""
    if "candidate" not in traces:
        return traces
    baseline, candidate = traces["baseline"].values, traces["candidate"].values
    names = (name for name in outputs_of(window) if name in baseline and name in candidate)
    shared = {name: baseline[name] for name in names if baseline[name].has_bits_of(candidate[name])}
    return {**traces, "candidate": traces["candidate"].with_values(shared)}


def windows_of(traces: Traces, blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """Split the blocks into runs whose outputs and weights fit the budget. A block that does not goes alone."""
    start = traces["baseline"]
    graph, limit = start.side.graph, start.side.memory // _WINDOWS_IN_MEMORY
    sizes, guessed = _estimate_bytes(start, plain_types(graph))
    if guessed > limit:  # Only now are the exact sizes worth the time that they take.
        shapes = {name: shape for name in graph.inputs if (shape := start.shape(name)) is not None}
        sizes, _ = _estimate_bytes(start, infer_types(graph, shapes))
    loads_cheaply = all(each.side.traits.takes_any_shape for each in traces.values())
    enough = min(limit, _REUSED_BYTES) if loads_cheaply else limit
    # Each window more would be two engines more.
    most = math.inf if any(each.side.traits.builds_engines for each in traces.values()) else _MOST_BLOCKS
    window: list[Block] = []
    used = 0
    for block in blocks:
        need = _weight_bytes(block) + sum(sizes[name] for name in block.outputs)
        if window and (used + need > (limit if len(window) < _FEW_BLOCKS else enough) or len(window) == most):
            yield window
            window, used = [], 0
        window.append(block)
        used += need
    if window:
        yield window


def _lead_in(traces: Traces, alignment: Alignment, window: Sequence[Block]) -> list[Block]:
    """Return the traced blocks that feed the window, for a fault that needs its producer, as far as memory allows."""
    baseline = traces["baseline"]
    room, chosen = baseline.side.memory // _LEAD_INS_IN_MEMORY, []
    producers = {alignment.producer[name] for block in window for name in block.inputs if name in alignment.producer}
    for block in sorted(producers, key=lambda block: -block.index):
        if all(each.ran(block) for each in traces.values()):
            names = (*block.inputs, *block.outputs)
            need = _weight_bytes(block) + sum(baseline.values[name].size_in_bytes for name in names)
            if need <= room and not any(each.values[name].is_dropped for each in traces.values() for name in names):
                chosen.append(block)
                room -= need
    return chosen


def _weight_bytes(block: Block) -> int:
    return max(sum(each.length for each in graph.weights_for(nodes)) for graph, nodes in block.by_graph.items())


def _estimate_bytes(start: Trace, types: Mapping[str, TensorType]) -> tuple[dict[str, int], int]:
    """Return each tensor's size, and the sum of the guessed ones, which are taken from a node's largest input."""
    graph = start.side.graph
    sizes = {name: start.values[name].size_in_bytes for name in graph.inputs}
    guessed = 0
    for node in graph.operators:
        for name in node.outputs:
            known = types.get(name, TensorType())
            shape = known.sizes(start.symbols)
            if shape is None or known.dtype is None:
                sizes[name] = max((sizes.get(each, 0) for each in node.inputs), default=0)
                guessed += sizes[name]
            else:
                sizes[name] = math.prod(shape) * known.dtype.itemsize
    return sizes, guessed
