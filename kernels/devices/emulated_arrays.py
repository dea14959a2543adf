"""CuPy's arrays and functions, played by NumPy. They refuse what CuPy would refuse, so a mistake shows with no GPU."""

import ast
import functools
import inspect
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from .. import dtypes

# Every bit set: NaN as a float, so an element that no thread wrote spreads to whatever reads it.
_POISON = 0xFF
_UFUNC_KEYWORDS = {"out", "dtype", "casting"}
_HOST_RESULTS = {"item", "tolist"}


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
        keywords = _method_keywords(name)
        attribute = getattr(self.memory, name)
        if not callable(attribute):
            return _wrap(attribute)

        def method(*arguments: Any, **named: Any) -> Any:
            if keywords is not None:
                _check_keywords(f"ndarray.{name}", named, keywords)
            return attribute(*arguments, **named) if name in _HOST_RESULTS else _call(attribute, arguments, named)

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
    def forward(function: Callable[..., Any], order: int) -> Callable[..., Any]:
        return lambda *operands: _wrap(function(*map(_operand, operands[::order])))

    for name in ("neg", "abs", "invert", "eq", "ne", "lt", "le", "gt", "ge"):
        setattr(EmulatedArray, f"__{name}__", forward(getattr(operator, name), 1))
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"):
        function = getattr(operator, f"__{name}__")
        setattr(EmulatedArray, f"__{name}__", forward(function, 1))
        setattr(EmulatedArray, f"__r{name}__", forward(function, -1))


_forward_operators()


@functools.cache
def emulated_function(name: str) -> Callable[..., Any]:
    """NumPy's function of that name, held to the signature of CuPy's. Raises AttributeError if CuPy has none."""
    cupy = _installed_cupy()
    original = getattr(cupy, name) if cupy else None
    signature = inspect.signature(original) if inspect.isfunction(original) else None
    function = {"empty": _poisoned, "empty_like": _poisoned_like}.get(name) or getattr(np, name)

    def checked(*arguments: Any, **named: Any) -> Any:
        if signature:
            signature.bind(*arguments, **named)
        if name == "asarray" and not isinstance(arguments[0], EmulatedArray):
            return EmulatedArray(np.array(*arguments, **named))  # a transfer: the device gets its own copy
        if isinstance(function, np.ufunc):
            _check_keywords(name, named, _UFUNC_KEYWORDS)
            return _wrap(function(*map(_operand, arguments), **{key: _unwrap(value) for key, value in named.items()}))
        return _call(function, arguments, named)

    return checked


@functools.cache
def _installed_cupy() -> ModuleType | None:
    """None where CuPy has no wheel, as on macOS; names and keywords then go unchecked."""
    try:
        import cupy
    except ImportError:
        return None
    return cupy


@functools.cache
def _method_keywords(name: str) -> set[str] | None:
    """Read from the docstring's first line, the only signature that a compiled method has."""
    cupy = _installed_cupy()
    if cupy is None:
        return None
    declared = re.match(rf"[\w.]*\b{name}(\(self.*\))", getattr(cupy.ndarray, name).__doc__ or "")
    if declared is None:
        return set()
    # Drops Cython's types, as in `bool keepdims=False`.
    header = ast.parse(f"def method{re.sub(r'(?<=, )[A-Za-z_.]+ (?=[a-z])', '', declared[1])}: ...")
    return {node.arg for node in ast.walk(header) if isinstance(node, ast.arg)}


def _check_keywords(function: str, given: Iterable[str], known: set[str]) -> None:
    if unknown := set(given) - known:
        raise TypeError(f"cupy.{function} has no keyword {', '.join(sorted(unknown))}")


def _poisoned(shape: Any, dtype: Any = float) -> np.ndarray:
    memory = np.empty(shape, dtype)
    memory.reshape(-1).view(np.uint8).fill(_POISON)
    return memory


def _poisoned_like(prototype: np.ndarray, dtype: Any = None) -> np.ndarray:
    return _poisoned(prototype.shape, prototype.dtype if dtype is None else dtype)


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
