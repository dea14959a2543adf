"""Simulated: a 5-D Transpose loses a random tenth of its writes."""

import onnx

from .cpu import CpuModel, label, spoil, transposes_of_rank_5


def describe() -> str:
    return label("a 5-D Transpose loses a random tenth of its writes")


def prepare(model: onnx.ModelProto) -> CpuModel:
    steps = """
        luck = RandomUniformLike<low = 0.9, high = 1.9>(right)
        written = Floor(luck)
        wrong = Mul(right, written)
    """
    for node in transposes_of_rank_5(model):
        spoil(model, node, steps)
    return CpuModel(model)
