"""Where the windows of a pool or a convolution lie, as opset 22 words it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .idioms import along, arange, at_least, clamped, padded
from .tensor import Tensor

PLAIN = dict.fromkeys(("auto_pad", "pads", "ceil_mode"))
"""Given to `Builder.again`, it removes all that pads."""


@dataclass(frozen=True)
class Windows:
    """Those along one axis."""

    axis: int
    length: Tensor
    count: Tensor
    offsets: range
    """Of a window's cells from its start."""
    stride: int
    before: Tensor
    after: Tensor

    @property
    def overhang(self) -> Tensor:
        """How far the last window reaches beyond the input. With `ceil_mode` that can be more than the padding."""
        return at_least((self.count - 1) * self.stride + self.offsets[-1] + 1 - self.before - self.length, 0)

    def cells(self, padded_input: Tensor) -> list[Tensor]:
        """Return the first cell of every window, then the second, and so on."""
        starts = arange(self.count) * self.stride
        return [padded_input.builder.Gather(padded_input, starts + each, axis=self.axis) for each in self.offsets]

    def sizes(self, rank: int, *, with_padding: bool) -> Tensor:
        """Return how many cells each window has in the input, or in the input and its declared padding."""
        b, starts = self.count.builder, arange(self.count) * self.stride - self.before
        places = (along(starts, 0, 2) + list(self.offsets)).cast(np.float32)
        room = (self.length + self.after if with_padding else self.length).cast(np.float32) - places
        inside = clamped(room if with_padding else b.Min(room, places + 1), 0, 1)
        return along(b.ReduceSum(inside, axes=[1], keepdims=0), self.axis, rank)


def windows_of(x: Tensor, kernel: Sequence[int], attributes: dict[str, Any]) -> list[Windows]:
    found, rank, mode = [], len(kernel), attributes["auto_pad"]
    pads = (mode == "NOTSET" and attributes.get("pads")) or [0] * 2 * rank
    for index, size in enumerate(kernel):
        stride, dilation = ((attributes.get(name) or [1] * rank)[index] for name in ("strides", "dilations"))
        length, reach = x.size(index + 2), dilation * (size - 1) + 1
        before, after = (x.builder.constant(each, np.int64) for each in pads[index::rank])
        if mode.startswith("SAME"):
            count = (length + (stride - 1)) / stride
            total = at_least((count - 1) * stride + reach - length, 0)
            before = (total + int(mode == "SAME_LOWER")) / 2
            after = total - before
        elif mode == "NOTSET" and attributes.get("ceil_mode"):
            count = (length + before + after + (2 * stride - 1 - reach)) / stride
            # A window that would start in the padding at the end is left out.
            count = count - at_least(count - (length + before + (stride - 1)) / stride, 0)
        else:
            count = (length + before + after + (stride - reach)) / stride
        found.append(Windows(index + 2, length, count, range(0, reach, dilation), stride, before, after))
    return found


def padded_for(x: Tensor, windows: Sequence[Windows], filler: float = 0) -> Tensor:
    """Pad so that exactly these windows fit."""
    return padded(x, [each.before for each in windows], [each.overhang for each in windows], filler)
