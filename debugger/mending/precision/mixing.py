"""Put some of the original's regions and weights back into its copy."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import deepcopy

import numpy as np
import onnx
from onnx import helper, version_converter

from ...comparison.alignment import Alignment, Ports
from ...graph.cut import as_initializer
from ...graph.graph import Graph
from ...graph.narrowing import dtypes_of, unconverted
from ...graph.node import graphs_of, initializers_of, names_in, reads, rename_reads
from ...graph.weights import place_of
from ...matching.blocks import aligned
from ...matching.skeleton import skeleton_of
from ...tensors.packs import dtype_named
from ...tensors.ports import Port

Maker = onnx.NodeProto | onnx.TensorProto

_MAKE_SEQUENCES = ("SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SplitToSequence")


class Mixer:
    """Each matched tensor is made by one of the two models, and converted where the other's nodes read it.

    So no Cast pair and no quantiser is left between two of the original's regions.
    """

    def __init__(self, original: Graph, copy: Graph, ports: Ports) -> None:
        usable = {name: port for name, port in ports.items() if _is_usable(original, copy, name, port)}
        self.alignment = aligned(original, copy, usable)
        self.weight_twins = dict(_weight_twins(self.alignment))
        """For each weight that the copy dequantises, under the name of that result, the original's weight."""
        taken, self._suffix = names_in(copy.proto.graph), "_wide"
        while any(name.endswith(self._suffix) for name in taken):
            self._suffix += "r"
        self._original = _at_opset(original, copy.opsets.get("")).graph
        _rename_tensors(self._original, self._suffix)

    def wide_name(self, name: str) -> str:
        """Return the name that a tensor of the original's has in a mixed model."""
        return name + self._suffix

    def mixed(self, wide: Collection[str]) -> Graph:
        """Return the copy with these matched tensors and dequantised weights as the original has them."""
        original, copy = self.alignment.graph, self.alignment.other
        makers, aliases = _makers(copy.proto.graph) | _makers(self._original), dict[str, str]()
        twins = [*self.alignment.ports.items(), *((name, Port(name=twin)) for twin, name in self.weight_twins.items())]
        for name, port in twins:
            ours = self.wide_name(name)
            source, result = (ours, port.name) if name in wide else (port.name, ours)
            if port.is_plain and result not in copy.outputs:
                aliases[result] = source
            else:
                makers |= _conversion(port, source, result, is_inward=name in wide)
        model = deepcopy(copy.proto)
        declared = [*copy.proto.graph.value_info, *self._original.value_info]
        _fill(model.graph, _needed(makers, aliases, copy.outputs), declared)
        model.opset_import.extend(_further_opsets(model, original))
        _list_inputs(model, copy)
        places = {place_of(tensor) for tensor in initializers_of(model.graph) if tensor.external_data}
        weights = {**original.all_weights, **copy.all_weights}
        used = {place: weights[place] for place in sorted(places)}
        return Graph(copy.path, model, used, needs_repair=True, defaults=copy.defaults)


def _is_usable(original: Graph, copy: Graph, name: str, port: Port) -> bool:
    """No single node changes a layout, or the type of a sequence's elements. A rewrite may have removed a tensor."""
    sides = ((original, name), (copy, port.name))
    exists = all(each in graph.producer or each in graph.inputs for graph, each in sides)
    is_sequence = name in original.producer and original.producer[name].op_type in _MAKE_SEQUENCES
    return exists and port.layout == "plain" and not (is_sequence and port.dtypes and name not in original.outputs)


def _weight_twins(alignment: Alignment) -> Iterator[tuple[str, str]]:
    """Only where the same operator reads both, since a converter may fold or transpose a weight otherwise."""
    original, copy = alignment.graph, alignment.other
    ours, theirs = skeleton_of(original).producer, skeleton_of(copy).producer
    for block in (block for block in alignment.blocks if block.is_quantised and not block.is_rewritten):
        for node, twin in zip(block.core, block.other_core, strict=True):
            steps = ours.get(node.outputs[0]), theirs.get(twin.outputs[0])
            if not (steps[0] and steps[1] and steps[0].settings == steps[1].settings):
                continue
            for name, other in zip(node.proto.input, twin.proto.input, strict=False):
                weight, maker = original.weight(name), copy.producer.get(other)
                if weight is not None and maker and maker.op_type == "DequantizeLinear":
                    stored = copy.initializers.get(unconverted(copy, other))
                    is_alike = stored is not None and tuple(stored.dims) == weight.shape
                    if is_alike and dtypes_of(copy).get(other, weight.dtype) == weight.dtype:
                        yield other, name


