"""Two tensors and their difference, element by element."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...tensors.elements import gap_between, is_text

Index = tuple[int, ...]

_CHUNK = 1 << 20


def chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the elements in order, few enough at a time that temporaries stay small."""
    flat = array.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        yield flat[start : start + _CHUNK]


def as_floats(array: np.ndarray) -> np.ndarray:
    """Return the values as float64; for complex numbers, their magnitudes."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64)


def _errors(left: np.ndarray, right: np.ndarray, relative: bool) -> np.ndarray:
    gap = gap_between(left, right).astype(np.float64)
    if relative and not (is_text(left) or is_text(right)):
        size = np.maximum(np.abs(as_floats(left)), np.abs(as_floats(right)))
        np.divide(gap, size, out=gap, where=(gap > 0) & np.isfinite(gap))
    return gap


@dataclass(frozen=True)
class Pair:
    """Two tensors of one rank, at least 1. Their shapes may differ."""

    left: np.ndarray
    right: np.ndarray
    error: np.ndarray
    """Over the indices that both have: 0 where they are alike, and infinite where a NaN or an infinity has no twin."""

    @classmethod
    def of(cls, left: np.ndarray, right: np.ndarray, *, relative: bool = False) -> "Pair":
        """Pair two tensors, flattened if their ranks differ. A relative error is a share of the larger value."""
        if left.ndim != right.ndim or left.ndim == 0:
            left, right = left.reshape(-1), right.reshape(-1)
        overlap = tuple(slice(min(sizes)) for sizes in zip(left.shape, right.shape, strict=True))
        narrow = left.dtype == right.dtype and left.itemsize <= 4
        error = np.empty(left[overlap].shape, np.float32 if narrow else np.float64)
        largest = np.finfo(error.dtype).max
        with np.errstate(all="ignore"):
            for out, *parts in zip(chunks(error), chunks(left[overlap]), chunks(right[overlap]), strict=True):
                gap = _errors(parts[0], parts[1], relative)
                out[:] = np.minimum(gap, largest, out=gap, where=np.isfinite(gap))
        return cls(left, right, error)

    @property
    def shape(self) -> Index:
        """The smallest shape that holds both."""
        return tuple(map(max, self.left.shape, self.right.shape))

    @property
    def unequal_axes(self) -> list[int]:
        """The axes on which one tensor is longer. One that is empty has nothing to hold against the other."""
        sizes = enumerate(zip(self.left.shape, self.right.shape, strict=True))
        return [axis for axis, (left, right) in sizes if left != right and self.error.size]

    @property
    def is_alike(self) -> bool:
        return self.left.shape == self.right.shape and self.worst is None

    @functools.cached_property
    def worst(self) -> Index | None:
        """The index of the largest error, or None if the tensors are alike wherever both have a value."""
        if not self.error.size:
            return None
        index = tuple(map(int, np.unravel_index(self.error.argmax(), self.error.shape)))
        return index if self.error[index] else None

    def worst_along(self, axis: int) -> np.ndarray:
        """Return the largest error at each index of one axis."""
        return self.error.max(axis=tuple(other for other in range(self.error.ndim) if other != axis), initial=0)

    def worst_within(self, axis: int, position: int) -> Index:
        """Return the index of the largest error among those at one position of an axis."""
        part = self.error.take([position], axis=axis)
        index = list(map(int, np.unravel_index(part.argmax(), part.shape)))
        index[axis] = position
        return tuple(index)
