"""What the installed CuPy tells with no GPU: its names, its keywords, and the types in which it computes."""

import ast
import functools
import inspect
import re
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

# Earlier releases have no bfloat16, and promote scalars by other rules.
OLDEST_RELEASE = 14


def is_recent(cupy: ModuleType) -> bool:
    return int(cupy.__version__.split(".")[0]) >= OLDEST_RELEASE


@functools.cache
def _cupy() -> ModuleType | None:
    """None where there is no recent CuPy, as on macOS. NumPy's rules then stand."""
    try:
        import cupy
    except ImportError:
        return None
    return cupy if is_recent(cupy) else None


def require_function(name: str) -> None:
    """Raises AttributeError if CuPy has no such function."""
    if cupy := _cupy():
        getattr(cupy, name)


def check_call(name: str, arguments: Sequence[Any], named: dict[str, Any]) -> None:
    """Raises TypeError for arguments that CuPy's function does not take."""
    if signature := _signature(name):
        signature.bind(*arguments, **named)


@functools.cache
def _signature(name: str) -> inspect.Signature | None:
    function = getattr(_cupy(), name, None)
    return inspect.signature(function) if inspect.isfunction(function) else None


def check_method(name: str, keywords: Iterable[str] = ()) -> None:
    """Raises AttributeError if CuPy's arrays lack the attribute, and TypeError for a keyword that it does not take."""
    known = _method_keywords(name)
    if known is not None and (unknown := set(keywords) - known):
        raise TypeError(f"cupy.ndarray.{name} has no keyword {', '.join(sorted(unknown))}")


@functools.cache
def _method_keywords(name: str) -> set[str] | None:
    """Read from the docstring's first line, the only signature that a compiled method has."""
    cupy = _cupy()
    if cupy is None:
        return None
    declared = re.match(rf"[\w.]*\b{name}(\(self.*\))", getattr(cupy.ndarray, name).__doc__ or "")
    if declared is None:
        return set()
    # Drops Cython's types, as in `bool keepdims=False`.
    header = ast.parse(f"def method{re.sub(r'(?<=, )[A-Za-z_.]+ (?=[a-z])', '', declared[1])}: ...")
    return {node.arg for node in ast.walk(header) if isinstance(node, ast.arg)}


def loop_types(name: str, operands: Sequence[Any]) -> tuple[tuple[np.dtype, ...], np.dtype] | None:
    """The types to which an elementwise function converts its operands, and the type of its result.

    CuPy's own dispatcher answers, so it raises what a real call would.
    """
    cupy = _cupy()
    if cupy is None:
        return None
    ufunc = cupy._sorting.search._where_ufunc if name == "where" else getattr(cupy, name)
    # The dispatcher treats a NumPy scalar as it does an array of that type.
    scalars = [cupy._core._scalar.CScalar(x.dtype.type(0) if isinstance(x, np.ndarray) else x) for x in operands]
    loop = ufunc._ops.guess_routine(ufunc.name, ufunc._routine_cache, scalars, None, None)
    (result,) = loop.out_types
    return loop.in_types, result
