"""To compare a model, a run changes two things about its inputs and outputs. A fix gives both back."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from ..graph.cut import as_initializer
from ..graph.graph import Graph

DEFAULTS = "defaults.npz"


def declared_name(graph: Graph, output: str) -> str:
    """With two models, an output that is an input got a name of its own, and an Identity to be judged by."""
    node = graph.producer.get(output)
    is_added = node and node.op_type == "Identity" and node.inputs[0] in graph.inputs
    return node.inputs[0] if node and is_added and output == f"{node.inputs[0]} (output)" else output


def as_declared(graph: Graph, defaults: Mapping[str, np.ndarray]) -> Graph:
    """Return the graph with the user's own output names and defaults; the very same one if it has them."""
    names = {each: name for each in graph.outputs if (name := declared_name(graph, each)) != each}
    if not (names or defaults):
        return graph
    model = onnx.ModelProto()
    model.CopyFrom(graph.proto)
    del model.graph.node[:]
    model.graph.node.extend(node.proto for node in graph.nodes if names.keys().isdisjoint(node.outputs))
    for value in model.graph.output:
        value.name = names.get(value.name, value.name)
    model.graph.initializer.extend(as_initializer(name, value) for name, value in defaults.items())
    return Graph(graph.path, model, graph.all_weights, needs_repair=True)


def save_defaults(defaults: Mapping[str, np.ndarray], folder: Path) -> None:
    """`run.py` feeds them itself, since OpenVINO takes every initializer for a constant. They go by position."""
    if defaults:
        np.savez(folder / DEFAULTS, *(each.astype(str) if each.dtype == object else each for each in defaults.values()))
