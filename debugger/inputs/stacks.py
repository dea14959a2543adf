"""Arrays that hold many samples along their first axis, and are read a sample at a time."""

import contextlib
import math
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import DebuggerError
from ..graph.shapes import TensorType

_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


@dataclass(frozen=True)
class ArrayFile:
    """An array in a .npy file, or in a `member` of a .npz. NumPy could only map the first, and maps count as memory."""

    path: Path
    member: str | None
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int

    def parts(self, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        """Yield its elements in order, as arrays of this shape."""
        with _opened(self.path, self.member) as file:
            file.seek(self.offset)
            while True:
                yield np.frombuffer(file.read(math.prod(shape) * self.dtype.itemsize), self.dtype).reshape(shape)


def open_array(path: Path, member: str | None = None) -> ArrayFile | np.ndarray:
    """Read only the header, unless the array cannot be read in parts."""
    with _opened(path, member) as file:
        if read_header := _HEADER_READERS.get(np.lib.format.read_magic(file)):
            shape, is_fortran, dtype = read_header(file)
            if not (is_fortran or dtype.hasobject) and math.prod(shape) * dtype.itemsize:
                return ArrayFile(path, member, shape, dtype, file.tell())
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def loaded(value: Any) -> Any:
    return next(value.parts(value.shape)) if isinstance(value, ArrayFile) else value


def stacked_inputs(values: Mapping[str, Any], slots: Mapping[str, TensorType]) -> tuple[int, list[str]]:
    """Return how many samples the values hold, and the names of the stacked ones. The others serve every sample."""
    counts = {name: _count(shape_of(value), slots[name]) for name, value in values.items() if name in slots}
    counts = {name: count for name, count in counts.items() if count > 1}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count} in '{name}'" for name, count in counts.items())
        raise DebuggerError(f"The inputs hold different numbers of samples: {listed}. Stack as many in each.")
    return max(counts.values(), default=1), list(counts)


def unstacked(name: str, value: Any, slot: TensorType, count: int) -> Iterator[np.ndarray]:
    """Return each sample's part. The parts were either joined along their first axis, or stacked along a new one."""
    shape = shape_of(value)
    if slot.shape is not None and len(shape) == len(slot.shape) + 1 and shape[0] == count:
        part = shape[1:]
    elif shape and shape[0] % count == 0 and (slot.shape or ())[:1] != shape[:1]:
        part = (shape[0] // count, *shape[1:])
    else:
        raise DebuggerError(
            f"The inputs hold {count:,} samples, but '{name}' has no part for each along its first axis. "
            "Stack it as they are stacked."
        )
    if isinstance(value, ArrayFile):
        return value.parts(part)
    stack = np.asarray(value).reshape(count, *part)
    return (stack[index, ...] for index in range(count))


def shape_of(value: Any) -> tuple[int, ...]:
    try:
        return tuple(value.shape if isinstance(value, ArrayFile) else np.shape(value))
    except ValueError:  # It is ragged, which is refused when it is fed.
        return ()


def _count(shape: tuple[int, ...], slot: TensorType) -> int:
    batch = slot.shape[0] if slot.shape else None
    if not (shape and batch and isinstance(batch, int)):
        return 1
    if slot.admits(shape[1:]):
        return shape[0]
    return shape[0] // batch if shape[0] % batch == 0 and slot.admits((batch, *shape[1:])) else 1


@contextlib.contextmanager
def _opened(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as stack:
        if member is None:
            yield stack.enter_context(path.open("rb"))
        else:
            yield stack.enter_context(stack.enter_context(zipfile.ZipFile(path)).open(member))
