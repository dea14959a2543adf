"""What converters do to a model, for tests and benchmarks of two models."""

import itertools

import onnx

from onnx_debugger.graph.node import graphs_of


def renamed(model):
    """Return a copy in which no tensor, node or dimension has its name any more."""
    copy, numbers, names = onnx.ModelProto(), itertools.count(), {"": ""}
    copy.CopyFrom(model)

    def new(name):
        return names.get(name) if name in names else names.setdefault(name, f"v{next(numbers)}")

    for graph in graphs_of(copy.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = new(value.name)
            for dim in (dim for dim in value.type.tensor_type.shape.dim if dim.dim_param):
                dim.dim_param = new(f"dimension {dim.dim_param}")
        for tensor in graph.initializer:
            tensor.name = new(tensor.name)
        for node in graph.node:
            node.name = f"n{next(numbers)}"
            node.input[:], node.output[:] = list(map(new, node.input)), list(map(new, node.output))
    return copy


def with_weight(model, name, change):
    """Return a copy whose initializer has the values that `change` makes of it."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    (tensor,) = (each for graph in graphs_of(copy.graph) for each in graph.initializer if each.name == name)
    value = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(change(value.copy()).astype(value.dtype), name))
    return copy
