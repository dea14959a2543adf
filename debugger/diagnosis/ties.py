"""The experiment that shows a tie broken the other way."""

import numpy as np

from ..runtimes.worker import exact_resize
from .attributes import another_attribute
from .causes import BrokenTie
from .mismatch import Mismatch

_PICKERS = ("ArgMax", "ArgMin", "Hardmax", "MaxPool", "NonMaxSuppression", "TopK")


def broken_tie(mismatch: Mismatch) -> BrokenTie | None:
    if mismatch.mistakes is None or not (_only_at_tied_coordinates(mismatch) or _cured_without_ties(mismatch)):
        return None
    return BrokenTie(another_attribute(mismatch))


def _only_at_tied_coordinates(mismatch: Mismatch) -> bool:
    node = mismatch.nodes[-1]
    if node.op_type != "Resize" or node.attribute("mode", "nearest") != "nearest" or len(node.proto.input) < 3:
        return False
    source, scales, sizes = (mismatch.value(node.input_at(position)) for position in (0, 2, 3))
    if source is None:
        return False
    attributes = {attribute.name: node.attribute(attribute.name) for attribute in node.proto.attribute}
    try:
        coordinates = exact_resize.source_coordinates(source.shape, scales, sizes, attributes)
    except NotImplementedError:
        return False
    if tuple(map(len, coordinates)) != mismatch.right.shape:
        return False
    mode = attributes.get("nearest_mode", "round_prefer_floor")
    tied = np.zeros(mismatch.right.shape, bool)
    for axis, places in enumerate(coordinates):
        if places != list(range(source.shape[axis])):
            np.moveaxis(tied, axis, 0)[[exact_resize.is_tie(place, mode) for place in places]] = True
    if (mismatch.mistakes & ~tied).any() or tied.all():
        return False
    # With each pixel's index as its value, a tie broken the other way picks a direct neighbour.
    if len(mismatch.nodes) > 1 or source.dtype != np.float32 or source.size > 2**24:
        return False
    picked = mismatch.rerun({node.inputs[0]: np.arange(source.size, dtype=source.dtype).reshape(source.shape)})
    if any(
        each is None or each.shape != tied.shape or not np.isin(each, np.arange(source.size)).all() for each in picked
    ):
        return False
    right, wrong = (np.array(np.unravel_index(each.astype(np.int64), source.shape)) for each in picked)
    return bool(np.abs(right - wrong).max() == 1)


def _cured_without_ties(mismatch: Mismatch) -> bool:
    """The sides agree once equal values, or exact halves, are moved a little apart."""
    if not any(node.op_type in (*_PICKERS, "Round", "QuantizeLinear") for node in mismatch.nodes):
        return False
    rng = np.random.default_rng(0)
    floats = {name: value for name, value in mismatch.data().items() if value.dtype.kind == "f"}
    apart = {
        name: (value + rng.uniform(-0.004, 0.004, value.shape) * np.maximum(abs(value), 0.01)).astype(value.dtype)
        for name, value in floats.items()
    }
    mistakes = mismatch.mistakes_in(*mismatch.rerun(apart)) if apart else None
    return mistakes is not None and not mistakes.any()
