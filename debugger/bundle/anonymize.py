"""Replace a reproducer's names, weights and inputs, and check that the fault still shows."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import onnx
from onnx import numpy_helper

from ..errors import DebuggerError
from ..graph.cut import as_initializer
from ..graph.operands import index_tensors, structural_tensors
from ..reduction.reproducer import Reproducer, graphs_of, messages_in
from ..reduction.shrink import Shrinker
from ..tensors.dtypes import is_float
from ..tensors.elements import scale_of, widened
from ..tensors.packs import same_bits

Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]

_SEEDS = 3
_MOST_STRUCTURAL = 64
_LONGEST_KEYWORD = 24
_NAMED = (onnx.GraphProto, onnx.NodeProto, onnx.TensorProto, onnx.ValueInfoProto)
_KEYWORD_LISTS = ("activations", "nodes_modes")
# Fusions look for the constants of textbook formulas, such as GELU's, and no training chose them.
_TEXTBOOK = np.array(
    [*np.arange(17) / 2, 2**0.5, 0.5**0.5, (2 / math.pi) ** 0.5, 0.044715, 1.702, 1 / 6, *10.0 ** -np.arange(4, 13)]
)
_FIX = "No bundle was written. Leave out --anonymize, and check what the bundle holds before you share it."


def anonymize(shrinker: Shrinker, *, is_recorded: bool) -> str:
    """Make the shrinker's best reproducer anonymous, and say what it keeps. Raises DebuggerError if the fault goes."""
    if is_recorded:
        raise DebuggerError(f"The expected values hold only for the real weights and inputs. {_FIX}")
    if not shrinker.adopt(renamed(shrinker.best.reproducer.without_unused_opsets())):
        raise DebuggerError(f"The fault needs the model's real names: under other names it is gone. {_FIX}")
    reproducer = shrinker.best.reproducer
    for keep_textbook, seed, draw in itertools.product((False, True), range(_SEEDS), _DRAWS):
        forger = _Forger(reproducer, draw, np.random.default_rng(seed), keep_textbook)
        if shrinker.adopt(forger.forged()):
            kept = ", ".join(["the operators and their attributes", *sorted(forger.kept)])
            return f"Names, weights and inputs are made up. Kept from the model: {kept}."
    raise DebuggerError(f"The fault needs the real values of the weights or the inputs: with others it is gone. {_FIX}")


def renamed(reproducer: Reproducer) -> Reproducer:
    model = reproducer.copy_of_model()
    numbers = itertools.count()
    names: dict[str, str] = defaultdict(lambda: f"anon{next(numbers)}", {"": ""})
    for message in messages_in(model):
        if isinstance(message, _NAMED):
            message.name = names[message.name]
        if isinstance(message, onnx.NodeProto):
            for tensors in (message.input, message.output):
                tensors[:] = [names[name] for name in tensors]
        if isinstance(message, onnx.TensorShapeProto.Dimension) and message.dim_param:
            message.dim_param = names[message.dim_param]
    return Reproducer(model, {names[name]: value for name, value in reproducer.feeds.items()})


