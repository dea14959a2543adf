"""What one block does when both sides are fed the same values: its own difference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...comparison.alignment import Block
from ...comparison.comparator import Outcomes
from ...comparison.judge import Judgement
from ...options import ACCEPTABLE_ERROR
from ...runtimes.outcome import Failure
from ...store.results import ROLES, Role
from ...tensors.allowance import Allowance, share_of
from ...tensors.difference import Difference
from ...tensors.dtypes import coarsest, epsilon
from ...tensors.elements import error_between
from ...tensors.workspace import Values


@dataclass(frozen=True)
class Unchecked:
    """Why a block does not count as checked."""

    why: Literal["unfed", "random", "failed", "fell back", "folded", "all noise", "stopped", "unused"]
    role: Role | None = None
    provider: str = ""
    """Where it fell back to."""
    failures: Mapping[Role, Failure] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Measurement:
    differences: Mapping[str, Difference] = field(default_factory=dict)
    values: Mapping[Role, Values] = field(default_factory=dict)
    units: float = 0.0
    """By how many units in the last place the sides round differently."""
    unchecked: Unchecked | None = None
    """A block that fell back has differences all the same."""
    failing: Judgement | None = None
    """The trial that makes it a culprit."""

    @classmethod
    def not_run(cls, failures: Mapping[Role, Failure]) -> "Measurement":
        return cls(unchecked=Unchecked("failed", failures=failures))

    @property
    def is_innocent(self) -> bool:
        return bool(self.differences) and not self.failing

    @property
    def is_unsupported(self) -> bool:
        return self.unchecked is not None and any(each.is_unsupported for each in self.unchecked.failures.values())


def measurement_of(
    block: Block,
    outcomes: Outcomes,
    differences: Mapping[str, Difference],
    allowances: Mapping[str, Allowance],
    unchecked: Unchecked | None,
) -> Measurement:
    """`unchecked` is what the block's placement says."""
    values = {
        role: {name: outcome.values[name] for name in block.outputs}
        for role, outcome in outcomes.items()
        if not outcome.failure
    }
    units = _units(values, differences, allowances) if differences else 0.0
    if not (unchecked or block.is_lossy) and any(
        _is_all_noise(values, name, each) for name, each in differences.items()
    ):
        unchecked = Unchecked("all noise")
    return Measurement(differences, values, units, unchecked)


def own_views(measurements: Mapping[Block, Measurement]) -> dict[Role, Values]:
    """Return each side's values from these measurements."""
    return {
        role: {name: stored for each in measurements.values() for name, stored in each.values.get(role, {}).items()}
        for role in ROLES
    }


def _is_all_noise(values: Mapping[Role, Values], name: str, difference: Difference) -> bool:
    """Whether the sides lie far apart, and passed a check that could not have told the output from zeros."""
    if difference.kind != "rounding" or (difference.smallest_fault or 1) < 1:
        return False
    baseline, candidate = (values[role][name].load() for role in ROLES)
    are_zeros = isinstance(baseline, np.ndarray) and not baseline.any()
    return not are_zeros and error_between(baseline, candidate) > ACCEPTABLE_ERROR


def _units(
    values: Mapping[Role, Values], differences: Mapping[str, Difference], allowances: Mapping[str, Allowance]
) -> float:
    """Return the largest difference of a rounded float, in epsilons of its tensor's scale."""
    units = [0.0]
    for name, allowance in allowances.items():
        unit = coarsest([values["baseline"][name].dtype, allowance.arithmetic])
        if unit is not None and not (allowance.exact or allowance.step) and differences[name].kind == "rounding":
            share = differences[name].relative
            if not (np.any(allowance.noise) or allowance.tolerance or allowance.slack or allowance.floor):
                share = min(share, differences[name].score * share_of(unit))  # An outlier is off by its own size.
            units.append(min(share, 1) / epsilon(unit))
    return max(units)
