"""Replace an operator by the function body in its schema, written out in the model's own opset."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..graph.graph import schema_of
from ..graph.node import Node
from ..graph.operators import is_random, names
from .builder import Builder
from .rule import rule
from .tensor import Tensor, require

# These bodies overflow, or lose the variance, where their operator need not. Other rules stand in for them.
_UNSTABLE = names("GroupNormalization LayerNormalization MeanVarianceNormalization Mish ReduceLogSumExp Softplus")


@rule("", "Replace {} by the function body that the specification gives it")
def function_body(b: Builder, *inputs: Tensor | None, **_: Any) -> list[Tensor | None]:
    node, schema = b.node, b.site.graph.schema(b.node)
    require(schema and not (node.domain or node.has_body or node.op_type in _UNSTABLE or is_random(b.site.graph, node)))
    require(node.op_type != "Celu" or b.inputs[0].rank)  # Its body makes a vector of a scalar.
    function, opset = _function(b, schema, inputs)
    given = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.name}  # type: ignore[union-attr]
    given |= {each.name: each for each in node.proto.attribute}
    values: dict[str, Any] = dict(zip(function.input, inputs, strict=False))
    for step in function.node:
        require(not Node.of(0, step).has_body)
        referred = {each.name: given.get(each.ref_attr_name) if each.ref_attr_name else each for each in step.attribute}
        attributes = {name: helper.get_attribute_value(each) for name, each in referred.items() if each is not None}
        results = _written(b, step, opset, [values.get(name) for name in step.input], attributes)
        values |= {name: result for name, result in zip(step.output, results, strict=True) if name}
    return [values.get(name) for name in function.output]


def _function(b: Builder, schema: Any, inputs: Any) -> tuple[onnx.FunctionProto, int]:
    """Return the body for the model's opset, or else the next newer one, and its opset."""
    versions = sorted([*schema.function_opset_versions, *schema.context_dependent_function_opset_versions])
    require(versions)
    opset = max((each for each in versions if each <= b.opset), default=versions[0])
    if opset in schema.function_opset_versions:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(opset)), opset
    types = [(x.type if x else onnx.TypeProto()).SerializeToString() for x in inputs]
    body = schema.get_context_dependent_function_with_opset_version(opset, b.node.proto.SerializeToString(), types)
    return onnx.FunctionProto.FromString(body), opset


def _written(
    b: Builder, step: onnx.NodeProto, opset: int, inputs: list[Any], attributes: dict[str, Any]
) -> list[Tensor]:
    if step.op_type == "Constant":
        ((kind, value),) = attributes.items()
        dtype = np.float32 if "float" in kind else np.int64
        return [b.constant(numpy_helper.to_array(value)) if kind == "value" else b.constant(value, dtype)]
    if step.op_type == "CastLike" and inputs[1].inferred.dtype is not None:  # Old opsets lack it.
        return [inputs[0].cast(inputs[1].dtype)]
    # By name, since one opset's input is another's attribute.
    formals = schema_of(step.op_type, opset, "").inputs  # type: ignore[union-attr]
    if len(inputs) == len(formals) == 2 and formals[1].name == "axes":
        attributes["axes"] = inputs.pop()
    return b.ops(len(step.output), step.op_type, *inputs, **attributes)
