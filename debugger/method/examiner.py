"""Go through one sample node by node, and sum that up as if it were the only one."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..comparison.alignment import Alignment, align
from ..comparison.side import ModelSide, Side
from ..comparison.trace import Trace
from ..graph.limits import check_elements
from ..inputs.given import Example
from ..inputs.sample import Sample, check_fits
from ..inspection.inspect import defects_behind
from ..matching.match import match
from ..options import Options
from ..progress import Progress
from ..store.results import ROLES, Comparison, Defect, Origin, Role
from ..tensors.workspace import Values
from .invalid_inputs import as_unchecked, without_false_blame
from .investigation import Examination, Investigation
from .pipeline import investigate
from .report import report


@dataclass(frozen=True, eq=False)
class Examined:
    """A sample that was compared node by node."""

    sample: Sample
    origin: Origin
    found: Investigation
    result: Comparison
    invalid: str = ""
    """What the specification forbids in it, if it was made up."""
    doubt: str = ""
    """What was seen to go wrong with it, and could not be shown again."""

    @property
    def is_unfit(self) -> bool:
        """Whether it was made up, and the model cannot take it."""
        return bool(self.invalid or (self.sample.tried and len(self.found.as_given.failures) == len(ROLES)))


def alignment_for(sides: Mapping[Role, ModelSide], sample: Sample, progress: Progress) -> Alignment:
    """Two models are matched on the first sample, and that holds for all."""
    baseline, candidate = (sides[role] for role in ROLES)
    if baseline.graph is candidate.graph:
        return align(baseline.graph)
    progress("Matching the two models", 0, 0)
    return match(Trace.of(baseline, sample), candidate)


@dataclass(frozen=True)
class Examiner:
    sides: Mapping[Role, ModelSide]
    alignment: Alignment
    arbiter: Side
    options: Options
    progress: Progress
    _under_way: deque[tuple[Sample, Origin, Examination]] = field(default_factory=lambda: deque(maxlen=1))

    def check(self, sample: Sample) -> None:
        """Raises DebuggerError unless both models take the sample."""
        graph, other = (self.sides[role].graph for role in ROLES)
        if other is not graph:
            check_fits(other, self.alignment.other_inputs, sample)
        for each in {graph, other}:
            check_elements(each, sample.symbols)

    def examine(self, example: Example, origin: Origin, disk: int, session: Sequence[Values] = ()) -> Examined:
        """`session` has the feeds of a session's runs, if the sample failed as the last of them, and not alone."""
        sample, options = example.sample, replace(self.options, disk=disk)
        expected = self.sides["baseline"].workspace.put(example.expected)

        def keep(examination: Examination) -> None:
            self._under_way.append((sample, origin, examination))

        found = investigate(
            self.sides,
            self.alignment,
            self.arbiter,
            sample,
            expected,
            options,
            self.progress,
            keep,
            session,
            example.recording,
        )
        # A model may well need sizes or values other than those that were tried to break it.
        examined = self._summed_up(found, sample, origin, *(((), ()) if sample.tried else self._defects(found, sample)))
        self.forget()
        doubt = f"It failed as run {len(session):,} of a session, but not in a new one, and not a second time."
        return replace(examined, doubt=doubt) if session and not found.faults else examined

    def forget(self) -> None:
        self._under_way.clear()

    def interrupted(self) -> Examined | None:
        """Return what was known of the sample under way, if there is one. It runs nothing."""
        for sample, origin, examination in self._under_way:
            return self._summed_up(Investigation.incomplete(examination), sample, origin)
        return None

    def _summed_up(
        self,
        found: Investigation,
        sample: Sample,
        origin: Origin,
        defects: Sequence[Defect] = (),
        notes: Sequence[str] = (),
    ) -> Examined:
        found, dropped, invalid = without_false_blame(found, sample)
        result = report(found, self.sides, replace(sample, notes=[]), self.options, "", notes, defects)
        return Examined(sample, origin, found, replace(result, nodes=as_unchecked(result.nodes, dropped)), invalid)

    def _defects(self, found: Investigation, sample: Sample) -> tuple[list[Defect], list[str]]:
        traces = found.examination.screening.traces
        return defects_behind(
            traces["baseline"],
            sample,
            self.options.seed,
            has_failed="baseline" in found.as_given.failures,
            candidate=traces["candidate"],
            bodies=[each.examination.screening.traces["baseline"] for each in found.bodies],
        )
