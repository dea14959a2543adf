"""A healthy `python` backend that computes with PyTorch, and so with cuDNN and cuBLAS.

It runs on the GPU, unless PYTORCH_BACKEND is `cpu`. It uses TF32, unless NVIDIA_TF32_OVERRIDE is 0.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch import Tensor
from torch.nn import functional

DEVICE = os.environ.get("PYTORCH_BACKEND", "cuda")
# NVIDIA's libraries read the variable too, but PyTorch would still offer cuDNN its TF32 engines.
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
torch.backends.cudnn.benchmark = True  # The fastest algorithm, whichever way it rounds.


def conv(
    x: Tensor, w: Tensor, b: Tensor | None = None, *, pads: Sequence[int] = (0,) * 4, strides: Any = 1, group: int = 1
) -> Tensor:
    return functional.conv2d(x, w, b, strides, _padding(pads), groups=group)


def max_pool(x: Tensor, *, kernel_shape: Any, pads: Sequence[int] = (0,) * 4, strides: Any = 1) -> Tensor:
    return functional.max_pool2d(x, kernel_shape, strides, _padding(pads))


def resize(x: Tensor, roi: None, scales: Tensor, *, mode: bytes, coordinate_transformation_mode: bytes = b"") -> Tensor:
    if mode != b"linear" or coordinate_transformation_mode not in (b"", b"align_corners"):
        raise NotImplementedError("only linear Resize, with half pixels or aligned corners")
    corners = bool(coordinate_transformation_mode)
    return functional.interpolate(x, scale_factor=scales[2:].tolist(), mode="bilinear", align_corners=corners)


def _padding(pads: Sequence[int]) -> list[int]:
    if len(pads) != 4 or pads[:2] != pads[2:]:
        raise NotImplementedError("only two axes, with the same padding at both ends")
    return list(pads[:2])


# Every operator of the check's models. ONNX's default epsilon is PyTorch's.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "BatchNormalization": lambda x, scale, bias, mean, variance: functional.batch_norm(x, mean, variance, scale, bias),
    "Conv": conv,
    "Div": lambda a, b: a / b if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc"),
    "Erf": torch.erf,
    "Flatten": lambda x: x.flatten(1),
    "Gemm": lambda a, b, c, *, transB=0: torch.addmm(c, a, b.T if transB else b),
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdim=True),
    "GroupNormalization": lambda x, scale, bias, *, num_groups: functional.group_norm(x, num_groups, scale, bias),
    "InstanceNormalization": lambda x, scale, bias: functional.instance_norm(x, weight=scale, bias=bias),
    "LayerNormalization": lambda x, scale, bias: functional.layer_norm(x, x.shape[-1:], scale, bias),
    "MatMul": torch.matmul,
    "MaxPool": max_pool,
    "Mul": torch.mul,
    "Relu": torch.relu,
    "Reshape": lambda x, shape: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape.tolist())]),
    "Resize": resize,
    "Softmax": lambda x, *, axis=-1: torch.softmax(x, axis),
    "Transpose": lambda x, *, perm: x.permute(perm),
}


class _InTorch(OpRun):
    """The evaluator takes a subclass for the operator whose name it has."""

    def _run(self, *inputs: np.ndarray | None, **with_defaults: Any) -> tuple[np.ndarray]:
        node = self.onnx_node
        given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        tensors = [None if each is None else torch.from_numpy(np.array(each)).to(DEVICE) for each in inputs]
        try:
            result = _OPERATORS[node.op_type](*tensors, **given)
        except TypeError as error:
            raise NotImplementedError(f"this form of {node.op_type} ({error})") from error
        return (result.contiguous().cpu().numpy(),)


_NEW_OPS = [type(op_type, (_InTorch,), {}) for op_type in _OPERATORS]


class Prepared:
    """The debugger adds a few other operators when it measures a node's noise. Those run in NumPy."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._evaluator = ReferenceEvaluator(model, new_ops=_NEW_OPS)
        weights = {weight.name for weight in model.graph.initializer}
        self._inputs = [name for name in self._evaluator.input_names if name not in weights]

    def run(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self._evaluator.run(None, dict(zip(self._inputs, inputs, strict=True)))


prepare = Prepared


def describe() -> str:
    if DEVICE != "cpu" and not (torch.version.cuda and torch.cuda.is_available()):
        raise RuntimeError(f"PyTorch {torch.__version__} has no CUDA, or finds no GPU. Install a CUDA build of it.")
    # cuDNN and cuBLAS load on first use, and a missing one must not look like a fault of some node.
    x = torch.ones((1, 1, 2, 2), device=DEVICE)
    functional.conv2d(x @ x, x).cpu()
    if DEVICE == "cpu":
        return f"PyTorch {torch.__version__} on the CPU"
    libraries = f"CUDA {torch.version.cuda} and cuDNN {torch.backends.cudnn.version()}"
    return f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}, with {libraries}"
