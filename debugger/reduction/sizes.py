"""Ways to make a reproducer's tensors smaller. They are guesses: a run says which of them fit the operators."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from ..graph.operands import index_tensors, structural_tensors
from ..tensors.dtypes import is_integer
from .reproducer import Reproducer

Axis = tuple[str, int]

_SIZE_ATTRIBUTES = ("group", "num_groups", "hidden_size", "kernel_shape", "split", "output_shape", "shape")
_MOST_PAIRED = 6


@dataclass(frozen=True)
class Dimension:
    """Axes that shrink together. Each is as long as `size`, or a multiple of it."""

    size: int
    axes: tuple[Axis, ...]
    everywhere: bool = False
    """Whether shapes, indices and attributes that name the size follow it."""

    def keeping(self, reproducer: Reproducer, kept: Sequence[int]) -> Reproducer:
        """Return the reproducer with only these positions of the dimension."""
        tensors = dict(reproducer.tensors)
        lengths = {}
        for name, axis in self.axes:
            length = tensors[name].shape[axis]
            positions = np.arange(length).reshape(self.size, -1)[list(kept)].ravel()
            tensors[name], lengths[length] = tensors[name].take(positions, axis), len(positions)
        changed = {name: tensors[name] for name, _ in self.axes}
        if not self.everywhere:
            return reproducer.with_tensors(changed)
        lengths[self.size] = len(kept)
        structural, indices = structural_tensors(reproducer.graph), index_tensors(reproducer.graph)
        for name, value in tensors.items():
            if is_integer(value.dtype) and name in structural:
                sizes = [lengths.get(size, size) for size in value.ravel().tolist()]
                changed[name] = np.array(sizes, value.dtype).reshape(value.shape)
            elif is_integer(value.dtype) and name in indices:
                changed[name] = np.fmod(value, len(kept)).astype(value.dtype)
        smaller = reproducer.with_tensors(changed)
        _resize_attributes(smaller.model, lengths)
        return smaller


def dimensions(reproducer: Reproducer) -> Iterator[Dimension]:
    """Yield the guesses from coarse to fine: all axes of one length, with their multiples, then one or two axes."""
    structural, by_size = structural_tensors(reproducer.graph), axes_by_size(reproducer)
    named = {
        size
        for name, value in reproducer.tensors.items()
        if name in structural and is_integer(value.dtype)
        for size in value.ravel().tolist()
    }
    named |= {size for attribute in _size_attributes(reproducer.model) for size in (attribute.i, *attribute.ints)}
    has_indices = bool(index_tensors(reproducer.graph))
    sizes = sorted(by_size, reverse=True)
    for size in sizes:
        yield Dimension(size, tuple(by_size[size]))
        if size in named or has_indices:
            yield Dimension(size, tuple(by_size[size]), everywhere=True)
    for size in sorted({*sizes, *(size for size in named if size > 1)}, reverse=True):
        multiples = tuple(axis for each in sizes if each % size == 0 for axis in by_size[each])
        if len(multiples) > len(by_size.get(size, ())):
            yield Dimension(size, multiples, everywhere=True)
    for size, axes in by_size.items():
        for count in (1, 2) if len(axes) <= _MOST_PAIRED else (1,):
            if count < len(axes):
                yield from (Dimension(size, some) for some in itertools.combinations(axes, count))


def axes_by_size(reproducer: Reproducer) -> dict[int, list[Axis]]:
    """Return the axes that could be cropped."""
    structural = structural_tensors(reproducer.graph)
    by_size: dict[int, list[Axis]] = defaultdict(list)
    for name, value in reproducer.tensors.items():
        for axis, size in enumerate(value.shape):
            if size > 1 and name not in structural:
                by_size[size].append((name, axis))
    return by_size


def _size_attributes(model: onnx.ModelProto) -> list[onnx.AttributeProto]:
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    return [each for each in attributes if each.name in _SIZE_ATTRIBUTES or each.name.endswith("num_heads")]


def _resize_attributes(model: onnx.ModelProto, lengths: dict[int, int]) -> None:
    for attribute in _size_attributes(model):
        if attribute.type == onnx.AttributeProto.INT:
            attribute.i = lengths.get(attribute.i, attribute.i)
        attribute.ints[:] = [lengths.get(size, size) for size in attribute.ints]
