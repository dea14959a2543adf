"""Values that land exactly on what the model compares them with, where a `<` for a `<=` shows."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from onnx import numpy_helper

from ..graph.operators import names
from ..tensors.dtypes import is_float
from .domains import limits_of
from .generate import as_dtype
from .readers import Layout, Reader, Site, readers
from .steering import COMPARISONS

_KEEP_MOST_VALUES = names("Abs Clip LeakyRelu Max Min Relu")
_HOLD_AGAINST = COMPARISONS | names("Clip Max Min Mod")
_ATTRIBUTES = (
    "alpha",
    "keys_floats",
    "lambd",
    "max",
    "min",
    "replaced_value_float",
    "replaced_value_int64",
    "threshold",
)
_KNEES = {"HardSwish": (-3, 3), "Shrink": (-0.5, 0.5), "ThresholdedRelu": (1,), "Round": (-1.5, -0.5, 0.5, 1.5, 2.5)}
_ANY_COLUMN = -1


def at_thresholds(site: Site, name: str, values: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return the values with most of them on a threshold or next to one, or None if they meet no threshold."""
    pools: dict[int, list[float]] = {}
    least, most = limits_of(values.dtype)
    for reader in readers(site, name, _KEEP_MOST_VALUES):
        for column, threshold in _thresholds(reader):
            if least < (source := reader.flow.source_of(threshold)) < most:
                pools.setdefault(column, []).append(source)
    if not pools or not values.size:
        return None
    table = values.reshape(-1, values.shape[-1] if values.ndim else 1).copy()
    for column, cells in enumerate(table.T) if set(pools) != {_ANY_COLUMN} else [(_ANY_COLUMN, table.reshape(-1))]:
        if pool := sorted({*pools.get(column, ()), *pools.get(_ANY_COLUMN, ())}):
            exact = as_dtype(rng.permutation(np.resize(rng.permutation(pool), cells.size)), values.dtype)
            cells[:] = np.where(rng.random(cells.size) < 0.7, exact, _beside(exact, rng))
    return table.reshape(values.shape)


def boxes_at_threshold(site: Site, name: str, values: np.ndarray) -> np.ndarray | None:
    """Return boxes in pairs that overlap by just the threshold of the NonMaxSuppression that reads them."""
    for reader in readers(site, name):
        is_read = (reader.node.op_type, reader.position, reader.flow.layout) == ("NonMaxSuppression", 0, Layout.SAME)
        if is_read and values.ndim > 1 and 0 < (threshold := reader.call.number(3) or 0) < 1:
            overlap = Fraction(threshold).limit_denominator(1000)
            boxes, number = np.zeros(values.shape), np.arange(values.shape[-2])
            boxes[..., 0] = number // 2 * 2
            boxes[..., 2] = 1 if reader.node.attribute("center_point_box") else boxes[..., 0] + 1
            boxes[..., 3] = np.where(number % 2, overlap.numerator, overlap.denominator)
            return as_dtype(boxes, values.dtype)
    return None


def _beside(exact: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    directions = rng.choice([-1, 1], exact.size)
    if not is_float(exact.dtype):
        return as_dtype(exact.astype(np.int64) + directions, exact.dtype)
    # The neighbours of 0 are subnormal, and a backend may flush those.
    return np.where(exact == 0, exact, np.nextafter(exact, as_dtype(directions * np.inf, exact.dtype)))


def _thresholds(reader: Reader) -> Iterator[tuple[int, float]]:
    """Yield each threshold, with the column that it applies to."""
    node, call = reader.node, reader.call
    found = [*_KNEES.get(node.op_type, ())]
    if node.op_type.startswith("TreeEnsemble"):
        splits = node.attribute("nodes_splits") or node.attribute("nodes_values_as_tensor")
        found = numpy_helper.to_array(splits).tolist() if splits else node.attribute("nodes_values", [])
        if reader.flow.layout is Layout.SAME:
            yield from zip(node.attribute("nodes_featureids", []), found, strict=False)
            return
    elif node.op_type == "HardSigmoid" and (slope := node.attribute("alpha", 0.2)):
        found = [(level - node.attribute("beta", 0.5)) / slope for level in (0, 1)]
    elif node.op_type == "QuantizeLinear" and reader.position == 0 and (scale := call.number(1)):
        found = [(step + 0.5) * scale for step in (-129, -3, -2, -1, 0, 1, 2, 127, 255)]
    elif node.op_type in _HOLD_AGAINST and len(node.proto.input) > 1:
        others = (call.value(position) for position in range(len(node.proto.input)) if position != reader.position)
        found = [float(each) for other in others if other is not None for each in other.flat[:64]]
    elif node.op_type in ("Binarizer", "Clip", "Imputer", "LabelEncoder", "Shrink", "ThresholdedRelu"):
        found += [each for name in _ATTRIBUTES for each in np.ravel(node.attribute(name, []))]
    yield from ((_ANY_COLUMN, each) for each in found)