def _at_opset(graph: Graph, opset: int | None) -> onnx.ModelProto:
    """A quantiser may raise the opset. Where the original cannot follow, the mixed model's run tells if that harms."""
    if opset and graph.opsets.get("", opset) != opset:
        with contextlib.suppress(Exception):  # The converter raises several kinds.
            return version_converter.convert_version(graph.proto, opset)
    return deepcopy(graph.proto)


def _rename_tensors(graph: onnx.GraphProto, suffix: str) -> None:
    for body in graphs_of(graph):
        for each in (*body.input, *body.output, *body.value_info, *body.initializer):
            each.name += suffix
        for node in body.node:
            node.input[:], node.output[:] = (
                [name and name + suffix for name in each] for each in (node.input, node.output)
            )


def _makers(graph: onnx.GraphProto) -> dict[str, Maker]:
    made: dict[str, Maker] = {name: node for node in graph.node for name in node.output if name}
    return made | {tensor.name: tensor for tensor in graph.initializer}


def _conversion(port: Port, source: str, result: str, *, is_inward: bool) -> dict[str, Maker]:
    """Return the node that turns one model's form of a tensor into the other's, and its parameters."""
    if port.dtypes is None:
        return {result: helper.make_node("Identity", [source], [result], f"{result}_Identity")}
    if (quantiser := port.quantiser) is None:
        to = helper.np_dtype_to_tensor_dtype(dtype_named(port.dtypes[is_inward]))
        return {result: helper.make_node("Cast", [source], [result], f"{result}_Cast", to=to)}
    values = {
        f"{result}__scale": np.array(quantiser.scale, dtype_named(port.dtypes[0])),
        f"{result}__zero": np.array(quantiser.zero, dtype_named(quantiser.dtype)),
    }
    op_type = "QuantizeLinear" if is_inward else "DequantizeLinear"
    node = helper.make_node(op_type, [source, *values], [result], f"{result}_{op_type}")
    return {result: node, **{name: as_initializer(name, value) for name, value in values.items()}}


def _needed(makers: Mapping[str, Maker], aliases: Mapping[str, str], outputs: Iterable[str]) -> Iterator[Maker]:
    """Yield a copy of each node and weight that the outputs depend on, after those that it reads."""
    seen: set[int] = set()
    waiting = [(makers[name], False) for name in reversed([*outputs]) if name in makers]
    while waiting:
        maker, is_ready = waiting.pop()
        if isinstance(maker, onnx.NodeProto) and is_ready:
            node = deepcopy(maker)
            rename_reads(node, aliases)
            # Of a node with several results, the other model may make some.
            node.output[:] = [each if makers.get(each, maker) is maker else f"{each}__unused" for each in node.output]
            yield node
        elif id(maker) not in seen:
            seen.add(id(maker))
            if isinstance(maker, onnx.TensorProto):
                yield maker
            else:
                read = [aliases.get(name, name) for name in reads(maker)]
                waiting += [(maker, True), *((makers[name], False) for name in reversed(read) if name in makers)]


def _fill(graph: onnx.GraphProto, makers: Iterable[Maker], declared: Iterable[onnx.ValueInfoProto]) -> None:
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    taken: set[str] = set()
    for maker in makers:
        if isinstance(maker, onnx.TensorProto):
            graph.initializer.append(maker)
            continue
        while not maker.name or maker.name in taken:  # Both models may compute a shape or a mask.
            maker.name += "'"
        taken.add(maker.name)
        graph.node.append(maker)
    inner = {name for node in graph.node for name in node.output}.difference(each.name for each in graph.output)
    graph.value_info.extend(each for each in declared if each.name in inner)


def _further_opsets(model: onnx.ModelProto, original: Graph) -> list[onnx.OperatorSetIdProto]:
    known = {each.domain for each in model.opset_import} | {"", "ai.onnx"}
    return [each for each in original.proto.opset_import if each.domain not in known]


def _list_inputs(model: onnx.ModelProto, copy: Graph) -> None:
    """Before IR 4 each weight had to be an input too. Since then, one that is an input is no constant."""
    weights = {tensor.name for tensor in model.graph.initializer} if model.ir_version >= 4 else set()
    del model.graph.input[:]
    model.graph.input.extend(
        each for each in copy.proto.graph.input if each.name in copy.inputs or each.name in weights
    )
    model.ir_version = max(model.ir_version, 4)
