"""The values that the copy's narrower type can hold, where the original has a wider one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from ..graph.graph import Graph
from ..graph.narrowing import dtypes_of, quantiser_of, unpacked_weight
from ..graph.node import Node
from ..graph.operators import is_quantised
from ..store.results import Cost
from ..tensors.dtypes import is_float, is_integer, largest, smallest_normal
from ..tensors.packs import dtype_named
from ..tensors.ports import Port, Quantiser


@dataclass(frozen=True)
class Range:
    dtype: str
    limits: tuple[float, float] | None = None
    """With several scales, the ends that any of them reaches. None if they are not known."""
    step: float | None = None
    """With several scales, the coarsest."""
    scales: int = 1
    smallest: float | None = None
    """For a float: the least magnitude that keeps all its digits."""

    @classmethod
    def of_float(cls, dtype: np.dtype) -> "Range":
        return cls(dtype.name, (-largest(dtype), largest(dtype)), smallest=smallest_normal(dtype))

    @classmethod
    def of_quantiser(cls, quantiser: Quantiser) -> "Range":
        return cls(quantiser.dtype, quantiser.limits, abs(quantiser.scale))


def range_of_cost(cost: Cost, copy: Graph, region: Collection[str]) -> Range:
    """`region` names the copy's nodes there."""
    if cost.limits:
        return Range(cost.dtype, cost.limits, cost.step) if cost.step else Range.of_float(dtype_named(cost.dtype))
    nodes = [node for node in copy.operators if node.name in region]
    return (cost.is_weight and _of_many_scales(cost.dtype, copy, nodes)) or Range(cost.dtype)


def _of_many_scales(dtype: str, copy: Graph, nodes: Sequence[Node]) -> Range | None:
    """Return the range of the largest quantised weight, whose channels or blocks each have a scale."""
    weights = [
        (node, at, weight)
        for node in filter(is_quantised, nodes)
        for at, name in enumerate(node.proto.input)
        if (weight := unpacked_weight(copy, name)) is not None and weight.itemsize == 1
    ]
    if not weights:
        return None
    reader, at, integers = max(weights, key=lambda each: each[2].size)
    scale_name, zero_name = reader.input_at(at + 1), reader.input_at(at + 2)
    if reader.op_type.endswith("Integer"):  # A Mul applies the scale afterwards.
        factors = (name for node in nodes if node.op_type == "Mul" for name in node.inputs if copy.is_weight(name))
        scale_name = next(factors, "")
    scale, zero = (unpacked_weight(copy, name) for name in (scale_name, zero_name))
    if scale is None or not is_integer(integers.dtype):
        return None
    if bits := reader.attribute("bits"):
        if zero is not None:  # Its zero points are packed.
            return None
        least, most = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    else:
        least, most = ml_dtypes.iinfo(integers.dtype).min, ml_dtypes.iinfo(integers.dtype).max
    steps, zeros = scale.astype(np.float64).ravel(), 0 if zero is None else zero.astype(np.float64).ravel()
    ends = np.concatenate([(least - zeros) * steps, (most - zeros) * steps])
    return Range(dtype, (float(ends.min()), float(ends.max())), float(np.abs(steps).max()), steps.size)


def range_of_twin(copy: Graph, port: Port, value: np.ndarray) -> Range | None:
    """Return what holds a tensor in the copy, or what a reader quantises it to. `value` is the original's."""
    if not is_float(value.dtype):
        return None
    readers = copy.consumers.get(port.name, ())
    quantised = [port.name, *(node.outputs[0] for node in readers if node.op_type == "QuantizeLinear")]
    if quantiser := next(filter(None, [port.quantiser, *(quantiser_of(copy, name) for name in quantised)]), None):
        return Range.of_quantiser(quantiser)
    if any(node.op_type.startswith("DynamicQuantize") and node.input_at(0) == port.name for node in readers):
        return Range.of_quantiser(Quantiser.fitting(value))
    dtype = dtype_named(port.dtypes[1]) if port.dtypes else dtypes_of(copy).get(port.name)
    return Range.of_float(dtype) if dtype is not None and is_float(dtype) and dtype.itemsize <= 2 else None
