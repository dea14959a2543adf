"""Reads the small arguments that steer an operator. Many were attributes in early opsets and are inputs now."""

from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ..devices import Tensor


def numbers(argument: Tensor) -> list[Any]:
    """An attribute or a tensor as a flat list on the host; empty if it was omitted."""
    if argument is None:
        return []
    if isinstance(argument, int | float):
        return [argument]
    return list(argument) if isinstance(argument, Sequence) else argument.get().reshape(-1).tolist()


def number(argument: Tensor, default: Any = None) -> Any:
    values = numbers(argument)
    if len(values) > 1:
        raise ValueError(f"expected one number, not {len(values)}")
    return values[0] if values else default


def axes_or_all(axes: Tensor, rank: int) -> tuple[int, ...]:
    return normalize_axis_tuple(numbers(axes) or range(rank), rank)


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one axis of a tensor of that rank."""
    shape = [1] * rank
    shape[axis] = values.size
    return values.reshape(shape)
