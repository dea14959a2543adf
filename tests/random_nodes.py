"""Random single nodes for each rewrite, with awkward values and sizes. Each function takes a `Draw`."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

F, I64 = np.float32, np.int64
ODD = [np.nan, np.inf, -np.inf, 0, 0.5, -0.5, 1.5, 2.5, -2.5, 100, -100]


@dataclass
class Fixed:
    """An input that is a weight."""

    value: np.ndarray


@dataclass
class Static:
    """An input whose sizes are never dynamic."""

    value: np.ndarray


class Draw:
    def __init__(self, seed, opsets):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(*opsets)
        self.is_dynamic = self.opset >= 9 and self.flip()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flip(self):
        return self.pick(0, 1)

    def ints(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def shape(self, low=1, high=4, least=1):
        return self.ints(least, 5, self.ints(low, high))

    def axis(self, rank):
        return self.ints(-rank * (self.opset >= 11), rank - 1)

    def floats(self, shape, odd=(), dtype=F):
        values = np.array(self.rng.standard_normal(shape) * 2)
        if len(odd):
            values = np.where(self.rng.random(shape) < 0.3, self.rng.choice(odd, shape), values)
        return values.astype(dtype)

    def whole(self, shape, dtype, low=None, high=None):
        limits = np.iinfo(dtype)
        low, high = limits.min if low is None else low, limits.max if high is None else high
        return np.array(self.rng.integers(low, high, shape, dtype, endpoint=True))

    def maybe(self, value, dtype=None):
        """Give it as a weight, or as an input of a known size."""
        return self.pick(Fixed, Static)(np.asarray(value, dtype))

    def since(self, opset, **attributes):
        return attributes if self.opset >= opset else {}

    def node(self, op_type, *inputs, outputs=1, domain="", **attributes):
        """Return a model and its feeds. An output given as False is left out."""
        names = [f"x{at}" if each is not None else "" for at, each in enumerate(inputs)]
        while not names[-1]:
            names.pop()
        results = [
            f"y{at}" if is_kept else ""
            for at, is_kept in enumerate([1] * outputs if isinstance(outputs, int) else outputs)
        ]
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, "n", domain=domain, **attributes)], "g", [], []
        )
        feeds = {}
        for name, each in zip(names, inputs, strict=False):
            if isinstance(each, Fixed):
                graph.initializer.append(numpy_helper.from_array(np.asarray(each.value), name))
            elif name:
                value = feeds[name] = np.asarray(each.value if isinstance(each, Static) else each)
                is_open = self.is_dynamic and not isinstance(each, Static)
                shape = [f"{name}_{axis}" if is_open else size for axis, size in enumerate(value.shape)]
                graph.input.append(
                    helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)
                )
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name)
        opsets = [helper.make_opsetid("", self.opset), *[helper.make_opsetid(domain, 1)] * bool(domain)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


NODES = {}
"""For the name of each rule's function, its generators, each with the opsets that it suits."""


def node_for(rules, opsets=(9, 11, 13, 18, 22)):
    def register(function):
        for name in rules.split():
            NODES.setdefault(name, []).append((function, opsets))
        return function

    return register


NEW = (11, 13, 18, 22)


def window(d, *, dilates, least_pad=0):
    rank = d.ints(1, 2)
    kernel, mode = d.ints(1 + least_pad, 3, rank), d.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    attributes = {"kernel_shape": kernel, "strides": [d.ints(1, size if "SAME" in mode else 3) for size in kernel]}
    if mode != "NOTSET":
        return d.ints(5, 9, rank), attributes | {"auto_pad": mode}
    attributes["pads"] = [d.ints(least_pad, size - 1) for size in kernel * 2]
    return d.ints(5, 9, rank), attributes | ({"dilations": d.ints(1, 2, rank)} if dilates else {})


def pool(d, op_type, odd, dilates_since, **attributes):
    sizes, more = window(d, dilates=d.opset >= dilates_since, least_pad=d.flip())
    if "pads" in more and op_type != "LpPool":
        more |= d.since(10, ceil_mode=d.flip() or int(not any(more["pads"])))
    return d.node(op_type, d.floats([2, 2, *sizes], odd), **attributes, **more)


@node_for("padded_max_pool pool_as_gathers", (9, 10, 22, 22))
def max_pool(d):
    return pool(d, "MaxPool", [np.inf, 0], 10)


@node_for("padded_average_pool pool_as_gathers", (7, 11, 22, 22))
def average_pool(d):
    return pool(d, "AveragePool", [np.nan], 19, count_include_pad=d.flip())


