"""One region of two models, cut out of each: what is shrunk and shipped for a conversion's fault."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..comparison.alignment import Ports
from ..comparison.comparator import Comparator
from ..comparison.judge import Symptom
from ..comparison.trial import Trial
from ..matching.blocks import aligned
from ..store.results import ROLES, Role
from .harness import Evidence, Harness
from .reproducer import Feeds, Reproducer


@dataclass(frozen=True)
class Pair:
    original: Reproducer
    """Its feeds include those that only the copy reads."""
    copy: Reproducer
    ports: Ports

    @classmethod
    def of(cls, comparator: Comparator, trial: Trial) -> "Pair":
        sides = map(comparator.model_side, ROLES)
        original, copy = (Reproducer.of(side.model_of(trial), side.graph, side.in_own_terms(trial)) for side in sides)
        held = {*trial.feeds, *(name for block in trial.region.blocks for name in block.outputs)}
        return cls(original, copy, {name: port for name, port in comparator.alignment.ports.items() if name in held})

    @property
    def parts(self) -> dict[Role, Reproducer]:
        """Each model on its own, with its own inputs."""
        return {"baseline": self.original.without_spare_feeds(), "candidate": self.copy.without_spare_feeds()}

    @property
    def size_in_bytes(self) -> int:
        return sum(value.nbytes for part in (self.original, self.copy) for value in part.tensors.values())

    def as_in_copy(self, values: Mapping[str, Any]) -> Feeds:
        """Return the original's values under the copy's names, and in its types and layout."""
        return {port.name: port.inward(values[name]) for name, port in self.ports.items() if name in values}

    def changed(self, change: Callable[[Reproducer], Reproducer]) -> "Pair":
        """Make one change to both. The copy is then fed the original's values, whatever became of its own."""
        original = change(self.original)
        return replace(
            self, original=original, copy=Reproducer(change(self.copy).model, self.as_in_copy(original.feeds))
        )

    def tidied(self, outputs: Mapping[str, Any]) -> "Pair":
        return replace(self, original=self.original.tidied(outputs), copy=self.copy.tidied(self.as_in_copy(outputs)))

    def examined(self, harness: Harness) -> "PairEvidence":
        alignment = aligned(self.original.graph, self.copy.graph, self.ports)
        sides = {
            role: harness.sides[role].on(graph)
            for role, graph in zip(ROLES, (alignment.graph, alignment.other), strict=True)
        }
        harness = replace(harness, sides=sides, healthy="baseline")
        return PairEvidence(self, harness, _with_draws_as_values(harness.examine(self.original, alignment)))


def _with_draws_as_values(evidence: Evidence) -> Evidence:
    """If only one model draws random numbers, it varies by design, and the fault is that the two differ."""
    judgement = evidence.judgement
    varies = judgement.symptom is not None and judgement.symptom.kind == "nondeterministic"
    if varies and any(block.is_random_in_one for block in judgement.region.blocks):
        return replace(evidence, judgement=replace(judgement, symptom=Symptom("values")))
    return evidence


@dataclass(frozen=True)
class PairEvidence:
    """A pair, and what the sides made of it."""

    pair: Pair
    harness: Harness
    """Its sides are on the pair's models."""
    evidence: Evidence
    is_rounded: bool = False
    """Whether nodes were added to the copy, so that the CPU rounds each result to float16."""
