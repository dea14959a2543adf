"""A node, with what is known of the tensors that it is fed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.shapes import Dim, TensorType, plain_types

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """Inputs go by their position. Each method returns None for what is left out or not known."""

    graph: Graph
    node: Node
    shape_of: Callable[[str], tuple[Dim, ...] | None]
    value_of: Callable[[str], Any]

    @property
    def opset(self) -> int:
        return self.graph.opsets.get(self.node.domain, 0)

    def formal(self, position: int) -> str:
        """Return the specification's name for the input, or ""."""
        schema = self.graph.schema(self.node)
        return schema.inputs[position].name if schema and position < len(schema.inputs) else ""

    def value(self, position: int) -> np.ndarray | None:
        value = self.value_of(name) if (name := self.node.input_at(position)) else None
        return value if isinstance(value, np.ndarray) else None

    def number(self, position: int) -> float | None:
        """Return the value of an input that is a single real number."""
        value = self.value(position)
        return float(value.item()) if value is not None and value.size == 1 and value.dtype.kind not in "OcSU" else None

    def dtype(self, position: int) -> np.dtype | None:
        name = self.node.input_at(position)
        if name in self.graph.inputs:
            return TensorType.of(self.graph.inputs[name]).dtype
        known = plain_types(self.graph).get(name, TensorType()).dtype
        return getattr(self.value(position), "dtype", None) if known is None else known

    def shape(self, position: int) -> tuple[Dim, ...] | None:
        return self.shape_of(name) if (name := self.node.input_at(position)) else None

    def sizes(self, position: int) -> Shape | None:
        """Return the shape, if all of it is known."""
        return TensorType(shape=self.shape(position)).sizes({})

    def size(self, position: int, axis: int) -> int | None:
        shape = self.shape(position) or ()
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def count(self, position: int) -> int | None:
        return None if (sizes := self.sizes(position)) is None else math.prod(sizes)

    def declared_sizes(self) -> Shape | None:
        """Return the shape that the model declares for the first result, if it is fixed."""
        return self._declared(self.node.proto.output[0]).sizes({})

    def keeps_shape(self, position: int, result: int) -> bool:
        """Whether the model declares one shape for an input and for a result."""
        before = self._declared(self.node.input_at(position)).shape
        after = [self._declared(name).shape for name in self.node.proto.output[result : result + 1]]
        return before is not None and None not in before and [before] == after

    def _declared(self, name: str) -> TensorType:
        value = self.graph.inputs.get(name) or self.graph.declared.get(name)
        return TensorType.of(value) if value else TensorType()
