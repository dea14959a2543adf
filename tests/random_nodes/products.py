"""Products and quantised operators."""

import numpy as np

from .draw import NEW, F, Fixed, node_for


@node_for("gemm", (7, 11, 13))
def gemm(d):
    (m, k, n), a, b = d.ints(1, 4, 3), d.flip(), d.flip()
    bias = d.floats(d.pick([m, n], [n], [m, 1], []))
    x, y = d.floats([k, m] if a else [m, k]), d.floats([n, k] if b else [k, n])
    return d.node("Gemm", x, y, bias, transA=a, transB=b, alpha=d.pick(1.0, 0.5), beta=d.pick(1.0, 0.0, -2.0))


@node_for("broadcast_matmul never_empty_matmul matmul_as_sum")
def matmul(d):
    (m, n), k = d.ints(0, 3, 2), d.ints(1, 3)
    left, right = d.pick([k], [m, k], [2, m, k], [3, 1, m, k]), d.pick([k], [k, n], [k, n], [2, k, n])
    return d.node("MatMul", d.floats(left, [np.nan]), d.floats(right))


@node_for("integer_matmul", NEW)
def integer_matmul(d):
    x, y = d.whole([3, 5], np.uint8), d.whole([5, 4], np.uint8)
    return d.node("MatMulInteger", x, y, d.pick(None, d.whole([], np.uint8)), d.whole(d.pick([], [4]), np.uint8))


@node_for("einsum", (12, 18))
def einsum(d):
    equation = d.pick("ij,jk->ik", "bij,bkj", "...ij,...jk->...ki", "ijk->kj", "i,j", "ij,jk,kb->ib", "i,i->")
    sizes = dict(zip("bijk", d.ints(1, 4, 4), strict=True))
    terms = equation.split("->")[0].replace("...", "b").split(",")
    return d.node("Einsum", *(d.floats([sizes[each] for each in term]) for term in terms), equation=equation)


@node_for("quantise dequantise", (10, 13, 21))
def quantisation(d):
    dtype, shape = d.pick(np.int8, np.uint8), [2, 3, 4]
    layout, more = d.pick(
        ([], {}), *[([3], {"axis": -2})] * (d.opset >= 13), *[([2, 2, 4], {"block_size": 2})] * (d.opset >= 21)
    )
    scale, zero = Fixed(np.array(d.rng.choice([1, 0.5, 1 / 64], layout), F)), Fixed(d.whole(layout, dtype))
    if d.flip():
        return d.node("QuantizeLinear", d.floats(shape, [0.5, 1.5, -2.5, 999]), scale, zero, **more)
    return d.node("DequantizeLinear", d.whole(shape, dtype), scale, zero, **more)


@node_for("unpacked_matmul", (13, 21))
def packed_matmul(d):
    bits, depth = d.pick(4, 8), d.pick(40, 48)
    zeros = d.pick(None, Fixed(d.whole([5, -(-3 * bits // 8)], np.uint8)))
    weights = (Fixed(d.whole([5, 3, 2 * bits], np.uint8)), Fixed(d.floats([15]) / 2**bits), zeros, None)
    more = {"K": depth, "N": 5, "bits": bits, "block_size": 16, "domain": "com.microsoft"}
    return d.node("MatMulNBits", d.floats([2, depth]), *weights, d.pick(None, Fixed(d.floats([5]))), **more)


@node_for("on_floats", NEW)
def quantised_product(d):
    """The scales leave no result on a tie."""
    is_conv, zero = d.flip(), Fixed(np.uint8(7))
    x, w = (
        d.whole(shape, np.uint8, 0, 15) for shape in (([1, 2, 4, 4], [3, 2, 2, 2]) if is_conv else ([3, 4], [4, 2]))
    )
    scale = Fixed(np.array([0.5, 1, 2] if is_conv else 0.5, F))
    bias = [Fixed(d.whole([3], np.int32, -9, 9))] * is_conv
    parameters = (Fixed(F(2)), zero, Fixed(w), scale, zero, Fixed(F(3)), Fixed(np.uint8(99)))
    return d.node("QLinearConv" if is_conv else "QLinearMatMul", x, *parameters, *bias)
