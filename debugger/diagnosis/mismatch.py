"""A tensor on which the sides differ: what an experiment may look at, and how it reruns the region."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement
from ..comparison.trial import Trial
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operands import parameters_of
from ..store.results import ROLES, Role, opposite
from ..tensors.allowance import Allowance, beyond_rounding, measure
from ..tensors.dtypes import is_float

_SHUFFLED = 1_000_003  # Shuffling more elements than this takes seconds.


@dataclass(frozen=True)
class Mismatch:
    comparator: Comparator
    judgement: Judgement
    role: Role
    """The side under suspicion. Its values are called `wrong` here, and the other side's `right`."""

    @property
    def is_of_arrays(self) -> bool:
        """Whether both sides gave one steady array. Experiments need that."""
        symptom, outcomes = self.judgement.symptom, self.judgement.outcomes
        if symptom is None or symptom.sides:
            return False
        return all(outcomes[role].values[self.tensor].shape is not None for role in ROLES)

    @property
    def tensor(self) -> str:
        assert self.judgement.worst is not None
        return self.judgement.worst

    @property
    def graph(self) -> Graph:
        """The right side's model."""
        return self.comparator.model_side(opposite(self.role)).graph

    @property
    def wrong_graph(self) -> Graph:
        return self.comparator.model_side(self.role).graph

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return self.judgement.region.cut(self.graph).nodes

    @cached_property
    def wrong(self) -> Any:
        return self.tensor_of(self.role)

    @cached_property
    def right(self) -> Any:
        return self.tensor_of(opposite(self.role))

    def value(self, name: str) -> Any:
        """Return a tensor of the trace, or one of the right side's weights. None for an input that is left out."""
        reference = self.comparator.reference
        return reference.value(name) if name in reference.values else self.graph.weight(name)

    def tensor_of(self, role: Role) -> Any:
        return self.judgement.outcomes[role].values[self.tensor].load()

    @cached_property
    def allowance(self) -> Allowance:
        """The tensor's allowance, with its noise as one number, so that it fits other values too."""
        allowance = self.judgement.allowances[self.tensor]
        return replace(allowance, noise=float(np.median(allowance.noise)))

    @cached_property
    def mistakes(self) -> np.ndarray | None:
        """Which elements are wrong; None if the shape or the dtype is."""
        return self.mistakes_in(self.right, self.wrong)

    def mistakes_in(self, right: Any, wrong: Any, *, rounded: bool = False) -> np.ndarray | None:
        """`rounded` values were computed here, so even an exact operator's may be a little off."""
        if right is None or wrong is None or (right.shape, right.dtype) != (wrong.shape, wrong.dtype) or not right.size:
            return None
        return beyond_rounding(right, wrong, replace(self.allowance, exact=False) if rounded else self.allowance)

    def are_alike(self, first: Any, second: Any) -> bool:
        return first is not None and second is not None and not measure(first, second, self.allowance).beyond_rounding

    def is_reproduced_by(self, value: Any) -> bool:
        return self.are_alike(value, self.wrong)

    def output(self, role: Role, trial: Trial) -> Any:
        """Return a side's tensor from another trial, or None if that fails."""
        outcome = self.comparator.run(trial, [role])[role]
        return None if outcome.failure else outcome.values[self.tensor].load()

    def right_output(self, trial: Trial) -> Any:
        return self.output(opposite(self.role), trial)

    def fed(self, feeds: Mapping[str, np.ndarray]) -> Trial:
        return self.judgement.trial.fed(self.comparator.workspace.put(feeds))

    def rerun(self, feeds: Mapping[str, np.ndarray]) -> tuple[Any, Any]:
        """Return the right side's and the wrong side's tensor for other inputs."""
        trial = self.fed(feeds)
        return self.right_output(trial), self.output(self.role, trial)

    def data(self) -> dict[str, np.ndarray]:
        """Return the inputs that are data, not parameters."""
        parameters = parameters_of(self.graph, self.nodes)
        fed = {name: stored.load() for name, stored in self.judgement.trial.feeds.items() if name not in parameters}
        return {name: value for name, value in fed.items() if isinstance(value, np.ndarray)}

    @cached_property
    def other_data(self) -> dict[str, np.ndarray]:
        """Shuffled and rescaled data, whose signs and indices stay valid."""
        rng = np.random.default_rng(0)
        varied = {}
        for name, value in self.data().items():
            flat = value.ravel()
            shuffled = rng.permutation(flat.copy()) if flat.size < _SHUFFLED else np.roll(flat[::-1], flat.size // 3)
            if is_float(value.dtype):
                factors = np.resize(rng.uniform(0.5, 0.9, min(flat.size, _SHUFFLED)).astype(np.float32), flat.size)
                with np.errstate(all="ignore"):
                    shuffled = (shuffled * factors + (0 if value.any() else 0.25)).astype(value.dtype)
            if is_float(value.dtype) or value.ndim > 1:
                varied[name] = shuffled.reshape(value.shape)
        return varied

    @cached_property
    def on_other_data(self) -> tuple[Any, Any]:
        """The right and the wrong tensor for `other_data`."""
        return self.rerun(self.other_data) if self.other_data else (None, None)
