"""Write the nodes that replace one node, in whatever opset its model has.

`builder.ReduceSum(x, axes=[1])` adds a node. A keyword becomes an attribute or an input, as the opset has it, and a
Python number takes the type of its fellow operands. Arithmetic on constants is done at once, so that one piece of
code gives a table where sizes are static, and nodes where they are dynamic.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..graph.graph import schema_of
from ..graph.node import Node
from ..graph.shapes import TensorType
from .folding import folded
from .site import Site
from .tensor import InapplicableError, Tensor, require

Schema = onnx.defs.OpSchema


class Builder:
    def __init__(self, site: Site, node: Node) -> None:
        self.site, self.node = site, node
        self.opset = site.graph.opsets.get("", 0)
        self.nodes: list[onnx.NodeProto] = []
        self._unwritten: set[str] = set()
        """The constants that no node reads yet. Most are only steps towards another one."""

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return functools.partial(self.op, op_type)

    @property
    def inputs(self) -> list[Any]:
        """Those of the node that is replaced, with None for each that is left out."""
        return [self.existing(name) if name else None for name in self.node.proto.input]

    def existing(self, name: str) -> Tensor:
        return Tensor(self, name, _type_proto(self.site.type_of(name)), self.site.constant(name))

    def fresh(self, known: TensorType, hint: str, value: np.ndarray | None = None) -> Tensor:
        return Tensor(self, self.site.new_name(f"{self.node.name}/{hint}"), _type_proto(known), value)

    def constant(self, value: Any, dtype: Any = None) -> Tensor:
        array = np.asarray(value, dtype)
        tensor = self.fresh(TensorType(array.dtype, array.shape), "Constant", array)
        self._unwritten.add(tensor.name)
        return tensor

    def op(self, op_type: str, *operands: Any, **keywords: Any) -> Tensor:
        return self.ops(1, op_type, *operands, **keywords)[0]

    def ops(self, count: int, op_type: str, *operands: Any, **keywords: Any) -> list[Tensor]:
        """Add a node with so many outputs."""
        if (schema := schema_of(op_type, self.opset, "")) is None or schema.deprecated:
            raise InapplicableError
        given = dict(enumerate(operands))
        for position, formal in enumerate(schema.inputs):
            if formal.name in keywords and formal.name not in schema.attributes:
                given[position] = keywords.pop(formal.name)
        inputs = self._as_tensors(schema, [given.get(position) for position in range(max(given, default=-1) + 1)])
        node = helper.make_node(op_type, [each.name if each else "" for each in inputs], [])
        node.attribute.extend(_attribute(schema, name, value) for name, value in keywords.items() if value is not None)
        node.output.extend(self.site.new_name(f"{self.node.name}/{op_type}") for _ in range(count))
        node.name, fed = node.output[0], [each for each in inputs if each]
        types = self._inferred(schema, node, fed)
        results = [Tensor(self, name, types.get(name, onnx.TypeProto())) for name in node.output]
        if (value := folded(op_type, fed, keywords, results[0].inferred)) is not None:
            return [self.constant(value, results[0].dtype)]
        self._write(node, fed)
        return results

    def again(self, *inputs: Tensor | None, dtype: Any = None, **attributes: Any) -> list[Tensor]:
        """Add the node itself, with other inputs and attributes. None removes one. `dtype` is its first result's."""
        node = functools.reduce(lambda node, item: node.with_attribute(*item), attributes.items(), self.node)
        proto = onnx.NodeProto()
        proto.CopyFrom(node.proto)
        dtypes = [dtype or self.site.type_of(proto.output[0]).dtype, *[None] * (len(proto.output) - 1)]
        results = [self.fresh(TensorType(each and np.dtype(each)), proto.op_type) for each in dtypes]
        proto.input[:] = [each.name if each else "" for each in inputs]
        proto.output[:] = [old and new.name for old, new in zip(proto.output, results, strict=True)]
        self._write(proto, [each for each in inputs if each])
        return results

    def written(self, tensor: Tensor) -> str:
        """Return the tensor's name, once a node makes it."""
        if tensor.name in self._unwritten:
            self._unwritten.remove(tensor.name)
            if self.opset < 9 and tensor.dtype.kind in "iub":  # There a Constant holds only floats.
                floats, to = self.written(self.constant(tensor.constant, np.float64)), tensor.type.tensor_type.elem_type
                self.nodes.append(helper.make_node("Cast", [floats], [tensor.name], tensor.name, to=to))
                return tensor.name
            value = numpy_helper.from_array(tensor.constant)
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], tensor.name, value=value))
        return tensor.name

    def body(self, types: Sequence[TensorType], write: Callable[..., Sequence[Tensor]]) -> onnx.GraphProto:
        """Return the graph of the nodes that `write` adds, given inputs of these types."""
        inputs, start = [self.fresh(each, "step") for each in types], len(self.nodes)
        outputs = [self.Identity(each) for each in write(*inputs)]
        inner = [node for node in self.nodes[start:] if node.op_type != "Constant"]
        self.nodes[start:] = [
            node for node in self.nodes[start:] if node.op_type == "Constant"
        ]  # Either may read them.
        fed, made = ([helper.make_value_info(each.name, each.type) for each in side] for side in (inputs, outputs))
        return helper.make_graph(inner, "body", fed, made)

    def _write(self, node: onnx.NodeProto, inputs: Sequence[Tensor]) -> None:
        for each in inputs:
            self.written(each)
        self.nodes.append(node)

    def _as_tensors(self, schema: Schema, operands: list[Any]) -> list[Tensor | None]:
        while operands and operands[-1] is None:
            operands.pop()
        kinds = [formal_at(schema.inputs, position).type_str for position in range(len(operands))]
        fellows = {kind: each for kind, each in zip(kinds, operands, strict=True) if isinstance(each, Tensor)}
        return [
            each
            if each is None or isinstance(each, Tensor)
            else self.constant(each, fellows[kind].dtype if kind in fellows else getattr(each, "dtype", np.int64))
            for kind, each in zip(kinds, operands, strict=True)
        ]

    def _inferred(self, schema: Schema, node: onnx.NodeProto, inputs: Sequence[Tensor]) -> Mapping[str, onnx.TypeProto]:
        """ONNX raises if the opset does not allow the node, which is how most rewrites come not to apply."""
        if not all(each.type.WhichOneof("value") for each in inputs):
            return {}
        values = {each.name: numpy_helper.from_array(each.value) for each in inputs if each.value is not None}
        types, opsets = {each.name: each.type for each in inputs}, list(self.site.graph.proto.opset_import)
        return onnx.shape_inference.infer_node_outputs(schema, node, types, values, opset_imports=opsets)


def formal_at(formals: Sequence[Schema.FormalParameter], position: int) -> Schema.FormalParameter:
    """The last one stands for all that follow it."""
    return formals[min(position, len(formals) - 1)]


def _attribute(schema: Schema, name: str, value: Any) -> onnx.AttributeProto:
    require(name in schema.attributes)
    if isinstance(value, Tensor):
        value = value.constant.tolist()
    if schema.attributes[name].type == Schema.AttrType.FLOAT:
        value = float(value)
    return helper.make_attribute(name, value, attr_type=schema.attributes[name].type.value)  # type: ignore[attr-defined]


def _type_proto(known: TensorType) -> onnx.TypeProto:
    if known.dtype is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(known.dtype), known.shape)
