"""Read tensors from the files that people keep them in."""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ..errors import DebuggerError
from ..graph.shapes import TensorType
from .images import IMAGE_SUFFIXES, read_image

_FORMATS = ".npz, .npy, .json, .pb, a folder of .pb or .npy files, or a PNG or JPEG"


def read_tensors(path: Path, slots: Mapping[str, TensorType], role: str) -> tuple[dict[str, Any], str]:
    """Return a file's tensors by name, and where they came from. Unnamed ones fill `slots` in order.

    `role` is "input" or "output": the prefix of the files to take from a folder of ONNX test data.
    """
    if not path.exists():
        raise DebuggerError(f"'{path}' does not exist. Give {_FORMATS}.")
    try:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return read_image(path, slots)
        named = _read_folder(path, slots, role) if path.is_dir() else _read_file(path, slots)
    except DebuggerError:
        raise
    except Exception as error:  # NumPy, zipfile, json, protobuf and Pillow each raise their own kinds.
        if "pickle" in str(error):
            raise DebuggerError(
                f"'{path}' is pickled or is no NumPy file, and a pickle could run code. "
                "Save plain arrays with `numpy.savez(path, name=array)`."
            ) from error
        raise DebuggerError(f"Cannot read '{path}': {error}. Save it again as {_FORMATS}.") from error
    if not named:
        raise DebuggerError(f"'{path}' holds no {role} tensor. Give {_FORMATS}.")
    return named, path.name


def _read_file(path: Path, slots: Mapping[str, TensorType]) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_json(path, slots)
    if suffix == ".pb":
        tensor = onnx.load_tensor(path)
        return {tensor.name or _only_slot(path, slots): numpy_helper.to_array(tensor, str(path.parent))}
    if suffix not in (".npy", ".npz"):
        raise DebuggerError(f"'{path}' is of no known format. Give {_FORMATS}.")
    if not zipfile.is_zipfile(path):
        return {_only_slot(path, slots): np.load(path, allow_pickle=False)}
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    # numpy.savez(path, x, y) names its arrays by position.
    if list(arrays) == [f"arr_{index}" for index in range(len(slots))] and arrays.keys().isdisjoint(slots):
        return dict(zip(slots, arrays.values(), strict=True))
    return arrays


def _read_json(path: Path, slots: Mapping[str, TensorType]) -> dict[str, Any]:
    document = json.loads(path.read_bytes())  # Given bytes, json reads UTF-16 and byte-order marks too.
    if isinstance(document, list) and len(document) == 1 and isinstance(document[0], dict):
        document = document[0]
    return document if isinstance(document, dict) else {_only_slot(path, slots): document}


def _read_folder(folder: Path, slots: Mapping[str, TensorType], role: str) -> dict[str, Any]:
    if (folder / "test_data_set_0").is_dir():
        folder = folder / "test_data_set_0"
    named: dict[str, Any] = {path.stem: np.load(path, allow_pickle=False) for path in sorted(folder.glob("*.npy"))}
    names = list(slots)
    for path in sorted(folder.glob("*.pb")):
        if not (match := re.fullmatch(rf"{role}_(\d+)", path.stem)):
            continue
        by_position = names[int(match[1])] if int(match[1]) < len(names) else path.stem
        if by_position in slots and slots[by_position].dtype is None:
            named[by_position] = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        else:
            tensor = onnx.load_tensor(path)
            named[tensor.name if tensor.name in slots else by_position] = numpy_helper.to_array(tensor, str(folder))
    return named


def _only_slot(path: Path, slots: Mapping[str, TensorType]) -> str:
    if path.stem in slots:
        return path.stem
    if len(slots) != 1:
        raise DebuggerError(
            f"'{path}' holds one unnamed array, but the model has {len(slots)}: {', '.join(slots)}. "
            "Save them by name with `numpy.savez(path, name=array)`."
        )
    return next(iter(slots))
