"""CuPy's arrays and functions, played by NumPy. They refuse what CuPy would refuse, so a mistake shows with no GPU."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import dtypes
from . import installed_cupy
from .emulated_functions import as_in_cupy

# The function behind each of Python's operators. Python mirrors a comparison by itself.
_UNREFLECTED = {
    "neg": "negative",
    "abs": "absolute",
    "invert": "invert",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_REFLECTED = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "true_divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}


class EmulatedArray:
    """Stands for a `cupy.ndarray`: it mixes with no host array, and leaves the device only when asked to."""

    __array_ufunc__ = None

    def __init__(self, memory: np.ndarray) -> None:
        dtypes.supported(memory.dtype)
        self.memory = memory

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise TypeError("a device array does not turn into a host array by itself; call .get()")

    def get(self) -> np.ndarray:
        return self.memory.copy()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        installed_cupy.check_method(name)
        attribute = getattr(self.memory, name)
        if not callable(attribute):
            return _wrap(attribute)
        function = as_in_cupy(name, getattr(np.ndarray, name))

        def method(*arguments: Any, **named: Any) -> Any:
            installed_cupy.check_method(name, named)
            return _call(function, (self, *arguments), named)

        return method

    def __getitem__(self, index: Any) -> "EmulatedArray":
        return _wrap(self.memory[_unwrap(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.memory[_unwrap(index)] = _operand(value)

    def __iter__(self) -> Iterator["EmulatedArray"]:
        return map(_wrap, self.memory)

    def __bool__(self) -> bool:
        return bool(self.memory)


def _forward_operators() -> None:
    def forward(name: str, order: int) -> Callable[..., Any]:
        return lambda *operands: emulated_function(name)(*operands[::order])

    for operator, name in (_UNREFLECTED | _REFLECTED).items():
        setattr(EmulatedArray, f"__{operator}__", forward(name, 1))
    for operator, name in _REFLECTED.items():
        setattr(EmulatedArray, f"__r{operator}__", forward(name, -1))


_forward_operators()


@functools.cache
def emulated_function(name: str) -> Callable[..., Any]:
    """CuPy's function of that name. Raises AttributeError if CuPy has none, or if it is not emulated."""
    installed_cupy.require_function(name)
    original = getattr(np, name)
    function = as_in_cupy(name, original)

    def checked(*arguments: Any, **named: Any) -> Any:
        installed_cupy.check_call(name, arguments, named)
        if name == "asarray":  # the one function that takes a host array
            return _wrap(function(*arguments, **named))
        if isinstance(original, np.ufunc):
            return _wrap(function(*map(_operand, arguments), **named))
        return _call(function, arguments, named)

    return checked


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
    return _wrap(function(*_unwrap(arguments), **{key: _unwrap(value) for key, value in named.items()}))


def _operand(value: Any) -> Any:
    if isinstance(value, list | tuple):
        raise TypeError(f"CuPy does not compute with a {type(value).__name__}; send it to the device with asarray")
    return _unwrap(value)


def _unwrap(value: Any) -> Any:
    if isinstance(value, EmulatedArray):
        return value.memory
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was mixed with device arrays; send it to the device with asarray")
    return type(value)(map(_unwrap, value)) if isinstance(value, list | tuple) else value


def _wrap(value: Any) -> Any:
    # Where NumPy gives a scalar, CuPy gives an array of rank 0.
    if isinstance(value, np.ndarray | np.generic):
        return EmulatedArray(np.asarray(value))
    return type(value)(map(_wrap, value)) if isinstance(value, list | tuple) else value