class _Forger:
    """Makes one copy of a reproducer with made-up values, wherever in the model they lie."""

    def __init__(self, reproducer: Reproducer, draw: Draw, rng: np.random.Generator, keep_textbook: bool) -> None:
        self._reproducer, self._draw, self._rng, self._keep_textbook = reproducer, draw, rng, keep_textbook
        self._structural, self._indices = structural_tensors(reproducer.graph), index_tensors(reproducer.graph)
        self._words: dict[str, str] = defaultdict(lambda: f"word{len(self._words)}")
        self._forged: list[tuple[np.ndarray, np.ndarray]] = []
        self.kept: set[str] = set()

    def forged(self) -> Reproducer:
        model = self._reproducer.copy_of_model()
        for graph in graphs_of(model.graph):
            for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
                self._forge_tensor(tensor.name, tensor)
            for node in graph.node:
                for attribute in node.attribute:
                    self._forge_attribute(node, attribute)
        return Reproducer(model, {name: self._forge(name, value) for name, value in self._reproducer.feeds.items()})

    def _forge_attribute(self, node: onnx.NodeProto, attribute: onnx.AttributeProto) -> None:
        """Constants and classical models, such as tree ensembles, keep their weights in attributes."""
        is_constant = node.op_type == "Constant"
        name = node.output[0] if is_constant else ""
        if not (is_constant or node.domain or attribute.strings):
            return
        for tensor in [each for each in messages_in(attribute) if isinstance(each, onnx.TensorProto)]:
            if not attribute.HasField("g") and not attribute.graphs and tensor is not attribute.sparse_tensor.indices:
                self._forge_tensor(name, tensor)
        if attribute.floats:
            attribute.floats[:] = self._forge(name, np.array(attribute.floats, np.float32)).tolist()
        if attribute.name not in _KEYWORD_LISTS:
            attribute.strings[:] = [self._words[each.decode(errors="replace")].encode() for each in attribute.strings]
        if is_constant and attribute.ints:
            attribute.ints[:] = self._forge(name, np.array(attribute.ints)).tolist()
        for field in ("f", "i") if is_constant else ():
            if attribute.HasField(field):
                setattr(attribute, field, self._forge(name, np.array(getattr(attribute, field))).item())
        # A long string is no keyword: it may be a vocabulary, a path or a compiled model.
        if attribute.name.endswith("_string") or len(attribute.s) > _LONGEST_KEYWORD:
            attribute.s = self._words[attribute.s.decode(errors="replace")].encode()

    def _forge_tensor(self, name: str, tensor: onnx.TensorProto) -> None:
        tensor.CopyFrom(as_initializer(tensor.name, self._forge(name, numpy_helper.to_array(tensor))))

    def _forge(self, name: str, value: np.ndarray) -> np.ndarray:
        if not value.size:
            return value
        if value.dtype == object:
            return np.array([self._words[str(word)] for word in value.flat], object).reshape(value.shape)
        if name in self._structural and value.size <= _MOST_STRUCTURAL:
            self.kept.add("the shapes, axes, pads, resize factors and exponents that operators take as inputs")
            return value
        if self._keep_textbook and _is_textbook(value):
            self.kept.add("single textbook constants such as 0, 0.5 or 2")
            return value
        # Equal tensors stay equal: a fusion may ask for one scale in two places.
        twins = (forged for real, forged in self._forged if same_bits(real, value))
        if (forged := next(twins, None)) is not None:
            return forged
        with np.errstate(all="ignore"):
            drawn = _index(self._rng, value) if name in self._indices else self._draw(self._rng, value)
            forged = np.asarray(drawn).astype(value.dtype)
            while same_bits(forged, value):  # A few small integers may come out the same by chance.
                forged = np.asarray(self._rng.integers(0, 2, value.shape)).astype(value.dtype)
        self._forged.append((value, forged))
        return forged


def _is_textbook(value: np.ndarray) -> bool:
    return value.size == 1 and bool(np.isclose(np.abs(widened(value))[0], _TEXTBOOK, rtol=1e-4, atol=0).any())


# Of the real values, a draw uses only their dtype, their signs and their order of magnitude.


def _magnitude(value: np.ndarray) -> float:
    flat = widened(value)
    size = scale_of(flat) if is_float(value.dtype) else float(np.abs(flat).max()) + 1
    return 2.0 ** math.ceil(math.log2(size)) if size else 1.0


def _index(rng: np.random.Generator, value: np.ndarray) -> np.ndarray:
    return np.floor(rng.random(value.shape) * max(_magnitude(value) / 2, 1))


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


_DRAWS: tuple[Draw, ...] = (_alike, _with_oddities, _with_ties, _with_outliers, _uniform)
