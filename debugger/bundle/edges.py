"""Give a reproducer only inputs and outputs that plain NumPy can hold, so that `repro.py` needs nothing else."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..graph.cut import as_initializer
from ..reduction.reproducer import Reproducer


def is_plain(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ == "numpy"


def with_plain_edges(reproducer: Reproducer, outputs: dict[str, Any]) -> Reproducer:
    """Add nodes that cast bfloat16 and the like from and to float32, and that build and take apart sequences."""
    model, feeds = reproducer.copy_of_model(), {}
    graph = model.graph
    before: list[onnx.NodeProto] = []

    def feed(name: str, value: Any) -> None:
        if isinstance(value, list) and value:
            items = [f"{name}:{position}" for position in range(len(value))]
            for item in zip(items, value, strict=True):
                feed(*item)
            before.append(helper.make_node("SequenceConstruct", items, [name], name=f"{name}:build"))
        elif isinstance(value, list):
            dtype = reproducer.graph.inputs[name].type.sequence_type.elem_type.tensor_type.elem_type
            before.append(helper.make_node("SequenceEmpty", [], [name], name=f"{name}:build", dtype=dtype))
        elif value is None:
            element = reproducer.graph.inputs[name].type.optional_type.elem_type
            before.append(helper.make_node("Optional", [], [name], name=f"{name}:build", type=element))
        elif is_plain(value):
            feeds[name] = value
            graph.input.append(helper.make_tensor_value_info(name, _elem_type(value), value.shape))
        else:
            feed(f"{name}:float", value.astype(np.float32))
            before.append(helper.make_node("Cast", [f"{name}:float"], [name], f"{name}:cast", to=_elem_type(value)))

    def expose(name: str, value: Any) -> None:
        if isinstance(value, list):
            graph.node.append(helper.make_node("SequenceLength", [name], [f"{name}:length"], f"{name}:count"))
            expose(f"{name}:length", np.array(len(value), np.int64))
            for position, item in enumerate(value):
                at, output = f"{name}:at{position}", f"{name}:{position}"
                graph.initializer.append(as_initializer(at, np.array(position, np.int64)))
                graph.node.append(helper.make_node("SequenceAt", [name, at], [output], f"{output}:take"))
                expose(output, item)
        elif is_plain(value):
            graph.output.append(helper.make_tensor_value_info(name, _elem_type(value), [None] * value.ndim))
        else:
            graph.node.append(helper.make_node("Cast", [name], [f"{name}:float"], f"{name}:cast", to=TensorProto.FLOAT))
            expose(f"{name}:float", value.astype(np.float32))

    for name, value in reproducer.feeds.items():
        if is_plain(value):
            feeds[name] = value
        else:
            graph.input.remove(reproducer.graph.inputs[name])
            feed(name, value)
    for declared in reproducer.model.graph.output:
        if (value := outputs.get(declared.name)) is not None and not is_plain(value):
            graph.output.remove(declared)
            expose(declared.name, value)
    for position, node in enumerate(before):
        graph.node.insert(position, node)
    earlier = ((with_plain_edges(Reproducer(reproducer.model, fed), {}), count) for fed, count in reproducer.earlier)
    return Reproducer(model, feeds, tuple((each.feeds, count) for each, count in earlier))


def _elem_type(value: np.ndarray) -> int:
    return helper.np_dtype_to_tensor_dtype(value.dtype)
