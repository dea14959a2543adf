"""MaxPool and AveragePool, window by window, as opset 22 words them."""

from __future__ import annotations

from typing import Any

import numpy as np


def pool(values: np.ndarray, attributes: dict[str, Any], *, average: bool) -> np.ndarray:
    """Pool one axis after another: a window is a box, so its maximum, its sum and its size all factor."""
    if attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        raise NotImplementedError("the opsets disagree about automatic padding")
    kernel = attributes["kernel_shape"]
    rank = len(kernel)
    strides, dilations = attributes.get("strides", [1] * rank), attributes.get("dilations", [1] * rank)
    pads = attributes.get("pads", [0] * 2 * rank)
    for index, axis in enumerate(range(2, 2 + rank)):
        length, before, after = values.shape[axis], pads[index], pads[rank + index]
        reach = dilations[index] * (kernel[index] - 1) + 1
        # With VALID, the formulas for both modes give the same length.
        slack = strides[index] - 1 if attributes.get("ceil_mode") and attributes.get("auto_pad") != "VALID" else 0
        slices = []
        # A window that would start in the padding at the end is left out.
        for start in range(-before, min(length + after - reach + slack + 1, length), strides[index]):
            cells = range(start, min(start + reach, length + after), dilations[index])
            inside = values.take([cell for cell in cells if 0 <= cell < length], axis)
            if not inside.shape[axis]:
                raise NotImplementedError("a window holds only padding")
            if attributes.get("count_include_pad") and dilations[index] > 1 and len(cells) < kernel[index]:
                raise NotImplementedError("ONNX's own test counts the cells beyond the padding here")
            count = len(cells) if attributes.get("count_include_pad") else inside.shape[axis]
            slices.append(inside.sum(axis) / count if average else inside.max(axis))
        values = np.stack(slices, axis)
    return values
