"""Arithmetic, comparison and logic, element by element."""

import functools
from collections.abc import Callable
from typing import Literal

from .. import dtypes
from ..devices import Device, Tensor
from ..launchers.erf import erf
from .arguments import number
from .table import operator

# Operators that are exactly one CuPy function.
_UFUNCS = {
    "Abs": "absolute",
    "Acos": "arccos",
    "Acosh": "arccosh",
    "Add": "add",
    "And": "logical_and",
    "Asin": "arcsin",
    "Asinh": "arcsinh",
    "Atan": "arctan",
    "Atanh": "arctanh",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "invert",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Ceil": "ceil",
    "Cos": "cos",
    "Cosh": "cosh",
    "Equal": "equal",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "IsNaN": "isnan",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Log": "log",
    "Log1p": "log1p",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "Reciprocal": "reciprocal",
    "Round": "rint",
    "Sin": "sin",
    "Sinh": "sinh",
    "Sqrt": "sqrt",
    "Sub": "subtract",
    "Tan": "tan",
    "Tanh": "tanh",
    "Xor": "logical_xor",
}
# Operators of any number of inputs that repeat one CuPy function.
_FOLDS = {"Max": "maximum", "Min": "minimum", "Sum": "add"}


def _applying(name: str) -> Callable[..., Tensor]:
    return lambda xp, *inputs: getattr(xp, name)(*inputs)


def _folding(name: str) -> Callable[..., Tensor]:
    return lambda xp, *inputs: functools.reduce(getattr(xp, name), inputs)


for _op_type, _name in _UFUNCS.items():
    operator(_op_type)(_applying(_name))
for _op_type, _name in _FOLDS.items():
    operator(_op_type)(_folding(_name))
operator("Erf")(erf)


@operator("Mean")
def mean(xp: Device, *inputs: Tensor) -> Tensor:
    return functools.reduce(xp.add, inputs) / len(inputs)


@operator("Div")
def divide(xp: Device, a: Tensor, b: Tensor) -> Tensor:
    if not dtypes.is_integer(a.dtype):
        return a / b
    floored = a // b
    return floored + ((floored * b != a) & ((a < 0) != (b < 0))).astype(a.dtype)  # ONNX rounds towards zero


@operator("Mod")
def modulo(xp: Device, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    # Integers stay out of fmod, and floats out of remainder: CuPy's are not exact for those.
    if dtypes.is_integer(a.dtype):
        return a - (divide(xp, a, b) if fmod else a // b) * b
    rest = xp.fmod(a, b)
    return rest if fmod else xp.copysign(xp.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest), b)


@operator("Pow")
def power(xp: Device, base: Tensor, exponent: Tensor) -> Tensor:
    if dtypes.is_integer(base.dtype) and dtypes.is_integer(exponent.dtype):
        whole = xp.power(base.astype("int64"), xp.absolute(exponent.astype("int64")))
        return xp.where((exponent < 0) & (xp.absolute(base) != 1), 0, whole).astype(base.dtype)
    common = base.dtype if exponent.dtype == base.dtype else "float64"
    return xp.power(base.astype(common, copy=False), exponent.astype(common, copy=False)).astype(base.dtype, copy=False)


@operator("BitShift")
def bit_shift(xp: Device, x: Tensor, amount: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    # C leaves a shift by the width or more undefined, so none reaches the device.
    in_range = (amount >= 0) & (amount < 8 * x.itemsize)
    shift = xp.left_shift if direction == "LEFT" else xp.right_shift
    sign_fill = -((x < 0) & (direction == "RIGHT")).astype(x.dtype)
    return xp.where(in_range, shift(x, amount * in_range), sign_fill)


@operator("Sign")
def sign(xp: Device, x: Tensor) -> Tensor:
    return xp.where(x != x, x, xp.sign(x))


@operator("IsInf")
def is_inf(xp: Device, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return xp.isinf(x) & (((x < 0) & bool(detect_negative)) | ((x > 0) & bool(detect_positive)))


@operator("Clip", since=6, widen=False)
def clip(xp: Device, x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    lowest, highest = dtypes.limits(x.dtype)
    low, high = xp.upload(number(min, lowest), dtype=x.dtype), xp.upload(number(max, highest), dtype=x.dtype)
    return xp.minimum(xp.maximum(x, low), high)


@operator("Where", widen=False)
def where(xp: Device, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Keeps the type of `x` and `y`, which CuPy's does not for bfloat16."""
    if x.dtype.name == "bfloat16":
        return xp.where(condition, x.view("uint16"), y.view("uint16")).view(x.dtype)
    return xp.where(condition, x, y)


# `saturate` and `round_mode` concern only 8-bit floats, which are refused.
@operator("Cast", since=6, widen=False)
def cast(xp: Device, x: Tensor, *, to: dtypes.ElementType, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(dtypes.from_onnx(to), copy=False)


@operator("CastLike", widen=False)
def cast_like(xp: Device, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(like.dtype, copy=False)
