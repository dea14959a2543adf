"""Hold both sides against trusted values, from PyTorch for instance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...comparison.alignment import Region
from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, judge
from ...comparison.side import RecordedSide
from ...comparison.trial import Trial
from ...diagnosis.expectation import Expectation
from ...graph.dataflow import ancestors, outputs_of
from ...progress import Progress
from ...store.results import ROLES, Role
from ...tensors.workspace import Values
from .untouched import Untouched


def check_expected(
    comparator: Comparator, untouched: Untouched, expected: Values, acceptable: float, progress: Progress
) -> Expectation:
    judged: dict[Role, dict[str, Judgement]] = {role: {} for role in ROLES}
    for trial in _trials(comparator, untouched, list(expected)):
        progress("Comparing with the expected values", 0, 0)
        for role in ROLES:
            judgement = judge(comparator.between(comparator.sides[role], RecordedSide(expected)), trial)
            judged[role] |= dict.fromkeys(judgement.differences, judgement)
    return Expectation(comparator.alignment, expected, judged, acceptable)


def _trials(comparator: Comparator, untouched: Untouched, names: Sequence[str]) -> Iterator[Trial]:
    """The model's outputs come from the untouched model, since exposing the other tensors may hide a fault."""
    reference, alignment = comparator.reference, comparator.alignment
    outputs = () if untouched.failures else tuple(name for name in alignment.outputs if name in names)
    if outputs:
        yield replace(untouched.trial, region=replace(untouched.trial.region, outputs=outputs))
    traced = [block for block in alignment.steady if all(name in reference.values for name in block.outputs)]
    made = set(outputs_of(traced))
    if inner := [name for name in names if name in made and name not in outputs]:
        yield reference.trial(Region.of(ancestors(traced, inner), inner))
