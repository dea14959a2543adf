"""Find where a fault lies by experiment: the true place is one whose recorded value sets the later tensors right.

That tells a fault from a look-alike, whose value would spoil them. It also finds a gross fault, which no likeness does.
"""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

from ..comparison.alignment import Block
from ..graph.dataflow import descendants, outputs_of
from ..tensors.elements import error_between
from ..tensors.sketches import Sketch
from ..tensors.workspace import Stored
from .pool import NEAR, Entry
from .replay import Pins, Replay

Pair = tuple[str, Entry]

# An experiment watches a span of steps, long enough to hold a few recorded tensors as witnesses.
_LEAST_SPAN, _LONGEST_SPAN, _ENTRIES_IN_A_SPAN, _MOST_SPANS = 24, 200, 3, 3
# Each pair that is tried costs a run. A recorded tensor comes about every fourth of the model's.
_MOST_NEAR, _MOST_UNRELATED, _TENSORS_FOR_AN_ENTRY = 8, 48, 4
_ROUNDING, _TOO_FINE_FOR_A_SKETCH = 1e-6, 1e-4
# In decimal digits of agreement: what a pair must gain, what it may cost a witness, and what makes a witness sure.
_LEAST_GAIN, _MOST_LOSS, _SHARP = 0.3, 1.0, 1.3


def best_pin(
    replay: Replay, failing: Pair, pins: Pins, computed: Mapping[str, Sketch], tried: Collection[Pair]
) -> Pair | None:
    """Return the pair, on the way to a failing one or that one itself, which does the later tensors most good."""
    core, pool = replay.core(failing[0], pins), replay.pool
    steps = sum(map(replay.carries_data, replay.alignment.blocks))
    if len({*pool.first.values()}.difference(pool.inputs, (each.name for each in pins.values()))) < 2:
        return None  # No witness is left.
    span = min(max(_ENTRIES_IN_A_SPAN * steps // len({*pool.first.values()}), _LEAST_SPAN), _LONGEST_SPAN)
    parts = [core[start : start + span] for start in range(0, len(core), span)]
    del parts[_MOST_SPANS - 1 : -1]  # A fault lies right behind what is known to be right, or at the failing tensor.
    for part in parts:
        pairs = _candidates(replay, part, failing[1], pins, computed)
        if part is parts[-1]:
            pairs.insert(0, failing)
        experiment = _Experiment(replay, part, 2 * span, pins)
        gains = {pair: experiment.gain(pair) for pair in dict.fromkeys(pairs) if pair not in tried}
        if (most := max(gains.values(), default=0)) >= _LEAST_GAIN:
            # A Relu's value passes through that Relu unchanged, so it does as much good just before it.
            best = (pair for pair, gain in gains.items() if gain > most - _LEAST_GAIN / 3)
            return max(best, key=lambda pair: (replay.alignment.producer[pair[0]].index, gains[pair]))
    return None


def _candidates(
    replay: Replay, part: Sequence[Block], last: Entry, pins: Pins, computed: Mapping[str, Sketch]
) -> list[Pair]:
    """Return pairs that are near, and pairs of one shape that follow the same pinned tensor in the recording."""
    pool, taken = replay.pool, {entry.name for entry in pins.values()}
    end = pool.position[last.name] if pool.recording.manifest else math.inf

    def entries_for(tensor: str) -> list[Entry]:
        alike = pool.by_shape[computed[tensor].shape] if tensor in computed else ()
        return [each for each in alike if each.name not in taken and pool.position[each.name] <= end]

    def after(start: int, tensor: str) -> list[Entry]:
        """Only `record` is known to keep the order of the run. Sorted names keep neighbours together."""
        gaps = {each: pool.position[each.name] - start for each in entries_for(tensor)}
        return sorted(gaps, key=lambda each: (gaps[each] < 0 and bool(pool.recording.manifest), abs(gaps[each])))

    # What is pinned may be a look-alike of the tensor's true, faulty twin, which was then recorded right after it.
    made, fed = outputs_of(part), [name for block in part for name in block.inputs if name in pins]
    twins = [(tensor, entry) for tensor in fed for entry in after(pool.position[pins[tensor].name], tensor)[:1]]
    distances = {
        (tensor, entry): pool.sketches[entry].distance(computed[tensor])
        for tensor in (*made, *([] if pool.recording.manifest else fed))
        for entry in entries_for(tensor)
    }
    near = sorted((pair for pair, distance in distances.items() if distance < NEAR), key=distances.__getitem__)
    order: dict[Pair, int] = {}
    for at, tensor in enumerate(filter(entries_for, made)):
        before = (pins[name].name for name in replay.region([tensor], pins).inputs if name in pins)
        start = max(map(pool.position.__getitem__, before), default=-1)
        order |= {(tensor, entry): at + _TENSORS_FOR_AN_ENTRY * rank for rank, entry in enumerate(after(start, tensor))}
    return [*twins, *near[:_MOST_NEAR], *sorted(order, key=order.__getitem__)[:_MOST_UNRELATED]]


class _Experiment:
    """Some blocks and those that follow them, whose results are the witnesses."""

    def __init__(self, replay: Replay, part: Sequence[Block], length: int, pins: Pins) -> None:
        self._replay, self._pins, self._blocks = replay, pins, replay.alignment.steady
        behind = {*part, *filter(replay.carries_data, descendants(self._blocks, outputs_of(part)))}
        watched = itertools.islice((block for block in self._blocks if block in behind), length)
        shape, recorded = replay.comparator.reference.shape, replay.pool.by_shape
        witnesses = [name for name in outputs_of(watched) if name not in pins and recorded.get(shape(name) or ())]
        values = replay.run(witnesses, pins)
        self._before = {name: self._agreement(stored)[0] for name, stored in values.items()}

    def gain(self, pair: Pair) -> float:
        """Return how many digits of agreement with the recording the witnesses gain, unless one of them is spoilt."""
        tensor, entry = pair
        later = [name for name in outputs_of(descendants(self._blocks, [tensor])) if name in self._before]
        values = self._replay.run(later, {**self._pins, tensor: entry})
        after = {name: self._agreement(stored) for name, stored in values.items()}
        gains = {name: digits - self._before[name] for name, (digits, twin) in after.items() if twin != entry.name}
        # Along a skip connection all tensors are somewhat alike, so a wrong value does them a little good too.
        is_sharp = any(gain >= _LEAST_GAIN and after[name][0] >= _SHARP for name, gain in gains.items())
        return sum(gains.values()) if is_sharp and min(gains.values()) > -_MOST_LOSS else 0

    def _agreement(self, stored: Stored) -> tuple[float, str]:
        """Return in how many digits a value agrees with the nearest recorded one, and which that is."""
        pool = self._replay.pool
        if not pool.by_shape.get(stored.shape or ()) or not (sketch := Sketch.of(value := stored.load())):
            return 0, ""
        entry = pool.nearest(sketch)
        if (distance := pool.sketches[entry].distance(sketch)) < _TOO_FINE_FOR_A_SKETCH:
            distance = error_between(self._replay.stored(entry, None).load(), value)
        return (math.log10(NEAR / max(distance, _ROUNDING)), entry.name) if distance < NEAR else (0, "")
