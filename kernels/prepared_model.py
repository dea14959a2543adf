"""Runs a graph on a device, node by node."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from . import dtypes
from .devices import Device, Tensor
from .operators import Compute, find_operator

_ONNX_DOMAINS = ("", "ai.onnx")


class PreparedModel:
    """A model whose weights are on the device and whose nodes all have an operator."""

    def __init__(self, model: onnx.ModelProto, xp: Device, base_dir: str = "") -> None:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        graph = model.graph
        if graph.sparse_initializer:
            raise NotImplementedError("sparse initializers are not supported")
        self._xp = xp
        self._base_dir = base_dir
        opset = max((entry.version for entry in model.opset_import if entry.domain in _ONNX_DOMAINS), default=0)
        weight_names = {weight.name for weight in graph.initializer}
        with xp.activate():
            self._steps = [(_outline(node), self._bind(node, opset)) for node in graph.node]
            self._inputs = [(value.name, _input_type(value)) for value in graph.input if value.name not in weight_names]
            self._weights = {weight.name: self._upload(weight) for weight in graph.initializer}
        self._outputs = [value.name for value in graph.output]
        last_use = {name: step for step, node in enumerate(graph.node) for name in (*node.input, *node.output)}
        for name in self._outputs:
            last_use.pop(name, None)
        self._last_use = last_use

    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Takes the graph's inputs other than initializers, in order, and returns its outputs, in order."""
        if len(inputs) != len(self._inputs):
            raise ValueError(f"the model takes {len(self._inputs)} inputs, not {len(inputs)}")
        with self._xp.activate():
            values = dict(self._weights)
            for (name, declared), given in zip(self._inputs, inputs, strict=True):
                array = np.asarray(given)
                if array.dtype != declared:
                    raise TypeError(f"input {name!r} must be {declared}, not {array.dtype}")
                values[name] = self._xp.upload(array)
            for step, (node, compute) in enumerate(self._steps):
                with _blame(node):
                    values.update(_evaluate(node, compute, values))
                for name in {*node.input, *node.output}:
                    if self._last_use.get(name) == step:
                        values.pop(name, None)
            return [values[name].get() for name in self._outputs]

    def _bind(self, node: onnx.NodeProto, opset: int) -> Compute:
        with _blame(node):
            if node.domain not in _ONNX_DOMAINS:
                raise NotImplementedError(f"operators of the domain {node.domain} are not supported")
            operator = find_operator(node.op_type, opset)
            attributes = {attribute.name: self._attribute_value(attribute) for attribute in node.attribute}
            return operator.bind(self._xp, attributes, len(node.input), len(node.output))

    def _attribute_value(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            return self._upload(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _upload(self, tensor: onnx.TensorProto) -> Tensor:
        dtypes.from_onnx(tensor.data_type)
        if onnx.external_data_helper.uses_external_data(tensor):
            tensor = copy.deepcopy(tensor)  # onnx loads the bytes into the message, which is the caller's
        return self._xp.upload(onnx.numpy_helper.to_array(tensor, self._base_dir))


def _outline(node: onnx.NodeProto) -> onnx.NodeProto:
    """A copy, because the node itself would keep the whole model and its weights alive on the host."""
    return onnx.NodeProto(name=node.name, op_type=node.op_type, input=node.input, output=node.output)


def _input_type(value: onnx.ValueInfoProto) -> np.dtype:
    if not value.type.tensor_type.elem_type:
        raise NotImplementedError(f"input {value.name!r} is not a tensor of a known type")
    return dtypes.from_onnx(value.type.tensor_type.elem_type)


def _evaluate(node: onnx.NodeProto, compute: Compute, values: dict[str, Tensor]) -> dict[str, Tensor]:
    results = compute([values[name] if name else None for name in node.input])
    if any(node.output[len(results) :]):
        raise NotImplementedError(f"only {len(results)} of its {len(node.output)} outputs are supported")
    return {name: result for name, result in zip(node.output, results, strict=False) if name}


@contextmanager
def _blame(node: onnx.NodeProto) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise NotImplementedError(f"{node.op_type}: {error}") from error
    except Exception as error:
        error.add_note(f"in {node.op_type} node {node.name!r}")
        raise
