"""Go through the model in order, and pin each tensor to its recorded value once its own region has been judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..comparison.alignment import Block
from ..comparison.judge import Judgement
from ..graph.dataflow import descendants
from ..graph.operators import is_quantised
from ..progress import Progress
from ..store.results import ROLES, Role
from ..tensors.sketches import Sketch
from .experiment import Pair, best_pin
from .goals import Goal, goals_for
from .pool import NEAR, Entry
from .replay import Replay

MOST_FAULTS = 16


@dataclass(frozen=True)
class Fault:
    """A region that both sides run otherwise than the recording, when it is fed the recorded values."""

    judged: Mapping[Role, Judgement]
    blocks: tuple[Block, ...]
    has_unknown_inputs: bool
    """Whether it reads an input of the model, and nothing shows that the recording was made with the same."""
    is_guess: bool = False
    """Whether only its shape and its place in the file say that the recorded tensor is this one."""


@dataclass
class Walk:
    replay: Replay
    pins: dict[str, Entry] = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)
    unjudged: set[str] = field(default_factory=set)
    """The pinned tensors whose regions are quantised or random, and so differ by design."""
    is_cut_short: bool = False
    unrelated: Pair | None = None
    """Twins right behind an input that are unlike, so that the recording may be of other inputs."""
    _computed: dict[str, Sketch] = field(default_factory=dict)
    _tried: set[Pair] = field(default_factory=set)

    def run(self, progress: Progress) -> None:
        replay, blocks = self.replay, self.replay.alignment.blocks
        progress("Matching the recorded tensors", 0, 0)
        self._computed = replay.sketches(blocks, {})
        goals = goals_for(replay.pool, replay.alignment, self._computed)
        while tensor := next((name for name, goal in goals.items() if self._is_open(name, goal)), None):
            progress("Comparing with the recording", len(self.pins), len(goals))
            if self.unrelated or self.is_cut_short:
                return
            if moved := self._settle(tensor, goals[tensor]):
                # Behind a fault, tensors look alike or unlike for the wrong reasons.
                self._computed |= replay.sketches(descendants(blocks, [moved]), self.pins)
                goals = goals_for(replay.pool, replay.alignment, self._computed)

    def _is_open(self, tensor: str, goal: Goal) -> bool:
        if goal.basis == "certain":
            return tensor not in self.pins
        is_taken = any(goal.entry.name == each.name for each in self.pins.values())
        return not (tensor in self.pins or is_taken or (tensor, goal.entry) in self._tried)

    def _settle(self, tensor: str, goal: Goal) -> str | None:
        """Pin the tensor, or one before it, or give the goal up. Return the tensor whose value that changed, if any."""
        pair, region = (tensor, goal.entry), self.replay.region([tensor], self.pins)
        if any(block.is_random for block in region.blocks) or any(map(is_quantised, region.nodes)):
            self._tried.add(pair)
            if goal.basis != "last":
                self.pins[tensor] = goal.entry
                self.unjudged.add(tensor)
            return None
        if not (fault := self._fault_at(pair)):
            self.pins[tensor] = goal.entry
            return None
        if look_alikes := self._misleading(pair, fault):
            self._tried.update((name, self.pins.pop(name)) for name in look_alikes)
            self.pins[tensor] = goal.entry
            return None
        best = best_pin(self.replay, pair, self.pins, self._computed, self._tried)
        if not (best or self._stands_alone(goal)):
            self._tried.add(pair)
            return None
        pair, fault = (best, self._fault_at(best)) if best and best != pair else (pair, fault)
        self._pin(pair, replace(fault, is_guess=True) if fault and not best and goal.basis == "last" else fault)
        return pair[0]

    def _misleading(self, pair: Pair, fault: Fault) -> list[str]:
        """Return the pinned inputs, if the region is right without them. In 16 bits a look-alike may pass its check."""
        tensor, judgement = pair[0], fault.judged["baseline"]
        fed = [name for name in judgement.region.inputs if name in self.pins and name not in self.faults]
        if not (fed and judgement.differences):
            return []
        others = {name: entry for name, entry in self.pins.items() if name not in fed}
        wider = self.replay.judged("baseline", *pair, others)
        return fed if _passes(wider) and wider.errors[tensor] < judgement.errors[tensor] / 2 else []

    def _stands_alone(self, goal: Goal) -> bool:
        """Whether a goal is sure enough to be a fault with no later tensor to confirm that."""
        position = self.replay.pool.position
        is_last = all(position[each.name] < position[goal.entry.name] for each in self.pins.values())
        return goal.basis == "certain" or (goal.basis == "last" and bool(self.pins) and is_last)

    def _fault_at(self, pair: Pair) -> Fault | None:
        """If one side gives the recorded value, the other's fault is a backend's, which the other stages find."""
        if _passes(self.replay.judged("baseline", *pair, self.pins)):
            return None
        judged = {role: self.replay.judged(role, *pair, self.pins, "exact") for role in ROLES}
        if any(map(_passes, judged.values())):
            return None
        replay, pool = self.replay, self.replay.pool
        known = {*pool.inputs.values(), *replay.inputs_behind(self.pins, {})}
        are_known = bool(pool.recording.manifest) or replay.inputs_behind(pair[:1], self.pins) <= known
        return Fault(judged, tuple(replay.core(pair[0], self.pins)), not are_known)

    def _pin(self, pair: Pair, fault: Fault | None) -> None:
        (tensor, entry), pool = pair, self.replay.pool
        distance = pool.sketches[entry].distance(self._computed[tensor]) if self._are_sketched(pair) else 0
        if fault and fault.has_unknown_inputs and distance > NEAR and tensor not in pool.recording.places:
            self.unrelated = pair
            return
        self._tried.add(pair)
        self.pins[tensor] = entry
        self.faults.pop(tensor, None)
        # Regions share a node where its own result was not recorded, and it is to blame only once.
        if fault and all(set(each.blocks).isdisjoint(fault.blocks) for each in self.faults.values()):
            self.faults[tensor] = fault
            self.is_cut_short = len(self.faults) == MOST_FAULTS or not _has_same_shape(fault.judged["baseline"])
        self._computed |= {tensor: pool.sketches[entry]} if entry in pool.sketches else {}

    def _are_sketched(self, pair: Pair) -> bool:
        return pair[0] in self._computed and pair[1] in self.replay.pool.sketches


def _passes(judgement: Judgement) -> bool:
    return not (judgement.symptom or judgement.failures)


def _has_same_shape(judgement: Judgement) -> bool:
    return bool(judgement.differences) and all(each.kind != "shape" for each in judgement.differences.values())
