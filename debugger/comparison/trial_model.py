"""Write a trial as a model that a runtime can load."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from ..graph.cut import Cut, as_initializer, build_model, declare_input
from ..graph.graph import Graph, cached_per_graph
from ..graph.shapes import TensorType, plain_types, symbolic_types
from ..graph.weights import external_tensor
from ..runtimes.outcome import Traits
from ..tensors.workspace import Stored, Workspace
from ..text import is_utf8
from .trial import Trial

_MAPPED_FROM_BYTES = 16 * 2**20


def model_of(graph: Graph, cut: Cut, trial: Trial, traits: Traits) -> onnx.ModelProto:
    """Return the cut's model. Its large weights point into the workspace, where the side copies them."""
    types = _types(graph, cut, trial, traits)
    stand_ins = {**trial.weights.get(graph, {}), **trial.constants}
    needed = {*cut.inputs, *cut.weights}
    weights = {name: _as_weight(graph, name, stored) for name, stored in stand_ins.items() if name in needed}
    inputs = [_declare(graph, name, trial, types) for name in cut.inputs if name not in weights]
    return build_model(graph, cut, inputs, types, weights=weights, with_shapes=traits.needs_shapes)


def copy_weights(graph: Graph, workspace: Workspace) -> None:
    for weight in graph.all_weights.values():
        weight.copy_to(workspace.folder)


@cached_per_graph
def untouched_file(graph: Graph, workspace: Workspace, ir_version: int) -> Path:
    """Return the user's own file, unless a runtime cannot use it, or loads it much faster with mapped weights."""
    is_large = sum(weight.length for weight in graph.all_weights.values()) >= _MAPPED_FROM_BYTES
    is_usable = is_utf8(graph.path.absolute()) and not graph.needs_repair and ir_version == graph.proto.ir_version
    if is_usable and (graph.had_functions or not is_large):
        return graph.path
    copy_weights(graph, workspace)
    return workspace.model_file(graph.serialized(ir_version))


def _types(graph: Graph, cut: Cut, trial: Trial, traits: Traits) -> Mapping[str, TensorType]:
    """Symbolic inference takes a second or two, so it runs only where it could add something."""
    plain = plain_types(graph)
    if trial.form in ("untouched", "screening") and traits.takes_any_shape:
        return plain
    inner = (name for name in cut.inputs if name not in graph.inputs)
    is_known = all(plain.get(name, TensorType()).is_static for name in inner) and all(
        plain.get(name, TensorType()).dtype is not None for name in cut.outputs
    )
    return plain if is_known and not traits.needs_shapes else symbolic_types(graph)


def _declare(graph: Graph, name: str, trial: Trial, types: Mapping[str, TensorType]) -> onnx.ValueInfoProto:
    stored, declared = trial.feeds[name], graph.inputs.get(name)
    if trial.form == "frozen":
        return declare_input(name, stored.load(), TensorType(shape=stored.shape), trial.symbols)
    # A body may leave out the type of its input, or its rank, since the node around it settles those.
    if graph.scope and declared and declared.type.WhichOneof("value") in (None, "tensor_type"):
        declared = None
    if declared and (stored.shape is None or TensorType.of(declared).admits(stored.shape)):
        return declared
    return declare_input(name, stored.load(), types.get(name, TensorType()), trial.symbols)


def _as_weight(graph: Graph, name: str, stored: Stored) -> onnx.TensorProto:
    original = graph.initializers.get(name)
    is_alike = original is not None and name in graph.weights and stored.shape == tuple(original.dims)
    if original is None or not is_alike or stored.size_in_bytes != graph.weights[name].length:
        return as_initializer(name, stored.load())
    place = stored.reference
    return external_tensor(original, place["file"], place["offset"], place["length"])
