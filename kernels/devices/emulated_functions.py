"""CuPy's functions on host memory: NumPy's values, with CuPy's types and its flushing of subnormals."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .installed_cupy import loop_types
from .subnormals import converted, flushed

# Every bit set: NaN as a float, so an element that no thread wrote spreads to whatever reads it.
_POISON = 0xFF

# CuPy does not expose the types of these. By its source they are NumPy's, so read that before adding a name.
_MOVES = {
    *("arange", "ones", "ones_like", "zeros", "full", "full_like", "item", "tolist"),
    *("ascontiguousarray", "broadcast_to", "concatenate", "copy", "flip", "moveaxis", "ravel", "reshape", "squeeze"),
    *("stack", "swapaxes", "take", "take_along_axis", "tile", "transpose", "view"),
}
_REDUCTIONS = {"any", "argmax", "argmin", "cumprod", "cumsum", "max", "min", "nonzero", "prod", "sum"}
# Served by cuBLAS and Thrust, which come compiled and keep subnormals. Most of their paths lack bfloat16.
_LIBRARY_CALLS = {"argsort", "einsum", "matmul"}
# Elementwise functions that pick bits and compute nothing.
_SELECTIONS = {"copysign", "where"}


def as_in_cupy(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes NumPy's function or method of that name behave as CuPy's. Raises AttributeError if that is not known."""
    if name in _OWN:
        return _OWN[name]
    if name in _MOVES:
        return function
    if name in _REDUCTIONS:
        return lambda x, *arguments, **named: flushed(function(flushed(x), *arguments, **named))
    if name in _LIBRARY_CALLS:
        return functools.partial(_without_bfloat16, name, function)
    if name in _SELECTIONS or isinstance(function, np.ufunc):
        return functools.partial(_elementwise, name, function)
    raise AttributeError(f"{name} is not emulated; compare CuPy's with NumPy's, and enter it in {__name__}")


def _elementwise(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    flush = (lambda value: value) if name in _SELECTIONS else flushed
    loop = loop_types(name, operands)
    if loop is None:
        return flush(function(*map(flush, operands)))
    operand_types, result_type = loop
    typed = [
        converted(value, dtype) if isinstance(value, np.ndarray) else np.array(value, dtype)
        for value, dtype in zip(operands, operand_types, strict=True)
    ]
    return flush(function(*map(flush, typed)).astype(result_type, copy=False))


def _without_bfloat16(name: str, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    if any(isinstance(value, np.ndarray) and value.dtype.name == "bfloat16" for value in arguments):
        raise TypeError(f"cupy.{name} cannot be relied on for bfloat16; convert to float32")
    return function(*arguments, **named)


def _transferred(host: Any, dtype: Any = None) -> np.ndarray:
    memory = np.array(host, dtype)
    # CuPy fills an array of rank 0 instead of copying to it, and fills with any zero by clearing the bytes.
    return np.zeros_like(memory) if memory.ndim == 0 and memory == 0 else memory


def _poisoned(shape: Any, dtype: Any = float) -> np.ndarray:
    memory = np.empty(shape, dtype)
    memory.reshape(-1).view(np.uint8).fill(_POISON)
    return memory


_OWN: dict[str, Callable[..., Any]] = {
    "asarray": _transferred,
    "astype": lambda x, dtype, *, copy=True: converted(x, dtype, copy=copy),
    "empty": _poisoned,
    "empty_like": lambda prototype, dtype=None: _poisoned(prototype.shape, prototype.dtype if dtype is None else dtype),
}
