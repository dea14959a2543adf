"""Choose the sizes of the inputs' dynamic axes."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ..graph.dataflow import descendants
from ..graph.graph import Graph
from ..graph.operands import indexed_by
from ..graph.operators import names
from ..graph.shapes import Dim, TensorType
from .call import Shape
from .hints import says
from .readers import Layout, Reader, Site, readers

AxisKey = str | tuple[str, int]
"""A symbol, or else an input and the number of its axis."""
Sizes = Mapping[AxisKey, int]

_WINDOWED = names("AveragePool Conv ConvInteger ConvTranspose MaxPool QLinearConv Resize")
_BROADCAST = names("Add Div Mul Sub")
_RECURRENT = names("GRU LSTM RNN")
_ENTRIES_PER_AXIS = {"pads": 2, "repeats": 1, "roi": 2, "scales": 1, "shape": 1, "sizes": 1}
_FORMULA = re.compile(r"\w+(\s*[+*]\s*\w+)+")


class Kind(Enum):
    BATCH = auto()
    LENGTH = auto()
    PAST = auto()
    """The tokens of earlier steps, in a cache."""
    SIDE = auto()
    """Of a picture or a sound, which windows shrink."""
    FIXED = auto()
    """The model takes one size only, such as that of a weight."""


@dataclass(frozen=True)
class Axis:
    kind: Kind
    size: int
    """The default. It is 1 only where it must be, since 1 broadcasts and so hides bugs."""


_BATCH, _LENGTH, _PAST = Axis(Kind.BATCH, 2), Axis(Kind.LENGTH, 16), Axis(Kind.PAST, 4)


class Axes:
    """The dynamic axes of a model's inputs."""

    def __init__(self, graph: Graph, slots: Mapping[str, TensorType]) -> None:
        self._keys = {
            name: tuple((name, axis) if dim is None else dim for axis, dim in enumerate(slot.shape))
            for name, slot in slots.items()
            if slot.shape is not None
        }
        derived: dict[AxisKey, Axis] = {}
        guessed: dict[AxisKey, Axis] = {}
        site, self._indexing = Site(graph), []
        for name, keys in self._keys.items():
            dynamic = [(axis, key) for axis, key in enumerate(keys) if not isinstance(key, int)]
            found = list(readers(site, name)) if dynamic else []
            if any(indexed_by(each.node, each.position) for each in found) and len(keys) > 1:
                self._indexing.append(name)
            for axis, key in dynamic:
                for reader in found:
                    if key not in derived and (known := _derived(reader, axis, len(keys))):
                        derived[key] = known
                if key not in guessed:
                    guessed[key] = _guessed(graph, name, key if isinstance(key, str) else "", axis, len(keys))
        self._all = guessed | derived
        self._past = next((key for key, axis in self._all.items() if axis is _PAST and not _is_formula(key)), None)
        self._formulas = {key: formula for key in self._all if (formula := self._formula(key))}
        self.free = {key: axis for key, axis in self._all.items() if key not in self._formulas}
        """Those whose size does not follow from others."""

    def of_kind(self, *kinds: Kind) -> list[AxisKey]:
        return [key for key, axis in self.free.items() if axis.kind in kinds]

    @property
    def caches(self) -> set[str]:
        """The inputs that hold a past."""
        past = self.of_kind(Kind.PAST)
        return {name for name, keys in self._keys.items() if any(key in past for key in keys)}

    @property
    def new_tokens(self) -> AxisKey | None:
        """The axis that a step adds to the past: that of the token ids, or else the first length."""
        keys = (key for name in self._indexing or self._keys for key in self._keys[name] if not isinstance(key, int))
        lengths = (key for key in keys if self._all[key].kind is Kind.LENGTH)
        return next((key for key in lengths if not (_is_formula(key) or says(str(key), "total"))), None)

    def sizes_in(self, shapes: Mapping[str, Sequence[int | None]]) -> dict[AxisKey, int]:
        """Return the sizes that these shapes give to axes. The first shape to name one counts."""
        sizes: dict[AxisKey, int] = {}
        for name, shape in shapes.items():
            for key, size in zip(self._keys.get(name, ()), shape, strict=False):
                if not isinstance(key, int) and size is not None:
                    sizes.setdefault(key, size)
        return sizes

    def completed(self, sizes: Sizes) -> dict[AxisKey, int]:
        """Return a size for every axis."""
        batch = next((sizes[key] for key in self.of_kind(Kind.BATCH) if key in sizes), _BATCH.size)
        full = {key: sizes.get(key, batch if axis.kind is Kind.BATCH else axis.size) for key, axis in self._all.items()}
        for key, terms in self._formulas.items():
            total = sum(math.prod(each if isinstance(each, int) else full[each] for each in term) for term in terms)
            if key not in sizes:
                full[key] = total
            elif self._past and self._past not in sizes and [self._past] in terms:  # The past makes up the rest.
                full[self._past] = max(0, full[self._past] + sizes[key] - total)
        return full

    def shape(self, name: str, sizes: Sizes) -> Shape:
        return tuple(key if isinstance(key, int) else sizes[key] for key in self._keys[name])

    def _formula(self, key: AxisKey) -> list[list[AxisKey | int]] | None:
        """Return a size such as `past + sequence` as a sum of products."""
        if not isinstance(key, str):
            return None
        if key.endswith("_out") and key.removesuffix("_out") in self._all:  # Optimum's name for an encoder's cache.
            return [[key.removesuffix("_out")]]
        # Optimum writes `past_sequence_length + 1` whatever the length of the new tokens.
        if self._past and key != self._past and (says(key, "total") or key == f"{self._past} + 1"):
            return [[self._past], [self.new_tokens or 1]]
        terms = [[factor.strip() for factor in term.split("*")] for term in key.split("+")]
        if _is_formula(key) and all(factor.isdecimal() or factor in self._all for term in terms for factor in term):
            return [[int(factor) if factor.isdecimal() else factor for factor in term] for term in terms]
        return None


