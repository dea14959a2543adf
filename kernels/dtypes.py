"""The element types that live on a device."""

from typing import NewType

import ml_dtypes
import numpy as np
import onnx

# A value of `onnx.TensorProto.DataType`.
ElementType = NewType("ElementType", int)
UNSET = ElementType(onnx.TensorProto.UNDEFINED)

HALVES = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
_SUPPORTED = {
    *HALVES,
    *map(np.dtype, ["bool", "float32", "float64", "complex64", "complex128"]),
    *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)),
}


def supported(dtype: np.dtype) -> np.dtype:
    """Returns `dtype`, or raises NotImplementedError if CuPy has no such arrays."""
    if dtype not in _SUPPORTED:
        raise NotImplementedError(f"tensors of type {'string' if dtype.kind in 'OSU' else dtype} are not supported")
    return dtype


def from_onnx(element_type: int) -> np.dtype:
    return supported(np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type)))


def is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu"


def limits(dtype: np.dtype) -> tuple[float, float]:
    """The lowest and the highest finite value."""
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)
