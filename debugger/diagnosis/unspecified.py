"""The experiments that show both sides to be right, because the specification leaves the result open."""

import ml_dtypes
import numpy as np

from ..store.results import ROLES
from ..tensors.dtypes import is_float, is_integer
from ..tensors.packs import same_bits
from .causes import AnotherOrder, UndefinedValue
from .mismatch import Mismatch


def another_order(mismatch: Mismatch) -> AnotherOrder | None:
    """An unsorted TopK picks the same values from the same places on both sides."""
    node, outcomes = mismatch.nodes[-1], mismatch.judgement.outcomes
    if len(mismatch.nodes) > 1 or node.op_type != "TopK" or node.attribute("sorted", 1):
        return None
    axis, ordered = node.attribute("axis", -1), []
    for role in ROLES:
        values, places = (outcomes[role].values[name].load() for name in node.outputs)
        if values.shape != places.shape:
            return None
        ordered.append([np.take_along_axis(each, np.argsort(places, axis), axis) for each in (values, places)])
    return AnotherOrder() if same_bits(*ordered) else None


def undefined_value(mismatch: Mismatch) -> UndefinedValue | None:
    """The sides differ only where a float is cast to an integer type that cannot hold it."""
    node, mistakes = mismatch.nodes[-1], mismatch.mistakes
    if len(mismatch.nodes) > 1 or node.op_type not in ("Cast", "CastLike") or mistakes is None:
        return None
    source, target = mismatch.value(node.input_at(0)), mismatch.right.dtype
    if source is None or source.shape != mistakes.shape or not (is_float(source.dtype) and is_integer(target)):
        return None
    whole, limits = np.trunc(source[mistakes].astype(np.float64)), ml_dtypes.iinfo(target)
    fits = (whole >= float(limits.min)) & (whole < float(int(limits.max) + 1))
    return None if fits.any() else UndefinedValue(float(source[mistakes][0]), target.name)
