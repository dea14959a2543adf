"""What the stages find."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ..comparison.alignment import Block
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, judge
from ..diagnosis.diagnosis import Diagnosis
from ..diagnosis.expectation import Expectation
from ..graph.graph import Graph
from .stages.groups import Groups
from .stages.measurement import Measurement
from .stages.recording import Replayed
from .stages.screen import Screening
from .stages.untouched import Untouched


@dataclass(frozen=True)
class Examination:
    """The blocks and the groups that fail, at one precision."""

    comparator: Comparator
    untouched: Untouched
    whole: Judgement
    """Of the untouched runs. Until they are judged, it has no differences."""
    screening: Screening
    measurements: Mapping[Block, Measurement]
    groups: Groups

    @classmethod
    def of(cls, comparator: Comparator, untouched: Untouched) -> "Examination":
        """Return what is known before any block is looked at."""
        whole = Judgement(untouched.trial, untouched.runs[-1])
        return cls(comparator, untouched, whole, Screening(untouched.traces, {}, {}, (), {}), {}, Groups())

    @property
    def failing(self) -> list[Judgement]:
        """In the order of the graph."""
        alone = (each.failing for each in self.measurements.values() if each.failing)
        return sorted([*alone, *self.groups.failing], key=lambda judgement: judgement.region.blocks[0].index)

    def failing_alone(self, block: Block) -> Judgement | None:
        return next((each for each in self.failing if each.region.blocks == (block,)), None)

    @property
    def bytes_kept(self) -> int:
        """The size of the traces on disk. They share what has the same bits."""
        held = {id(each): each for trace in self.screening.traces.values() for each in trace.values.values()}
        return sum(each.size_in_bytes for each in held.values() if each.can_drop)


Keep = Callable[[Examination], None]


def keep_nothing(found: Examination) -> None:
    pass


@dataclass(frozen=True)
class Investigation:
    """The answer for one sample, or for one run of a body."""

    examination: Examination
    """At full precision."""
    expectation: Expectation
    as_given: Judgement
    """The untouched model, on the backends just as the user named them."""
    diagnoses: tuple[Diagnosis, ...]
    """Those from its bodies too."""
    is_complete: bool = True
    bodies: tuple["Investigation", ...] = ()
    """The runs of its bodies that were examined, at any depth."""
    iterations: tuple[int, ...] = ()
    replayed: Replayed | None = None

    @classmethod
    def incomplete(cls, found: Examination) -> "Investigation":
        """Return the faults that were known when the run was stopped, with no causes. It runs nothing."""
        whole = judge(found.comparator, found.whole.trial, done=[found.whole.outcomes], measure_noise=False)
        found = found if found.whole.differences else replace(found, whole=whole)
        diagnoses = tuple(Diagnosis.of(each, found.comparator.reference) for each in found.failing)
        return cls(found, Expectation.of_nothing(found.comparator.alignment), found.whole, diagnoses, False)

    @property
    def graph(self) -> Graph:
        return self.examination.comparator.alignment.graph

    @property
    def with_bodies(self) -> tuple["Investigation", ...]:
        return (self, *self.bodies)

    def within(self, iterations: tuple[int, ...]) -> "Investigation":
        """Return it as a part of these iterations of the loops around it."""
        return replace(
            self,
            diagnoses=tuple(replace(each, iterations=iterations + each.iterations) for each in self.diagnoses),
            bodies=tuple(each.within(iterations) for each in self.bodies),
            iterations=iterations + self.iterations,
        )

    def home_of(self, diagnosis: Diagnosis) -> "Investigation":
        """Return itself, or the run of a body, whichever holds the blocks that the diagnosis names."""
        place = diagnosis.nodes[0].scope if diagnosis.nodes else self.graph.scope, diagnosis.iterations
        return next((each for each in self.bodies if (each.graph.scope, each.iterations) == place), self)

    @property
    def faults(self) -> list[Diagnosis]:
        return [each for each in self.diagnoses if not each.is_harmless]
