"""Integer arithmetic in steps that leave a backend no choice."""

import numpy as np

from .builder import Builder
from .rule import rule
from .tensor import Tensor, require


@rule("Div Mod", "Give {} a divisor of 1 in place of 0, where its result is undefined")
def guarded_division(b: Builder, x: Tensor, divisor: Tensor, **_: int) -> list[Tensor]:
    require(x.dtype.kind in "iu" and (divisor.value is None or not divisor.value.all()))
    return b.again(x, divisor + (~divisor.cast(bool)).cast(x.dtype))


@rule("Mod", "Write {} as Div, Mul and Sub")
def modulo(b: Builder, x: Tensor, divisor: Tensor, *, fmod: int) -> Tensor:
    require(x.dtype.kind in "iu")
    wide, divisor = _at_least_32_bits(x), _at_least_32_bits(divisor)
    return _divided(wide, divisor, sign_of=wide if fmod else divisor)[1].cast(x.dtype)


@rule("Div", "Correct the quotient of {} by its remainder, so that it is exact and rounds towards zero")
def exact_division(b: Builder, x: Tensor, divisor: Tensor) -> Tensor:
    require(x.dtype.kind in "iu")
    wide = _at_least_32_bits(x)
    return _divided(wide, _at_least_32_bits(divisor), sign_of=wide)[0].cast(x.dtype)


@rule("Add Sub Mul Neg", "Compute {} in 32 bits, and wrap its result around explicitly")
def wrapping_arithmetic(b: Builder, *values: Tensor) -> Tensor:
    dtype = values[0].dtype
    require(dtype.kind in "iu" and dtype.itemsize < 4)
    return _wrapped(b.op(b.node.op_type, *map(_at_least_32_bits, values)), dtype)


@rule("Cast", "Wrap the integers around explicitly before {} narrows them")
def wrapping_cast(b: Builder, x: Tensor, **_: object) -> Tensor:
    dtype = b.existing(b.node.outputs[0]).dtype
    require(x.dtype.kind in "iu" and dtype.kind in "iu" and dtype.itemsize < 4 and not np.can_cast(x.dtype, dtype))
    return _wrapped(_at_least_32_bits(x), dtype)


@rule("Cast", "Drop the fractions explicitly before {}")
def truncating_cast(b: Builder, x: Tensor, **_: object) -> list[Tensor]:
    require(x.dtype.kind == "f" and b.existing(b.node.outputs[0]).dtype.kind in "iu")
    return b.again(b.Where(x < 0, b.Ceil(x), b.Floor(x)))


@rule("Cast", "Write {} as a comparison with 0")
def cast_to_bool(b: Builder, x: Tensor, **_: object) -> Tensor:
    require(x.dtype.kind in "fiu" and b.existing(b.node.outputs[0]).dtype == bool)
    return ~b.Equal(x, 0)


def _at_least_32_bits(x: Tensor) -> Tensor:
    return x.cast(np.int32) if x.dtype.itemsize < 4 else x


def _divided(x: Tensor, divisor: Tensor, sign_of: Tensor) -> tuple[Tensor, Tensor]:
    """Return the quotient, and the remainder that has this sign. The backend's Div may be a little off, or floor."""
    b, quotient = x.builder, x / divisor
    quotient = quotient + (x - quotient * divisor) / divisor
    rest = x - quotient * divisor
    if x.dtype.kind == "u":
        return quotient, rest
    is_astray = ((rest < 0) & ~(sign_of < 0)) | ((rest > 0) & (sign_of < 0))
    step = is_astray.cast(x.dtype) * (1 - b.Xor(rest < 0, divisor < 0).cast(x.dtype) * 2)
    return quotient + step, rest - step * divisor


def _wrapped(x: Tensor, dtype: np.dtype) -> Tensor:
    span = 2 ** (8 * dtype.itemsize)
    rest = x - x / span * span
    rest = rest.cast(np.int32)
    rest = rest + (rest < 0).cast(np.int32) * span
    return (rest - (rest > np.iinfo(dtype).max).cast(np.int32) * span).cast(dtype)
