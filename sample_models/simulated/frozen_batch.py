"""Simulated: a Resize keeps only the first item of a batch."""

import onnx

from .cpu import CpuModel, label, nodes_of, spoil


def describe() -> str:
    return label("a Resize keeps only the first item of a batch")


def prepare(model: onnx.ModelProto) -> CpuModel:
    for node in nodes_of(model, "Resize"):
        spoil(model, node, "first = Constant<value = int64[1] {0}>() wrong = Gather(right, first)")
    return CpuModel(model)
