"""The kinds of values that an input may hold. Each can draw some, and say what is wrong with others."""

from __future__ import annotations  # Naming numpy.random would import it, which a run with given inputs never needs.

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from ..tensors.dtypes import is_float
from ..text import listed
from .call import Shape
from .readers import Flow, Layout

Drawn = tuple[np.ndarray, str]
"""Values, and how they were chosen."""


class Domain(ABC):
    @abstractmethod
    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        """Return ordinary values."""

    def draw_edges(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn | None:
        """Return values that are valid but rare, if there are such."""
        return None

    def objection(self, values: np.ndarray) -> str | None:
        """Return why the specification forbids these values, as words that can follow the operand's name."""
        return None

    def before(self, flow: Flow) -> Domain | None:
        """Return what an input must hold for the flow's values to lie in this domain, if that can be said."""
        return self if (flow.scale, flow.shift) == (1, 0) else None

    def narrowed(self, other: Any) -> Domain:
        """Return what also suits another reader, whose domain is of the same class."""
        return self


@dataclass(frozen=True)
class Numbers(Domain):
    low: float = -math.inf
    high: float = math.inf
    usual: tuple[float, float] | None = None
    """The part to draw from. Without one, floats are standard normal."""
    is_whole: bool = False
    skips_zero: bool = False
    edges: tuple[float, ...] = ()
    is_data: bool = False
    """Whether any value is valid, although one outside the limits gives NaN."""

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        if is_float(dtype) and not self.is_whole:
            if self.usual is None:
                return rng.standard_normal(shape), "standard normal"
            return rng.uniform(*self.usual, shape), f"uniform from {self.usual[0]:g} to {self.usual[1]:g}"
        if dtype.kind == "b":
            return rng.random(shape) < 0.5, "random booleans"
        least, most = limits_of(dtype)
        if self.usual is None and dtype.itemsize == 1:
            return rng.integers(int(least), int(most) + 1, shape), "the whole range"
        start, stop = np.clip(self.usual or (1, 4), max(least, -(2.0**62)), min(most, 2.0**62))
        low = math.ceil(start)
        high = max(low, math.floor(stop))
        return rng.integers(low, high + 1, shape), f"integers from {low} to {high}"

    def draw_edges(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn | None:
        least, most = limits_of(dtype)
        edges = [each for each in self.edges if max(self.low, least) <= each <= min(self.high, most)]
        return (rng.choice(edges, shape), f"among {listed([f'{each:g}' for each in edges])}") if edges else None

    def objection(self, values: np.ndarray) -> str | None:
        if self.skips_zero and (values == 0).any():
            return "holds 0"
        return None if self.is_data else _outside(values, self.low, self.high)

    def before(self, flow: Flow) -> Domain | None:
        low, high = sorted(map(flow.source_of, (self.low, self.high)))
        if self.is_data and math.isfinite(self.low) and low < -6 and high > 6:  # Ordinary data stays within them.
            return None
        start, stop = sorted(map(flow.source_of, self.usual or (0, 0)))
        edges = tuple(map(flow.source_of, self.edges))
        return replace(self, low=low, high=high, usual=self.usual and (start, stop), edges=edges)

    def narrowed(self, other: Numbers) -> Numbers:
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high:  # The readers take different parts of the input.
            return self
        parts = [each for each in (self.usual, other.usual) if each]
        common = [(max(start for start, _ in parts), min(stop for _, stop in parts))] if parts else []
        is_whole, is_data = self.is_whole or other.is_whole, self.is_data and other.is_data
        if common and common[0][0] >= common[0][1] and math.isfinite(high - low) and not is_whole:
            common = [(low + (high - low) / 10, high - (high - low) / 10)]  # As for Log(p) beside Log(1 - p).
        fitting = [each for start, stop in common + parts if (each := (max(start, low), min(stop, high)))[0] <= each[1]]
        edges = tuple(each for each in self.edges if each in other.edges)
        skips_zero = self.skips_zero or other.skips_zero
        return Numbers(low, high, fitting[0] if fitting else self.usual, is_whole, skips_zero, edges, is_data)


DATA = Numbers(is_data=True)


@dataclass(frozen=True)
class Indices(Domain):
    """Places in a table, or axes of a tensor."""

    lengths: Shape
    """The table's length; or several, if the last axis of the input holds coordinates."""
    are_distinct: bool = False
    count_from_end: bool = True
    """Whether negative ones are valid."""
    shift: int = 0
    """What the model adds to them."""
    along: int | None = None
    """The only axis along which they must be distinct, where each row has places of its own."""

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        most = min(limits_of(dtype)[1] + 1, 2**62)
        room = np.maximum(1, np.minimum(np.array(self.lengths) - max(self.shift, 0), most))
        room, start = room.astype(np.int64), max(-self.shift, 0)
        how = f"indices below {' x '.join(str(each + start) for each in room)}"
        if not self.are_distinct:
            return start + rng.integers(0, room if len(room) > 1 else room[0], shape), how
        if self.along is not None and shape:
            keys = rng.random((*np.delete(shape, self.along), max(room[0], shape[self.along])))
            rows = keys.argsort()[..., : shape[self.along]] % room[0]
            return start + np.moveaxis(rows, -1, self.along), f"distinct {how}"
        count, places = math.prod(shape) // len(room), math.prod(room.tolist())
        picks = np.resize(rng.choice(places, min(count, places), replace=False), count)
        return start + np.stack(np.unravel_index(picks, room), -1).reshape(shape), f"distinct {how}"

    def draw_edges(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn | None:
        lengths = np.array(self.lengths if self.lengths[1:] else self.lengths[0])
        if self.shift or lengths.max() > limits_of(dtype)[1]:
            return None
        ends = (lengths - 1) * rng.integers(0, 2, shape)
        values = self.draw(shape, dtype, rng)[0] if self.are_distinct else ends
        if self.count_from_end and limits_of(dtype)[0] < 0:
            return values - lengths * (rng.random(shape) < 0.6), "indices at both ends, some of them negative"
        return values, "the first and the last index"

    def objection(self, values: np.ndarray) -> str | None:
        rows = values.astype(np.int64).reshape(-1, len(self.lengths))
        for column, length in zip(rows.T, self.lengths, strict=True):
            if outside := _outside(column, -length if self.count_from_end else 0, length - 1):
                return outside
        if not (self.are_distinct and values.size):
            return None
        if self.along is None or not values.ndim:
            is_repeated = len(np.unique(rows % self.lengths, axis=0)) < len(rows)
        else:
            is_repeated = not np.diff(np.sort(values % self.lengths[0], self.along), axis=self.along).all()
        return "names one place twice" if is_repeated else None

    def before(self, flow: Flow) -> Domain | None:
        if flow.scale == 1:
            plain = self if flow.layout is Layout.SAME else replace(self, lengths=(min(self.lengths),), along=None)
            return replace(plain, shift=int(flow.shift))
        low, high = sorted(map(flow.source_of, (0, min(self.lengths) - 1)))
        return Numbers(low, high, (low, high))

    def narrowed(self, other: Indices) -> Indices:
        if (len(self.lengths), self.shift) != (len(other.lengths), other.shift):
            start = max(0, -self.shift, -other.shift)
            stop = min(min(each.lengths) - each.shift for each in (self, other))
            return Indices((max(stop - start, 1),), self.are_distinct or other.are_distinct, False, -start)
        lengths = tuple(map(min, self.lengths, other.lengths))
        from_end = self.count_from_end and other.count_from_end
        return Indices(lengths, self.are_distinct or other.are_distinct, from_end, self.shift, self.along)


@dataclass(frozen=True)
class Lengths(Domain):
    """How much of each padded row counts."""

    longest: int
    shift: int = 0
    pads_lone_row: bool = False

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        # Exporters often take the longest row for the padded length, so one row is full.
        lengths = rng.integers((self.longest + 1) // 2, max(self.longest, (self.longest + 3) // 2), shape)
        if lengths.size > (1 if self.pads_lone_row else 0):
            lengths.flat[0] = self.longest
        return lengths - self.shift, f"lengths of up to {self.longest}"

    def draw_edges(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn | None:
        lengths = np.full(shape, min(1, self.longest))
        if lengths.size > 1:
            lengths.flat[-1] = self.longest
        return lengths - self.shift, "lengths of 1"

    def objection(self, values: np.ndarray) -> str | None:
        return _outside(values, 0, self.longest)

    def before(self, flow: Flow) -> Domain | None:
        return replace(self, shift=int(flow.shift)) if flow.scale == 1 else None

    def narrowed(self, other: Lengths) -> Lengths:
        return min(self, other, key=lambda each: each.longest - each.shift)


@dataclass(frozen=True)
class Exactly(Domain):
    """Values that are known to fit, repeated to fill the input. Others may be valid too."""

    values: tuple[float, ...]
    meaning: str

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        return np.resize(self.values, shape), self.meaning

    def before(self, flow: Flow) -> Domain | None:
        if flow.layout is Layout.MIXED and len(set(self.values)) > 1:
            return Numbers(0, usual=(1, 4), is_whole=True)
        return replace(self, values=tuple(map(flow.source_of, self.values)))


@dataclass(frozen=True)
class Categories(Domain):
    known: tuple[Any, ...]
    admits_unknown: bool = True

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        values = np.resize(rng.permutation(np.array(self.known, object)), math.prod(shape))
        return rng.permutation(values).reshape(shape), f"among {listed([str(each) for each in self.known], 4)}"

    def draw_edges(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn | None:
        if not self.admits_unknown:
            return None
        unknown = ("", "Ünknown 名", self.known[0].upper()) if dtype.kind == "O" else (max(self.known) + 1,)
        return rng.choice(np.array([*unknown, self.known[0]], object), shape), "categories that the model does not know"

    def objection(self, values: np.ndarray) -> str | None:
        unknown = set() if self.admits_unknown else set(values.ravel().tolist()) - set(self.known)
        return f"holds {min(unknown)!r}, which is none of its categories" if unknown else None

    def narrowed(self, other: Categories) -> Categories:
        strict = [each for each in (self, other) if not each.admits_unknown]
        pooled = tuple(dict.fromkeys(self.known + other.known))
        return Categories(
            tuple(key for key in pooled if all(key in each.known for each in strict)) or pooled, not strict
        )


@dataclass(frozen=True)
class Mask(Domain):
    """Ones for the tokens that count. No row is all padding, since a Softmax over nothing is not defined."""

    is_inverted: bool = False
    pads_lone_row: bool = False

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        mask = np.ones(shape, bool)
        if mask.size and len(shape) > 1 and (shape[0] > 1 or self.pads_lone_row):
            mask[-1, ..., shape[-1] - shape[-1] // 4 :] = False
        return mask ^ self.is_inverted, f"a mask with {'no padding' if mask.all() else 'its last row partly padded'}"

    def draw_edges(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn | None:
        if len(shape) < 2:
            return None
        lengths = rng.integers(1, max(shape[-1], 1) + 1, (*shape[:-1], 1))
        return (np.arange(shape[-1]) < lengths) ^ self.is_inverted, "a mask with rows of any length"


@dataclass(frozen=True)
class Positions(Domain):
    start: int
    table_length: int | None = None

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        row = self.start + np.arange(shape[-1])
        return np.broadcast_to(
            row % self.table_length if self.table_length else row, shape
        ), f"positions from {self.start}"


@dataclass(frozen=True)
class Boxes(Domain):
    """Two corners in the last four columns, the lesser first. They are valid as a centre and a size too."""

    side: float = 8.0

    def draw(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn:
        corners = np.zeros(shape)
        corners[..., -4:] = rng.uniform(0, self.side / 2, (*shape[:-1], 4))
        corners[..., -2:] += self.side / 2
        return corners, f"boxes within {self.side:g} x {self.side:g}"

    def draw_edges(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Drawn | None:
        return np.round(self.draw(shape, dtype, rng)[0]), "boxes with whole coordinates"

    def before(self, flow: Flow) -> Domain | None:
        return self if flow.layout is Layout.SAME and not flow.shift and flow.scale == 1 else None


def limits_of(dtype: np.dtype) -> tuple[float, float]:
    if dtype.kind == "b":
        return 0, 1
    limits = ml_dtypes.finfo(dtype) if is_float(dtype) else ml_dtypes.iinfo(dtype)
    return (float(limits.min), float(limits.max)) if is_float(dtype) else (int(limits.min), int(limits.max))


def _outside(values: np.ndarray, low: float, high: float) -> str | None:
    numbers = values.astype(np.float64)
    outside = numbers[~((numbers >= low) & (numbers <= high))]
    if not outside.size or (low, high) == (-math.inf, math.inf):
        return None
    return f"holds {outside[0]:g}, " + (f"below {low:g}" if outside[0] < low else f"outside {low:g} to {high:g}")
