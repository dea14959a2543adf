"""Cut a deployment into the models that run one after another, each in a session of its own."""

import graphlib
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import onnx
from onnx import helper

from ..errors import DebuggerError
from ..graph.cut import Cut, build_model, declare_input
from ..graph.dataflow import outputs_of, producers
from ..graph.graph import Graph
from ..graph.node import Node, rename_reads
from ..graph.shapes import TensorType, symbolic_types, symbols_in
from ..tensors.workspace import Values
from .deployment import Deployment, Part


@dataclass(frozen=True)
class Cutter:
    seen: Values
    """The tensors of one sample. They have the types that inference does not find."""
    with_shapes: bool = False
    """Whether the runtime needs every shape declared."""

    def parts_of(self, deployment: Deployment, fed: Collection[str], outputs: Sequence[str]) -> list[Part]:
        """Return the fewest parts that make these outputs from the tensors that are `fed`."""
        graph, spec = deployment.graph, deployment.spec.for_a_cut({})
        stages = _stages(deployment, fed, outputs)
        parts = []
        for at, stage in enumerate(stages):
            nodes = [step for step in stage if isinstance(step, Node)]
            fallbacks = [step for step in stage if isinstance(step, Part)]
            later = {
                *outputs,
                *(name for step in itertools.chain(fallbacks, *stages[at + 1 :]) for name in step.inputs),
            }
            exposed = [name for name in outputs_of(nodes) if name in later]
            exposed += filter(graph.is_weight, outputs if stage is stages[-1] else ())
            parts += [Part(self.cut_out(graph, nodes, exposed), spec)] if exposed else []
            parts += fallbacks
        return parts

    def cut_out(self, graph: Graph, nodes: Iterable[Node], outputs: Iterable[str]) -> Graph:
        """Return some nodes as a model of their own, whose dynamic dimensions stay dynamic."""
        cut = Cut.of(graph, nodes, outputs)
        inputs = [graph.inputs.get(name) or self._declared(graph, name) for name in cut.inputs]
        model = build_model(graph, cut, inputs, symbolic_types(graph), weights={}, with_shapes=self.with_shapes)
        return Graph(graph.path, model, graph.all_weights, needs_repair=True)

    def _declared(self, graph: Graph, name: str) -> onnx.ValueInfoProto:
        inferred = symbolic_types(graph).get(name, TensorType())
        if name in self.seen:
            symbols = symbols_in(graph, {each: self.seen[each].load() for each in graph.inputs if each in self.seen})
            return declare_input(name, self.seen[name].load(), inferred, symbols)
        if inferred.dtype is None:
            raise DebuggerError(f"The model cannot be cut at '{name}', whose type is unknown")
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(inferred.dtype), inferred.shape)


def renamed(graph: Graph, names: Mapping[str, str]) -> Graph:
    """Return the graph with other names for some of its tensors."""
    model = onnx.ModelProto()
    model.CopyFrom(graph.proto)
    for node in model.graph.node:
        rename_reads(node, names)
        node.output[:] = [names.get(name, name) for name in node.output]
    for each in (*model.graph.input, *model.graph.output, *model.graph.value_info, *model.graph.initializer):
        each.name = names.get(each.name, each.name)
    return Graph(graph.path, model, graph.all_weights, needs_repair=True)


def _stages(deployment: Deployment, fed: Collection[str], outputs: Sequence[str]) -> list[list[Node | Part]]:
    """Group the steps that the outputs need. In a stage the nodes run first, and then the fallbacks."""
    graph = deployment.graph
    makers: dict[str, Node | Part] = {**producers(graph.operators), **producers(deployment.fallbacks)}

    def made_by(names: Iterable[str]) -> list[Node | Part]:
        computed = [name for name in names if name not in fed and not graph.is_weight(name)]
        if lost := [name for name in computed if name not in makers]:
            raise DebuggerError(f"The model has no tensor '{lost[0]}'")
        return [makers[name] for name in computed]

    needs: dict[Node | Part, list[Node | Part]] = {}
    waiting = made_by(outputs)
    while waiting:
        if (step := waiting.pop()) not in needs:
            needs[step] = made_by(step.inputs)
            waiting += needs[step]
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise DebuggerError("Two fallbacks each need the other's result") from error
    stage_of: dict[Node | Part, int] = {}
    for step in order:
        is_node = isinstance(step, Node)
        stage_of[step] = max((stage_of[each] + (is_node and isinstance(each, Part)) for each in needs[step]), default=0)
    return [[step for step in order if stage_of[step] == at] for at in range(max(stage_of.values(), default=0) + 1)]
