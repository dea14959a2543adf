"""Run cuts inside an If, for a fault that a node has only in a body: runtimes plan and optimise a body apart."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from ..graph.cut import as_initializer
from ..graph.node import Node, rename_reads
from .alignment import Block, exposing_all
from .comparator import Comparator
from .side import ModelSide
from .trial import Trial

_CONDITION = "always__nested"


@dataclass(frozen=True)
class NestedSide(ModelSide):
    """A side that writes each cut of a body as the branch of an If."""

    @classmethod
    def of(cls, side: ModelSide) -> "NestedSide":
        return cls(**vars(side))

    def model_of(self, trial: Trial) -> onnx.ModelProto:
        model = super().model_of(trial)
        return inside_an_if(model) if self.graph.scope else model


def passing_through(comparator: Comparator, names: list[str]) -> Trial:
    """Return a trial that only hands these tensors on. If it fails when nested, the If itself is at fault."""
    nodes = [
        Node.of(index, helper.make_node("Identity", [name], [f"{name}__same"])) for index, name in enumerate(names)
    ]
    graphs = [side.graph for side in comparator.sides.values() if isinstance(side, ModelSide)]
    blocks = [Block(node.index, dict.fromkeys(graphs, (node,)), node.inputs, node.outputs) for node in nodes]
    return comparator.reference.trial(exposing_all(blocks))


def inside_an_if(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    made = {name for node in graph.node for name in node.output}
    inner = {value.name: f"{value.name}__nested" for value in graph.output if value.name in made}
    branch = helper.make_graph(graph.node, "branch", [], [], value_info=graph.value_info)
    for node in branch.node:
        rename_reads(node, inner)
        node.output[:] = [inner.get(name, name) for name in node.output]
    branch.output.extend(
        helper.make_value_info(inner[value.name], value.type) for value in graph.output if value.name in inner
    )
    del graph.node[:], graph.value_info[:]
    graph.node.append(
        helper.make_node("If", [_CONDITION], list(inner), "nested", then_branch=branch, else_branch=branch)
    )
    # An initializer that is an input too is no constant, so no optimiser puts the branch in the If's place.
    graph.initializer.append(as_initializer(_CONDITION, np.array(True)))
    graph.input.append(helper.make_tensor_value_info(_CONDITION, onnx.TensorProto.BOOL, []))
    return model
