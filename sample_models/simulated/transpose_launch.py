"""Simulated: a 5-D Transpose fails to launch."""

import onnx

from .cpu import CpuModel, label, transposes_of_rank_5


def describe() -> str:
    return label("a 5-D Transpose fails to launch")


def prepare(model: onnx.ModelProto) -> CpuModel:
    if transposes_of_rank_5(model):
        raise RuntimeError("simulated CUDA error cudaErrorInvalidConfiguration: invalid configuration argument")
    return CpuModel(model)
