"""Launches pool.cu."""

from enum import IntEnum

from .. import dtypes
from ..devices import Device, Kernel, Tensor
from .window import Window, output_shape, window_struct

MAX_POOL = Kernel("pool.cu", "max_pool", (("float32",), ("float64",), ("int8",), ("uint8",)))
SUM_POOL = Kernel("pool.cu", "sum_pool", (("float32",), ("float64",)))


class IndexOrder(IntEnum):
    """ONNX's `storage_order`, or none at all; `IndexOrder` of pool.cu."""

    ROW_MAJOR = 0
    COLUMN_MAJOR = 1
    NO_INDICES = 2


class Divisor(IntEnum):
    """What a window's sum is divided by; `Divisor` of pool.cu."""

    ONE = 0
    INPUT_CELLS = 1
    INPUT_AND_PAD_CELLS = 2


def max_pool(xp: Device, x: Tensor, window: Window, order: IndexOrder) -> tuple[Tensor, Tensor]:
    """The maxima and their flat indices in `x`."""
    y = xp.empty(x.shape[:2] + output_shape(window), x.dtype)
    indices = xp.empty(0 if order is IndexOrder.NO_INDICES else y.shape, "int64")
    lowest = x.dtype.type(dtypes.limits(x.dtype)[0])
    xp.launch(
        MAX_POOL, (x.dtype.name,), y.size, xp.ascontiguousarray(x), y, indices, window_struct(window), lowest, order
    )
    return y, indices


def sum_pool(xp: Device, x: Tensor, window: Window, divisor: Divisor) -> Tensor:
    y = xp.empty(x.shape[:2] + output_shape(window), x.dtype)
    xp.launch(SUM_POOL, (x.dtype.name,), y.size, xp.ascontiguousarray(x), y, window_struct(window), divisor)
    return y
