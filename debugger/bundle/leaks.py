"""The last guard of an anonymous bundle: a search of its finished files for the original's names and values."""

import functools
import hashlib
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from ..reduction.reproducer import messages_in
from ..tensors.elements import is_text
from .values import TEXTBOOK

_NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w|\.\d)")
_PICTURE = re.compile(r"data:image/png;base64,[\w+/=]*")
_MADE_UP = re.compile(r"(anon|word|unk__|_d)\d+")  # By us, or by shape inference.
_LEAST_DIGITS, _LEAST_CHARACTERS, _LEAST_LETTERS = 5, 4, 10
_LEAST_VARIETY = 16
_FLOAT32_HALF_STEP = 2.0**-24
_NEIGHBOURHOOD, _COINCIDENCE = 10_000, 1e-3


@dataclass(frozen=True)
class Secrets:
    """What would tell of the original. A number such as 3 or 0.25, or a word such as `input`, is in any report."""

    words: frozenset[str]
    numbers: np.ndarray
    """Sorted, and without their signs."""
    tensors: frozenset[bytes]
    """A digest of each varied tensor, for those whose elements tell nothing one by one, such as int8 weights."""

    @classmethod
    def of(cls, names: Iterable[str], arrays: list[np.ndarray]) -> "Secrets":
        words = frozenset(filter(_is_telling, {*names, *_words_in(arrays)}))
        return cls(words, _telling_numbers(arrays), _digests(arrays))

    def without(self, names: Iterable[str], arrays: list[np.ndarray]) -> "Secrets":
        public = Secrets.of(names, arrays)
        numbers = np.setdiff1d(self.numbers, public.numbers, assume_unique=True)
        return Secrets(self.words - public.words, numbers, self.tensors - public.tensors)

    def avoided_in(self, array: np.ndarray) -> np.ndarray:
        """Cut to three digits the made-up values that are a real one by chance, as some of a million will be."""
        if array.dtype.kind not in "iuf" or not self.numbers.size:
            return array
        flat = array.flatten()
        sizes = np.abs(flat.astype(np.float64))
        order = np.argsort(sizes)  # Searching in order is many times faster.
        hit = order[self._near(sizes[order], 0) > 0]
        flat[hit] = _three_digits(flat[hit].astype(np.float64))
        return flat.reshape(array.shape)

    def found_in(self, files: Mapping[str, bytes]) -> str | None:
        """Say which file holds a secret, and which, if any does."""
        for name, content in files.items():
            arrays = list(_arrays_in(name, content))
            text = "" if arrays else _PICTURE.sub("", content.decode(errors="replace"))
            if word := self._word_in("\n".join([text, *_words_in(arrays)])):
                return f"{name} would hold {word!r}"
            numbers = _telling_numbers(arrays)
            if name in ("model.onnx", "inputs.npz"):  # These were drawn to avoid every secret.
                if not self.tensors.isdisjoint(_digests(arrays)):
                    return f"{name} would hold a whole tensor"
                found = numbers[self._near(numbers, 0) > 0]
            elif arrays:
                found = self._beyond_chance(numbers, numbers * _FLOAT32_HALF_STEP)
            else:
                found = self._beyond_chance(*_printed_numbers(text))
            if found.size:
                return f"{name} would hold {found[0]:.7g}"
        return None

    def _word_in(self, text: str) -> str | None:
        parts = sorted(word for word in self.words if word in text)
        return next((word for word in parts if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text)), None)

    def _beyond_chance(self, numbers: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Return the computed numbers that match a secret, unless the secrets lie so densely that some must."""
        found = numbers[self._near(numbers, margins) > 0]
        if not found.size:
            return found
        expected = self._near(numbers, margins * _NEIGHBOURHOOD).sum() / _NEIGHBOURHOOD
        log_chance = found.size * math.log(expected) - math.lgamma(found.size + 1)  # A bound on Poisson's tail.
        return found if log_chance < math.log(_COINCIDENCE) else found[:0]

    def _near(self, numbers: np.ndarray, margins: np.ndarray | float) -> np.ndarray:
        """Count the secrets within its margin of each number."""
        return self.numbers.searchsorted(numbers + margins, "right") - self.numbers.searchsorted(numbers - margins)


def _arrays_in(name: str, content: bytes) -> Iterator[np.ndarray]:
    if name.endswith(".npy"):
        yield np.load(io.BytesIO(content))
    elif name.endswith(".npz"):
        arrays = np.load(io.BytesIO(content))
        yield from (*arrays.values(), np.array(arrays.files, object))
    elif name.endswith(".onnx"):
        model = onnx.load_from_string(content)
        fields = (each for message in messages_in(model) for each in message.ListFields())
        texts = [np.array(text, object) for field, text in fields if field.type == field.TYPE_STRING]
        yield from (*arrays_in(model), *texts)


def arrays_in(model: onnx.ModelProto) -> Iterator[np.ndarray]:
    """Yield what any tensor or attribute holds. It asks nothing of the code that it guards."""
    for message in messages_in(model):
        if isinstance(message, onnx.TensorProto):
            yield numpy_helper.to_array(message)
        elif isinstance(message, onnx.AttributeProto):
            yield from (np.array(each, np.float32) for each in (message.f, message.floats))
            yield from (np.array(each, np.int64) for each in (message.i, message.ints))
            yield np.array([each.decode(errors="replace") for each in (message.s, *message.strings)], object)


def _words_in(arrays: Iterable[np.ndarray]) -> set[str]:
    return {str(word) for array in arrays if is_text(array) for word in array.flat}


def _digests(arrays: Iterable[np.ndarray]) -> frozenset[bytes]:
    contents = (array.tobytes() for array in arrays if not is_text(array))
    return frozenset(hashlib.sha256(each).digest() for each in contents if len(set(each[:4096])) > _LEAST_VARIETY)


def _is_telling(word: str) -> bool:
    """A runtime's messages are in English too, and have numbers."""
    is_plain = len(word) < _LEAST_LETTERS and re.fullmatch(r"[A-Za-z]*|[\W\d]*", word)
    return len(word) >= _LEAST_CHARACTERS and not (is_plain or _MADE_UP.fullmatch(word)) and word not in _own_words()


@functools.cache
def _own_words() -> frozenset[str]:
    """Return the words that this package can write by itself, such as `float32` and `input_shapes`."""
    sources = (path for suffix in ("py", "jinja") for path in Path(__file__).parents[1].rglob(f"*.{suffix}"))
    text = "\n".join(path.read_text(encoding="utf-8") for path in sources)
    return frozenset(re.findall(r"\w+", text) + re.findall(r"\w+(?:[.-]\w+)+", text))


def _telling_numbers(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Leave out the numbers that any computation may give: short ones, in decimal or in binary, and plain fractions."""
    wide = [array.ravel() for array in arrays if array.dtype.kind in "iufc" and array.dtype.itemsize >= 4]
    parts = [part for array in wide for part in ((array.real, array.imag) if array.dtype.kind == "c" else (array,))]
    with np.errstate(all="ignore"):
        sizes = np.unique(np.abs(np.concatenate([np.empty(0), *parts])))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        fractions = np.where(sizes < 1e3, np.round(sizes * 900) / 900, np.round(sizes.clip(max=1e5)))
        textbook = np.isin(sizes.astype(np.float32), TEXTBOOK.astype(np.float32))
        short = [np.abs(sizes - each) <= sizes * _FLOAT32_HALF_STEP for each in (fractions, _three_digits(sizes))]
        return sizes[~(textbook | short[0] | short[1] | (np.frexp(sizes)[0] * 2**12 % 1 == 0))]


def _three_digits(numbers: np.ndarray) -> np.ndarray:
    unit = 10.0 ** (np.floor(np.log10(np.abs(numbers))) - 2)
    return np.round(numbers / unit) * unit


def _printed_numbers(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers that have enough digits to tell, and by how much printing may have rounded each."""
    printed = {Decimal(each).normalize() for each in _NUMBER.findall(text) if len(each) < 40 and float(each) < math.inf}
    long = [each for each in printed if len(each.as_tuple().digits) >= _LEAST_DIGITS]
    numbers = np.array(long, np.float64)
    units = np.array([10.0 ** int(each.as_tuple().exponent) if each != int(each) else 0 for each in long])
    return numbers, np.maximum(units / 2, numbers * _FLOAT32_HALF_STEP)