@node_for("pool_as_gathers")
def lp_pool(d):
    return pool(d, "LpPool", [0], 99, p=d.ints(1, 3))


@node_for("global_pool")
def global_pool(d):
    return d.node(d.pick("GlobalAveragePool", "GlobalMaxPool"), d.floats(d.shape(3, 5)))


@node_for("padded_conv conv_as_matmul", (7, 11, 18))
def conv(d):
    (sizes, attributes), group = window(d, dilates=True, least_pad=1), d.ints(1, 2)
    weights, bias = d.floats([4, 3, *attributes["kernel_shape"]]), d.pick(None, d.floats([4]))
    return d.node("Conv", d.floats([2, 3 * group, *sizes]), Fixed(weights), bias, group=group, **attributes)


@node_for("transposed_as_conv", NEW)
def conv_transpose(d):
    (sizes, attributes), group = window(d, dilates=True), d.ints(1, 2)
    if "pads" in attributes:
        attributes["output_padding"] = [d.ints(0, stride - 1) for stride in attributes["strides"]]
    weights, bias = d.floats([4, 3, *attributes["kernel_shape"]]), d.pick(None, d.floats([3 * group]))
    return d.node("ConvTranspose", d.floats([2, 4, *sizes]), Fixed(weights), bias, group=group, **attributes)


@node_for("as_gathers as_gathers_in_float32", (11, 13, 19))
def resize(d):
    mode, shape = d.pick("nearest", "nearest", "linear", "linear", "cubic"), d.ints(1, 9, d.ints(1, 3))
    coordinates = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"] + ["half_pixel_symmetric"] * (
        d.opset > 18
    )
    attributes = {"mode": mode, "coordinate_transformation_mode": d.pick(*coordinates)}
    attributes |= {"nearest_mode": d.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}
    empty = Fixed(np.zeros(0, F)) if d.opset < 13 else None
    if mode == "nearest" or d.flip():
        size = (empty, d.maybe(d.ints(1, 12, len(shape)), I64))
    else:
        size = (Fixed(np.array([d.pick(1, 1.125, 2, 2.5, *[0.5, 0.75] * (each > 3)) for each in shape], F)),)
        attributes |= d.since(18, antialias=d.flip())
    if mode == "cubic":  # The reference evaluator misplaces its taps where a symmetric position rounds.
        attributes["coordinate_transformation_mode"] = d.pick(*coordinates[:4])
        attributes |= {"exclude_outside": d.flip(), "cubic_coeff_a": d.pick(-0.5, -0.75)}
    return d.node("Resize", d.floats(shape, ODD * (mode == "nearest")), empty, *size, **attributes)


@node_for("as_gathers as_gathers_in_float32", (7, 9, 10))
def old_resize(d):
    x, mode, scales = (
        d.floats([1, 2, *d.shape(2, 2)]),
        d.pick("nearest", "linear"),
        [1, 1, d.pick(2, 1.5), d.pick(1, 4)],
    )
    if d.opset == 7:
        return d.node("Upsample", x, mode=mode, scales=list(map(float, scales)))
    return d.node("Upsample" if d.opset == 9 else "Resize", x, Fixed(np.array(scales, F)), mode=mode)


@node_for("as_gathers as_gathers_in_float32", (13, 19))
def cropping_resize(d):
    x, sizes = d.floats(d.shape(2, 2, 2)), d.maybe(d.ints(1, 5, 2), I64)
    roi = d.maybe([0.25, d.pick(0, -0.4375), 0.75, d.pick(1, 1.3125)], F)
    more = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    return d.node("Resize", x, roi, None, sizes, mode="linear", **more)


@node_for("as_gathers", (13, 19))
def integer_resize(d):
    return d.node("Resize", d.whole(d.shape(2, 2), np.uint8), None, Fixed(np.array([2, 4], F)), mode="linear")


