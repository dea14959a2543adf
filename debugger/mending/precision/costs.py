"""What each unit costs the outputs on one sample, if only it has the narrower type."""

from collections.abc import Iterator, Mapping, Sequence

from ...comparison.alignment import Block, each_apart
from ...comparison.comparator import Comparator
from ...comparison.side import ModelSide
from ...comparison.trace import Trace
from ...comparison.tracing import trace, windows_of
from ...diagnosis.injection import Injection, Mistake, Mistakes, mistake_between
from ...matching.blocks import aligned
from ...progress import Progress
from ...tensors.channels import Channels
from ...tensors.dtypes import is_float
from ...tensors.elements import loss_between
from ...tensors.ports import Port
from ...tensors.workspace import Stored, Values
from .estimation import estimated
from .mixing import Mixer
from .units import Unit

_BROKEN = 1e6  # Beyond any error, which is counted up to 1.


def costs_of(
    mixer: Mixer,
    units: Sequence[Unit],
    start: Trace,
    narrow: Sequence[ModelSide],
    ruined: Mapping[str, Channels],
    progress: Progress,
) -> dict[Unit, float]:
    """`start` has the original's sample. A block's mistake is its largest on the `narrow` sides."""
    progress("Measuring what each node loses", 0, 0)
    for window in windows_of({"baseline": start}, mixer.alignment.blocks):
        start = trace({"baseline": start}, window)["baseline"]
    comparator = Comparator({"baseline": start.side, "candidate": narrow[0]}, mixer.alignment, start)
    right, given = start.values, _worst_results(comparator, narrow, [*dict.fromkeys(each.block for each in units)])
    halfway = {**right, **_with_narrow_weights(mixer, units, start)}
    costs: dict[Unit, float] = {}
    sizes: dict[Unit, float] = {}
    mistakes: dict[Unit, Mistakes] = {}
    for unit in units:
        before, after = (right, halfway) if unit.is_weights else (halfway, given)
        if not all(name in before and name in after for name in unit.block.outputs):
            costs[unit] = _BROKEN if right.keys() >= set(unit.block.outputs) else 1.0
            continue
        pairs = {name: (before[name], after[name]) for name in unit.block.outputs}
        size = min(max(_loss(*pair) for pair in pairs.values()), 1.0)
        if size and all(_can_be_added(*pair) for pair in pairs.values()):
            sizes[unit], mistakes[unit] = (
                size,
                {name: mistake_between(comparator, *each) for name, each in pairs.items()},
            )
        else:
            costs[unit] = size
    injection = Injection(comparator, {name for each in mistakes.values() for name in each}, ruined)

    def measure(groups: Sequence[Sequence[Unit]]) -> list[float]:
        return injection.costs([_joined([mistakes[unit] for unit in group]) for group in groups])

    return costs | (estimated(sizes, measure, progress) if injection.still else sizes)


def _worst_results(comparator: Comparator, sides: Sequence[ModelSide], blocks: Sequence[Block]) -> Values:
    """A block that fails on the first side has none."""
    right = comparator.reference.values
    first, *others = (dict(_results(comparator, side, blocks)) for side in sides)
    if not others:
        return first
    return {
        name: max([stored, *(each[name] for each in others if name in each)], key=lambda each: _loss(right[name], each))
        for name, stored in first.items()
    }


def _with_narrow_weights(mixer: Mixer, units: Sequence[Unit], reference: Trace) -> Values:
    """Return the results of the original's own nodes, when they read the copy's dequantised weights."""
    if not (wanted := {name for unit in units if unit.is_weights for name in unit.block.outputs}):
        return {}
    original, ports = mixer.alignment.graph, mixer.alignment.ports
    graph = mixer.mixed(mixer.alignment.producer.keys())
    twins = {
        name: port if name in original.inputs else Port(name=mixer.wide_name(name)) for name, port in ports.items()
    }
    known = {name: port for name, port in twins.items() if port.name in graph.producer or port.name in graph.inputs}
    alignment, side = aligned(original, graph, known), reference.side.on(graph)
    blocks = [block for block in alignment.blocks if not wanted.isdisjoint(block.outputs)]
    return dict(
        _results(Comparator({"baseline": reference.side, "candidate": side}, alignment, reference), side, blocks)
    )


def _results(comparator: Comparator, side: ModelSide, blocks: Sequence[Block]) -> Iterator[tuple[str, Stored]]:
    """Yield each block's results when it is fed the original's values. A run that fails is halved."""
    reference = comparator.reference
    fed = [block for block in blocks if reference.values.keys() >= {*block.inputs, *block.outputs}]
    waiting = list(windows_of({"baseline": reference, "candidate": Trace(side, {}, {})}, fed))
    for window in waiting:
        outcome = side.run(comparator.trial(each_apart(window), "screening"))
        if outcome.failure and window[1:]:
            waiting += [window[: len(window) // 2], window[len(window) // 2 :]]
        yield from outcome.values.items()


def _loss(right: Stored, given: Stored) -> float:
    return loss_between(right.load(), given.load())


def _can_be_added(right: Stored, given: Stored) -> bool:
    return right.dtype is not None and is_float(right.dtype) and right.shape == given.shape


def _joined(mistakes: Sequence[Mistakes]) -> Mistakes:
    """A block's weights and its result make two mistakes in one tensor. The second starts where the first ends."""
    joined: dict[str, Mistake] = {}
    for name, mistake in (each for some in mistakes for each in some.items()):
        joined[name] = Mistake(joined.get(name, mistake).right, mistake.given)
    return joined
