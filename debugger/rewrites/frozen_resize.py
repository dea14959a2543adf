"""Give a Resize, Upsample or Expand with a constant size that of the tensor that its result is joined with."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..graph.dataflow import descendants
from ..graph.node import Node
from ..graph.operators import names
from ..inspection.defects import constant_size
from .builder import Builder
from .idioms import vector
from .resize import gathered, in_opset_11_form
from .rule import rule
from .site import Site
from .tensor import Tensor, require

_JOIN = names("Add Concat Div Max Mean Min Mul Sub Sum Where")
_KEEP_SIZE = _JOIN | names("""
    Abs BatchNormalization Cast Clip DequantizeLinear Dropout Elu Erf Exp Gelu GroupNormalization HardSigmoid HardSwish
    Identity InstanceNormalization LayerNormalization LeakyRelu LogSoftmax Mish Neg Pow PRelu QuantizeLinear Relu Selu
    Sigmoid Softmax Softplus Sqrt Tanh
""")
Axes = Mapping[int, int]
"""For each axis of the frozen node's result whose size is kept, where it is now. Both count from the end."""


@rule("Resize Upsample", "Make the frozen size of {} follow the input")
def resize_to_partner(b: Builder, *inputs: Any, **attributes: Any) -> Any:
    require(constant_size(b.site.graph, b.node))
    x, scales, sizes, settings = in_opset_11_form(b, *inputs, **attributes)
    require(settings.get("keep_aspect_ratio_policy", "stretch") == "stretch")
    axes = [each % x.rank - x.rank for each in settings.get("axes") or range(x.rank)]
    if sizes is None:
        wanted = [b.Floor(x.size(axis).cast(np.float32) * scales[at]).cast(np.int64) for at, axis in enumerate(axes)]
        free = [axis for at, axis in enumerate(axes) if scales[at].value != 1]
        sources = _partner_sizes(b, free)
    else:
        wanted = [sizes[at] for at in range(len(axes))]
        sources = _partner_sizes(b, [axis for axis in axes if axis != -x.rank])
        if -x.rank in axes and x.rank > 2 and not isinstance(x.shape[0], int):
            sources[-x.rank] = x.size(0)
    require(sources)
    sizes = vector([sources.get(axis, size) for axis, size in zip(axes, wanted, strict=True)])
    if b.opset < 11:  # These take no sizes, and a scale that is computed from them may round to one pixel less.
        return gathered(b, np.float32, x, None, sizes, settings)
    return b.again(x, inputs[1], b.constant([], np.float32) if b.opset < 13 else None, sizes)


@rule("Expand", "Make the frozen size of {} follow the input")
def expand_to_partner(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    axes = range(-shape.fixed_size(0), 0)
    require(sources := _partner_sizes(b, [axis for axis in axes if -axis > x.rank or x.shape[axis] == 1]))
    return b.Expand(x, vector([sources.get(axis, shape[at]) for at, axis in enumerate(axes)]))


def is_harmless_to_mend(site: Site, node: Node) -> bool:
    """Sizes stand for a scale only if it is whole: 0.5 makes 3 of 7 pixels, and samples them unlike the size 3 does."""
    size = constant_size(site.graph, node)
    return size is not None and (size.role == "sizes" or bool((size.values == np.round(size.values)).all()))


def _partner_sizes(b: Builder, axes: list[int]) -> dict[int, Tensor]:
    """Return the dynamic sizes of the nearest tensor that must be as large as the node's result along these axes."""
    graph = b.site.graph
    own = {name for node in (b.node, *descendants(graph.nodes, b.node.outputs)) for name in node.outputs}
    for join, kept in _joins(b, {axis: axis for axis in axes}):
        for partner in (b.existing(name) for name in join.inputs if name not in own and not graph.is_weight(name)):
            shape = partner.inferred.shape or ()
            dynamic = {
                axis: now for axis, now in kept.items() if -now <= len(shape) and not isinstance(shape[now], int)
            }
            if dynamic:
                return {axis: partner.size(now) for axis, now in dynamic.items()}
    return {}


def _joins(b: Builder, axes: Axes) -> Iterator[tuple[Node, Axes]]:
    reached, rank = {b.node.outputs[0]: axes}, b.existing(b.node.outputs[0]).rank
    for node in b.site.graph.nodes[b.node.index + 1 :]:
        source = next((name for name in node.inputs if name in reached), None)
        if source and (kept := _kept(b, node, reached[source], rank)):
            reached[node.outputs[0]] = kept
            if node.op_type in _JOIN:
                yield node, kept


def _kept(b: Builder, node: Node, axes: Axes, rank: int) -> Axes:
    if node.op_type == "Transpose":
        order = list(node.attribute("perm") or reversed(range(rank)))
        return {axis: order.index(now + rank) - rank for axis, now in axes.items()}
    if node.op_type == "Concat":
        return {axis: now for axis, now in axes.items() if (now - node.attribute("axis")) % rank}
    if node.op_type == "Conv":
        return {axis: now for axis, now in axes.items() if _conv_keeps(b, node, now + rank - 2, rank - 2)}
    return axes if node.op_type in _KEEP_SIZE else {}


def _conv_keeps(b: Builder, node: Node, spatial: int, count: int) -> bool:
    if spatial < 0:
        return spatial == -2
    stride, dilation = (node.attribute(name, [1] * count)[spatial] for name in ("strides", "dilations"))
    padding = sum(node.attribute("pads", [0] * 2 * count)[spatial::count])
    kernel = b.existing(node.input_at(1)).fixed_size(spatial + 2)
    return stride == 1 and (node.attribute("auto_pad", "").startswith("SAME") or padding == dilation * (kernel - 1))
