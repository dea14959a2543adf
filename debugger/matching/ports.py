"""How one tensor of the baseline is turned into its twin."""

from collections.abc import Mapping

import numpy as np

from ..graph.graph import Graph
from ..graph.narrowing import dtypes_of, quantiser_of
from ..tensors.dtypes import is_float, is_integer
from ..tensors.ports import How, Layout, Port

Dtypes = Mapping[str, np.dtype]


def port_between(
    graph: Graph,
    name: str,
    other: Graph,
    twin: str,
    how: How,
    layout: Layout = "plain",
    seen: tuple[Dtypes, Dtypes] = ({}, {}),
) -> Port:
    """`seen` has the dtypes from a run of each model, for those that inference leaves open."""
    ours, theirs = dtypes_of(graph).get(name, seen[0].get(name)), dtypes_of(other).get(twin, seen[1].get(twin))
    plain = Port(name=twin, how=how, layout=layout)
    if ours is None or theirs is None or ours == theirs:
        return plain
    quantiser = quantiser_of(other, twin) if is_float(ours) and is_integer(theirs) else None
    if quantiser or any(kind(ours) and kind(theirs) for kind in (is_float, is_integer)):
        return Port(name=twin, how=how, layout=layout, dtypes=(ours.name, theirs.name), quantiser=quantiser)
    return plain


def carries(graph: Graph, name: str, other: Graph, port: Port, seen: tuple[Dtypes, Dtypes] = ({}, {})) -> bool:
    """Whether the port can feed the candidate the baseline's value, as far as the types tell."""
    ours, theirs = (
        dtypes_of(graph).get(name, seen[0].get(name)),
        dtypes_of(other).get(port.name, seen[1].get(port.name)),
    )
    if ours is not None and not is_float(ours) and quantiser_of(graph, name) != quantiser_of(other, port.name):
        return False
    if theirs is not None and is_float(theirs) and theirs.itemsize == 1:  # Such a float8 tensor has a scale too.
        return ours == theirs
    return ours == theirs or port.dtypes is not None
