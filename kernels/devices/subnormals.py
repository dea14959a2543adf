"""CuPy compiles with -ftz=true, so its kernels read and write a subnormal float32 as zero. This does the same."""

from typing import Any

import ml_dtypes
import numpy as np

# bfloat16 is computed as a float32, whose subnormals it shares. Those of float16 are normal numbers there.
_FLUSHED = (np.dtype(np.float32), np.dtype(ml_dtypes.bfloat16))
_EXPONENT_BITS = 8


def flushed(value: Any) -> Any:
    """An array with a zero of the same sign for each subnormal. Anything else is returned as it is."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype not in _FLUSHED or not value.size:
        return value
    # On the bits, which is quicker than comparing floats: the shift drops the sign, and zero wraps round to the top.
    sizes = np.atleast_1d(value).view(f"u{value.itemsize}") << 1
    sizes -= 1
    smallest_normal = (1 << (8 * value.itemsize - _EXPONENT_BITS)) - 1
    if sizes.min() >= smallest_normal:
        return value
    return np.where(sizes.reshape(value.shape) < smallest_normal, np.copysign(np.zeros_like(value), value), value)


def converted(value: np.ndarray, dtype: Any, *, copy: bool = False) -> np.ndarray:
    """`value` as that type. Only between float32 and bfloat16 does a subnormal survive."""
    if value.dtype in _FLUSHED and np.dtype(dtype) in _FLUSHED:
        return value.astype(dtype, copy=copy)
    return flushed(flushed(value).astype(dtype, copy=copy))
