"""The scene of a wrong value: what an experiment may look at, and how it reruns the cut."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..model.dtypes import is_float
from ..model.graph import Node
from ..runs.results import Side
from . import operators
from .bench import Bench, Trial, other
from .difference import Allowance, beyond_rounding, measure
from .judge import Judgement

_SHUFFLED = 1_000_003  # Shuffling more elements than this takes seconds.


@dataclass(frozen=True)
class Scene:
    bench: Bench
    judgement: Judgement
    side: Side
    """The side under suspicion. Its values are called `wrong` here, and the other side's `right`."""

    @property
    def tensor(self) -> str:
        assert self.judgement.worst is not None
        return self.judgement.worst

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.judgement.cut.nodes

    @cached_property
    def wrong(self) -> Any:
        return self.judgement.outcomes[self.side].values[self.tensor].load()

    @cached_property
    def right(self) -> Any:
        return self.judgement.outcomes[other(self.side)].values[self.tensor].load()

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

    def is_reproduced_by(self, value: Any) -> bool:
        return value is not None and not measure(value, self.wrong, self.allowance).beyond_rounding

    def output(self, side: Side, trial: Trial) -> Any:
        """Return the tensor from another trial, or None if that fails."""
        outcome = self.bench.run(trial, side)
        return None if outcome.failure else outcome.values[self.tensor].load()

    def rerun(self, feeds: dict[str, np.ndarray]) -> tuple[Any, Any]:
        """Return the right side's and the wrong side's tensor for other inputs."""
        changed = self.bench.variant(self.judgement.trial, self.bench.workspace.put(feeds))
        return self.output(other(self.side), changed), self.output(self.side, changed)

    def data(self) -> dict[str, np.ndarray]:
        """Return the inputs that are data, not parameters."""
        parameters = {name for node in self.nodes for name in operators.parameters_of(node)}
        fed = {name: stored.load() for name, stored in self.judgement.trial.feeds.items() if name not in parameters}
        return {name: value for name, value in fed.items() if isinstance(value, np.ndarray)}

    @cached_property
    def other_data(self) -> dict[str, np.ndarray]:
        """Shuffled and rescaled data, whose signs and indices stay valid."""
        rng = np.random.default_rng(0)
        varied = {}
        for name, value in self.data().items():
            flat = value.ravel()
            shuffled = rng.permutation(flat) if flat.size < _SHUFFLED else np.roll(flat[::-1], flat.size // 3)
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
