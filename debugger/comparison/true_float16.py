"""Run a float16 model as a GPU would, on ONNX Runtime's CPU provider.

That provider computes most float16 nodes in float32, and keeps float32 between them, so nothing there overflows.
"""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper

from ..graph.bodies import bodies
from ..graph.graph import Graph
from ..graph.narrowing import dtypes_of, narrow_types
from ..graph.node import bodies_of
from ..graph.operators import only_moves
from ..runtimes.outcome import Outcome
from ..tensors.workspace import Values
from .alignment import Alignment
from .side import ModelSide
from .trial import Trial

HIDDEN = 5
"""Rounding each result doubles or triples a healthy copy's error. Only so many times more was hidden."""


@dataclass(frozen=True)
class RoundingSide(ModelSide):
    """A side that rounds each node's result to float16. Its optimizations must be off."""

    @classmethod
    def of(cls, side: ModelSide) -> "RoundingSide":
        return cls(**vars(side))

    def model_of(self, trial: Trial) -> onnx.ModelProto:
        model = super().model_of(trial)
        _round_results(self.graph, model.graph)
        return model

    def run(
        self,
        trial: Trial,
        known: Values | None = None,
        timeout: float | None = None,
        model: onnx.ModelProto | None = None,
        repeats: int = 1,
    ) -> Outcome:
        cut = replace(trial, form="screening") if trial.form == "untouched" else trial
        return super().run(cut, known, timeout, model, repeats)


def may_hide_float16(alignment: Alignment, side: ModelSide) -> bool:
    is_narrowed = any(block.precision == np.float16 for block in alignment.blocks)
    return is_narrowed and not side.traits.uses_gpu and "float16" in narrow_types(side.graph)


def _round_results(graph: Graph, proto: onnx.GraphProto) -> None:
    """Put two Identity nodes behind each float16 result. The provider would widen a lone one too."""
    nodes, dtypes = list[onnx.NodeProto](), dtypes_of(graph)
    for node in proto.node:
        nodes.append(node)
        maker = graph.producer.get(next(filter(None, node.output), ""))
        for attribute, body in bodies_of(node):
            if maker:
                _round_results(bodies(graph, maker)[attribute], body)
        for position, name in enumerate(node.output):
            if maker and not (maker.is_constant or only_moves(maker)) and dtypes.get(name) == np.float16:
                node.output[position], held = f"{name}__wide", f"{name}__held"
                nodes.append(helper.make_node("Identity", [node.output[position]], [held]))
                nodes.append(helper.make_node("Identity", [held], [name]))
    rewritten = helper.make_graph(nodes, "rounded", [], [])
    del proto.node[:]
    proto.node.extend(rewritten.node)
