"""Hold outputs against the right ones: to within rounding, or for a model with narrower types to the tolerance."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..comparison.alignment import Alignment, Block, Region
from ..comparison.comparator import Comparator
from ..comparison.judge import judge
from ..comparison.side import ModelSide, RecordedSide, Side
from ..comparison.trial import Trial
from ..errors import DebuggerError
from ..runtimes.outcome import Failure, Outcome
from ..store.results import Comparison
from ..tensors.allowance import share_of
from ..tensors.channels import ruined_channels
from ..tensors.dtypes import epsilon
from ..tensors.elements import error_between, loss_between
from ..tensors.packs import dtype_named
from ..tensors.workspace import Values, holds
from ..text import percent
from .patching import right_side
from .samples import Example
from .sides import Sides


@dataclass(frozen=True)
class _Replayed(ModelSide):
    """The mended side, for the judge. It repeats one result, so its own fault can never pass for its noise."""

    outcome: Outcome = field(default_factory=Outcome)

    def run(self, trial: Trial, *arguments: object, model: object = None, **keywords: object) -> Outcome:
        is_asked_again = model is None and not trial.weights
        return self.outcome if is_asked_again else Outcome(failure=Failure("declined", "it only replays"))


class Truth:
    """Each right result is computed once, and each different result is judged once."""

    def __init__(self, sides: Sides, result: Comparison, tolerance: float, expected: Mapping[Example, Values]) -> None:
        """A sample that has `expected` values is held to those, and not to the right side."""
        self._sides, self.result, self.tolerance, self._expected = sides, result, tolerance, expected
        self._side = right_side(sides, result.findings)
        self._doubted: list[Block] = []
        self._exact = right_side(sides, result.findings, self._doubted)
        self._accepted, self._own_units = result.tolerance or 0.0, _own_units(sides.alignment, result)
        self._right: dict[tuple[int, Example], Outcome] = {}
        self._second_opinions: dict[tuple[int, Example], Values] = {}
        self._judged: dict[tuple[int, Example], list[tuple[Values, str]]] = {}

    def doubt(self, block: Block) -> None:
        """From now on, the arbiter's result for this block counts too, as it does for a culprit."""
        self._doubted.append(block)
        self._exact = right_side(self._sides, self.result.findings, self._doubted)
        self._judged.clear()

    def trial(self, region: Region, example: Example) -> Trial | None:
        """Return what both sides are fed, or None if the right side does not get that far."""
        alignment = self._sides.alignment
        if region.blocks == alignment.blocks and set(region.outputs) <= set(alignment.outputs):
            return example.start.trial(region, "untouched")
        return self._comparator(example).trial(region) if example.trace.can_feed(region) else None

    def right(self, region: Region, example: Example) -> Outcome:
        if (key := (region.serial, example)) not in self._right:
            trial, expected = self.trial(region, example), self._expected.get(example)
            if trial is None or (expected is not None and not expected.keys() >= set(region.outputs)):
                self._right[key] = Outcome(failure=Failure("declined", "nothing says what is right there"))
            else:
                self._right[key] = self._run(example, trial)
        return self._right[key]

    def _run(self, example: Example, trial: Trial) -> Outcome:
        """A sample that the user never asked for must not end the search, even if it takes too much memory."""
        try:
            return self._side_for(example).run(trial)
        except DebuggerError as error:
            if not example.is_fresh:
                raise
            self._sides.right.backend.restart()
            return Outcome(failure=Failure("declined", str(error)))

    def error(self, region: Region, example: Example, values: Values) -> float:
        """Return the largest error of an output."""
        measure = loss_between if self._sides.alignment.is_lossy else error_between
        rights = filter(None, [self.right(region, example).values, self._second_opinions.get((region.serial, example))])
        return min(max(measure(right[name].load(), values[name].load()) for name in region.outputs) for right in rights)

    def objection(self, region: Region, example: Example, values: Values, *, is_a_cost: bool) -> str:
        """Return how the values are wrong, or "" if they are right. What `is_a_cost` may reach the tolerance."""
        right = self.right(region, example)
        if holds(values, right.values):
            return ""
        judged = self._judged.setdefault((region.serial, example), [])
        if (known := next((why for earlier, why in judged if holds(values, earlier)), None)) is None:
            beyond = self._beyond_tolerance if is_a_cost else self._beyond_rounding
            judged.append((values, known := beyond(region, example, values)))
        return known

    def _beyond_tolerance(self, region: Region, example: Example, values: Values) -> str:
        for name in region.outputs:
            right, ours = self.right(region, example).values[name].load(), values[name].load()
            if (loss := loss_between(right, ours)) > self.tolerance:
                return f"'{name}' is off by {percent(loss)}"
            if ruined_channels(right, ours, self.tolerance):
                return f"some channels of '{name}' are ruined"
        return ""

    def _beyond_rounding(self, region: Region, example: Example, values: Values) -> str:
        trial, right = self.trial(region, example), self.right(region, example)
        assert trial is not None
        replayed = _Replayed(**vars(self._sides.wrong), outcome=Outcome(values))
        comparator = self._comparator(example).between(self._side_for(example), replayed)
        judgement = judge(comparator, trial, done=[{"baseline": right, "candidate": replayed.outcome}])
        # Nothing has shown that the right side gets a fresh sample right. It may break a tie of its own at this size.
        if judgement.symptom and not example.was_examined and self._exact is not self._sides.right:
            exact = self._exact.run(trial)
            if not exact.failure and judgement.matches(exact.values, values):
                self._second_opinions[region.serial, example] = exact.values
                return ""
        if judgement.symptom is None or (name := judgement.worst) is None:
            return ""
        if judgement.differences[name].kind == "shape":
            return f"'{name}' has another shape or type"
        return f"'{name}' is off by {percent(judgement.errors[name])}, which is more than rounding"

    def _side_for(self, example: Example) -> Side:
        return RecordedSide(self._expected[example]) if example in self._expected else self._side

    def _comparator(self, example: Example) -> Comparator:
        sides, alignment = self._sides, self._sides.alignment
        comparator = Comparator({"baseline": sides.right, "candidate": sides.wrong}, alignment, example.trace)
        return replace(comparator, tolerance=self._accepted, own_units=self._own_units)


def _own_units(alignment: Alignment, result: Comparison) -> dict[Block, float]:
    """Return by how many units the run saw each innocent block round differently, which a whole model adds up."""
    units: dict[Block, float] = {}
    for node in (node for node in result.nodes if not node.scope and node.status != "culprit"):
        for tensor in node.outputs:
            own, block = tensor.own, alignment.producer.get(tensor.name)
            if block and own and own.kind == "rounding" and tensor.dtype and tensor.dtype.startswith(("float", "bf")):
                dtype = dtype_named(tensor.dtype)
                share = min(own.relative, own.score * share_of(dtype))
                units[block] = max(units.get(block, 0.0), share / epsilon(dtype))
    return units
