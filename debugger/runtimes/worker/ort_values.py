"""Exchange with ONNX Runtime the dtypes that its plain `run` refuses, or returns under another name."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ...tensors import packs
from .adapter import exchanging

# ONNX Runtime's name: the TensorProto number and the ml_dtypes name.
_TYPES = {
    "tensor(bfloat16)": (16, "bfloat16"),
    "tensor(float8e4m3fn)": (17, "float8_e4m3fn"),
    "tensor(float8e4m3fnuz)": (18, "float8_e4m3fnuz"),
    "tensor(float8e5m2)": (19, "float8_e5m2"),
    "tensor(float8e5m2fnuz)": (20, "float8_e5m2fnuz"),
    "tensor(uint4)": (21, "uint4"),
    "tensor(int4)": (22, "int4"),
}
_NUMBERS = {name: number for number, name in _TYPES.values()}


def are_needed(session: Any) -> bool:
    return any(port.type in _TYPES for port in (*session.get_inputs(), *session.get_outputs()))


def run(ort: Any, session: Any, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
    if any(not isinstance(value, np.ndarray) or value.dtype == object for value in feeds.values()):
        raise NotImplementedError("strings and sequences cannot be fed beside bfloat16, 8-bit floats or 4-bit integers")
    with exchanging():
        values, run_with_values = (
            {name: _to_ort(ort, value) for name, value in feeds.items()},
            session.run_with_ort_values,
        )
    results = run_with_values(outputs, values)
    with exchanging():
        return [_from_ort(value) for value in results]


def _to_ort(ort: Any, array: np.ndarray) -> Any:
    if array.dtype.name not in _NUMBERS:
        return ort.OrtValue.ortvalue_from_numpy(array)
    data = packs.raw_bytes(array)
    if array.dtype.name.endswith("int4"):
        nibbles = np.append(data & 15, np.zeros(data.size % 2, np.uint8))
        data = nibbles[::2] | nibbles[1::2] << 4
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(array.shape), _NUMBERS[array.dtype.name])
    ctypes.memmove(value.data_ptr(), data.ctypes.data, data.size)
    return value


def _from_ort(value: Any) -> np.ndarray:
    if value.data_type() not in _TYPES:
        return np.array(value.numpy())
    name = _TYPES[value.data_type()][1]
    data = np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), np.uint8)
    if name.endswith("int4"):
        data = np.stack([data & 15, data >> 4], axis=1).ravel()[: int(np.prod(value.shape()))]
    return data.view(packs.dtype_named(name)).reshape(value.shape())
