"""The rounding of an interpolation's positions, which nudging its data cannot show.

A float32 position near 500 is off by up to 6e-5 of a pixel, and the result by that share of the step to the next pixel.
"""

import math

import numpy as np

from ..graph.node import Node
from ..graph.operators import is_exact
from .trace import Trace

_POSITION_ERROR = 1.5 * float(np.finfo(np.float32).eps)


def sampling_slack(reference: Trace, node: Node) -> float:
    if node.op_type not in ("Resize", "Upsample", "GridSample", "RoiAlign") or is_exact(node):
        return 0.0
    data, resized = reference.value(node.inputs[0]), reference.shape(node.outputs[0])
    if not isinstance(data, np.ndarray) or resized is None or len(resized) != data.ndim or not data.size:
        return 0.0
    if data.dtype.kind in "iu":
        return 1.0  # The specification does not say whether to round or to truncate.
    if node.op_type in ("GridSample", "RoiAlign"):
        axes = list(range(2, data.ndim))
    else:
        aligned = node.attribute("coordinate_transformation_mode") in ("align_corners", "tf_crop_and_resize")
        lengths = enumerate(zip(data.shape, resized, strict=True))
        axes = [axis for axis, (old, new) in lengths if old != new and (aligned or not _is_power_of_two(new / old))]
    with np.errstate(all="ignore"):
        steps = [np.abs(np.diff(data.astype(np.float32, copy=False), axis=axis)) for axis in axes]
    largest = [float(step.max(initial=0, where=np.isfinite(step))) for step in steps]
    return _POSITION_ERROR * sum(data.shape[axis] * step for axis, step in zip(axes, largest, strict=True))


def _is_power_of_two(ratio: float) -> bool:
    """With such a scale every position is exact."""
    return math.frexp(ratio)[0] == 0.5
