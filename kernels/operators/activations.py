"""Activation functions."""

import math
from collections.abc import Callable
from typing import Literal

from ..devices import Device, Tensor
from ..launchers.erf import erf
from .arguments import along, number
from .reductions import reduce_max, total
from .shapes import flatten
from .table import operator


@operator("Relu")
def relu(xp: Device, x: Tensor) -> Tensor:
    return xp.maximum(x, 0)


@operator("LeakyRelu")
def leaky_relu(xp: Device, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return xp.where(x < 0, alpha * x, x)


@operator("PRelu", since=7)
def prelu(xp: Device, x: Tensor, slope: Tensor) -> Tensor:
    return xp.where(x < 0, slope * x, x)


@operator("ThresholdedRelu")
def thresholded_relu(xp: Device, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return xp.where(x > alpha, x, 0)


@operator("Elu")
def elu(xp: Device, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return xp.where(x < 0, alpha * xp.expm1(x), x)


@operator("Selu", since=6)
def selu(xp: Device, x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return gamma * elu(xp, x, alpha=alpha)


@operator("Celu")
def celu(xp: Device, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return xp.maximum(x, 0) + xp.minimum(alpha * xp.expm1(x / alpha), 0)


@operator("Sigmoid")
def sigmoid(xp: Device, x: Tensor) -> Tensor:
    return 1 / (1 + xp.exp(-x))


@operator("HardSigmoid")
def hard_sigmoid(xp: Device, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return xp.maximum(xp.minimum(alpha * x + beta, 1), 0)


@operator("HardSwish")
def hard_swish(xp: Device, x: Tensor) -> Tensor:
    return x * hard_sigmoid(xp, x, alpha=1 / 6)


@operator("Swish")
def swish(xp: Device, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * sigmoid(xp, alpha * x)


@operator("Softplus")
def softplus(xp: Device, x: Tensor) -> Tensor:
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x)))


@operator("Softsign")
def softsign(xp: Device, x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@operator("Mish")
def mish(xp: Device, x: Tensor) -> Tensor:
    return x * xp.tanh(softplus(xp, x))


@operator("Gelu")
def gelu(xp: Device, x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    # In float32, 1 + erf cancels to nothing in the negative tail.
    wide = x.astype("float64")
    if approximate == "tanh":
        gate = xp.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        gate = erf(xp, wide / math.sqrt(2))
    return (0.5 * wide * (1 + gate)).astype(x.dtype)


@operator("Shrink")
def shrink(xp: Device, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return xp.where(x < -lambd, x + bias, xp.where(x > lambd, x - bias, 0)).astype(x.dtype)


@operator("Dropout", since=10, widen=False)
def dropout(
    xp: Device, x: Tensor, ratio: Tensor = None, training_mode: Tensor = None, *, seed: int = 0
) -> tuple[Tensor, Tensor]:
    if number(training_mode) and number(ratio, 0.5):
        raise NotImplementedError("training mode is random, and is not supported")
    return x, xp.ones(x.shape, dtype="bool")


@operator("Softmax", since=13)
def softmax(xp: Device, x: Tensor, *, axis: int = -1) -> Tensor:
    powers = xp.exp(x - reduce_max(xp, x, (axis,)))
    return powers / total(xp, powers, (axis,))


@operator("LogSoftmax", since=13)
def log_softmax(xp: Device, x: Tensor, *, axis: int = -1) -> Tensor:
    shifted = x - reduce_max(xp, x, (axis,))
    # The maximum's own term, 1, stays out of the sum: it would swallow tiny probabilities.
    is_maximum = (shifted == 0).astype(x.dtype)
    others = total(xp, xp.exp(shifted) - is_maximum, (axis,)) + (total(xp, is_maximum, (axis,)) - 1)
    return shifted - xp.log1p(others)


@operator("Hardmax", since=13)
def hardmax(xp: Device, x: Tensor, *, axis: int = -1) -> Tensor:
    if x.size == 0:
        return x
    positions = along(xp.arange(x.shape[axis]), axis, x.ndim)
    return (positions == xp.argmax(x, axis=axis, keepdims=True)).astype(x.dtype)


def _over_trailing_axes(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Before opset 13, these treat `axis` and all the axes after it as one."""

    def flattened(xp: Device, x: Tensor, *, axis: int = 1) -> Tensor:
        return function(xp, flatten(xp, x, axis=axis), axis=1).reshape(x.shape)

    return flattened


operator("Softmax")(_over_trailing_axes(softmax))
operator("LogSoftmax")(_over_trailing_axes(log_softmax))
operator("Hardmax")(_over_trailing_axes(hardmax))


@operator("Dropout", since=7, widen=False)
def dropout_without_mask(xp: Device, x: Tensor, *, ratio: float = 0.5) -> Tensor:
    """Before opset 10 the mask has the type of the data, and no stated value outside training."""
    return x
