"""Run one node in another type that holds all its values, and so on another kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from ..graph.operands import Use, operands
from ..graph.operators import is_exact, is_quantised, is_random, names, plain_operator
from ..tensors.dtypes import is_float
from .builder import Builder, formal_at
from .rule import rule
from .tensor import Tensor, require

_WIDER_FLOATS = {"float16": "float32", "bfloat16": "float32", "float32": "float64"}
_SMALL, _WHOLE = ("bool", "int8", "uint8", "int16", "uint16"), ("int32", "uint32")
_WIDER_INTEGERS = dict.fromkeys(_SMALL, "int32") | dict.fromkeys(_WHOLE, "int64")
_AS_FLOATS = dict.fromkeys(_SMALL, "float32") | dict.fromkeys(_WHOLE, "float64")
# The type itself is part of what these do.
_TYPE_BOUND = names("BitCast BitShift Cast CastLike Dropout EyeLike Range")


@rule("", "Compute {} in a wider float")
def wider_floats(b: Builder, *inputs: Tensor | None, **_: Any) -> list[Tensor]:
    return _in_types(b, inputs, _WIDER_FLOATS)


@rule("", "Compute {} in a wider integer")
def wider_integers(b: Builder, *inputs: Tensor | None, **_: Any) -> list[Tensor]:
    return _in_types(b, inputs, _WIDER_INTEGERS)


@rule("", "Compute {} on floats that hold its integers exactly")
def integers_as_floats(b: Builder, *inputs: Tensor | None, **_: Any) -> list[Tensor]:
    require(is_exact(b.node) and b.node.op_type not in ("Abs", "Neg"))  # These overflow at the lowest integer.
    return _in_types(b, inputs, _AS_FLOATS)


def _in_types(b: Builder, inputs: Sequence[Tensor | None], types: Mapping[str, str]) -> list[Tensor]:
    node, graph = b.node, b.site.graph
    require(not (node.has_body or node.op_type in _TYPE_BOUND or is_quantised(node) or is_random(graph, node)))
    narrow = b.existing(node.input_at(1 if node.op_type == "Where" else 0)).dtype
    wide = np.dtype(types[narrow.name])
    require(is_float(narrow) or plain_operator(node) != "Resize" or is_exact(node))  # It would round otherwise.
    if node.op_type in ("ReduceMax", "ReduceMin") and not is_float(narrow):  # Of nothing, they give the type's limit.
        require(all(isinstance(size, int) and size for size in b.inputs[0].shape))
    if schema := graph.schema(node):
        changed, returned = _by_schema(b, schema, narrow, wide)
    else:  # A runtime's own operator. All its floats go together, and most have no float64.
        require(node.domain in ("", "com.microsoft") and is_float(narrow) and wide == np.float32)
        changed = [bool(x and x.dtype == narrow) for x in inputs]
        returned = [b.site.type_of(name).dtype in (narrow, None) for name in node.proto.output]
    fed = (x.cast(wide) if x and is_changed else x for x, is_changed in zip(inputs, changed, strict=True))
    outputs = zip(b.again(*fed, dtype=wide if returned[0] else None), returned, node.proto.output, strict=True)
    return [y.cast(narrow) if is_wide and name else y for y, is_wide, name in outputs]


def _by_schema(b: Builder, schema: onnx.defs.OpSchema, narrow: np.dtype, wide: np.dtype) -> tuple[list[bool], ...]:
    """Return which inputs change their type, and which outputs then do."""
    inputs = [formal_at(schema.inputs, at) for at in range(len(b.node.proto.input))]
    outputs = [formal_at(schema.outputs, at) for at in range(len(b.node.proto.output))]
    allowed = f"tensor({onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(wide)).lower()})"
    data = {each.name for each in operands(b.site.graph, b.node) if each.use is Use.DATA}
    kinds = {
        formal.type_str
        for formal, name in zip(inputs, b.node.proto.input, strict=True)
        if name in data and b.site.type_of(name).dtype == narrow and allowed in formal.types
    }
    require(kinds and all(each.startswith("tensor") for formal in outputs for each in formal.types))
    return tuple([formal.type_str in kinds for formal in formals] for formals in (inputs, outputs))
