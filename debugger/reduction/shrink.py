"""Shrink a reproducer whose nodes are settled: smaller dimensions and weights first, then simpler values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..comparison.minimise import Test, shortest_span
from ..graph.operands import parameters_of, structural_tensors
from ..tensors.dtypes import is_float
from ..tensors.packs import same_bits
from .deadline import Deadline
from .harness import Evidence
from .reproducer import Reproducer, tidying_steps
from .same_fault import SameFault
from .sizes import Dimension, dimensions

Search = Callable[[Sequence[int], Test[int]], Sequence[int]]


class Shrinker:
    """`best` always has the same fault as the first reproducer, so the search may stop at any point."""

    def __init__(self, same_fault: SameFault, first: Evidence, deadline: Deadline) -> None:
        self._same_fault, self._deadline = same_fault, deadline
        self.best = first

    def adopt(self, reproducer: Reproducer) -> bool:
        """Make the reproducer the best, if it has the same fault."""
        evidence = self._same_fault.confirm(reproducer)
        self.best = evidence or self.best
        return evidence is not None

    def tidy(self) -> None:
        """Take the tidying steps that the fault survives."""
        for step in tidying_steps(self.best.traced()):
            if (tidier := step(self.best.reproducer)).model != self.best.reproducer.model:
                self.adopt(tidier)

    def shrink_dimensions(self) -> None:
        # Most faults do not care about a size. Cropping those first makes each step of a search on the others cheap.
        for search in (_first_few, shortest_span):
            tried: set[Dimension] = set()
            while dimension := next((each for each in dimensions(self.best.reproducer) if each not in tried), None):
                if self._deadline.ran_out:
                    return
                tried |= {dimension, replace(dimension, size=self._shorten(dimension, search))}

    def simplify_values(self) -> None:
        graph = self.best.reproducer.graph
        fixed = structural_tensors(graph) | parameters_of(graph, graph.operators)
        for name, value in self.best.reproducer.tensors.items():
            if is_float(value.dtype) and value.dtype.kind != "c" and name not in fixed:
                for simpler in _simpler_values(value):
                    if same_bits(simpler, value):
                        break
                    if self._attempt("Simplifying values", self.best.reproducer.with_tensors({name: simpler})):
                        break

    def _shorten(self, dimension: Dimension, search: Search) -> int:
        reproducer, results = self.best.reproducer, {range(dimension.size): True}

        def fails(kept: Sequence[int]) -> bool:
            # The search narrows from what last held, so each success is smaller than the one before.
            assert isinstance(kept, range)
            if kept not in results:
                results[kept] = self._attempt("Shrinking dimensions", dimension.keeping(reproducer, kept))
            return results[kept]

        return len(search(range(dimension.size), fails))

    def _attempt(self, stage: str, reproducer: Reproducer) -> bool:
        return self._deadline.allows(stage) and self.adopt(reproducer)


def _first_few(positions: Sequence[int], fails: Test[int]) -> Sequence[int]:
    return next(filter(fails, (positions[:1], positions[:2])), positions)


def _simpler_values(value: np.ndarray) -> Iterator[np.ndarray]:
    """Yield 1, 2, 3 and so on, then ever finer roundings. None makes a zero, which could be a fault of its own."""
    yield (np.arange(value.size) % 9 + 1).astype(value.dtype).reshape(value.shape)
    wide = value.astype(np.float64)
    for decimals in (0, 1, 2):
        with np.errstate(all="ignore"):
            sizes = np.maximum(np.round(np.abs(wide), decimals), 10.0**-decimals)
            rounded = np.where(np.isfinite(sizes), np.sign(wide) * sizes, wide).astype(value.dtype)
        yield rounded
