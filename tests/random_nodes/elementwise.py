"""Operators on single elements."""

import numpy as np
import onnx

from .draw import I64, NEW, ODD, F, Fixed, node_for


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