@node_for("unpacked_matmul", (13, 21))
def packed_matmul(d):
    bits, depth = d.pick(4, 8), d.pick(40, 48)
    zeros = d.pick(None, Fixed(d.whole([5, -(-3 * bits // 8)], np.uint8)))
    weights = (Fixed(d.whole([5, 3, 2 * bits], np.uint8)), Fixed(d.floats([15]) / 2**bits), zeros, None)
    more = {"K": depth, "N": 5, "bits": bits, "block_size": 16, "domain": "com.microsoft"}
    return d.node("MatMulNBits", d.floats([2, depth]), *weights, d.pick(None, Fixed(d.floats([5]))), **more)


def unary(rule, *op_types, odd=ODD, opsets=NEW, rank=0, **attributes):
    node_for(rule, opsets)(lambda d: d.node(d.pick(*op_types), d.floats(d.shape(rank, 3, 0), odd), **attributes))


unary("relu", "Relu", opsets=(9, 14))
unary("leaky_relu", "LeakyRelu", alpha=0.3)
unary("clip", "Clip", opsets=(9,), min=-1.0, max=0.5)
unary("magnitude_or_sign", "Abs", "Sign")
unary("is_infinite", "IsInf")
unary("is_infinite", "IsInf", detect_negative=0)
unary("round_half_to_even", "Round", odd=[*ODD, 0.49999997, 8388609, -0.49999997])
unary("reciprocal", "Reciprocal")
unary("sigmoid", "Sigmoid")
unary("softplus", "Softplus")
unary("softplus", "Mish", opsets=(18,))
unary("gelu", "Gelu", opsets=(20,), odd=[np.nan, 100, -100], approximate="tanh")
unary("gelu", "Gelu", "FastGelu", "QuickGelu", odd=[np.nan, 100, -100], rank=1, domain="com.microsoft")
unary("function_body", "Elu", "Selu", "HardSigmoid", "Softsign", "ThresholdedRelu", "Shrink", odd=[0, 1, 100, -100])
unary("function_body", "Celu", "HardSwish", "Relu", odd=[0, 100, -100], opsets=(14, 18))
unary("wider_floats", "Sqrt", "Abs", "Sin", "Relu", odd=[np.nan, 0])
unary("truncating_cast", "Cast", odd=[-0.5, 2.5, 3], to=onnx.TensorProto.INT32)
unary("cast_to_bool", "Cast", to=onnx.TensorProto.BOOL)


def operands(d, count, odd=ODD, dtype=F):
    shape = d.shape(0, 3, 0)
    return [
        d.floats([d.pick(1, size, size) for size in shape][d.ints(0, len(shape)) :], odd, dtype) for _ in range(count)
    ]


@node_for("extreme", (9, 13))
def extreme(d):
    return d.node(d.pick("Min", "Max"), *operands(d, d.ints(1, 3)))


@node_for("chain_of_adds")
def total(d):
    return d.node(d.pick("Sum", "Mean"), *operands(d, d.ints(1, 3)))


@node_for("barriers_around opaque_inputs", (7, 11, 18))
def any_node(d):
    x, y = operands(d, 2)
    return d.node(d.pick("Add", "Mul", "Less"), x, d.maybe(y))


@node_for("wider_floats")
def half_node(d):
    return d.node(d.pick("Add", "Mul", "Less"), *operands(d, 2, dtype=np.float16))


@node_for("leaky_relu")
def prelu(d):
    return d.node("PRelu", d.floats([2, 3, 4], ODD), d.floats(d.pick([3, 1], [4], [1])))


@node_for("clip function_body", (13, 18))
def clip(d):
    return d.node("Clip", d.floats(d.shape(), [np.nan]), *(d.pick(None, d.maybe(d.floats([]))) for _ in range(2)))


@node_for("power")
def power(d):
    return d.node("Pow", d.floats(d.shape(), ODD), Fixed(F(d.ints(1, 5))))


@node_for("modulo exact_division guarded_division", (14, 18))
def division(d):
    dtype, shape = d.pick(np.int8, np.uint8, np.int16, np.int32, I64), d.shape()
    x = d.whole(shape, dtype, np.iinfo(dtype).min + 1) // d.pick(1, 100)
    divisor = d.whole(shape, dtype) // d.pick(1, 50, np.iinfo(dtype).max // 4)
    is_exact_in_double = dtype != I64  # ONNX Runtime computes fmod in float64.
    op_type = d.pick("Div", "Mod")
    return d.node(
        op_type, x, divisor + (divisor == 0), **({"fmod": d.flip() * is_exact_in_double} if op_type == "Mod" else {})
    )


@node_for("wrapping_arithmetic wider_integers", (14, 18))
def small_arithmetic(d):
    dtype, shape = d.pick(np.int8, np.uint8, np.int16, np.uint16), d.shape()
    return d.node(d.pick("Add", "Sub", "Mul"), d.whole(shape, dtype), d.whole(shape, dtype))


@node_for("integers_as_floats wider_integers", (14, 18))
def integer_selection(d):
    dtype, shape = d.pick(np.int8, np.uint8, np.int32), d.shape()
    return d.node(d.pick("Max", "Less"), d.whole(shape, dtype), d.whole(shape, dtype))


@node_for("wrapping_cast")
def narrowing(d):
    return d.node("Cast", d.whole(d.shape(), d.pick(np.int32, I64)), to=d.pick(2, 3, 4, 5))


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


@node_for("strict_overlap", NEW)
def suppression(d):
    corners = d.whole([1, 12, 2], I64, 0, 2)
    boxes = np.concatenate([corners, corners + d.whole([1, 12, 2], I64, 1, 2)], -1).astype(F)
    return d.node(
        "NonMaxSuppression",
        boxes,
        d.floats([1, 2, 12]),
        Fixed(np.array([9])),
        Fixed(np.array([d.pick(0, 0.25, 0.5)], F)),
    )


@node_for("binary_forest", (13,))
def forest(d):
    trees = {"nodeids": [0, 1, 2] * 2, "treeids": [0, 0, 0, 1, 1, 1], "featureids": [0, 0, 0, 1, 0, 0]}
    trees |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2, "values": [0.0] * 6}
    trees |= {"truenodeids": [1, 0, 0] * 2, "falsenodeids": [2, 0, 0] * 2}
    leaves = {
        "ids": [0] * 4,
        "nodeids": [1, 2] * 2,
        "treeids": [0, 0, 1, 1],
        "weights": [each / 8 for each in d.ints(0, 4, 4)],
    }
    attributes = {f"nodes_{name}": each for name, each in trees.items()} | {
        f"class_{name}": each for name, each in leaves.items()
    }
    labels = d.pick(
        {"classlabels_int64s": [0, 1]}, {"classlabels_int64s": [3, 7]}, {"classlabels_strings": ["no", "yes"]}
    )
    return d.node(
        "TreeEnsembleClassifier", d.floats([9, 2], [np.nan, 0]), outputs=2, domain="ai.onnx.ml", **attributes, **labels
    )


@node_for("as_loop")
def recurrent(d):
    (op_type, gates), direction = (
        d.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)),
        d.pick("forward", "reverse", "bidirectional"),
    )
    ways, more = 1 + (direction == "bidirectional"), {"linear_before_reset": d.flip()} if op_type == "GRU" else {}
    weights = [Fixed(d.floats([ways, gates * 2, size]) / 4) for size in (5, 2)]
    optional = [d.floats([ways, gates * 4]), d.whole([3], np.int32, 0, 4), d.floats([ways, 3, 2])]
    optional += [d.floats([ways, 3, 2]), d.floats([ways, 6])] * (op_type == "LSTM")
    inputs = (d.floats([4, 3, 5]), *weights, *(d.pick(None, each) for each in optional))
    return d.node(
        op_type,
        *inputs,
        outputs=2 + (op_type == "LSTM"),
        hidden_size=2,
        direction=direction,
        clip=d.pick(None, 1.0),
        **more,
    )


@node_for("function_body", (23,))
def attention(d):
    heads, length = d.ints(1, 2), d.ints(1, 3)
    mask = d.pick(None, d.floats([length, 4]))
    return d.node("Attention", d.floats([2, 2, length, 8]), *d.floats([2, 2, heads, 4, 8]), mask, is_causal=d.flip())


@node_for("multi_head", (13, 18))
def multi_head(d):
    past = d.pick(0, 2)
    padding = d.whole([2, 3 + past], np.int32, 0, 1) | (np.arange(3 + past, dtype=np.int32) == 0)
    optional = (d.pick(None, each) for each in (d.floats([24]) * (not past), padding, d.floats([2, 2, 3, 3 + past])))
    inputs = (*d.floats([3, 2, 3, 8]), *optional, *(d.floats([2, 2, 2, past, 4]) if past else ()))
    more = {"num_heads": 2, "unidirectional": d.flip(), "scale": d.pick(None, 0.2), "outputs": 3 if past else 1}
    return d.node("MultiHeadAttention", *inputs, domain="com.microsoft", **more)


@node_for("grouped_query", (13, 18))
def grouped_query(d):
    """A first prompt, a token after caches of unequal lengths, or a later prompt."""
    count, held = d.pick((4, [0, 0]), (1, [d.ints(1, 4), 4]), (3, [2]))
    batch, room = len(held), max(held) + d.pick(0, count + 1)
    past = d.floats([2, batch, 2, room, 8]) * (np.arange(room) < np.array(held)[:, None])[:, None, :, None]
    lengths = np.array(held, np.int32) + count - 1
    inputs = (d.floats([batch, count, 32]), *d.floats([2, batch, count, 16]), *(past if any(held) else (None, None)))
    more = {"num_heads": 4, "kv_num_heads": 2, "local_window_size": d.pick(-1, 2), "scale": d.pick(None, 0.2)}
    return d.node("GroupQueryAttention", *inputs, lengths, lengths.max() + 1, outputs=3, domain="com.microsoft", **more)
