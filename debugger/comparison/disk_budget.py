"""Delete the large tensors that no later block reads, once they pass the disk budget."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ..tensors.elements import gap_between
from ..tensors.workspace import Stored, Values, Workspace
from .alignment import Alignment, Block

_PICTURE_SIDE = 64


class DiskBudget:
    """It changes no value: `Trace.fetch` computes a deleted tensor again."""

    def __init__(self, alignment: Alignment, workspace: Workspace, limit: int) -> None:
        self._alignment, self._workspace, self._limit = alignment, workspace, limit
        self._waiting: dict[str, list[Stored]] = {}
        self._kept: set[str] = set(alignment.outputs)
        self._used = 0
        self.pictures: dict[str, Stored] = {}
        """For each deleted tensor, its largest accumulated differences on a small grid."""

    def keep(self, names: Iterable[str]) -> None:
        self._kept.update(names)

    def settle(self, window: Sequence[Block], views: Sequence[Values]) -> None:
        """Keep or delete each tensor that no later window reads.

        `views` hold the copies of the window's outputs. The first two are the traces, if there are two sides.
        """
        for name in (name for block in window for name in block.outputs):
            self._waiting[name] = [values[name] for values in views if name in values]
        readers, last = self._alignment.consumers, window[-1].index
        for name in [name for name in self._waiting if all(each.index <= last for each in readers.get(name, ()))]:
            copies = self._waiting.pop(name)
            large = {id(stored): stored for stored in copies if stored.can_drop}.values()
            size = sum(stored.size_in_bytes for stored in large)
            if name in self._kept or self._used + size <= self._limit:
                self._used += size
            elif large:
                if len(copies) > 1 and copies[0].shape == copies[1].shape and copies[0].dtype == copies[1].dtype:
                    self.pictures |= self._workspace.put({name: _picture(copies[0].load(), copies[1].load())})
                for stored in large:
                    stored.drop()


def _picture(baseline: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Pool by maximum, so that one bad element survives. Columns are the last axis, and rows all the others."""
    columns = baseline.shape[-1]
    first, second = baseline.reshape(-1, columns), candidate.reshape(-1, columns)
    height = math.ceil(len(first) / _PICTURE_SIDE)
    starts = np.arange(0, columns, math.ceil(columns / _PICTURE_SIDE))
    bands = (gap_between(first[top : top + height], second[top : top + height]) for top in range(0, len(first), height))
    return np.array([np.maximum.reduceat(band.reshape(-1, columns).max(axis=0), starts) for band in bands], np.float32)
