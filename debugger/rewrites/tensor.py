"""A tensor of a graph that is being written. Python's operators on it add nodes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from ..graph.shapes import Dim, TensorType

if TYPE_CHECKING:
    from .builder import Builder


class InapplicableError(Exception):
    """The rewrite cannot be shown to be right for this node."""


def require(condition: object) -> None:
    if not condition:
        raise InapplicableError


def _known(fact: Any) -> Any:
    require(fact is not None)
    return fact


def _operator(op_type: str, *, is_reflected: bool = False) -> Any:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        return self.builder.op(op_type, *((other, self) if is_reflected else (self, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    """To ask for something that is not known of it makes the rewrite inapplicable."""

    builder: "Builder"
    name: str
    type: onnx.TypeProto
    value: np.ndarray | None = None
    """Only a small constant has one."""

    @property
    def inferred(self) -> TensorType:
        return TensorType.of(onnx.ValueInfoProto(type=self.type))

    @property
    def dtype(self) -> np.dtype:
        return _known(self.inferred.dtype)

    @property
    def shape(self) -> tuple[Dim, ...]:
        return _known(self.inferred.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def constant(self) -> np.ndarray:
        return _known(self.value)

    def fixed_size(self, axis: int) -> int:
        size = self.shape[axis]
        return _known(size if isinstance(size, int) else None)

    def size(self, axis: int) -> "Tensor":
        """Return the length of an axis as an int64 scalar, which is a constant only if the axis is static."""
        if isinstance(size := self.shape[axis], int):
            return self.builder.constant(size, np.int64)
        return self.builder.Shape(self)[axis % self.rank]

    def cast(self, dtype: Any) -> "Tensor":
        if self.inferred.dtype is not None and self.dtype == dtype:
            return self
        return self.builder.Cast(self, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def __getitem__(self, index: Any) -> "Tensor":
        return self.builder.Gather(self, index, axis=0)

    def __neg__(self) -> "Tensor":
        return self.builder.Neg(self)

    def __invert__(self) -> "Tensor":
        return self.builder.Not(self)

    __add__, __radd__ = _operator("Add"), _operator("Add", is_reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", is_reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", is_reflected=True)
    # Both are Less, since OpenVINO's Greater is true of a NaN.
    __lt__, __gt__ = _operator("Less"), _operator("Less", is_reflected=True)
    __and__, __or__, __matmul__ = _operator("And"), _operator("Or"), _operator("MatMul")
