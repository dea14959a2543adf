"""Say the same with plainer indices and axes."""

from typing import Any

import numpy as np

from ..graph.operands import operands
from .builder import Builder
from .idioms import along, arange, from_front, vector
from .rule import rule
from .tensor import Tensor, require

# Their axes count in the output.
_ADD_AN_AXIS = ("OneHot", "Unsqueeze")


@rule("", "Count the axes of {} from the front")
def positive_axes(b: Builder, *inputs: Any, **_: Any) -> list[Tensor]:
    require(not b.node.domain and b.node.op_type not in _ADD_AN_AXIS and b.site.graph.schema(b.node))
    named = {each.name for each in operands(b.site.graph, b.node) if each.formal in ("axis", "axes")}
    axes = {name: np.array(value) for name in ("axis", "axes") if (value := b.node.attribute(name))}
    given = {x.name: x.constant for x in inputs if x and x.name in named}
    require(any((each < 0).any() for each in (*axes.values(), *given.values())))

    def positive(values: np.ndarray) -> np.ndarray:
        return np.where(values < 0, values + inputs[0].rank, values).astype(values.dtype)

    fed = (b.constant(positive(given[x.name])) if x and x.name in given else x for x in inputs)
    return b.again(*fed, **{name: positive(values).tolist() for name, values in axes.items()})


@rule(
    "Gather GatherElements GatherND Scatter ScatterElements ScatterND",
    "Count the indices of {} from the front, and in int64",
)
def positive_indices(b: Builder, x: Tensor, indices: Tensor, *updates: Tensor, **attributes: Any) -> list[Tensor]:
    require(indices.value is None or (indices.value < 0).any())
    first = attributes.get("batch_dims", 0)
    is_nd = b.node.op_type.endswith("ND")
    sizes = (
        vector([x.size(first + at) for at in range(indices.fixed_size(-1))]) if is_nd else x.size(attributes["axis"])
    )
    return b.again(x, from_front(indices, sizes), *updates)


@rule("GatherElements", "Write {} as a Gather from the flattened input")
def gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    wide, stride, flat = from_front(indices, x.size(axis)), b.constant(1, np.int64), b.constant(0, np.int64)
    for each in reversed(range(x.rank)):
        flat = flat + (wide if each == axis % x.rank else along(arange(indices.size(each)), each, x.rank)) * stride
        stride = stride * x.size(each)
    return b.Reshape(x, [-1])[flat]


@rule("OneHot", "Write {} as Equal and Gather")
def one_hot(b: Builder, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    axis, wide = axis % (indices.rank + 1), indices.cast(np.int64)
    count = (depth[0] if depth.rank else depth).cast(np.int64)
    if b.opset >= 11:
        wide = from_front(wide, count)
    return values[b.Equal(b.Unsqueeze(wide, axes=[axis]), along(arange(count), axis, indices.rank + 1)).cast(np.int64)]


@rule("ScatterND", "Sum the updates of {} by a MatMul, which cannot race. It needs finite updates, and much memory")
def scatter_as_matmul(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str) -> Tensor:
    require(reduction == "add" and (depth := indices.fixed_size(-1)))
    sizes, cells = vector([x.size(axis) for axis in range(depth)]), b.constant(1, np.int64)
    places, flat = b.Flatten(from_front(indices, sizes), axis=indices.rank - 1), 0
    for axis in reversed(range(depth)):
        flat, cells = b.Gather(places, axis, axis=1) * cells + flat, cells * x.size(axis)
    hits = b.Equal(along(arange(cells), 0, 2), flat).cast(x.dtype)
    return x + b.Reshape(hits @ b.Flatten(updates, axis=indices.rank - 1), b.Shape(x))
