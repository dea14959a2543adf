"""What `compare` and `inspect` share before their work starts."""

import functools
from collections.abc import Mapping

import numpy as np

from .analysis.bench import Bench, Runner
from .model.dtypes import dtype_name
from .model.graph import Graph
from .model.inputs import Feed
from .model.limits import check_elements
from .model.shapes import TensorType, infer_types
from .request import Progress
from .runs.results import InputInfo, Side
from .runs.tensors import Workspace


def make_bench(
    graph: Graph, feed: Feed, workspace: Workspace, backends: Mapping[Side, Runner], progress: Progress
) -> Bench:
    """The caller writes the weights that its cuts need."""
    types = infer_types(graph, thorough=False)
    check_elements({name: each.sizes(feed.symbols) or () for name, each in types.items()})
    made = (types.get(name, TensorType()) for node in graph.operators for name in node.outputs)
    thorough = None if all(each.is_static for each in made) else functools.cache(lambda: infer_types(graph))
    values = workspace.put(feed.values)
    return Bench(graph, workspace, backends, types, feed.symbols, values, progress, thorough_types=thorough)


def describe_inputs(feed: Feed) -> tuple[InputInfo, ...]:
    return tuple(
        InputInfo(name=name, dtype=dtype_name(value.dtype), shape=value.shape, origin=feed.origins[name])
        if isinstance(value, np.ndarray)
        else InputInfo(name=name, dtype="sequence", shape=(len(value or ()),), origin=feed.origins[name])
        for name, value in feed.values.items()
    )
