"""Operators on single elements, from comparisons and plainer arithmetic. Each hands a NaN on."""

import functools
import math

import numpy as np

from ..tensors.dtypes import is_float, largest
from .builder import Builder
from .idioms import at_least_float32, rounded
from .rule import rule
from .tensor import Tensor, require

_AS_SELECTION = "Write {} as comparisons and Where, which keep a NaN"
_AS_FORMULA = "Write {} as its formula"


@rule("Relu", _AS_SELECTION)
def relu(b: Builder, x: Tensor) -> Tensor:
    return b.Where(x < 0, b.constant(0, x.dtype), x)


@rule("LeakyRelu PRelu", _AS_SELECTION)
def leaky_relu(b: Builder, x: Tensor, slope: Tensor | None = None, *, alpha: float = 0) -> Tensor:
    return b.Where(x < 0, x * (slope or alpha), x)


@rule("Clip", _AS_SELECTION)
def clip(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None, **bounds: float) -> Tensor:
    if bounds:
        low, high = (
            b.constant(np.clip(bounds[name], -largest(x.dtype), largest(x.dtype)), x.dtype) for name in ("min", "max")
        )
    x = b.Where(x < low, low, x) if low else x
    return b.Where(x > high, high, x) if high else x


@rule("Min Max", _AS_SELECTION)
def extreme(b: Builder, *values: Tensor) -> Tensor:
    def pick(x: Tensor, y: Tensor) -> Tensor:
        wins = y < x if b.node.op_type == "Min" else y > x
        return b.Where(wins | b.IsNaN(y) if is_float(y.dtype) else wins, y, x)

    return functools.reduce(pick, values)


@rule("Abs Sign", _AS_SELECTION)
def magnitude_or_sign(b: Builder, x: Tensor) -> Tensor:
    if b.node.op_type == "Abs":
        return b.Where(x < 0, 0 - x, x)
    return b.Where(x < 0, -1, b.Where(x > 0, 1, x)) if x.dtype.kind != "u" else (x > 0).cast(x.dtype)


@rule("IsInf", "Write {} as comparisons")
def is_infinite(b: Builder, x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    require(x.dtype.kind == "f")
    bound = largest(x.dtype)
    return (x < (-bound if detect_negative else -np.inf)) | (x > (bound if detect_positive else np.inf))


@rule("Round", "Write {} with Floor, and with ties to the even number")
def round_half_to_even(b: Builder, x: Tensor) -> Tensor:
    return rounded(at_least_float32(x)).cast(x.dtype)


@rule("Sum Mean", "Write {} as a chain of Adds")
def chain_of_adds(b: Builder, *values: Tensor) -> Tensor:
    total = functools.reduce(b.Add, map(at_least_float32, values))
    return (total / len(values) if b.node.op_type == "Mean" else total).cast(values[0].dtype)


@rule("Pow", "Write {} as multiplications")
def power(b: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    times = exponent.constant.item()
    require(times in range(1, 9) and (exponent.rank == 0 or exponent.rank <= x.rank))
    return functools.reduce(b.Mul, [at_least_float32(x) if is_float(x.dtype) else x] * int(times)).cast(x.dtype)


@rule("Reciprocal", _AS_FORMULA)
def reciprocal(b: Builder, x: Tensor) -> Tensor:
    return 1 / x


@rule("Sigmoid", _AS_FORMULA)
def sigmoid(b: Builder, x: Tensor) -> Tensor:
    return _sigmoid(at_least_float32(x)).cast(x.dtype)


@rule("Softplus Mish", "Write {} as a formula that cannot overflow")
def softplus(b: Builder, x: Tensor) -> Tensor:
    wide = at_least_float32(x)
    soft = b.Where(wide < 0, 0, wide) + b.Log(b.Exp(-b.Abs(wide)) + 1)
    return (wide * b.Tanh(soft) if b.node.op_type == "Mish" else soft).cast(x.dtype)


@rule("Gelu BiasGelu FastGelu QuickGelu", _AS_FORMULA)
def gelu(b: Builder, x: Tensor, bias: Tensor | None = None, *, approximate: str = "", alpha: float = 1.702) -> Tensor:
    wide = at_least_float32(x) + at_least_float32(bias) if bias else at_least_float32(x)
    if b.node.op_type == "QuickGelu":
        share = _sigmoid(wide * alpha)
    elif b.node.op_type == "FastGelu" or approximate == "tanh":
        share = _sigmoid(wide * (wide * wide * 0.044715 + 1) * math.sqrt(8 / math.pi))
    else:
        share = (b.Erf(wide * math.sqrt(0.5)) + 1) * 0.5
    return (wide * share).cast(x.dtype)


def _sigmoid(x: Tensor) -> Tensor:
    return 1 / (x.builder.Exp(-x) + 1)
