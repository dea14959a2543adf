"""Run one node in another type that holds all its values, and so on another kernel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..graph.operands import Use, operands
from ..graph.operators import is_exact, is_quantised, is_random, names
from ..tensors.dtypes import is_float
from .builder import Builder
from .rule import rule
from .tensor import Tensor, require

_WIDER_FLOATS = {"float16": "float32", "bfloat16": "float32", "float32": "float64"}
_WIDER_INTEGERS = dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), "int32") | dict.fromkeys(
    ("int32", "uint32"), "int64"
)
_AS_FLOATS = dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), "float32") | dict.fromkeys(
    ("int32", "uint32"), "float64"
)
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
    data = {each.name for each in operands(graph, node) if each.use is Use.DATA}
    schema = graph.schema(node)
    narrow = b.existing(node.input_at(1 if node.op_type == "Where" else 0)).dtype
    wide = np.dtype(types[narrow.name])
    if schema is None:  # A runtime's own operator. All its floats go together, and most have no float64.
        require(node.domain in ("", "com.microsoft") and is_float(narrow) and wide == np.float32)
        changed = [bool(x and x.dtype == narrow) for x in inputs]
        returned = [b.site.type_of(name).dtype in (narrow, None) for name in node.proto.output]
    else:
        kinds = [schema.inputs[min(at, len(schema.inputs) - 1)] for at in range(len(inputs))]
        main = kinds[1 if node.op_type == "Where" else 0]
        require(f"tensor({_onnx_name(wide)})" in main.types and node.input_at(kinds.index(main)) in data)
        require(node.op_type not in ("Resize", "Upsample") or is_float(narrow) or is_exact(node))
        changed = [kind.type_str == main.type_str for kind in kinds]
        results = (schema.outputs[min(at, len(schema.outputs) - 1)] for at in range(len(node.proto.output)))
        returned = [kind.type_str == main.type_str for kind in results]
        require(
            not any("seq" in each or "optional" in each for kind in schema.outputs for each in kind.types)
            or any(returned)
        )
    fed = (x.cast(wide) if x and is_changed else x for x, is_changed in zip(inputs, changed, strict=True))
    outputs = b.again(*fed, dtype=wide if returned[0] else None)
    pairs = zip(outputs, returned, node.proto.output, strict=True)
    return [y.cast(narrow) if is_wide and name else y for y, is_wide, name in pairs]


def _onnx_name(dtype: np.dtype) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
