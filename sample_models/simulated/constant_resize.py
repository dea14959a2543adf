"""Simulated: a Resize gives 0.5 when another node feeds it."""

import onnx

from .cpu import CpuModel, label, nodes_of, spoil


def describe() -> str:
    return label("a Resize gives 0.5 when another node feeds it")


def prepare(model: onnx.ModelProto) -> CpuModel:
    computed = {name for node in model.graph.node for name in node.output}
    for node in nodes_of(model, "Resize"):
        if node.input[0] in computed:
            spoil(model, node, "size = Shape(right) wrong = ConstantOfShape<value = float[1] {0.5}>(size)")
    return CpuModel(model)
