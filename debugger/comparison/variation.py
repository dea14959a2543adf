"""Other feeds for a session, made from feeds that the model takes so that it very likely takes these too."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from ..graph.graph import Graph
from ..graph.operands import index_tensors, parameters_of, structural_tensors
from ..graph.shapes import TensorType
from ..tensors.dtypes import is_float, is_integer
from ..tensors.packs import same_bits

Arrays = dict[str, np.ndarray]
Axis = tuple[str, int]

_FACTORS = np.array([0.5, 0.9, 0.6, 0.8, 0.55, 0.85, 0.7], np.float32)
_PICTURE_STEP = 32  # A multiple of it survives the usual five halvings.


def free_inputs(graph: Graph, feeds: Mapping[str, Any]) -> Arrays:
    """Return the feeds that are data or indices. The others say what the operators do, and must stay."""
    fixed = structural_tensors(graph) | parameters_of(graph, graph.walk())
    return {name: value for name, value in feeds.items() if isinstance(value, np.ndarray) and name not in fixed}


def other_data(graph: Graph, free: Arrays) -> Iterator[Arrays]:
    """Yield other values of the same shapes, the likelier to be valid first. Each holds only the inputs that change."""
    has_coordinates = any(node.op_type.endswith("ND") for node in graph.walk())

    def gently(name: str, value: np.ndarray) -> np.ndarray:
        if is_float(value.dtype):
            return _rescaled(_rolled(value, range(value.ndim)))
        if name in index_tensors(graph) and is_integer(value.dtype) and np.unique(value).size == 1:
            return np.asarray(value - value // 2, value.dtype)  # Rolling would not change a decoder's one token.
        # Masks, positions and offsets are in order, and must stay so.
        axes = range(value.ndim - (has_coordinates and value.ndim > 1))
        return _rolled(value, [axis for axis in axes if not _is_sorted(value, axis)])

    def roughly(name: str, value: np.ndarray) -> np.ndarray:
        rolled = _rolled(value, range(value.ndim)[:1] if has_coordinates else range(value.ndim))
        return np.asarray(value // 2, value.dtype) if is_integer(value.dtype) and same_bits(rolled, value) else rolled

    for change in (gently, roughly):
        varied = {name: change(name, value) for name, value in free.items()}
        if changed := {name: value for name, value in varied.items() if not same_bits(value, free[name])}:
            yield changed


def other_shapes(
    models: Sequence[Mapping[str, onnx.ValueInfoProto]], free: Arrays, *, cheapest_first: bool = False
) -> Iterator[Arrays]:
    """Yield the inputs with their dynamic axes a step longer, or half as long. Each holds only those that change.

    Longer tells more, since the sample follows it: a buffer then has to grow, and to shrink again.
    An axis must be dynamic in each of the `models`, which go by their inputs.
    """
    declared = [
        ((name, axis), dim)
        for inputs in models
        for name, value in inputs.items()
        for axis, dim in enumerate(TensorType.of(value).shape or ())
    ]
    dims = {axis: dim or axis for axis, dim in declared if not isinstance(dim, int)}
    pinned = {dim for (name, axis), dim in dims.items() if name not in free or not free[name].shape[axis]}
    pinned |= {dims[axis] for axis, dim in declared if isinstance(dim, int) and axis in dims}
    every = {axis for axis, dim in dims.items() if dim not in pinned}
    batches = {dims[name, axis] for name, axis in every if axis == 0}
    batch = {axis for axis in every if dims[axis] in batches}
    if any("+" in dim for dim in dims.values() if isinstance(dim, str)):  # `past + new` would not follow its terms.
        every = batch
    long = {(name, axis) for name, axis in every if free[name].shape[axis] > 1}
    growing, shrinking = [(every, _longer), (batch, _longer)], [(long, _halved)]
    plans = shrinking + growing if cheapest_first else growing + shrinking
    for axes, new_size in dict.fromkeys((frozenset(axes), new_size) for axes, new_size in plans if axes):
        yield _resized(free, axes, new_size)


def _resized(free: Arrays, axes: Collection[Axis], new_size: Callable[[int, int], int]) -> Arrays:
    """An axis grows by repeating its last slice, which keeps indices in range and masks in order."""
    resized: Arrays = {}
    for name, axis in axes:
        value = resized.get(name, free[name])
        size = value.shape[axis]
        is_picture = value.ndim >= 4 and axis > 0 and size > _PICTURE_STEP and size % _PICTURE_STEP == 0
        resized[name] = value.take(np.arange(new_size(size, _PICTURE_STEP if is_picture else 1)), axis, mode="clip")
    return resized


def _longer(size: int, step: int) -> int:
    return size + step


def _halved(size: int, step: int) -> int:
    return size // step // 2 * step


def _rolled(value: np.ndarray, axes: Collection[int]) -> np.ndarray:
    return np.roll(value, 1, tuple(axes)) if axes else value


def _rescaled(value: np.ndarray) -> np.ndarray:
    """Signs stay and sizes shrink, so that a value stays in the domain of a Log, a Sqrt or an Asin."""
    factors = np.tile(_FACTORS, value.size // _FACTORS.size + 1)[: value.size].reshape(value.shape)
    with np.errstate(all="ignore"):
        return np.asarray(value * factors if value.any() else factors / 2).astype(value.dtype)


def _is_sorted(value: np.ndarray, axis: int) -> bool:
    rows = np.moveaxis(value, axis, 0)
    return value.dtype != object and bool((rows[:-1] <= rows[1:]).all() or (rows[:-1] >= rows[1:]).all())
