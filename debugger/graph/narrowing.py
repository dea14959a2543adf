"""Where a model keeps its floats in a narrower form: Casts, and quantisers with their scales."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto, numpy_helper

from ..tensors.dtypes import is_float, is_integer
from ..tensors.ports import Quantiser
from .bodies import all_graphs
from .graph import Graph, cached_per_graph
from .node import Node
from .operators import is_quantised
from .shapes import TensorType, plain_types

_ENOUGH, _SAMPLED = 8, 256
_PAIR = ("QuantizeLinear", "DequantizeLinear")
# Where the scale of the result stands among the inputs. In the other QLinear operators it is last but one.
_RESULT_SCALE = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearConcat": 0, "QGemm": 7}


@cached_per_graph
def dtypes_of(graph: Graph) -> Mapping[str, np.dtype]:
    """Return the dtypes that a runtime will hold the nodes to: as they are declared, or else inferred."""
    declared = {name: TensorType.of(value) for name, value in graph.declared.items()}
    return {
        name: each.dtype
        for types in (plain_types(graph), declared)
        for name, each in types.items()
        if each.dtype is not None
    }


def narrow_types(graph: Graph) -> set[str]:
    """Return the names of the floats that the model computes in, and of the types that it quantises to."""
    found = set()
    for each in all_graphs(graph):
        dtypes = dtypes_of(each)
        found |= {dtype.name for dtype in dtypes.values() if is_float(dtype) and dtype.itemsize < 4}
        for node in (node for node in each.operators if is_quantised(node) or widens_integers(each, node)):
            narrow = (dtypes[name] for name in node.inputs if name in dtypes and dtypes[name].itemsize <= 2)
            found |= {f"int{bits}"} if (bits := node.attribute("bits")) else {dtype.name for dtype in narrow}
    return found


@cached_per_graph
def has_float16_weights(graph: Graph) -> bool:
    """Whether most float32 weights have been through float16, as when a runtime saves a float16 model for the CPU."""
    weights = (graph.weight(name) for name, each in graph.initializers.items() if each.data_type == TensorProto.FLOAT)
    # Float16 has 13 bits fewer. Round numbers fit it by chance, so its own last bits must be in use.
    bits = [
        each.reshape(-1)[:_SAMPLED].view(np.uint32) for each in weights if each is not None and each.size >= _ENOUGH
    ]
    return 2 * sum(bool(not (each & 0x1FFF).any() and (each & 0xE000).any()) for each in bits) > len(bits)


def widens_integers(graph: Graph, node: Node) -> bool:
    """Whether the node is a Cast that makes floats of a weight of 8 bits, for a Mul to scale."""
    if node.op_type != "Cast" or not graph.is_weight(node.input_at(0)):
        return False
    source, result = (dtypes_of(graph).get(name) for name in (node.input_at(0), *node.outputs))
    return source in (np.int8, np.uint8) and result is not None and is_float(result)


def only_converts(graph: Graph, node: Node) -> bool:
    """Whether the node's result means the same numbers as its first input."""
    if node.op_type in (*_PAIR, "Identity"):
        return True
    if node.op_type not in ("Cast", "CastLike"):
        return False
    dtypes = [dtypes_of(graph).get(name) for name in (node.input_at(0), *node.outputs)]
    return dtypes[0] == dtypes[-1] or all(each is not None and is_float(each) for each in dtypes)


def unconverted(graph: Graph, name: str) -> str:
    """Return the tensor that this one is a mere conversion of."""
    while (node := graph.producer.get(name)) and only_converts(graph, node):
        name = node.input_at(0)
    return name


def quantiser_of(graph: Graph, name: str) -> Quantiser | None:
    """Return what made these integers, or the floats that they were turned back into, if it has one fixed scale."""
    node = graph.producer.get(name)
    while node and node.op_type in ("Cast", "Identity", "MaxPool", "Reshape", "Transpose", "Flatten"):
        node = graph.producer.get(node.input_at(0))
    if node is None:
        return None
    if node.op_type == "DequantizeLinear":
        return _at(graph, node, 1, dtypes_of(graph).get(node.input_at(0)))
    position = _RESULT_SCALE.get(node.op_type, len(node.proto.input) - 2 if "QLinear" in node.op_type else None)
    return None if position is None else _at(graph, node, position, dtypes_of(graph).get(node.outputs[0]))


def unpacked_weight(graph: Graph, name: str) -> np.ndarray | None:
    """Like `Graph.weight`, but a large weight of 4 bits is unpacked too."""
    if (weight := graph.weight(name)) is not None or name not in graph.weights:
        return weight
    like = graph.initializers[name]
    return numpy_helper.to_array(
        TensorProto(data_type=like.data_type, dims=like.dims, raw_data=bytes(graph.weights[name].data))
    )


def _at(graph: Graph, node: Node, position: int, dtype: np.dtype | None) -> Quantiser | None:
    scale, zero = (graph.weight(node.input_at(position + offset)) for offset in (0, 1))
    dtype = dtype if zero is None else zero.dtype
    if scale is None or scale.size != 1 or dtype is None or not is_integer(dtype) or not 0 < abs(scale.item()) < np.inf:
        return None
    return Quantiser(float(scale.item()), 0 if zero is None else int(zero.item()), dtype.name)
