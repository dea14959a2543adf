"""Facts about dtypes, including those that NumPy gets from ml_dtypes."""

import functools
from collections.abc import Iterable

import ml_dtypes
import numpy as np


@functools.cache
def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "c" or "float" in dtype.name


@functools.cache
def is_integer(dtype: np.dtype) -> bool:
    return "int" in dtype.name


def are_of_a_kind(first: np.dtype, second: np.dtype) -> bool:
    """Whether the two are the same, or differ only in width."""
    return first == second or any(kind(first) and kind(second) for kind in (is_float, is_integer))


@functools.cache
def epsilon(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


@functools.cache
def smallest_normal(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).tiny)


@functools.cache
def largest(dtype: np.dtype) -> float:
    return float(ml_dtypes.finfo(dtype).max)


@functools.cache
def dtype_name(dtype: np.dtype) -> str:
    return "string" if dtype.kind == "O" else dtype.name


def coarsest(dtypes: Iterable[np.dtype | None]) -> np.dtype | None:
    """Return the least precise of the floats among these dtypes."""
    return max((dtype for dtype in dtypes if dtype is not None and is_float(dtype)), key=epsilon, default=None)
