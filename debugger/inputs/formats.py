"""Read one file of tensors, in each format that people keep them in."""

import contextlib
import json
import re
import zipfile
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import onnx
from onnx import numpy_helper

from ..errors import DebuggerError
from ..graph.shapes import TensorType
from .images import IMAGE_SUFFIXES, read_image
from .stacks import loaded, open_array

SUFFIXES = (".npy", ".pb", ".npz", ".json", *IMAGE_SUFFIXES)
FORMATS = ".npz, .npy, .json, .pb, a PNG or JPEG, or a folder or a zip of them"
_OTHER_ROLE = {"input": ("output", "expected"), "output": ("input",)}


@dataclass(frozen=True)
class Wanted:
    """The tensors that files may give. Unnamed ones fill `slots`, in order."""

    role: Literal["input", "output"]
    slots: Mapping[str, TensorType]
    others: Container[str] = ()
    """Further names that are welcome."""
    is_lazy: bool = False
    """Whether NumPy's arrays stay in their files, each as an `ArrayFile`."""

    def __contains__(self, name: str) -> bool:
        return name in self.slots or name in self.others

    def named_by(self, path: Path) -> str | None:
        """Return the tensor that a file is named after: `mask.npy`, or `input_1.pb` as in ONNX's test data."""
        # Keras calls its first input `input_1`, but test data counts from 0.
        is_test_data = self.position_of(path) >= 0 and path.with_name(f"{self.role}_0.pb").exists()
        if path.stem in self and not is_test_data:
            return path.stem
        return dict(enumerate(self.slots)).get(self.position_of(path))

    def position_of(self, path: Path) -> int:
        match = re.fullmatch(rf"{self.role}_(\d+)", path.stem)
        return int(match[1]) if match else -1

    def is_own_role(self, path: Path) -> bool:
        return self.role in path.stem.lower()

    def is_other_role(self, path: Path) -> bool:
        return not self.is_own_role(path) and any(word in path.stem.lower() for word in _OTHER_ROLE[self.role])

    def names_of(self, members: list[str]) -> list[str]:
        """Return what the arrays of a .npz stand for: `numpy.savez(path, x, y)` names them by position."""
        is_positional = members == [f"arr_{index}" for index in range(len(self.slots))] and "arr_0" not in self
        return list(self.slots) if is_positional else members


@dataclass(frozen=True)
class Given:
    """One tensor, and where it came from."""

    value: Any
    file: Path
    origin: str

    @property
    def is_changed(self) -> bool:
        """Whether there is more to say of it than its file's name."""
        return self.origin != self.file.name


def read_file(path: Path, wanted: Wanted, fallback: str | None = None) -> dict[str, Given]:
    """Return a file's tensors by name. One that neither the file nor its name places is called `fallback`."""
    suffix, name, origin = path.suffix.lower(), wanted.named_by(path) or fallback, path.name
    if suffix not in SUFFIXES:
        raise DebuggerError(f"'{path}' is of no known format. Give {FORMATS}.")
    with reading(path):
        if suffix in IMAGE_SUFFIXES:
            slots = {name: wanted.slots[name]} if name and name in wanted.slots else wanted.slots
            tensors, origin = read_image(path, slots)
        elif suffix == ".pb":
            tensors, origin = _read_pb(path, wanted, name)
        else:
            content = _read_json(path) if suffix == ".json" else _read_numpy(path, wanted)
            tensors = content if isinstance(content, dict) else {name or _unplaced(path, wanted): content}
    return {name: Given(value, path, origin) for name, value in tensors.items()}


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DebuggerError:
        raise
    except Exception as error:  # NumPy, zipfile, json, protobuf and Pillow each raise their own kinds.
        if "pickle" in str(error) or "magic string" in str(error):
            raise DebuggerError(
                f"'{path}' is pickled or is no NumPy file, and a pickle could run code. "
                "Save plain arrays with `numpy.savez(path, name=array)`."
            ) from error
        raise DebuggerError(f"Cannot read '{path}': {error}. Save it again as {FORMATS}.") from error


def _read_numpy(path: Path, wanted: Wanted) -> Any:
    def read(member: str | None) -> Any:
        return open_array(path, member) if wanted.is_lazy else loaded(open_array(path, member))

    if not zipfile.is_zipfile(path):
        return read(None)
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    names = wanted.names_of([member.removesuffix(".npy") for member in members])
    return dict(zip(names, map(read, members), strict=True))


def _read_json(path: Path) -> Any:
    document = json.loads(path.read_bytes())  # Given bytes, json reads UTF-16 and byte-order marks too.
    is_one_record = isinstance(document, list) and len(document) == 1 and isinstance(document[0], dict)
    return document[0] if is_one_record else document


def _read_pb(path: Path, wanted: Wanted, name: str | None) -> tuple[dict[str, Any], str]:
    if name and name in wanted.slots and wanted.slots[name].dtype is None:
        return {name: numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))}, path.name
    tensor = onnx.load_tensor(path)
    name = tensor.name if tensor.name in wanted else name or tensor.name or _unplaced(path, wanted)
    renamed = f", where it is called '{tensor.name}'" * (tensor.name not in ("", name))
    return {name: numpy_helper.to_array(tensor, str(path.parent))}, path.name + renamed


def _unplaced(path: Path, wanted: Wanted) -> str:
    raise DebuggerError(
        f"'{path}' holds one unnamed array, but the model has {len(wanted.slots)}: {', '.join(wanted.slots)}. "
        "Name the file after one of them, or save them by name with `numpy.savez(path, name=array)`."
    )
