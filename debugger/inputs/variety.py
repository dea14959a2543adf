"""The few further samples that are tried when inputs are generated."""

from collections.abc import Iterator
from dataclasses import replace

from ..graph.graph import Graph
from ..options import InputOptions
from .sample import Sample, make_sample


def varied_samples(graph: Graph, options: InputOptions, first: Sample) -> Iterator[Sample]:
    """Only generated inputs vary."""
    if options.inputs is None and not options.shapes and (free := first.symbols.keys() - options.dims.keys()):
        ones = make_sample(graph, replace(options, dims={**options.dims, **dict.fromkeys(free, 1)}))
        yield replace(ones, name="sizes-of-1", tried="every dynamic size at 1")
