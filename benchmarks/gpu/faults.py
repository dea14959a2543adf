"""Simulated faults, written into a copy of a model. A real backend that runs the copy behaves as if it had them."""

import copy
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .models import Generator, convolutional, transformer

Fault = Callable[[onnx.ModelProto, onnx.NodeProto], str]
"""It changes the node, and says how."""

# TF32's own error is about 0.05%, and a float16 check cannot see less than 1.6%.
_SHARES = {"float32": 0.0005, "float16": 0.05}


def scaled_weight(model: onnx.ModelProto, node: onnx.NodeProto) -> str:
    share = _change_weight(model, node.input[1], lambda weight, share: weight * (1 + share))
    return f"its weight is {share:.2%} too large"


def one_wrong_bias(model: onnx.ModelProto, node: onnx.NodeProto) -> str:
    def moved(bias: np.ndarray, share: float) -> np.ndarray:
        return bias + 10 * share * (np.arange(bias.size) == bias.size - 1)

    return f"its last bias is off by {10 * _change_weight(model, node.input[2], moved):g}"


def attribute(name: str, value: object) -> Fault:
    def plant(model: onnx.ModelProto, node: onnx.NodeProto) -> str:
        kept = [each for each in node.attribute if each.name != name]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute(name, value)])
        return f"it behaves as {name}={value}"

    return plant


_FAULTS: dict[Generator, dict[str, Fault]] = {
    convolutional: {
        "first": scaled_weight,
        "pointwise": one_wrong_bias,
        "upsample": attribute("coordinate_transformation_mode", "align_corners"),
    },
    transformer: {"attention": attribute("axis", 2), "first_norm": one_wrong_bias, "contract": scaled_weight},
}


def with_faults(model: onnx.ModelProto, generator: Generator) -> tuple[onnx.ModelProto, dict[str, str]]:
    """Return a faulty copy of the generator's model, and what is wrong at each of its faulty nodes."""
    faulty = copy.deepcopy(model)
    nodes = {node.name: node for node in faulty.graph.node}
    return faulty, {name: fault(faulty, nodes[name]) for name, fault in _FAULTS[generator].items()}


def _change_weight(model: onnx.ModelProto, name: str, change: Callable[[np.ndarray, float], np.ndarray]) -> float:
    """Return the share that suits the weight's dtype, which `change` was given."""
    tensor = next(each for each in model.graph.initializer if each.name == name)
    weight = numpy_helper.to_array(tensor)
    share = _SHARES[weight.dtype.name]
    tensor.CopyFrom(numpy_helper.from_array(change(weight, share).astype(weight.dtype), name))
    return share
