"""Healthy generated models. The large forms make cuDNN and cuBLAS choose the algorithms that real models get."""

import math
from collections.abc import Callable

import numpy as np
import onnx
from support import build

Generator = Callable[[bool, str], onnx.ModelProto]
"""It takes whether the model is large, and its dtype. Each node has the name of its output."""


class _Draft:
    def __init__(self, dtype: str) -> None:
        self._dtype = dtype
        self._rng = np.random.default_rng(0)
        self._nodes: list[str] = []
        self._weights: dict[str, np.ndarray] = {}

    def node(self, name: str, operator: str, *inputs: str | np.ndarray) -> str:
        """An input that is an array becomes a weight."""
        names = [each if isinstance(each, str) else f"{name}_{position}" for position, each in enumerate(inputs)]
        self._weights |= {key: each for key, each in zip(names, inputs, strict=True) if not isinstance(each, str)}
        self._nodes.append(f"[{name}] {name} = {operator}({', '.join(names)})")
        return name

    def number(self, value: float) -> np.ndarray:
        return np.array(value, self._dtype)

    def normal(self, *shape: int, mean: float = 0.0, spread: float = 0.1) -> np.ndarray:
        return self._rng.normal(mean, spread, shape).astype(self._dtype)

    def conv(self, name: str, x: str, kernels: tuple[int, int, int], stride: int = 1, group: int = 1) -> str:
        """`kernels` has their number, their channels and their side."""
        count, channels, side = kernels
        weight = self.normal(count, channels, side, side, spread=math.sqrt(2 / channels) / side)
        operator = f"Conv<pads = {[side // 2] * 4}, strides = {[stride] * 2}, group = {group}>"
        return self.node(name, operator, x, weight, self.normal(count))

    def product(self, name: str, x: str, rows: int, columns: int) -> str:
        return self.node(name, "MatMul", x, self.normal(rows, columns, spread=rows**-0.5))

    def dense(self, name: str, x: str, rows: int, columns: int) -> str:
        return self.node(f"{name}_bias", "Add", self.product(name, x, rows, columns), self.normal(columns))

    def norm(self, name: str, operator: str, x: str, width: int) -> str:
        statistics = [self.normal(width), self.normal(width, mean=2)] if operator == "BatchNormalization" else []
        return self.node(name, operator, x, self.normal(width, mean=1), self.normal(width), *statistics)

    def model(self, inputs: dict[str, list[int]], outputs: dict[str, int], opset: int = 17) -> onnx.ModelProto:
        """`inputs` has shapes, and `outputs` ranks."""
        element = self._dtype.removesuffix("32")
        fed = ", ".join(f"{element}{shape} {name}" for name, shape in inputs.items())
        made = ", ".join(f"{element}[{','.join('?' * rank)}] {name}" for name, rank in outputs.items())
        graph = f"generated ({fed}) => ({made}) {{ {' '.join(self._nodes)} }}"
        return build(graph, opset, 8 if opset <= 18 else 10, **self._weights)


def convolutional(large: bool, dtype: str) -> onnx.ModelProto:
    """A ResNet's stem and block, a MobileNet's block, and heads that segment and classify."""
    batch, side, width = (8, 128, 64) if large else (2, 32, 16)
    draft = _Draft(dtype)
    x = draft.conv("stem", "image", (width, 3, 7), stride=2)
    x = draft.node("stem_relu", "Relu", draft.norm("stem_norm", "BatchNormalization", x, width))
    pooled = draft.node("pool", "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>", x)
    x = draft.norm("first_norm", "BatchNormalization", draft.conv("first", pooled, (width, width, 3)), width)
    x = draft.conv("second", draft.node("first_relu", "Relu", x), (width, width, 3))
    x = draft.node("skip_relu", "Relu", draft.node("skip", "Add", x, pooled))
    x = draft.node("down_relu", "Relu", draft.conv("down", x, (4 * width, width, 3), stride=2))
    x = draft.conv("depthwise", x, (4 * width, 1, 3), group=4 * width)
    x = draft.conv("pointwise", x, (2 * width, 4 * width, 1))
    up = draft.node("upsample", 'Resize<mode = "linear">', x, "", np.array([1, 1, 2, 2], np.float32))
    up = draft.norm("instance_norm", "InstanceNormalization", up, 2 * width)
    draft.node("mask", "Softmax<axis = 1>", draft.conv("segment", up, (8, 2 * width, 3)))
    x = draft.node("flatten", "Flatten", draft.node("average", "GlobalAveragePool", x))
    draft.node("classes", "Gemm<transB = 1>", x, draft.normal(100, 2 * width), draft.normal(100))
    return draft.model({"image": [batch, 3, side, side]}, {"mask": 4, "classes": 2})


