"""How a second model holds a tensor of the first: under another name, type, scale or layout."""

from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes
import numpy as np

from .dtypes import is_float
from .packs import dtype_named

Layout = Literal["plain", "channels last", "blocks of 8", "blocks of 16"]
"""The blocks are of channels, as in ONNX Runtime's NCHWc operators, which keep the plain shape."""
How = Literal["name", "structure", "value", "order"]

LAYOUTS: tuple[Layout, ...] = ("plain", "channels last", "blocks of 8", "blocks of 16")


@dataclass(frozen=True)
class Quantiser:
    """Integers that stand for floats, with one scale for the whole tensor."""

    scale: float
    zero: int
    dtype: str

    @classmethod
    def fitting(cls, value: np.ndarray) -> "Quantiser":
        """Return the one that DynamicQuantizeLinear chooses."""
        low, high = float(value.min(initial=0)), float(value.max(initial=0))
        if not 0 < high - low < np.inf:
            return cls(1.0, 0, "uint8")
        return cls((high - low) / 255, round(-low / (high - low) * 255), "uint8")

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest float that it holds."""
        integers = ml_dtypes.iinfo(dtype_named(self.dtype))
        low, high = sorted((each - self.zero) * self.scale for each in (integers.min, integers.max))
        return low, high

    def quantised(self, value: np.ndarray) -> np.ndarray:
        return (self._steps(value) + self.zero).astype(dtype_named(self.dtype))

    def dequantised(self, value: np.ndarray) -> np.ndarray:
        return (value.astype(np.float32) - self.zero) * np.float32(self.scale)

    def rounded(self, value: np.ndarray) -> np.ndarray:
        return np.asarray(self._steps(value) * np.float32(self.scale), value.dtype)

    def _steps(self, value: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.rint(np.clip(value.astype(np.float32), *self.limits) / np.float32(self.scale))


@dataclass(frozen=True, kw_only=True)
class Port:
    """The candidate's twin of one of the baseline's tensors. The engine sees it in the baseline's form."""

    name: str
    how: How = "structure"
    """What matched the two."""
    dtypes: tuple[str, str] | None = None
    """The baseline's and the candidate's, if they differ."""
    quantiser: Quantiser | None = None
    layout: Layout = "plain"

    @property
    def is_plain(self) -> bool:
        return self.dtypes is None and self.layout == "plain"

    @property
    def is_lossy(self) -> bool:
        """Whether the candidate cannot hold each of the baseline's floats."""
        if self.dtypes is None or not is_float(ours := dtype_named(self.dtypes[0])):
            return False
        return bool(self.quantiser) or dtype_named(self.dtypes[1]).itemsize <= ours.itemsize

    def inward(self, value: Any) -> Any:
        """Return a value of the baseline's as the candidate takes it."""
        if not isinstance(value, np.ndarray):
            return list(map(self.inward, value)) if isinstance(value, list) else value
        if self.layout != "plain" and viewed(value, self.layout) is not None:
            value = _laid_out(value, self.layout)
        if self.dtypes is None:
            return value
        return self.quantiser.quantised(value) if self.quantiser else _cast(value, self.dtypes[1])

    def outward(self, value: Any) -> Any:
        """Return a value of the candidate's as the baseline would hold it. One of another dtype stays as it is."""
        if not isinstance(value, np.ndarray):
            return list(map(self.outward, value)) if isinstance(value, list) else value
        if (view := viewed(value, self.layout)) is not None:
            value = view.reshape(plain_shape(value.shape, self.layout))
        if self.dtypes is None or value.dtype.name != self.dtypes[1]:
            return value
        return _cast(self.quantiser.dequantised(value) if self.quantiser else value, self.dtypes[0])


def viewed(value: np.ndarray, layout: Layout) -> np.ndarray | None:
    """Return a view whose elements are in the plain order, or None if the value cannot have this layout."""
    if layout == "plain":
        return value
    if value.ndim != 4:
        return None
    if layout == "channels last":
        return value.transpose(0, 3, 1, 2)
    (batch, channels, *picture), block = value.shape, _block(layout)
    return (
        None if channels % block else value.reshape(batch, channels // block, *picture, block).transpose(0, 1, 4, 2, 3)
    )


def plain_shape(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    return (shape[0], shape[3], shape[1], shape[2]) if layout == "channels last" else shape


def _laid_out(value: np.ndarray, layout: Layout) -> np.ndarray:
    if layout == "channels last":
        return value.transpose(0, 2, 3, 1)
    (batch, channels, *picture), block = value.shape, _block(layout)
    return value.reshape(batch, channels // block, block, *picture).transpose(0, 1, 3, 4, 2).reshape(value.shape)


def _block(layout: Layout) -> int:
    return int(layout.rpartition(" ")[2])


def _cast(value: np.ndarray, dtype: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(dtype_named(dtype), copy=False)
