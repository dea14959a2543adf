"""How a tensor of the baseline's model is turned into its twin in the candidate's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from onnx import helper

from ..graph.graph import Graph
from ..graph.narrowing import dtypes_of, narrow_types, quantiser_of
from ..tensors.dtypes import are_of_a_kind, is_float, is_integer
from ..tensors.ports import How, Layout, Port


@dataclass(frozen=True)
class Twins:
    graph: Graph
    other: Graph
    seen: Mapping[Graph, Mapping[str, np.dtype]] = field(default_factory=dict)
    """The dtypes from a run of each model, for those that inference leaves open."""

    def port(self, name: str, twin: str, how: How, layout: Layout = "plain") -> Port:
        ours, theirs = self._dtype(self.graph, name), self._dtype(self.other, twin)
        how = "name" if name == twin else how
        if ours is None or theirs is None or ours == theirs:
            return Port(name=twin, how=how, layout=layout)
        quantiser = quantiser_of(self.other, twin) if is_float(ours) and is_integer(theirs) else None
        dtypes = (ours.name, theirs.name) if quantiser or are_of_a_kind(ours, theirs) else None
        return Port(name=twin, how=how, layout=layout, dtypes=dtypes, quantiser=quantiser)

    def ports(self, twins: Mapping[str, str], how: How) -> dict[str, Port]:
        return {name: self.port(name, twin, how) for name, twin in twins.items()}

    def carries(self, name: str, port: Port) -> bool:
        """Whether the port can feed the candidate the baseline's value, as far as the types tell."""
        ours, theirs = self._dtype(self.graph, name), self._dtype(self.other, port.name)
        if ours is None or theirs is None:
            return ours is theirs and self._have_the_same_types
        if not is_float(ours) and quantiser_of(self.graph, name) != quantiser_of(self.other, port.name):
            return False
        has_scale = is_float(theirs) and theirs.itemsize == 1
        return ours == theirs or (port.dtypes is not None and not has_scale)

    @cached_property
    def _have_the_same_types(self) -> bool:
        return narrow_types(self.graph) == narrow_types(self.other)

    def _dtype(self, graph: Graph, name: str) -> np.dtype | None:
        """A sequence goes by its elements."""
        declared = graph.declared.get(name) or graph.inputs.get(name)
        if declared and (element := declared.type.sequence_type.elem_type.tensor_type.elem_type):
            return helper.tensor_dtype_to_np_dtype(element)
        return dtypes_of(graph).get(name, self.seen.get(graph, {}).get(name))
