"""Reductions and normalisations."""

import numpy as np

from .draw import I64, NEW, Fixed, node_for


def reduction(d, op_type, odd, least=1):
    shape = d.shape(1, 4, least)
    axes = [
        int(axis) - len(shape) * d.flip() * (d.opset >= 11) for axis in d.rng.permutation(len(shape))[: d.ints(0, 2)]
    ]
    x, keepdims = d.floats(shape, odd), d.flip()
    if axes and d.opset >= (13 if op_type == "ReduceSum" else 18):
        return d.node(op_type, x, Fixed(np.array(axes)), keepdims=keepdims)
    return d.node(op_type, x, keepdims=keepdims, axes=axes or None)


@node_for("with_reduce_sum")
def compound_reduction(d):
    return reduction(d, "Reduce" + d.pick("Mean", "L1", "L2", "SumSquare", "LogSumExp"), [100, 0])


@node_for("axis_by_axis keeping_nan")
def plain_reduction(d):
    return reduction(d, "Reduce" + d.pick("Sum", "Prod", "Max", "Min", "Max", "Min"), [0])


@node_for("never_empty", (18, 22))
def empty_reduction(d):
    d.is_dynamic = True
    return reduction(d, "Reduce" + d.pick("Sum", "Prod", "Max", "Min"), [0], least=0)


@node_for("position_of_extreme positive_axes")
def arg(d):
    shape = d.shape()
    more = d.since(12, select_last_index=d.flip())
    return d.node(
        d.pick("ArgMax", "ArgMin"), d.floats(shape, [9, -9, np.inf]), axis=d.axis(len(shape)), keepdims=d.flip(), **more
    )


@node_for("softmax positive_axes")
def softmax(d):
    shape = d.shape()
    return d.node(d.pick("Softmax", "LogSoftmax"), d.floats(shape, [500, -500]), axis=d.axis(len(shape)))


@node_for("plain_cumsum positive_axes", NEW)
def cumsum(d):
    shape, (exclusive, reverse) = d.shape(), d.pick((0, 1), (1, 0), (1, 1))
    return d.node(
        "CumSum", d.floats(shape, [np.nan]), Fixed(I64(d.axis(len(shape)))), exclusive=exclusive, reverse=reverse
    )


@node_for("layer_norm", (23,))
def layer_norm(d):
    shape = d.shape(2, 4, 2)
    axis = d.axis(len(shape))
    x, scale, bias = d.floats(shape), d.floats(shape[axis:]), d.floats(shape[axis:])
    if d.flip():
        return d.node("LayerNormalization", x, scale, d.pick(None, bias), axis=axis, outputs=d.pick(1, 3), epsilon=0.01)
    return d.node(d.pick("RMSNormalization", "SimplifiedLayerNormalization"), x, scale, axis=axis)


@node_for("skip_layer_norm", (13, 18))
def skip_layer_norm(d):
    count, (x, skip) = d.ints(1, 2), d.floats([2, 2, 3, 8])
    op_type = "SkipLayerNormalization" if count == 2 else "SkipSimplifiedLayerNormalization"
    weights = [Fixed(each) for each in d.floats([d.ints(1, count + 1), 8])]
    return d.node(op_type, x, skip, *weights, domain="com.microsoft", outputs=d.pick(1, (1, 0, 0, 1)), epsilon=0.01)


@node_for("instance_norm")
def instance_norm(d):
    return d.node("InstanceNormalization", d.floats([2, 3, *d.shape(1, 2, 3)]), *d.floats([2, 3]), epsilon=0.01)


@node_for("group_norm", (21,))
def group_norm(d):
    return d.node(
        "GroupNormalization", d.floats([2, 6, *d.shape(1, 2, 3)]), *d.floats([2, 6]), num_groups=d.pick(1, 2, 3)
    )


@node_for("batch_norm", (7, 11, 15, 15))
def batch_norm(d):
    training = d.since(14, training_mode=1, outputs=3) if d.flip() else {}
    parameters = (*d.floats([3, 3]), np.abs(d.floats([3])))
    return d.node("BatchNormalization", d.floats([4, 3, *d.shape(0, 2)]), *map(Fixed, parameters), **training)


@node_for("mean_variance_norm", (9, 13))
def mean_variance_norm(d):
    return d.node("MeanVarianceNormalization", d.floats(d.shape(4, 4, 3)))


@node_for("lp_norm")
def lp_norm(d):
    return d.node("LpNormalization", d.floats(d.shape(2, 3), [0]), axis=d.pick(0, 1, -1), p=d.ints(1, 2))


@node_for("local_response_norm", NEW)
def lrn(d):
    return d.node("LRN", d.floats(d.shape(4, 4)), size=d.pick(1, 3, 5), alpha=0.1)
