"""The part of two outputs that is worth showing: where they differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..tensors.elements import gap_between, is_text, ordinary, widened


@dataclass(frozen=True)
class Window:
    """A range on each axis. It may reach beyond the smaller of two tensors."""

    ranges: tuple[range, ...]
    free: tuple[int, ...]
    """The axes, at most two, on which it spans more than one place."""

    @classmethod
    def on(cls, tensors: Sequence[np.ndarray], length: int) -> "Window":
        """Centre it on the worst element, or on the first that only one of the tensors has."""
        rank = max(each.ndim for each in tensors)
        shapes = np.array([_with_rank(each, rank).shape for each in tensors], int)
        least, most = shapes.min(axis=0).tolist(), shapes.max(axis=0).tolist()
        uneven = [axis for axis in range(rank) if least[axis] < most[axis]]
        centre = [least[axis] if axis in uneven[-2:] else 0 for axis in range(rank)]
        if not uneven and len(tensors) == 2 and (worst := worst_first(*tensors)).size:
            centre = list(map(int, np.unravel_index(worst[0], most)))
        long = [axis for axis in range(rank) if most[axis] > 1 and axis not in uneven]
        free = sorted((long + uneven)[-2:])
        ranges = [range(at, at + 1) for at in centre]
        for axis in free:
            start = max(min(centre[axis] - length // 2, most[axis] - length), 0)
            ranges[axis] = range(start, min(start + length, most[axis]))
        return cls(tuple(ranges), tuple(free))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.ranges[axis]) for axis in self.free)

    def of(self, tensor: np.ndarray) -> np.ndarray:
        """Return as much of the window as the tensor has, on the free axes."""
        slices = tuple(slice(each.start, each.stop) for each in self.ranges)
        part = np.asarray(_with_rank(tensor, len(slices))[slices])
        return part.reshape([part.shape[axis] for axis in self.free] if part.size else [0] * max(len(self.free), 1))

    def place_in(self, tensor: np.ndarray) -> str:
        """Return that part's index, in NumPy's notation."""
        first = len(self.ranges) - tensor.ndim
        parts = (
            f"{each.start}:{min(each.stop, size)}" if axis in self.free else str(each.start)
            for axis, (each, size) in enumerate(zip(self.ranges[first:], tensor.shape, strict=True), first)
        )
        return f"[{', '.join(parts) or '()'}]"


def worst_first(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the flat places where they differ, by their gap. A mask on both sides comes last, whatever its gap."""
    gap, is_masked = gap_between(first, second), (masks_in(first) & masks_in(second)).ravel()
    places = np.flatnonzero(gap)
    return places[np.lexsort((-gap[places], is_masked[places]))]


def masks_in(tensor: np.ndarray) -> np.ndarray:
    """Mark the finite mask constants, such as -10000."""
    if is_text(tensor):
        return np.zeros(tensor.shape, bool)
    flat = widened(tensor)
    is_mask = np.isfinite(flat)
    is_mask[ordinary(flat)] = False
    return is_mask.reshape(tensor.shape)


def _with_rank(tensor: np.ndarray, rank: int) -> np.ndarray:
    return tensor.reshape((1,) * (rank - tensor.ndim) + tensor.shape)
