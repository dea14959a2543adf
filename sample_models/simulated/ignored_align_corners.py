"""Simulated: a Resize takes align_corners for asymmetric."""

import onnx

from .cpu import CpuModel, label, nodes_of


def describe() -> str:
    return label("a Resize takes align_corners for asymmetric")


def prepare(model: onnx.ModelProto) -> CpuModel:
    for node in nodes_of(model, "Resize"):
        for attribute in node.attribute:
            if attribute.s == b"align_corners":
                attribute.s = b"asymmetric"
    return CpuModel(model)
