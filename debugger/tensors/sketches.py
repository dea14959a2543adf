"""Tell which tensors of two sets are the same by their values, from a few elements of each."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .dtypes import is_float
from .elements import MASK_BELOW
from .ports import Layout, plain_shape, viewed

A = TypeVar("A", bound=Hashable)
B = TypeVar("B", bound=Hashable)

_SAMPLED = 2039  # A prime, so that the sample lines up with no axis.
_FEW_ELEMENTS, _NEAR_FOR_FEW = 32, 0.1  # A few numbers are roughly alike by chance.
_SAME, _NEARLY_AS_NEAR = 1e-6, 1.05


@dataclass(frozen=True, eq=False)
class Sketch:
    shape: tuple[int, ...]
    sample: np.ndarray

    @classmethod
    def of(cls, value: Any, layout: Layout = "plain") -> "Sketch | None":
        """Return None for what is no array of real numbers, or cannot have the layout."""
        if not isinstance(value, np.ndarray) or value.dtype.kind in "OSUc" or (view := viewed(value, layout)) is None:
            return None
        sample = view.flat[_places(value.size)].astype(np.float32)
        if is_float(value.dtype):  # Converters write a mask as -10000, -65504 or -inf, and all mean the same.
            sample = np.nan_to_num(np.maximum(sample, MASK_BELOW), nan=0, posinf=0)
        return cls(plain_shape(value.shape, layout), sample)

    @functools.cached_property
    def spread(self) -> float:
        return float(np.linalg.norm(self.sample - self.sample.mean(dtype=np.float64))) if self.sample.size else 0.0

    def distance(self, other: "Sketch") -> float:
        """Return the norm of the difference over this one's spread. Unrelated tensors lie about 1.4 apart."""
        if self.shape != other.shape:
            return np.inf
        gap = float(np.linalg.norm(self.sample.astype(np.float64) - other.sample))
        return gap and gap / (self.spread or float(np.linalg.norm(self.sample.astype(np.float64))) or gap)


class Likeness(NamedTuple, Generic[A, B]):
    distance: float
    first: A
    second: B


def mutually_nearest(firsts: Mapping[A, Sketch], seconds: Mapping[B, Sketch], within: float) -> list[Likeness[A, B]]:
    """Return the pairs in which neither has a clearly nearer partner, the nearest first. So a tensor may be in several.

    A tensor whose elements are all the same says nothing, and is in no pair.
    """
    groups: dict[tuple[int, ...], tuple[list[A], list[B]]] = defaultdict(lambda: ([], []))
    for key in (key for key, each in firsts.items() if each.spread):
        groups[firsts[key].shape][0].append(key)
    for other in (other for other, each in seconds.items() if each.spread):
        groups[seconds[other].shape][1].append(other)
    found = [
        Likeness(distance, keys[row], others[column])
        for keys, others in groups.values()
        if keys and others
        for distance, row, column in _nearest([firsts[key] for key in keys], [seconds[key] for key in others], within)
    ]
    return sorted(found, key=lambda each: each.distance)


def _nearest(firsts: list[Sketch], seconds: list[Sketch], within: float) -> Iterator[tuple[float, int, int]]:
    one, other = (np.array([each.sample for each in group], np.float64) for group in (firsts, seconds))
    squares = np.square(one).sum(1)[:, None] + np.square(other).sum(1) - 2 * one @ other.T
    gaps, spreads = np.sqrt(squares.clip(0)), np.array([each.spread for each in firsts])[:, None]
    least = gaps.min(0, keepdims=True), gaps.min(1, keepdims=True)
    within = min(within, _NEAR_FOR_FEW) if one.shape[1] < _FEW_ELEMENTS else within
    is_pair = (gaps <= _NEARLY_AS_NEAR * np.minimum(*least) + _SAME * spreads) & (gaps <= within * spreads)
    for row, column in zip(*np.nonzero(is_pair), strict=True):
        distance = round(float(gaps[row, column] / spreads[row, 0]), 9)
        yield distance * (distance > _SAME), int(row), int(column)


@functools.lru_cache(maxsize=256)
def _places(size: int) -> np.ndarray:
    return np.arange(min(size, _SAMPLED)) * size // max(min(size, _SAMPLED), 1)
