"""Make an original for a 16-bit model that has none."""

from copy import deepcopy

import numpy as np
from onnx import TensorProto, TypeProto, numpy_helper

from ...comparison.alignment import Ports
from ...graph.graph import Graph
from ...graph.node import graphs_of
from ...graph.weights import detach_weights
from ...matching.skeleton import skeleton_of
from ...matching.twins import Twins

_NARROW = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_WEIGHTS_FILE = "float32_weights.bin"


def float32_form(graph: Graph) -> tuple[Graph, Ports]:
    """Return the same nodes and the same weights in float32, and each tensor's port to its namesake."""
    model = deepcopy(graph.proto)
    for body in graphs_of(model.graph):
        for value in (*body.input, *body.output, *body.value_info):
            _widen_type(value.type)
        for tensor in body.initializer:
            _widen_tensor(graph, tensor)
        for attribute in (attribute for node in body.node for attribute in node.attribute):
            if attribute.HasField("t"):
                _widen_tensor(graph, attribute.t)
            elif attribute.name in ("to", "dtype", "output_dtype") and attribute.i in _NARROW:
                attribute.i = TensorProto.FLOAT
    wide = Graph(graph.path, model, detach_weights(model, graph.path.parent, _WEIGHTS_FILE), needs_repair=True)
    skeleton, twins = skeleton_of(graph), Twins(wide, graph)
    ends = set(map(skeleton.source, graph.outputs))
    inner = (skeleton.face(name) for name in skeleton.producer if name not in ends)
    ports = {name: twins.port(name, name, "name") for name in (*graph.inputs, *graph.outputs, *inner)}
    interface = {*graph.inputs, *graph.outputs}
    return wide, {name: port for name, port in ports.items() if name in interface or twins.carries(name, port)}


def _widen_type(declared: TypeProto) -> None:
    if declared.tensor_type.elem_type in _NARROW:
        declared.tensor_type.elem_type = TensorProto.FLOAT
    elif (kind := declared.WhichOneof("value")) in ("sequence_type", "optional_type"):
        _widen_type(getattr(declared, kind).elem_type)


def _widen_tensor(graph: Graph, tensor: TensorProto) -> None:
    """A large weight is read in, so that `detach_weights` gives it a place in the new model's own file."""
    if weight := graph.stored(tensor):
        weight.embed_in(tensor)
    if tensor.data_type in _NARROW:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