def _is_formula(key: AxisKey) -> bool:
    return isinstance(key, str) and bool(_FORMULA.fullmatch(key))


def _derived(reader: Reader, axis: int, rank: int) -> Axis | None:
    """Return what a node makes of one axis of the input that it reads."""
    call, node, formal = reader.call, reader.node, reader.call.formal(reader.position)
    if rank == 1 and (formal == "sequence_lens" or (node.op_type, reader.position) == ("GroupQueryAttention", 5)):
        return _BATCH
    if reader.flow.layout is not Layout.SAME:
        return None
    if node.op_type == "Transpose" and axis in (order := list(node.attribute("perm", range(rank)[::-1]))):
        onward = (_derived(each, order.index(axis), rank) for each in readers(reader.flow.site, node.outputs[0]))
        return next((each for each in onward if each and each.kind is Kind.FIXED), None)
    if node.op_type in _BROADCAST and call.graph.is_weight(node.input_at(1 - reader.position)):
        size = call.size(1 - reader.position, axis - rank)
        return Axis(Kind.FIXED, size) if size and size > 1 else None
    if formal in ("labels", "target") and axis == 0:
        return _BATCH
    if formal in ("boxes", "rois") and axis == rank - 1:
        return Axis(Kind.FIXED, 5 if node.op_type == "MaxRoiPool" else 4)
    if formal in ("axes", "ends", "starts", "steps"):
        return Axis(Kind.FIXED, 1)
    if formal in _ENTRIES_PER_AXIS or formal == "split":
        return Axis(
            Kind.FIXED,
            _ENTRIES_PER_AXIS[formal] * len(call.shape(0) or (0,)) if formal != "split" else len(node.outputs),
        )
    if formal in ("past_key", "past_value") or (node.op_type == "GroupQueryAttention" and reader.position in (3, 4)):
        return _PAST if axis == 2 else None
    if reader.position:
        return None
    if (
        node.op_type == "Concat"
        and axis == node.attribute("axis", 1) % rank > 0
        and node.outputs[0] in call.graph.outputs
    ):
        return _PAST if rank >= 3 and not call.graph.is_weight(node.inputs[-1]) else None
    if node.op_type in _RECURRENT and axis < 2:
        return _LENGTH if axis == node.attribute("layout", 0) else _BATCH
    size = _size_of_weight(reader, axis, rank) if call.graph.is_weight(node.input_at(1)) else None
    return None if size is None else Axis(Kind.FIXED, size)


def _size_of_weight(reader: Reader, axis: int, rank: int) -> int | None:
    call, node = reader.call, reader.node
    if node.op_type == "Conv" and axis == 1:
        return (call.size(1, 1) or 1) * int(node.attribute("group", 1))
    if node.op_type in ("BatchNormalization", "ConvTranspose", "InstanceNormalization") and axis == 1:
        return call.size(1, 0)
    if axis < rank - 1:
        return None
    if node.op_type == "Gemm" and not node.attribute("transA"):
        return call.size(1, node.attribute("transB", 0))
    if node.op_type == "MatMul":
        return call.size(1, -2) or call.size(1, 0)
    return call.size(1, -1) if node.op_type in (*_RECURRENT, "LayerNormalization") else None


def _is_unnamed(dim: Dim) -> bool:
    """tf2onnx gives every dynamic axis a name of its own."""
    return not isinstance(dim, int) and (not dim or dim.startswith("unk__"))


def _has_unnamed_batch(graph: Graph) -> bool:
    shapes = (TensorType.of(value).shape or () for value in graph.inputs.values())
    return any(len(shape) > 1 and _is_unnamed(shape[0]) for shape in shapes)


def _guessed(graph: Graph, name: str, symbol: str, axis: int, rank: int) -> Axis:
    if says(symbol, "past") and not _is_formula(symbol):
        return _PAST
    if says(symbol, "batch batchsize") or (axis == 0 and (rank > 1 or says(name, "len length"))):
        return _BATCH
    if rank == 1 and _is_unnamed(symbol) and _has_unnamed_batch(graph):  # One number for each row.
        return _BATCH
    if says(symbol, "channel"):
        return Axis(Kind.FIXED, 3)
    if rank >= 4 and (
        says(symbol, "height width") or any(node.op_type in _WINDOWED for node in descendants(graph.operators, [name]))
    ):
        return Axis(Kind.SIDE, 224 if rank == 4 else 32)  # Multiples of 32 survive the usual five halvings.
    if says(f"{symbol} {name}", "audio wav wave waveform") or says(symbol, "sample") or name == "input_values":
        return Axis(Kind.SIDE, 16000)
    return _LENGTH
