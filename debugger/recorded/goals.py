"""Propose which recorded tensor each of the model's should equal."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from ..comparison.alignment import Alignment
from ..inputs.recording import TOP
from ..tensors.sketches import Likeness, Sketch, mutually_nearest
from .pool import NEAR, Entry, Pool

Basis = Literal["certain", "alike", "last"]
"""Why a pair is proposed.

- `certain`: the tensor has the name, or is an output, so a difference is a fault.
- `alike`: the values are near. They may be so by chance, as a Conv's are to those of the BatchNorm folded into it.
- `last`: an output is like nothing, and the last recorded tensor of its shape is like nothing either.
"""

_ALMOST_SAME = 1e-3


class Goal(NamedTuple):
    entry: Entry
    basis: Basis


def goals_for(pool: Pool, alignment: Alignment, computed: Mapping[str, Sketch]) -> dict[str, Goal]:
    """Return the goals in the order of the graph."""
    producer = alignment.producer

    def rank(pair: Likeness[Entry, str]) -> tuple[bool, bool, float, int]:
        return pair.distance > _ALMOST_SAME, bool(pair.first.axes), pair.distance, producer[pair.second].index

    recorded = {entry: pool.sketches[entry] for entries in pool.by_shape.values() for entry in entries}
    goals: dict[str, Goal] = {}
    taken: set[str] = set()
    for _, entry, tensor in sorted(mutually_nearest(recorded, computed, NEAR), key=rank):
        if tensor in alignment.outputs and tensor not in goals:
            goals[tensor] = Goal(entry, "certain")
        elif tensor not in goals and entry.name not in taken:
            goals[tensor] = Goal(entry, "alike")
            taken.add(entry.name)
    outputs = {name: computed.get(name) for name in alignment.outputs if name in producer}
    goals |= _of_returned(pool, outputs, goals) if pool.recording.manifest else _of_last(pool, outputs, goals)
    places = {name: each for name, each in pool.recording.places.items() if name in producer and each in pool.first}
    known = {name: Goal(Entry(pool.first[each]), "certain") for name, each in places.items()}
    # What was matched at the first size may be equal to its neighbour there by chance, so the values come first.
    matched = {goal.entry for goal in goals.values()}
    goals |= {
        name: goal
        for name, goal in known.items()
        if name in outputs or not pool.recording.manifest or not (name in goals or goal.entry in matched)
    }
    return dict(sorted(goals.items(), key=lambda each: producer[each[0]].index))


def _of_returned(
    pool: Pool, outputs: Mapping[str, Sketch | None], goals: Mapping[str, Goal]
) -> Iterator[tuple[str, Goal]]:
    """Pair the model's outputs with what the module returned: by a dict's key, by value, by shape, and in order."""
    returned = [Entry(pool.first[name]) for name in pool.recording.call.outputs]
    are_as_many, left = len(returned) == len(outputs), dict(outputs)

    def distance(entry: Entry, name: str) -> float:
        ours, theirs = pool.sketches.get(entry), outputs[name]
        return ours.distance(theirs) if ours and theirs else float("inf")

    # An export may also return what the module does not, such as its features.
    for name in outputs:
        if name in goals and goals[name].entry not in returned and not are_as_many:
            del left[name]
    pairs = [(distance(entry, name), at, name) for name in left for at, entry in enumerate(returned)]
    free = dict(enumerate(returned))
    for at, key in enumerate(pool.recording.call.outputs):
        if (name := key.removeprefix(f"{TOP}[").removesuffix("]")) in left and not name.isdigit():
            del left[name]
            yield name, Goal(free.pop(at), "certain")
    for gap, at, name in sorted(pairs, key=lambda each: (each[0] == float("inf"), min(each[0], NEAR))):
        if name in left and at in free and (gap < float("inf") or are_as_many):
            del left[name]
            yield name, Goal(free.pop(at), "certain")


def _of_last(pool: Pool, outputs: Mapping[str, Sketch | None], goals: Mapping[str, Goal]) -> Iterator[tuple[str, Goal]]:
    taken = {goal.entry.name for goal in goals.values()}
    for name, sketch in reversed([*outputs.items()]):
        free = [each for each in pool.by_shape[sketch.shape] if each.name not in taken] if sketch else []
        if free and name not in goals:
            entry = max(free, key=lambda each: (pool.position[each.name], not each.axes))
            taken.add(entry.name)
            yield name, Goal(entry, "last")
