"""Every value of a reproducer, wherever it lies, and whether an anonymous bundle may keep it."""

import hashlib
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from ..graph.cut import as_initializer
from ..graph.node import Node, graphs_of
from ..graph.operands import Use, index_tensors, indexed_by, operands, structural_tensors, tensors_used_as
from ..graph.operators import names
from ..reduction.reproducer import Reproducer
from ..tensors.dtypes import is_float
from ..tensors.elements import is_text

Kind = Literal["setting", "structure", "textbook", "secret"]
"""A setting is part of its operator, and stays. The next two stay if the fault needs them. A secret never does."""

_MOST_IN_A_LIST, _MOST_AXES = 64, 8
# An attribute that is a list or a word is a secret unless it is named here, so that a new one is safe.
_SETTINGS = names("""
    activation activations aggregate_function approximate auto_pad axes case_change_action cast_to consumed_inputs
    coordinate_transformation_mode dilations direction directions ends equation format inputdimensions
    keep_aspect_ratio_policy kernel_shape kernel_type locale map_form mode nearest_mode ngram_counts ngram_indexes norm
    output_padding output_shape padding_mode paddings pads perm pixel_format pooled_shape post_transform reduction
    round_mode scan_input_axes scan_input_directions scan_output_axes scan_output_directions shape split starts strides
    update_rule vectors_per_class
    class_ids class_nodeids class_treeids leaf_targetids nodes_falseleafs nodes_falsenodeids nodes_modes nodes_nodeids
    nodes_treeids nodes_trueleafs nodes_truenodeids target_ids target_nodeids target_treeids tree_roots
""")
_SECRET_INTEGERS = names("default_int64 ignore_index replaced_value_int64 seed")
_RESIZE_FACTORS = names("height_scale scales width_scale")
_INDICES = names("nodes_featureids nodes_missing_value_tracks_true")
_FIELDS = {
    AttributeProto.FLOAT: ("f", np.float32),
    AttributeProto.FLOATS: ("floats", np.float32),
    AttributeProto.INT: ("i", np.int64),
    AttributeProto.INTS: ("ints", np.int64),
    AttributeProto.STRING: ("s", object),
    AttributeProto.STRINGS: ("strings", object),
}
# Fusions look for the constants of textbook formulas, such as GELU's, and no training chose them.
_ROOTS = (2**0.5, 0.5**0.5, (2 / math.pi) ** 0.5, 1 / 6)
TEXTBOOK = np.array(
    [
        *np.arange(17) / 2,
        *10.0 ** np.arange(-12, 5),
        *(round(root, decimals) for root in _ROOTS for decimals in range(4, 17)),
        *(head_size**power for head_size in (32, 64, 128) for power in (0.5, -0.5)),  # Attention's scale.
        *(0.2, 0.25, 0.75, 0.044715, 1.702, 127, 128, 255, 65504, 2**31 - 1, 2.0**63, np.finfo(np.float32).max, np.inf),
    ]
)


@dataclass(frozen=True, eq=False)
class Value:
    place: str
    """Where the model uses it, such as `Resize's scales`."""
    array: np.ndarray
    kind: Kind
    source: Literal["input", "weight", "attribute"]
    is_index: bool
    bounds: tuple[int, ...] = ()
    """For an index into a table of known shape: the lengths of the axes that it picks along."""

    @cached_property
    def key(self) -> Hashable:
        """Equal values share it, and so stay equal: a fusion may ask for one scale in two places."""
        content = repr(self.array.tolist()).encode() if is_text(self.array) else self.array.tobytes()
        return self.kind, self.is_index, str(self.array.dtype), self.array.shape, hashlib.sha256(content).digest()


Change = Callable[[Value], np.ndarray]


def values_of(reproducer: Reproducer) -> list[Value]:
    """Return them with the inputs last."""
    found: list[Value] = []

    def collect(value: Value) -> np.ndarray:
        found.append(value)
        return value.array

    with_values(reproducer, collect)
    return found


def with_values(reproducer: Reproducer, change: Change) -> Reproducer:
    """Return a copy in which each value that is not empty is changed."""
    model, sorter = reproducer.copy_of_model(), _Sorter(reproducer)

    def changed(value: Value) -> np.ndarray:
        return change(value) if value.array.size else value.array

    for graph in graphs_of(model.graph):
        for tensor in (*graph.initializer, *map(_unplaced, graph.sparse_initializer)):
            _store(tensor, changed(sorter.tensor(tensor.name, numpy_helper.to_array(tensor), "weight")))
        for node in (Node.of(index, proto) for index, proto in enumerate(graph.node)):
            for attribute in node.proto.attribute:
                for tensor in _tensors_in(attribute):
                    _store(tensor, changed(sorter.attribute(node, attribute, numpy_helper.to_array(tensor))))
                if attribute.type in _FIELDS:
                    _write(attribute, changed(sorter.attribute(node, attribute, _read(attribute))))
    return reproducer.refed(model, lambda fed: {name: changed(sorter.tensor(name, fed[name], "input")) for name in fed})


