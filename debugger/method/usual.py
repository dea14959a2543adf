"""How far apart two sides' outputs lie where nothing is wrong. It spares measuring each sample's noise."""

from collections import Counter
from dataclasses import replace
from itertools import starmap

from ..comparison.judge import Judgement
from ..store.results import ROLES
from ..tensors.allowance import has_common_factor
from ..tensors.channels import ruined_channels

_AS_USUAL = 4
_NEARLY_USUAL = 100  # Beyond that, measuring the noise would be wasted on what is almost surely a fault.
_SLIGHT = 1e-4
_ENOUGH_NOISY = 4


class Usual:
    """Each output's largest differences in the samples that were examined node by node, and had no fault."""

    def __init__(self, acceptable: float) -> None:
        self._acceptable = acceptable
        self._errors: dict[str, float] = {}
        self._worst: dict[str, float] = {}
        self._noisy: Counter[str] = Counter()
        self.is_narrowed = False
        """Whether a side computes in a narrower float, so that an error above the acceptable one is a finding."""
        self.is_of_a_lossy_copy = False
        """Whether one model has narrower types. Only that error and ruined channels count then."""

    def learn(self, judgement: Judgement) -> None:
        for name, error in judgement.errors.items():
            self._errors[name] = max(self._errors.get(name, 0.0), error)
            self._worst[name] = max(self._worst.get(name, 0.0), judgement.differences[name].relative)

    def count_as_noise(self, judgement: Judgement) -> None:
        """Take note that a sample's own measured noise explained its differences."""
        self._noisy.update(self._doubtful(judgement))

    def passes(self, judgement: Judgement, *, is_given: bool) -> bool:
        """Whether the outputs are within their plain rounding; or as near as usual, and not all off by one factor.

        One sample may magnify rounding far more than the next. So the usual excuses only a slight error; and in
        a sample of the user's, only once several others were measured to be noisy too.
        """
        if self.is_of_a_lossy_copy and not judgement.failures:
            outputs = ([judgement.outcomes[role].values[name].load() for role in ROLES] for name in judgement.errors)
            is_too_far = max(judgement.losses.values(), default=0) > self._acceptable
            return not (is_too_far or any(starmap(ruined_channels, outputs)))
        if not (judgement.symptom or (self.is_narrowed and self._too_far(judgement))):
            return True
        if self._too_far(judgement) or not self.is_as_usual(judgement):
            return False
        return self.is_narrowed or not any(
            (is_given and self._noisy[name] < _ENOUGH_NOISY)
            or judgement.errors[name] > _SLIGHT
            or self._is_scaled(judgement, name)
            for name in self._doubtful(judgement)
        )

    def is_as_usual(self, judgement: Judgement) -> bool:
        return self._is_within(_AS_USUAL, judgement)

    def may_be_noise(self, judgement: Judgement) -> bool:
        """An error of 100% is never taken for agreement."""
        if self.is_of_a_lossy_copy:
            return False
        if not self._too_far(judgement):
            return self._is_within(_NEARLY_USUAL, judgement)
        return not self.is_narrowed and max(judgement.errors.values()) < 1 and self.is_as_usual(judgement)

    def _too_far(self, judgement: Judgement) -> list[str]:
        return [name for name, error in judgement.errors.items() if error > self._acceptable]

    def _doubtful(self, judgement: Judgement) -> set[str]:
        beyond = (name for name, each in judgement.differences.items() if each.beyond_rounding)
        return {*beyond, *self._too_far(judgement)}

    def _is_within(self, factor: float, judgement: Judgement) -> bool:
        return not judgement.failures and all(
            judgement.differences[name].kind != "shape"
            and judgement.errors[name] <= factor * self._errors.get(name, 0)
            and judgement.differences[name].relative <= factor * self._worst.get(name, 0)
            for name in self._doubtful(judgement)
        )

    def _is_scaled(self, judgement: Judgement, name: str) -> bool:
        first, second = (judgement.outcomes[role].values[name].load() for role in ROLES)
        allowance = replace(judgement.allowances[name], factor=self._errors[name])
        return has_common_factor(first, second, allowance, in_steps=False)
