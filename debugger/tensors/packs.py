"""Tensors in files. A pack holds raw bytes; a small JSON reference says where one value lies in it.

`.npy` cannot do this job: it loses bfloat16 and the 8-bit floats, and pickles strings.
Workers import this module too, so it runs on Python 3.7 and needs only NumPy.
"""

from __future__ import annotations

import functools
import hashlib
import json
import mmap
import uuid
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

ALIGNMENT = 64
OWN_FILE_FROM_BYTES = 1 << 17
OWN_FILE_SUFFIX = ".tensor"
_MAPPED_FROM_BYTES = 1 << 20  # Each map holds a file descriptor, so small tensors are read.
_DIGESTED_UP_TO_BYTES = 1 << 14  # Opening two files costs more than hashing this much.
_COMPARED_AT_ONCE = 1 << 16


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
    one, other = raw_bytes(first).view(word), raw_bytes(second).view(word)
    parts = (slice(start, start + _COMPARED_AT_ONCE) for start in range(0, one.size, _COMPARED_AT_ONCE))
    return all((one[part] == other[part]).all() for part in parts)


def write(pack: BinaryIO, value: Any, *, alone: bool = False) -> dict[str, Any]:
    """Append a normalised value to an open pack, and return its reference. A large one gets a file to itself.

    With `alone`, everything goes in this pack, however large.
    """
    if value is None:
        return {}
    if isinstance(value, list):
        return {"items": [write(pack, item, alone=alone) for item in value]}
    if value.nbytes >= OWN_FILE_FROM_BYTES and not alone:
        with Path(f"{pack.name}.{uuid.uuid4().hex[:12]}{OWN_FILE_SUFFIX}").open("wb") as own:
            return write(own, value, alone=True)
    pack.write(bytes(-pack.tell() % ALIGNMENT))
    offset = pack.tell()
    data = json.dumps(value.ravel().tolist()).encode() if value.dtype == object else raw_bytes(value).data
    pack.write(data)
    digest = {"sha256": hashlib.sha256(data).hexdigest()[:32]} if len(data) <= _DIGESTED_UP_TO_BYTES else {}
    return {
        **digest,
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
    with path.open("rb") as pack:
        if length >= _MAPPED_FROM_BYTES:
            data: Any = memoryview(mmap.mmap(pack.fileno(), 0, access=mmap.ACCESS_READ))[offset : offset + length]
        else:
            pack.seek(offset)
            data = pack.read(length)
    if reference["dtype"] == "object":
        return np.array(json.loads(bytes(data)), dtype=object).reshape(reference["shape"])
    return np.frombuffer(data, dtype_named(reference["dtype"])).reshape(reference["shape"])


def files_of(reference: dict[str, Any]) -> set[str]:
    if "items" in reference:
        return functools.reduce(set.union, map(files_of, reference["items"]), set())
    return {reference["file"]} if reference else set()
