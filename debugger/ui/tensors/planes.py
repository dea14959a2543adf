"""A two-dimensional slice of a pair, pooled down to a size that a browser paints quickly."""

import math
from dataclasses import dataclass

import numpy as np

from .pairs import Index, Pair, as_floats

# A cell is then at least two pixels wide, so a single one can be seen.
MAX_CELLS = 128
_SHORT_AXIS = 5


@dataclass(frozen=True, kw_only=True)
class Slice:
    """Two free axes, and an index that fixes all the others. A vector has no row axis."""

    row_axis: int | None
    column_axis: int
    at: Index

    def key(self, rows: slice = slice(None), columns: slice = slice(None)) -> tuple[slice, ...]:
        free = {self.row_axis: rows, self.column_axis: columns}
        return tuple(free.get(axis, slice(position, position + 1)) for axis, position in enumerate(self.at))

    def holds(self, index: Index) -> bool:
        fixed = set(range(len(self.at))) - {self.row_axis, self.column_axis}
        return all(index[axis] == self.at[axis] for axis in fixed)

    def cell(self, index: Index) -> tuple[int, int]:
        return 0 if self.row_axis is None else index[self.row_axis], index[self.column_axis]

    def extent(self, shape: Index) -> tuple[int, int]:
        return 1 if self.row_axis is None else shape[self.row_axis], shape[self.column_axis]


@dataclass(frozen=True, kw_only=True)
class Plane:
    """Each cell stands for a block of elements, and holds the one with the largest error: all three show that one."""

    left: np.ma.MaskedArray
    """Masked where the tensor has no such element."""
    right: np.ma.MaskedArray
    error: np.ma.MaskedArray
    rows: np.ndarray
    """Where in the slice each cell's element lies."""
    columns: np.ndarray
    window: tuple[range, range]
    block: tuple[int, int]

    @property
    def lone(self) -> np.ndarray:
        """The cells that only one tensor has."""
        return np.ma.getmaskarray(self.left) ^ np.ma.getmaskarray(self.right)


def default_axes(shape: Index) -> tuple[int | None, int]:
    """Return the last two long axes: a short last one, as in an image's colours, makes a poor picture."""
    long = [axis for axis, size in enumerate(shape) if size > _SHORT_AXIS]
    if len(long) < 2:
        long = [axis for axis, size in enumerate(shape) if size > 1] or [len(shape) - 1]
    return long[-2] if len(long) > 1 else None, long[-1]


def first_slice(pair: Pair, worst: Index | None) -> Slice:
    """Return the slice to open on: it holds the worst element, and shows where the shapes differ."""
    rows, columns = default_axes(pair.shape)
    if pair.unequal_axes and {rows, columns}.isdisjoint(pair.unequal_axes):
        rows = pair.unequal_axes[-1]
    return Slice(row_axis=rows, column_axis=columns, at=worst or (0,) * len(pair.shape))


def pool(priority: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
    """Return the row and the column of the largest value in each block, and the size of a block."""
    height, width = (math.ceil(size / limit) for size in priority.shape)
    padded = np.pad(priority, [(0, -priority.shape[0] % height), (0, -priority.shape[1] % width)], constant_values=-1)
    rows, columns = padded.shape[0] // height, padded.shape[1] // width
    best = padded.reshape(rows, height, columns, width).swapaxes(1, 2).reshape(rows, columns, -1).argmax(axis=2)
    top, left = np.ogrid[: padded.shape[0] : height, : padded.shape[1] : width]
    return top + best // width, left + best % width, (height, width)


def _cut(tensor: np.ndarray, where: Slice, rows: range, columns: range) -> np.ma.MaskedArray:
    part = tensor[where.key(slice(rows.start, rows.stop), slice(columns.start, columns.stop))]
    values = np.ma.masked_array(np.zeros((len(rows), len(columns))), mask=True)
    if part.size:
        height, width = where.extent(part.shape)
        values[:height, :width] = as_floats(np.moveaxis(part, where.column_axis, -1)).reshape(height, width)
    return values


def plane_of(pair: Pair, where: Slice, window: tuple[range, range] | None = None, limit: int = MAX_CELLS) -> Plane:
    """Return a slice of a pair that is not empty, or the part of the slice in a window of rows and columns."""
    height, width = where.extent(pair.shape)
    window = window or (range(height), range(width))
    left, right, error = (_cut(tensor, where, *window) for tensor in (pair.left, pair.right, pair.error))
    priority = error.filled(0).copy()
    # A NaN that both sides share is no error, but it should not vanish in a block of ordinary values.
    odd = ~(np.isfinite(left.data) & np.isfinite(right.data))
    priority[(priority == 0) & odd] = np.finfo(np.float64).smallest_subnormal
    if pair.unequal_axes:  # Nor should a single row too many.
        priority[np.ma.getmaskarray(left) ^ np.ma.getmaskarray(right)] = np.inf
    rows, columns, block = pool(priority, limit)
    return Plane(
        left=left[rows, columns],
        right=right[rows, columns],
        error=error[rows, columns],
        rows=rows + window[0].start,
        columns=columns + window[1].start,
        window=window,
        block=block,
    )


def span(ends: tuple[float, float] | None, size: int) -> range:
    """Return the indices that an axis shows when it is zoomed to two ends: at least one, and all if there are none."""
    if ends is None:
        return range(size)
    start = min(max(math.floor(min(ends) + 0.5), 0), size - 1)
    return range(start, min(max(math.ceil(max(ends) + 0.5), start + 1), size))