def transformer(large: bool, dtype: str) -> onnx.ModelProto:
    """One layer of BERT, with the steps of attention and GELU spelt out as exporters write them."""
    batch, length, width, heads = (4, 128, 768, 12) if large else (2, 16, 64, 4)
    draft = _Draft(dtype)

    def by_head(name: str, order: list[int]) -> str:
        x = draft.dense(name, "tokens", width, width)
        x = draft.node(f"{name}_split", "Reshape", x, np.array([batch, length, heads, width // heads], np.int64))
        return draft.node(f"{name}_heads", f"Transpose<perm = {order}>", x)

    x = draft.node("scores", "MatMul", by_head("query", [0, 2, 1, 3]), by_head("key", [0, 2, 3, 1]))
    x = draft.node(
        "attention", "Softmax<axis = 3>", draft.node("temper", "Div", x, draft.number((width // heads) ** 0.5))
    )
    x = draft.node("attend", "MatMul", x, by_head("value", [0, 2, 1, 3]))
    x = draft.node("gather_heads", "Transpose<perm = [0, 2, 1, 3]>", x)
    x = draft.node("merge", "Reshape", x, np.array([batch, length, width], np.int64))
    x = draft.node("first_skip", "Add", draft.dense("project", x, width, width), "tokens")
    attended = draft.norm("first_norm", "LayerNormalization", x, width)
    wide = draft.dense("expand", attended, width, 4 * width)
    x = draft.node("gelu_erf", "Erf", draft.node("gelu_scale", "Div", wide, draft.number(2**0.5)))
    x = draft.node("gelu_gate", "Mul", wide, draft.node("gelu_shift", "Add", x, draft.number(1)))
    x = draft.dense("contract", draft.node("gelu", "Mul", x, draft.number(0.5)), 4 * width, width)
    draft.norm("hidden", "LayerNormalization", draft.node("second_skip", "Add", x, attended), width)
    return draft.model({"tokens": [batch, length, width]}, {"hidden": 3})


def large_operators(large: bool, dtype: str) -> onnx.ModelProto:
    """Nodes side by side, with the long sums and the shapes that suit Winograd, Fourier and split products."""
    batch, channels, side, length = (8, 256, 28, 16384) if large else (2, 32, 8, 512)
    draft = _Draft(dtype)
    shifted = draft.node("shifted", "Add", "maps", draft.number(3))
    pictures = [
        draft.conv("conv_3x3", "maps", (channels, channels, 3)),
        draft.conv("conv_3x3_of_positives", shifted, (channels // 4, channels, 3)),
        draft.conv("conv_7x7", "maps", (channels // 8, channels, 7)),
        draft.conv("conv_grouped", "maps", (channels // 4, channels // 8, 5), group=8),
        draft.norm("batch_norm", "BatchNormalization", shifted, channels),
        draft.norm("instance_norm", "InstanceNormalization", shifted, channels),
        draft.norm("group_norm", "GroupNormalization<num_groups = 8>", shifted, channels),
    ]
    tables = [
        draft.product("long_product", "rows", length, channels),
        draft.node("long_softmax", "Softmax<axis = 1>", "rows"),
        draft.norm("layer_norm", "LayerNormalization", "rows", length),
    ]
    inputs = {"maps": [batch, channels, side, side], "rows": [2 * batch, length]}
    return draft.model(inputs, dict.fromkeys(pictures, 4) | dict.fromkeys(tables, 2), opset=21)
