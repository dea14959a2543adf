"""The samples that a hunt tries."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ..graph.graph import Graph
from ..options import InputOptions
from .sample import Sample, make_sample


def hunted_samples(graph: Graph, options: InputOptions, first: Sample) -> Iterator[Sample]:
    """Yield seeded samples without end, unless the model has no input that can vary."""
    for number in itertools.count(1) if graph.inputs else ():
        other = make_sample(graph, InputOptions(shapes=first.shapes, seed=options.seed + number))
        yield replace(other, name=f"hunt-{number}", tried="other random values")
