"""Ways to turn ordinary data into the kinds that runtimes get wrong."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..tensors.dtypes import epsilon
from .domains import limits_of

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class Extreme(NamedTuple):
    tried: str
    of_floats: Change | None = None
    of_integers: Change | None = None


def _among(*choices: float) -> Change:
    return lambda values, rng: rng.choice(choices, values.shape)


def _with_a_few(*choices: float) -> Change:
    """A few in a large tensor, since one NaN spreads far, and hides what lies behind it."""

    def change(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        changed, count = values.flatten(), min(values.size, max(len(choices), min(values.size // 8, 4)))
        changed[rng.choice(values.size, count, replace=False)] = np.resize(rng.permutation(choices), count)
        return changed.reshape(values.shape)

    return change


def _with_zeros(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    changed = np.where(rng.random(values.shape) < 0.5, np.zeros_like(values), values)
    changed.flat[:1] = 0
    return changed


def _offset(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The squares of these lose the variance, while the values themselves still hold it."""
    return values.astype(np.float64) + (8 if values.itemsize >= 4 else 1) / epsilon(values.dtype) ** 0.5


def _scaled(factor: float, in_16_bits: float) -> Change:
    return lambda values, rng: values.astype(np.float64) * (factor if values.itemsize >= 4 else in_16_bits)


def _halves(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(-4, 4, values.shape) + 0.5


def _negative(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return -np.abs(values.astype(np.float64)) - 0.5


def _either_sign(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(1, 100, values.shape) * rng.choice([-1, 1] if limits_of(values.dtype)[0] else [1], values.shape)


def _up_to(bits: int) -> Change:
    def change(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        most = min(int(limits_of(values.dtype)[1]), 2**bits - 1)
        return rng.integers(most // 4, most + 1, values.shape)

    return change


def _limits(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    least, most = limits_of(values.dtype)
    return rng.choice(np.array([least, least + 1, 1, most - 1, most], values.dtype), values.shape)


EXTREMES = {
    "ties": Extreme("many equal values", _among(-1, 0, 1, 2), _among(1, 2)),
    "large-offset": Extreme("a large offset on every value", _offset),
    "zeros": Extreme("zeros in half of the elements", _with_zeros, _with_zeros),
    "large-integers": Extreme("integers too large for float32 to hold", of_integers=_up_to(30)),
    "negative": Extreme("negative values", _negative, _either_sign),
    "halves": Extreme("values halfway between two integers", _halves),
    "large-values": Extreme("much larger values", _scaled(100, 8)),
    "small-values": Extreme("much smaller values", _scaled(1e-4, 1e-2)),
    "all-zero": Extreme("nothing but zeros", _among(0), _among(0)),
    "constant": Extreme("one value in every element", _among(0.1), _among(3)),
    "huge-integers": Extreme("integers too large for 32 bits, where the type has more", of_integers=_up_to(55)),
    "integer-limits": Extreme("the least and the largest integers", of_integers=_limits),
    "nan": Extreme("NaN in a few elements", _with_a_few(np.nan)),
    "infinities": Extreme("infinities in a few elements", _with_a_few(np.inf, -np.inf)),
}
