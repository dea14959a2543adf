"""Shrink a specimen whose nodes are settled: smaller dimensions and weights first, then simpler values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..analysis.minimise import Test, shortest_span
from ..analysis.operators import parameters_of
from ..model.dtypes import is_float
from ..packs import same_bits
from .deadline import Deadline
from .rig import Evidence
from .roles import structural_tensors
from .sameness import Sameness
from .sizes import Dimension, dimensions
from .specimen import Specimen, tidying_steps

Search = Callable[[Sequence[int], Test[int]], Sequence[int]]


class Shrinker:
    """`best` always has the same fault as the first specimen, so the search may stop at any point."""

    def __init__(self, sameness: Sameness, first: Evidence, deadline: Deadline) -> None:
        self._sameness, self._deadline = sameness, deadline
        self.best = first

    def adopt(self, specimen: Specimen) -> bool:
        """Make the specimen the best, if it has the same fault."""
        evidence = self._sameness.confirm(specimen)
        self.best = evidence or self.best
        return evidence is not None

    def tidy(self) -> None:
        """Take the tidying steps that the fault survives."""
        outputs = {name: stored.load() for name, stored in self.best.bench.values.items()}
        for step in tidying_steps(outputs):
            if (tidier := step(self.best.specimen)).model != self.best.specimen.model:
                self.adopt(tidier)

    def shrink_dimensions(self) -> None:
        # Most faults do not care about a size. Cropping those first makes each step of a search on the others cheap.
        for search in (_first_few, shortest_span):
            tried: set[Dimension] = set()
            while dimension := next((each for each in dimensions(self.best.specimen) if each not in tried), None):
                if self._deadline.ran_out:
                    return
                tried |= {dimension, replace(dimension, size=self._shorten(dimension, search))}

    def simplify_values(self) -> None:
        graph = self.best.specimen.graph
        fixed = structural_tensors(graph) | {name for node in graph.operators for name in parameters_of(node)}
        for name, value in self.best.specimen.tensors.items():
            if is_float(value.dtype) and value.dtype.kind != "c" and name not in fixed:
                for simpler in _simpler_values(value):
                    if same_bits(simpler, value):
                        break
                    if self._attempt("Simplifying values", self.best.specimen.with_tensors({name: simpler})):
                        break

    def _shorten(self, dimension: Dimension, search: Search) -> int:
        specimen, results = self.best.specimen, {range(dimension.size): True}

        def fails(kept: Sequence[int]) -> bool:
            # The search narrows from what last held, so each success is smaller than the one before.
            assert isinstance(kept, range)
            if kept not in results:
                results[kept] = self._attempt("Shrinking dimensions", dimension.keeping(specimen, kept))
            return results[kept]

        return len(search(range(dimension.size), fails))

    def _attempt(self, stage: str, specimen: Specimen) -> bool:
        return self._deadline.allows(stage) and self.adopt(specimen)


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
