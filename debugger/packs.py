"""Tensors in files. A pack holds raw bytes; a small JSON reference says where one value lies in it.

`.npy` cannot do this job: it loses bfloat16 and the 8-bit floats, and pickles strings.
Workers import this module too, so it runs on Python 3.7 and needs only NumPy.
"""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

ALIGNMENT = 64
MAP_FROM_BYTES = 1 << 20


def dtype_named(name: str) -> np.dtype:
    try:
        return np.dtype(name)
    except TypeError:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))


def normalise(value: Any) -> Any:
    """Return an array, a list of such values (a sequence) or None (an empty optional)."""
    if value is None:
        return None
    if isinstance(value, dict):
        keys = sorted(value)
        return [normalise(np.array(keys)), normalise(np.array([value[key] for key in keys]))]
    if isinstance(value, (list, tuple)):
        return [normalise(item) for item in value]
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        texts = [item.decode("utf-8", "replace") if isinstance(item, bytes) else str(item) for item in array.flat]
        return np.array(texts, dtype=object).reshape(array.shape)
    return np.asarray(array, dtype=array.dtype.newbyteorder("=") if not array.dtype.isnative else None, order="C")


def raw_bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def same_bits(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_bits, first, second))
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return first is None and second is None
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.dtype == object:
        return bool(np.array_equal(first, second))
    word = np.uint64 if first.nbytes % 8 == 0 else np.uint8
    return bool(np.array_equal(raw_bytes(first).view(word), raw_bytes(second).view(word)))


def write(pack: BinaryIO, value: Any) -> dict[str, Any]:
    """Append a normalised value to an open pack, and return its reference."""
    if value is None:
        return {}
    if isinstance(value, list):
        return {"items": [write(pack, item) for item in value]}
    pack.write(bytes(-pack.tell() % ALIGNMENT))
    offset = pack.tell()
    pack.write(json.dumps(value.ravel().tolist()).encode() if value.dtype == object else raw_bytes(value).data)
    return {
        "file": Path(pack.name).name,
        "offset": offset,
        "length": pack.tell() - offset,
        "dtype": value.dtype.name,
        "shape": list(value.shape),
    }


def read(folder: Path, reference: dict[str, Any]) -> Any:
    """Return the value behind a reference. Arrays are read-only, and large ones are mapped, not copied."""
    if "items" in reference:
        return [read(folder, item) for item in reference["items"]]
    if not reference:
        return None
    path, offset, length = folder / Path(reference["file"]).name, reference["offset"], reference["length"]
    if length >= MAP_FROM_BYTES:
        data: Any = np.asarray(np.memmap(path, mode="r", offset=offset, shape=(length,)))
    else:
        with path.open("rb") as pack:
            pack.seek(offset)
            data = pack.read(length)
    if reference["dtype"] == "object":
        return np.array(json.loads(bytes(data)), dtype=object).reshape(reference["shape"])
    return np.frombuffer(data, dtype_named(reference["dtype"])).reshape(reference["shape"])


def files_of(reference: dict[str, Any]) -> set[str]:
    if "items" in reference:
        return functools.reduce(set.union, map(files_of, reference["items"]), set())
    return {reference["file"]} if reference else set()
