"""Tensors that live in a folder's pack files."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import packs


@dataclass(frozen=True)
class Stored:
    """A handle on one value: an array, a list of values (a sequence) or None (an empty optional)."""

    folder: Path
    reference: dict[str, Any]

    def load(self) -> Any:
        return packs.read(self.folder, self.reference)

    @property
    def shape(self) -> tuple[int, ...] | None:
        return tuple(self.reference["shape"]) if "shape" in self.reference else None

    @property
    def size_in_bytes(self) -> int:
        return int(self.reference.get("length", 0))

    @property
    def dtype(self) -> np.dtype | None:
        return packs.dtype_named(self.reference["dtype"]) if "dtype" in self.reference else None


Values = dict[str, Stored]


class Workspace:
    """The folder that the debugger and its workers exchange models and tensors in."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._numbers = itertools.count()

    def new_path(self, suffix: str) -> Path:
        return self.folder / f"{next(self._numbers):05}{suffix}"

    def put(self, values: Mapping[str, Any]) -> Values:
        with self.new_path(".pack").open("wb") as pack:
            return {name: Stored(self.folder, packs.write(pack, packs.normalise(v))) for name, v in values.items()}
