"""Write the nodes that move a tensor at random, with operators that every opset from 7 on has."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..graph.node import domain_of
from ..tensors.dtypes import epsilon, smallest_normal

_TABLE, _TABLE_SIZE = "monte carlo", 16381  # A prime, so that it lines up with no axis.
_SOME_OPSET = 13
_MASK = -1e30
_INT64 = np.dtype(np.int64)


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    unit: np.dtype
    """The float whose rounding it has."""
    may_hold_masks: bool = False


def table(draw: int | None) -> dict[str, np.ndarray]:
    """Return the extra input of a model with moves: the numbers that they are cut from. None moves nothing."""
    numbers = np.zeros(_TABLE_SIZE) if draw is None else np.random.default_rng(draw // 2).uniform(-1, 1, _TABLE_SIZE)
    # Each draw is followed by its opposite, so that a value near a threshold crosses it in one of the two.
    return {_TABLE: (numbers * (-1) ** (draw or 0)).astype(np.float32)}


class Writer:
    """Writes a model anew, node by node."""

    def __init__(self, original: onnx.ModelProto) -> None:
        self._original, self._rng = original, np.random.default_rng(0)
        self._opset = next((each.version for each in original.opset_import if not domain_of(each.domain)), None)
        self._nodes: list[onnx.NodeProto] = []
        self._has_moves, self._numbers = False, itertools.count()
        self._add = functools.cache(self._new_node)
        self._constant = functools.cache(self._new_constant)

    @contextlib.contextmanager
    def inside(self, body: onnx.GraphProto) -> Iterator[None]:
        """Write the nodes of this body meanwhile. What is made there cannot be used outside it."""
        outer = self._nodes, self._add, self._constant
        self._nodes, self._add, self._constant = (
            [],
            functools.cache(self._new_node),
            functools.cache(self._new_constant),
        )
        yield
        del body.node[:]
        body.node.extend(self._nodes)
        self._nodes, self._add, self._constant = outer

    def keep(self, node: onnx.NodeProto) -> None:
        self._nodes.append(node)

    def model(self) -> onnx.ModelProto | None:
        """Return the model, or None if nothing was moved."""
        if not self._has_moves:
            return None
        model = onnx.ModelProto()
        model.CopyFrom(self._original)
        del model.graph.node[:]
        model.graph.node.extend(self._nodes)
        model.graph.input.append(helper.make_tensor_value_info(_TABLE, TensorProto.FLOAT, [_TABLE_SIZE]))
        if self._opset is None:
            model.opset_import.append(helper.make_opsetid("", _SOME_OPSET))
        return model

    def move_output(self, node: onnx.NodeProto, position: int, tensor: Tensor, units: float, near_one: bool) -> None:
        """Move an output of the node that was just kept, so that all its readers get the moved values."""
        node.output[position] = f"{_TABLE}/before {tensor.name}"
        moved = self.moved(replace(tensor, name=node.output[position]), units, near_one)
        self.keep(helper.make_node("Identity", [moved], [tensor.name]))

    def moved(self, tensor: Tensor, units: float, near_one: bool = False) -> str:
        """Move each element by up to so many units of its size, and return the name of the result."""
        add, wide = self._add, tensor.dtype if tensor.dtype.itemsize >= 4 else np.dtype(np.float32)
        reach, one = min(2 ** math.ceil(math.log2(units)) * epsilon(tensor.unit), 0.25), self._constant(1, wide)
        value = self._cast(tensor.name, tensor.dtype, wide)
        share = add("Mul", self._numbers_like(tensor, wide), self._constant(reach, wide))
        if near_one or tensor.unit == np.float16:
            # The error is a share of 1, or of the smallest normal number, but never so large as to change the sign.
            floor = 1.0 if near_one else smallest_normal(tensor.unit)
            size = add("Add", add("Abs", value), self._constant(floor * reach * 1.5, wide))
            share = add("Mul", share, add("Add", add("Div", self._constant(floor, wide), size), one))
        if tensor.may_hold_masks:  # Such a mask swallows what is added to it, the same way everywhere.
            is_data = add("Greater", value, self._constant(_MASK, wide))
            share = add("Mul", share, add("Cast", is_data, to=helper.np_dtype_to_tensor_dtype(wide)))
        return self._cast(add("Mul", value, add("Add", share, one)), wide, tensor.dtype)

    def moved_by_half_a_step(self, tensor: Tensor, scale: str) -> str:
        """Move each element by up to that much of a quantisation step, so that some land one step away."""
        add = self._add
        step = add("ReduceMax", add("Cast", scale, to=helper.np_dtype_to_tensor_dtype(tensor.dtype)), keepdims=0)
        half = add("Mul", step, self._constant(0.5, tensor.dtype))
        return add("Add", tensor.name, add("Mul", self._numbers_like(tensor, tensor.dtype), half))

    def _numbers_like(self, tensor: Tensor, dtype: np.dtype) -> str:
        """Return the name of a tensor of this one's shape, with numbers between -1 and 1."""
        self._has_moves = True
        return self._cast(self._cut_from_table(tensor.name), np.dtype(np.float32), dtype)

    def _cut_from_table(self, like: str) -> str:
        """ONNX Runtime lacks the later opsets' random operators, and before opset 10 a Slice has a fixed size."""
        add, start = self._add, int(self._rng.integers(1, _TABLE_SIZE))
        if (self._opset or _SOME_OPSET) < 10:
            drawn = add("RandomUniformLike", like, low=-1.0, dtype=TensorProto.FLOAT, seed=start * 99991.0)
            return add("Mul", drawn, add("ReduceMax", _TABLE, keepdims=0))
        zero, one, first, length = (self._constant((each,), _INT64) for each in (0, 1, start, _TABLE_SIZE))
        shape = add("Shape", like)
        shape = add("Add", shape, add("Cast", add("Equal", shape, zero), to=TensorProto.INT64))  # 1 fits an empty axis.
        end = add("Add", add("ReduceProd", shape), first)
        repeated = add("Tile", _TABLE, add("Add", add("Div", end, length), one))
        return add("Reshape", add("Slice", repeated, first, end), shape)

    def _cast(self, name: str, source: np.dtype, target: np.dtype) -> str:
        return name if source == target else self._add("Cast", name, to=helper.np_dtype_to_tensor_dtype(target))

    def _new_constant(self, value: float | tuple[int], dtype: np.dtype) -> str:
        return self._new_node("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def _new_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{_TABLE}/{next(self._numbers)}"
        self.keep(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name
