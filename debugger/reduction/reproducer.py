"""A self-contained model with its inputs: what is shrunk, anonymized and shipped."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import helper

from ..comparison.trial import Trial
from ..errors import DebuggerError
from ..graph.cut import as_initializer
from ..graph.graph import Graph
from ..graph.node import graphs_of, initializers_of
from ..tensors.packs import same_bits
from ..tensors.workspace import Values

Feeds = dict[str, Any]

MOST_BYTES = 2**31 - 2**24  # One protobuf holds no more.
_ANNOTATIONS = ("doc_string", "metadata_props", "denotation", "quantization_annotation", "device_configurations")


@dataclass(frozen=True)
class Reproducer:
    """Never changed in place: each edit returns a new one."""

    model: onnx.ModelProto
    feeds: Feeds
    earlier: tuple[tuple[Feeds, int], ...] = ()
    """What the session is fed first, each so many times, if the fault needs that."""

    @classmethod
    def of(cls, model: onnx.ModelProto, graph: Graph, trial: Trial) -> "Reproducer":
        """Take over a cut of the graph. Embed its weights, and drop its annotations: they may hold local paths."""
        large = [(tensor, weight) for tensor in initializers_of(model.graph) if (weight := graph.stored(tensor))]
        if sum(weight.length for _, weight in large) > MOST_BYTES:
            raise DebuggerError("The nodes that fail have over 2 GB of weights, too much for a bundle. Share the run.")
        for tensor, weight in large:
            weight.embed_in(tensor)
        _drop_annotations(model)
        model.graph.name = "bug"
        return cls(model, _loaded(trial.feeds), tuple((_loaded(feeds), count) for feeds, count in trial.spells))

    @property
    def all_feeds(self) -> list[Feeds]:
        return [*(feeds for feeds, _ in self.earlier), self.feeds]

    def without_spare_feeds(self) -> "Reproducer":
        return self.refed(self.model, lambda feeds: {name: feeds[name] for name in self.graph.inputs})

    def refed(self, model: onnx.ModelProto, change: Callable[[Feeds], Feeds]) -> "Reproducer":
        """Return the reproducer with this model, and with one change to the feeds of each run."""
        return Reproducer(model, change(self.feeds), tuple((change(feeds), count) for feeds, count in self.earlier))

    @cached_property
    def graph(self) -> Graph:
        return Graph(Path(), self.model, {}, needs_repair=False)

    @cached_property
    def tensors(self) -> dict[str, np.ndarray]:
        """The inputs and the weights."""
        graph = self.graph
        names = [*graph.initializers, *(name for node in graph.nodes if node.is_constant for name in node.outputs)]
        values = self.feeds | {name: graph.weight(name) for name in names}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @cached_property
    def symbols(self) -> dict[str, int]:
        return dict(self._symbol_sizes())

    @cached_property
    def is_valid(self) -> bool:
        """Whether the shapes fit together. On a model where they do not, a runtime may do anything."""
        if any(self.symbols[symbol] != size for symbol, size in self._symbol_sizes()):
            return False
        static = self.copy_of_model()
        for value in static.graph.input:
            for dim, size in self._dims(value):
                dim.dim_value = size
        try:
            onnx.shape_inference.infer_shapes(static, check_type=True, strict_mode=True, data_prop=True)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return False
        return True

    def copy_of_model(self) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        return model

    def with_tensors(self, changed: Mapping[str, np.ndarray]) -> "Reproducer":
        """Replace some inputs or weights. Their fixed dimensions follow, and their dynamic ones stay dynamic."""
        model = self.copy_of_model()
        for tensor in (tensor for tensor in model.graph.initializer if tensor.name in changed):
            tensor.CopyFrom(as_initializer(tensor.name, changed[tensor.name]))
        for node in (node for node in model.graph.node if node.op_type == "Constant" and node.output[0] in changed):
            node.attribute[0].CopyFrom(helper.make_attribute("value", as_initializer("", changed[node.output[0]])))
        for value in (value for value in model.graph.input if value.name in changed):
            for dim, size in zip(value.type.tensor_type.shape.dim, changed[value.name].shape, strict=False):
                if dim.HasField("dim_value") and dim.dim_value >= 0:
                    dim.dim_value = size

        def follow(name: str, value: Any) -> Any:
            return _following(value, self.feeds[name], changed[name]) if name in changed else value

        return self.refed(model, lambda feeds: {name: follow(name, value) for name, value in feeds.items()})

    def tidied(self, outputs: Mapping[str, Any]) -> "Reproducer":
        return reduce(lambda reproducer, step: step(reproducer), tidying_steps(outputs), self)

    def without_constant_nodes(self) -> "Reproducer":
        model = self.copy_of_model()
        constants = [node for node in self.graph.nodes if node.is_constant and node.outputs[0] in self.tensors]
        for node in reversed(constants):
            tensor = as_initializer(node.outputs[0], self.tensors[node.outputs[0]])
            model.graph.initializer.append(tensor)
            del model.graph.node[node.index]
            if model.ir_version < 4:  # Each initializer had to be an input too.
                model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        return replace(self, model=model)

    def without_computed_shapes(self, outputs: Mapping[str, Any]) -> "Reproducer":
        """Declare only the dtype and the rank of these outputs, so that the inputs may change size."""
        model = self.copy_of_model()
        model.graph.ClearField("value_info")
        for value in model.graph.output:
            if isinstance(array := outputs.get(value.name), np.ndarray):
                elem_type = value.type.tensor_type.elem_type or helper.np_dtype_to_tensor_dtype(array.dtype)
                value.CopyFrom(helper.make_tensor_value_info(value.name, elem_type, [None] * array.ndim))
        return replace(self, model=model)

    def without_unused_opsets(self) -> "Reproducer":
        model = self.copy_of_model()
        used = {"", "ai.onnx", *(node.domain for graph in graphs_of(model.graph) for node in graph.node)}
        model.ClearField("opset_import")
        model.opset_import.extend(opset for opset in self.model.opset_import if opset.domain in used)
        return replace(self, model=model)

    def _dims(self, value: onnx.ValueInfoProto) -> Iterator[tuple[onnx.TensorShapeProto.Dimension, int]]:
        return zip(value.type.tensor_type.shape.dim, getattr(self.feeds.get(value.name), "shape", ()), strict=False)

    def _symbol_sizes(self) -> list[tuple[str, int]]:
        pairs = (pair for value in self.model.graph.input for pair in self._dims(value))
        return [(dim.dim_param, size) for dim, size in pairs if dim.dim_param]


def tidying_steps(outputs: Mapping[str, Any]) -> tuple[Callable[[Reproducer], Reproducer], ...]:
    """Each drops what is seldom part of a fault: Constant nodes, unused opsets, the declared shapes of results."""
    return (
        Reproducer.without_constant_nodes,
        Reproducer.without_unused_opsets,
        lambda reproducer: reproducer.without_computed_shapes(outputs),
    )


def _loaded(feeds: Values) -> Feeds:
    return {name: stored.load() for name, stored in feeds.items()}


def _following(value: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return a run's input once the last run's has gone from `old` to `new`. What set it apart stays."""
    if same_bits(value, old):
        return new
    sizes = zip(value.shape, old.shape, new.shape, strict=False)
    return np.asarray(value[tuple(slice(max(size - (before - after), 1)) for size, before, after in sizes)])


def messages_in(message: Message) -> Iterator[Any]:
    """Yield a protobuf message and all within it, so that no corner of a model is forgotten."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None and (field.is_repeated or message.HasField(field.name)):
            value = getattr(message, field.name)
            for inner in value if field.is_repeated else [value]:
                yield from messages_in(inner)


def _drop_annotations(model: onnx.ModelProto) -> None:
    for message in messages_in(model):
        for name in _ANNOTATIONS:
            if name in message.DESCRIPTOR.fields_by_name:
                message.ClearField(name)
