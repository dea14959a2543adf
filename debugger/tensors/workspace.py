"""Tensors that live in a folder's pack files."""

import contextlib
import hashlib
import itertools
import re
import threading
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import DebuggerError
from ..text import is_utf8
from . import packs


@dataclass(frozen=True, slots=True, weakref_slot=True)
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

    def is_known_to_equal(self, other: "Stored") -> bool:
        """Whether the references alone show that two values have the same bits."""
        if "sha256" not in self.reference:
            return self == other
        return all(self.reference[key] == other.reference.get(key) for key in ("sha256", "dtype", "shape"))

    def has_bits_of(self, other: "Stored") -> bool:
        if self.is_known_to_equal(other):
            return True
        has_digests = "sha256" in self.reference and "sha256" in other.reference
        return not has_digests and packs.same_bits(self.load(), other.load())

    @property
    def can_drop(self) -> bool:
        return self.reference.get("file", "").endswith(packs.OWN_FILE_SUFFIX) and not self.is_dropped

    @property
    def is_dropped(self) -> bool:
        return "dropped" in self.reference

    def drop(self) -> None:
        """Delete a large array. Its dtype and its shape stay known."""
        self.reference["dropped"] = True
        _delete(self.folder / self.reference["file"])


Values = Mapping[str, Stored]


def holds(values: Values, others: Values) -> bool:
    """Whether each of the others is among the values, with the same bits."""
    return all(name in values and values[name].has_bits_of(other) for name, other in others.items())


class Workspace:
    """The folder that the debugger and its workers exchange models and tensors in."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        if not is_utf8(self.folder):
            raise DebuggerError(f"The runtimes cannot open '{self.folder}', which is not UTF-8. Choose another folder.")
        self._numbers = itertools.count()
        self._writing = threading.Lock()
        self._keeps_files = False
        self._handles = weakref.WeakValueDictionary[int, Stored]()

    def new_path(self, suffix: str) -> Path:
        return self.folder / f"{next(self._numbers):05}{suffix}"

    def model_file(self, content: bytes, session: int | None = None) -> Path:
        """Return a file with this model. Equal models of one `session` share it, and a worker loads it only once."""
        path = self.folder / f"{hashlib.sha256(content).hexdigest()[:24]}.{session}.onnx"
        with self._writing:
            if not path.exists():
                path.write_bytes(content)
        return path

    def put(self, values: Mapping[str, Any]) -> dict[str, Stored]:
        return self.put_each(values.items())

    def put_each(self, values: Iterable[tuple[str, Any]]) -> dict[str, Stored]:
        """Store each value as it is made, so that only one is in memory."""
        with self.new_path(".pack").open("wb") as pack:
            return {name: self.adopt(packs.write(pack, packs.normalise(value))) for name, value in values}

    def adopt(self, reference: dict[str, Any]) -> Stored:
        """Return the handle on a value that was just written. A large array's file lives as long as its handle."""
        stored = Stored(self.folder, reference)
        self._handles[id(stored)] = stored
        if stored.can_drop:
            weakref.finalize(stored, self._release, reference["file"]).atexit = False
        return stored

    def tidy(self) -> None:
        """Delete the tensors that no handle refers to, and the models of regions. No run may be under way."""
        held = {file for stored in list(self._handles.values()) for file in packs.files_of(stored.reference)}
        for path in self.folder.iterdir():
            is_scratch = path.suffix in (".pack", packs.OWN_FILE_SUFFIX) or re.fullmatch(r"\w+\.\d+\.onnx", path.name)
            if is_scratch and path.name not in held:
                _delete(path)

    def keep_files(self) -> None:
        """From now on, files outlive their handles."""
        self._keeps_files = True

    def _release(self, file: str) -> None:
        if not self._keeps_files:
            _delete(self.folder / file)


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):  # It is gone with its folder, or Windows still has it mapped.
        path.unlink()