class _Sorter:
    def __init__(self, reproducer: Reproducer) -> None:
        self._graph = graph = reproducer.graph
        self._places: dict[str, str] = {}
        self._bounds: dict[str, tuple[int, ...]] = {}
        self._direct: set[str] = set()
        self._switches: set[str] = set()
        for node in graph.walk():
            for name, formal, use in operands(graph, node):
                self._places[name] = f"{node.op_type}'s {formal or 'input'}"
                # A condition picks the operators that run.
                if use in (Use.SIZE, Use.STRUCTURE) or formal == "cond":
                    self._direct.add(name)
                if formal == "training_mode":  # Switched on, it would make any two runtimes differ.
                    self._switches.add(name)
                if use == Use.INDEX:
                    bounds = _bounds_of(node, reproducer.tensors)
                    self._bounds[name] = min(bounds, self._bounds.get(name, bounds))
            if node.op_type == "GroupQueryAttention":  # Its sequence lengths must fit the shapes.
                self._direct.update(node.proto.input[5:7])

    def tensor(self, name: str, array: np.ndarray, source: Literal["input", "weight"]) -> Value:
        kind: Kind = "textbook" if source == "weight" and _is_textbook(array) else "secret"
        if self._is_structure(name, array, source == "input"):
            kind = "structure"
        if name in self._switches:
            kind = "setting"
        place, is_index = self._places.get(name, "an output"), name in index_tensors(self._graph)
        return Value(place, array, kind, source, is_index, self._bounds.get(name, ()))

    def _is_structure(self, name: str, array: np.ndarray, is_fed: bool) -> bool:
        """Of floats, only resize factors are. Shape arithmetic may start from data, so it counts for little."""
        is_direct = name in self._direct
        if array.ndim > 1 or array.size > (_MOST_IN_A_LIST if is_direct else _MOST_AXES) or is_text(array):
            return False
        if is_float(array.dtype):
            return name in tensors_used_as(self._graph, Use.SIZE) and (is_direct or not is_fed)
        return is_direct or name in structural_tensors(self._graph)

    def attribute(self, node: Node, attribute: AttributeProto, array: np.ndarray) -> Value:
        if node.is_constant:
            return self.tensor(node.outputs[0], array, "weight")
        name, schema = attribute.name, self._graph.schema(node)
        kind: Kind = "textbook" if _is_textbook(array) else "secret"
        if is_float(array.dtype):
            kind = "structure" if node.op_type == "Upsample" and name in _RESIZE_FACTORS else kind
        elif name in _SETTINGS or (attribute.type == AttributeProto.INT and name not in _SECRET_INTEGERS):
            kind = "setting" if schema and name in schema.attributes else "structure"
        elif attribute.type == AttributeProto.STRING and node.domain == "com.microsoft" and array.item().isidentifier():
            kind = "structure"
        return Value(f"{node.op_type}'s {name}", array, kind, "attribute", name in _INDICES)


def _bounds_of(node: Node, tensors: Mapping[str, np.ndarray]) -> tuple[int, ...]:
    table, indices = (tensors.get(name) for name in (indexed_by(node, 1), node.input_at(1)))
    if table is None or indices is None or not table.size or node.domain:
        return ()
    if node.op_type.endswith("ND"):
        return table.shape[node.attribute("batch_dims", 0) :][: indices.shape[-1]]
    return table.shape[node.attribute("axis", 0) :][:1]


def _is_textbook(array: np.ndarray) -> bool:
    """Whether it is one such constant throughout. A value that is merely close to one may have been learned."""
    if is_text(array) or array.dtype.kind == "c" or not array.size:
        return False
    if (array != array.flat[0]).any():
        return bool((array != array).all())  # NaN
    with np.errstate(all="ignore"):
        known = TEXTBOOK.astype(array.dtype) if is_float(array.dtype) else TEXTBOOK
    return abs(float(array.flat[0])) in known.astype(np.float64)


def _tensors_in(attribute: AttributeProto) -> list[onnx.TensorProto]:
    sparse = [attribute.sparse_tensor] * attribute.HasField("sparse_tensor") + list(attribute.sparse_tensors)
    return [*[attribute.t] * attribute.HasField("t"), *attribute.tensors, *map(_unplaced, sparse)]


def _unplaced(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    """Move the values to the first places, since training chose theirs, and return them."""
    _store(sparse.indices, np.arange(math.prod(sparse.values.dims), dtype=np.int64))
    return sparse.values


def _store(tensor: onnx.TensorProto, array: np.ndarray) -> None:
    tensor.CopyFrom(as_initializer(tensor.name, array))


def _read(attribute: AttributeProto) -> np.ndarray:
    array = np.array(helper.get_attribute_value(attribute), _FIELDS[attribute.type][1])
    if not is_text(array):
        return array
    return np.array([each.decode(errors="replace") for each in array.flat], object).reshape(array.shape)


def _write(attribute: AttributeProto, array: np.ndarray) -> None:
    field = _FIELDS[attribute.type][0]
    items = [each.encode() for each in array.flat] if is_text(array) else array.ravel().tolist()
    if array.ndim:
        getattr(attribute, field)[:] = items
    else:
        setattr(attribute, field, items[0])
