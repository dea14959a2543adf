"""Match a recording's tensors with the model's, and name the regions and the submodules where the two part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...comparison.alignment import Alignment
from ...comparison.comparator import Comparator
from ...diagnosis.causes import Departure
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.expectation import Expectation
from ...graph.dataflow import descendants, outputs_of
from ...inputs.recording import Recording
from ...progress import Progress
from ...recorded.experiment import Pair
from ...recorded.pool import Entry, Pool
from ...recorded.replay import Replay
from ...recorded.walk import Fault, Walk
from ...store.results import ROLES
from ...store.run import Source
from ...tensors.elements import error_between
from ...tensors.workspace import Values


@dataclass(frozen=True)
class Replayed:
    """What a recording showed."""

    recording: Recording
    tensors: Mapping[str, str]
    """For each recorded tensor that was matched, the model's."""
    places: Mapping[str, str]
    """For each of the model's tensors that was matched, the recorded one."""
    outputs: Values
    """The recorded values of the model's outputs."""
    drawn: set[str]
    """The outputs that depend on random numbers, and so can equal no recording."""
    values: Values = field(repr=False)
    """Those of all matched tensors, as far as the disk budget allows."""
    precision: np.dtype | None
    departures: Sequence[Diagnosis]
    transposed: Sequence[str]
    unjudged: int
    is_cut_short: bool
    unrelated: Pair | None

    def faults(self, expectation: Expectation) -> Iterator[Diagnosis]:
        """Yield the departures, each with whether an output behind it is wrong, or could not be seen to be right."""
        right = set(expectation.compared).difference(expectation.far, *expectation.missed.values())
        for each in self.departures:
            behind = expectation.downstream(each.blocks).intersection(expectation.alignment.outputs)
            yield replace(each, reaches_outputs=not behind <= right)


def replay_recording(comparator: Comparator, recording: Recording, disk: int, progress: Progress) -> Replayed:
    reference = comparator.reference
    pool = Pool(recording, {name: reference.value(name) for name in reference.side.graph.inputs})
    walk = Walk(Replay(comparator, pool))
    walk.run(progress)
    pins, stored = walk.pins, walk.replay.stored
    matched = pool.inputs | {entry.name: tensor for tensor, entry in reversed(pins.items())}
    tensors = {name: matched[first] for name, first in pool.first.items() if first in matched}
    values = {}
    for tensor, entry in pins.items():
        if disk > 0:
            values[tensor] = stored(entry, None)
            disk -= values[tensor].size_in_bytes
    # Outputs alone locate nothing, and the arbiter may do better with them.
    faults = walk.faults if recording.manifest or pins.keys() - comparator.alignment.outputs else {}
    departures = (_diagnosis(walk, tensor, fault, tensors) for tensor, fault in faults.items())
    drawn = _drawn_outputs(comparator.alignment)
    # At another size the module's results are always there, and those of its last layers may not be.
    returned = {pool.first[name]: name for name in recording.call.outputs}
    return Replayed(
        recording=recording,
        tensors=tensors,
        places={
            tensor: returned.get(entry.name, entry.name) if tensor in comparator.alignment.outputs else entry.name
            for tensor, entry in pins.items()
        },
        outputs={
            name: stored(pins[name], None) for name in comparator.alignment.outputs if name in pins.keys() - drawn
        },
        drawn=drawn,
        values=values,
        precision=pool.precision,
        departures=list(filter(None, departures)),
        transposed=[entry.name for entry in pins.values() if entry.axes],
        unjudged=len(walk.unjudged),
        is_cut_short=walk.is_cut_short,
        unrelated=walk.unrelated,
    )


def _drawn_outputs(alignment: Alignment) -> set[str]:
    """A Dropout that draws is no excuse: it is the mark of an export in training mode."""
    draws = outputs_of(block for block in alignment.blocks if block.is_random and block.core[-1].op_type != "Dropout")
    return {*draws, *outputs_of(descendants(alignment.blocks, draws))}.intersection(alignment.outputs)


def _diagnosis(walk: Walk, tensor: str, fault: Fault, matched: Mapping[str, str]) -> Diagnosis | None:
    """None if neither side supports the region, which is no fault of the export's."""
    judgement = next((each for each in fault.judged.values() if each.differences), fault.judged["baseline"])
    reference, entry, blocks = walk.replay.comparator.reference, walk.pins[tensor], fault.blocks
    if not judgement.symptom:
        return None
    evidence: dict[Source, Values] = {}
    error = None
    if judgement.failures:
        blocks = tuple(filter(reference.failure, judgement.region.blocks))[:1] or blocks
    else:
        evidence = {role: fault.judged[role].outcomes["baseline"].values for role in ROLES}
        evidence["expected"] = judgement.outcomes["candidate"].values
        error = error_between(*(judgement.outcomes[role].values[tensor].load() for role in reversed(ROLES)))
    pool = walk.replay.pool
    cause = Departure(
        "expected",
        recorded=entry.name,
        submodules=_makers(pool, entry.name, matched),
        error=error,
        size=pool.recording.call.prefix.removesuffix("/"),
        has_unknown_inputs=fault.has_unknown_inputs,
        is_guess=fault.is_guess,
    )
    seen = Diagnosis.of(judgement, reference)
    return replace(
        seen,
        blocks=blocks,
        shows_at=blocks[-1],
        needs_context=False,
        wrong_side="both",
        evidence=evidence,
        cause=cause,
    )


def _makers(pool: Pool, name: str, matched: Mapping[str, str]) -> tuple[str, ...]:
    """Return a tensor's submodule, after those just before it whose own results the export has fused away."""
    call = pool.recording.call
    names = [name]
    for earlier in reversed([*call.makers][: pool.position[name]] if pool.recording.manifest else []):
        if earlier in matched:
            break
        sketch = pool.sketches.get(Entry(earlier))
        names += [earlier] * bool(sketch and sketch.spread)
    return tuple(dict.fromkeys(call.makers[each] for each in reversed(names)))
