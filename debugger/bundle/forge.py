"""Make up values to stand in for the real ones."""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ..tensors.dtypes import is_float, is_integer
from ..tensors.elements import is_text, scale_of, widened
from ..tensors.packs import same_bits
from .leaks import Secrets
from .values import Value

Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]

# The real values may have been drawn too, from a seed such as 0, and must not come out again.
_SALT = 0xA70F19C3


def forge(values: Sequence[Value], secrets: Secrets, draw: Draw, seed: int) -> dict[Hashable, np.ndarray]:
    """Return a stand-in for each value that is no setting, by its key."""
    forger = _Forger(draw, np.random.default_rng([_SALT, seed]))
    distinct = {value.key: value for value in values if value.kind != "setting"}
    with np.errstate(all="ignore"):
        return {key: secrets.avoided_in(forger.stand_in(value)) for key, value in distinct.items()}


class _Forger:
    def __init__(self, draw: Draw, rng: np.random.Generator) -> None:
        self._draw, self._rng = draw, rng
        self._new_words = (f"word{number}" for number in itertools.count())
        self._words: dict[str, str] = defaultdict(lambda: next(self._new_words))
        self._tables: list[tuple[np.ndarray, np.ndarray]] = []

    def stand_in(self, value: Value) -> np.ndarray:
        real = value.array
        forged = np.asarray(self._drawn(value)).astype(real.dtype).reshape(real.shape)
        # A few small integers may come out the same by chance.
        has_choice = not value.bounds or math.prod(value.bounds) > 1
        while has_choice and value.kind != "structure" and not is_text(real) and same_bits(forged, real):
            forged = np.asarray(self._rng.integers(0, 2, real.shape)).astype(real.dtype)
        if value.kind == "secret" and value.source != "input" and (value.source == "attribute" or is_text(real)):
            self._tables.append((real, forged))
        return forged

    def _drawn(self, value: Value) -> np.ndarray:
        real, rng = value.array, self._rng
        if value.kind == "structure" and not is_text(real):
            return _structure(rng, real)
        if value.is_index:
            return _places(rng, real, value.bounds) if value.bounds else _index(rng, real)
        if value.source == "input" and (keys := self._table_for(real)) is not None:
            # A run of its keys, so that it finds n-grams too, and a few values that it lacks.
            run = np.resize(np.roll(keys, -rng.integers(keys.size)), real.size)
            return np.where(rng.random(real.size) < 0.25, np.ravel(self._data(value)).astype(real.dtype), run)
        return self._data(value)

    def _data(self, value: Value) -> np.ndarray:
        real, rng = value.array, self._rng
        if is_text(real):  # The model's equal words stay equal. An input does not tell even that.
            words = self._new_words if value.source == "input" else (self._words[word] for word in real.flat)
            return np.array(list(itertools.islice(words, real.size)), object)
        if value.source == "attribute" and is_integer(real.dtype):  # Keys and labels must be distinct.
            return rng.choice(min(int(_magnitude(real)), 2**30) + real.size, real.size, replace=False)
        is_coefficient = value.source == "attribute" and not real.ndim
        return (_with_outliers if is_coefficient else self._draw)(rng, real)

    def _table_for(self, fed: np.ndarray) -> np.ndarray | None:
        """Return the stand-in of the table that the real input has most keys of, if it has any."""
        tables = [(real, forged) for real, forged in self._tables if real.dtype.kind == fed.dtype.kind]
        fed = fed[fed != 0] if is_float(fed.dtype) else fed  # Any table of floats may have a zero.
        comparable = fed.astype(str) if is_text(fed) else fed
        hits = [np.isin(comparable, real.astype(str) if is_text(real) else real).sum() for real, _ in tables]
        return tables[int(np.argmax(hits))][1].ravel() if any(hits) else None


# Of the real values, a draw uses only their dtype, their signs and their order of magnitude.


def _magnitude(value: np.ndarray) -> float:
    flat = widened(value)
    size = scale_of(flat) if is_float(value.dtype) else float(np.abs(flat).max()) + 1
    return 2.0 ** min(math.ceil(math.log2(size)), sys.float_info.max_exp - 1) if size else 1.0


def _index(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    return np.floor(rng.random(value.shape) * max(_magnitude(value) / 2, 1))


def _places(rng: np.random.Generator, value: np.ndarray, bounds: tuple[int, ...]) -> np.ndarray:
    """Draw places in a table. They repeat, or count from the end, if some of the real ones do."""
    real = value.reshape(-1, len(bounds))
    count, room = len(real), math.prod(bounds)
    distinct = count if len(np.unique(real, axis=0)) == count else count // 2
    flat = rng.permutation(np.resize(rng.choice(room, min(distinct, room), replace=False), count))
    places = np.stack(np.unravel_index(flat, bounds), axis=-1)
    return places - np.array(bounds) * ((real < 0).any() & (rng.random(places.shape) < 0.5))


def _structure(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    """0, 1 and -1 have meanings of their own, and stay. Integers do not grow, so that no tensor gets huge."""
    if value.dtype == bool:
        return ~value
    drawn = _with_outliers(rng, value) if is_float(value.dtype) else np.sign(value) * (_index(rng, value) + 1)
    return np.where(np.isin(value, (-1, 0, 1)), value, drawn.astype(value.dtype))


def _alike(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    flat = widened(value).real
    if is_float(value.dtype):
        drawn = rng.standard_normal(value.shape) * _magnitude(value)
    else:
        drawn = np.trunc(rng.uniform(-1, 1, value.shape) * _magnitude(value))
    return drawn if (flat < 0).any() and (flat > 0).any() else np.abs(drawn) * (-1 if (flat < 0).any() else 1)


def _with_oddities(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    """Scatter zeros, NaN and infinities, if the real tensor has any."""
    drawn, flat = _alike(rng, value), widened(value)
    for odd, places in ((0, flat == 0), (np.nan, np.isnan(flat)), (np.inf, flat == np.inf), (-np.inf, flat == -np.inf)):
        drawn = np.where(places.any() & (rng.random(value.shape) < 0.3), odd, drawn)
    return drawn


def _with_ties(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    step = _magnitude(value) / 2
    drawn = _alike(rng, value)
    return np.sign(drawn) * np.ceil(np.abs(drawn) / min(step, 0.5)) * min(step, 0.5) if is_float(value.dtype) else drawn


def _with_outliers(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    """Reach the magnitude of the largest value, as an overflow may need."""
    sizes = np.abs(widened(value))
    largest = sizes[np.isfinite(sizes)].max(initial=0, keepdims=True)
    return np.sign(_alike(rng, value)) * rng.uniform(0.5, 1, value.shape) * _magnitude(largest)


def _uniform(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    return np.full(value.shape, np.ravel(_alike(rng, value))[0])


DRAWS: tuple[Draw, ...] = (_alike, _with_oddities, _with_ties, _with_outliers, _uniform)
