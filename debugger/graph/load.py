"""Load a model as a `Graph`: sort it, inline its functions, and name every node uniquely in its own body."""

import math
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import onnx
from onnx import helper

from ..errors import DebuggerError
from .bodies import all_graphs
from .files import format_of, read_model
from .graph import Graph
from .limits import check_size
from .node import bodies_of, graphs_of
from .weights import detach_weights, has_linked_data


def load_graph(path: str | os.PathLike[str], weights_file: str = "weights.bin", *, is_copy: bool = False) -> Graph:
    """Load a model, whose cuts will find their large weights in `weights_file`.

    Raises DebuggerError if the file holds no valid graph. But a converted copy may read a tensor that nothing
    produces, since comparing it with its original shows where.
    """
    path = Path(path)
    proto = read_model(path)
    try:
        check_size(proto)
        names = [[node.name for node in each.node if node.name] for each in graphs_of(proto.graph)]
        is_sorted = _first_unmade(proto.graph) is None
        is_linked = has_linked_data(proto, path.parent)
        weights = detach_weights(proto, path.parent, weights_file)
        if (had_functions := bool(proto.functions)) or not is_sorted:
            proto = _inlined_and_sorted(proto, sort=not is_sorted)
            if not is_copy and (unmade := _first_unmade(proto.graph)):
                raise ValueError(f"it uses the tensor '{unmade}', which nothing produces")
        given = set().union(*names)
        for each in graphs_of(proto.graph):
            name_nodes(each, given)
        has_namesakes = any(len(set(each)) < len(each) for each in names)
        needs_repair = format_of(path) != "protobuf" or has_namesakes or not is_sorted or is_linked
        graph = Graph(path, proto, weights, needs_repair=needs_repair, had_functions=had_functions)
        for body in all_graphs(graph):
            _check_tensors(body)
    except DebuggerError:
        raise
    except Exception as error:  # onnx and onnx-ir raise several kinds, and wrap their causes.
        raise DebuggerError(f"'{path}' holds no valid graph: {error.__cause__ or error}. Export it again.") from error
    return graph


def _inlined_and_sorted(proto: onnx.ModelProto, *, sort: bool) -> onnx.ModelProto:
    import onnx_ir as ir  # Late, as it brings SymPy, and most models need neither step.
    from onnx_ir.passes.common import InlinePass

    model = ir.from_proto(proto)
    InlinePass()(model)
    if sort:
        model.graph.sort()
    return ir.to_proto(model)


def _check_tensors(graph: Graph) -> None:
    """Raise now for what would otherwise surface, as some other error, in the middle of a run."""
    made = [*graph.inputs, *graph.initializers, *(name for node in graph.nodes for name in node.outputs)]
    texts = [*made, *graph.opsets, *(text for node in graph.nodes for text in (node.name, node.op_type, node.domain))]
    texts += [dim.dim_param for value in graph.inputs.values() for dim in value.type.tensor_type.shape.dim]
    if not all(isinstance(text, str) for text in (*texts, graph.proto.graph.name, graph.proto.producer_name)):
        raise ValueError("a name is not UTF-8")
    if len(set(made)) < len(made):
        raise ValueError(f"the tensor '{Counter(made).most_common(1)[0][0]}' is produced twice")
    types = {value.type.tensor_type.elem_type for value in (*graph.inputs.values(), *graph.declared.values())} - {0}
    types |= {tensor.data_type for tensor in graph.initializers.values()}
    if unknown := types - set(helper.get_all_tensor_dtypes()):
        raise ValueError(f"there is no element type {min(unknown)}")
    for name, tensor in graph.initializers.items():
        # Packed types take 2 bits an element at the least.
        if name in graph.weights and not 0 <= math.prod(tensor.dims) <= 4 * graph.weights[name].length:
            raise ValueError(f"the weight '{name}' has less data than its shape needs")
    for name in filter(graph.is_weight, made):
        if name not in graph.weights:
            graph.weight(name)


def _first_unmade(graph: onnx.GraphProto, outer: Collection[str] = ()) -> str | None:
    """Return the first tensor that is read before anything has produced it."""
    made = {*outer, *(value.name for value in graph.input), *(tensor.name for tensor in graph.initializer)}
    made.update(sparse.values.name for sparse in graph.sparse_initializer)
    for node in graph.node:
        missing = [name for name in node.input if name and name not in made]
        missing += filter(None, (_first_unmade(body, made) for _, body in bodies_of(node)))
        if missing:
            return missing[0]
        made.update(node.output)
    return next((value.name for value in graph.output if value.name not in made), None)


def name_nodes(graph: onnx.GraphProto, given: set[str]) -> None:
    """Name each unnamed node, and each later holder of a name, after its position."""
    taken: set[str] = set()
    for index, node in enumerate(graph.node):
        if not node.name or node.name in taken:
            node.name = f"{node.name or node.op_type}#{index}"
            while node.name in given or node.name in taken:
                node.name += "'"
        taken.add(node.name)
