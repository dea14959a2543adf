"""Operators that move values."""

import numpy as np

from .draw import I64, NEW, ODD, F, Fixed, Static, node_for


@node_for("merged_transpose transpose_as_gather")
def transpose(d):
    shape = d.shape(3, 5, d.pick(0, 1, 1))
    return d.node(
        "Transpose",
        d.floats(shape, ODD),
        perm=d.pick(np.roll(range(len(shape)), 1), d.rng.permutation(len(shape))).tolist(),
    )


@node_for("split positive_axes", (9, 11, 13, 18))
def split(d):
    parts, axis = d.ints(0, 3, 3), d.pick(1, -1 if d.opset >= 11 else 1)
    if d.flip():
        return d.node(
            "Split", d.floats([2, 7 if d.opset >= 18 else 6]), outputs=3, axis=axis, **d.since(18, num_outputs=3)
        )
    x = d.floats([2, sum(parts)])
    if d.opset < 13:
        return d.node("Split", x, outputs=3, axis=axis, split=parts)
    return d.node("Split", x, d.maybe(parts), outputs=3, axis=axis)


@node_for("split_to_sequence", NEW)
def split_to_sequence(d):
    split = d.pick(None, Fixed(I64(2)), d.maybe([1, 0, 4]))
    return d.node(
        "SplitToSequence", Static(d.floats([2, 5])), split, axis=-1, keepdims=int(split is not None or d.flip())
    )


@node_for("slice_as_gathers", NEW)
def slicing(d):
    steps = [d.pick(1, 2, -1, -3) for _ in range(2)]
    starts, ends = d.ints(-7, 7, 2), [d.pick(d.ints(-7, 7), 2**63 - 1 if step > 0 else -(2**63)) for step in steps]
    x = d.floats(d.shape(2, 3), ODD)
    return d.node("Slice", x, d.maybe(starts), d.maybe(ends), Fixed(np.array([-1, 0])), Fixed(np.array(steps)))


@node_for("slice_as_gathers", (9,))
def old_slicing(d):
    return d.node("Slice", d.floats(d.shape(2, 3)), starts=d.ints(-7, 7, 2), ends=d.ints(-7, 7, 2))


@node_for("pad_as_gathers", (9, 11, 19))
def pad(d):
    mode, x = d.pick("constant", "edge", "reflect", *["wrap"] * (d.opset >= 19)), d.floats([5, 6], ODD)
    pads = d.ints(-(mode == "constant"), 3, 4)
    if d.opset < 11:
        return d.node("Pad", x, pads=pads, mode=mode, value=1.5)
    return d.node("Pad", x, d.maybe(pads), d.pick(None, F(1.5)), mode=mode)


@node_for("tile")
def tile(d):
    return d.node("Tile", d.floats(d.shape(2, 2, 0)), Fixed(np.array(d.ints(0, 3, 2))))


@node_for("depth_to_space space_to_depth")
def blocks(d):
    if d.flip():
        return d.node("SpaceToDepth", d.floats([2, 3, 4, 6]), blocksize=2)
    return d.node("DepthToSpace", d.floats([2, 8, 3, 5]), blocksize=2, **d.since(11, mode=d.pick("DCR", "CRD")))


@node_for("triangle", (14, 18))
def triangle(d):
    return d.node("Trilu", d.floats(d.shape(2, 3, 0), ODD), d.pick(None, d.maybe(d.ints(-3, 3))), upper=d.flip())


@node_for("positive_indices gather_elements", NEW)
def gather(d):
    op_type, x = d.pick("Gather", "GatherElements", "GatherElements", "GatherND"), d.floats([3, 4, 5], ODD)
    if op_type == "GatherND":
        return d.node(op_type, x, Static(d.whole([4, 2], I64, -3, 2)))
    return d.node(op_type, x, d.whole([2, 3, 3], d.pick(np.int32, I64), -3, 2), axis=d.axis(3))


@node_for("positive_indices scatter_as_matmul", (16, 18))
def scatter(d):
    depth, shape = d.ints(1, 2), [3, 4, 2]
    indices = Static(d.whole([2, 5, depth], I64, -3, 2))
    return d.node("ScatterND", d.floats(shape), indices, d.floats([2, 5, *shape[depth:]]), reduction="add")


@node_for("one_hot", NEW)
def one_hot(d):
    return d.node("OneHot", d.whole([2, 3], I64, -6, 6), d.maybe(4, I64), Fixed(np.array([-1, 2], F)), axis=d.axis(3))
