"""The samples that a remedy is checked on: those that the run has stored, and fresh ones."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..comparison.alignment import Alignment
from ..comparison.side import ModelSide
from ..comparison.trace import Trace
from ..comparison.tracing import trace_in_windows
from ..comparison.variation import free_inputs, other_data, other_shapes
from ..errors import DebuggerError
from ..graph.dataflow import ancestors
from ..graph.shapes import symbols_in
from ..inputs.sample import Sample
from ..inspection.probing import other_sizes
from ..store.run import Run, View
from ..tensors.workspace import Values
from ..text import format_shape, listed
from .sides import Sides


@dataclass(frozen=True, eq=False)
class Example:
    """A sample, with the right side's tensors on it."""

    name: str
    inputs: dict[str, Any]
    side: ModelSide
    alignment: Alignment
    is_fresh: bool = False
    was_examined: bool = False
    """Whether the run holds its comparison node by node, and so has seen where the right side gets it right."""

    @cached_property
    def start(self) -> Trace:
        """A trace that holds only the inputs."""
        return Trace(self.side, symbols_in(self.side.graph, self.inputs), self.side.workspace.put(self.inputs))

    @property
    def sample(self) -> Sample:
        return Sample(self.name, self.inputs, {}, dict(self.start.symbols), [])

    @cached_property
    def trace(self) -> Trace:
        """Every tensor. It is dear, so it is computed only for a cut, or to tell a difference from rounding."""
        traces = {"baseline": self.start}
        for _, further in trace_in_windows({"baseline": self.start}, self.alignment, self.alignment.blocks):
            traces = {"baseline": further["baseline"]}
        return traces["baseline"]


def samples_of(run: Run, sides: Sides) -> list[Example]:
    stored = list(_stored_samples(run, sides))
    return [*stored, *_fresh_samples(stored[0]), *_other_branches(stored[0])]


def _stored_samples(run: Run, sides: Sides) -> Iterator[Example]:
    """Yield the run's own: those of its findings, the others that it has stored, and then the others that diverge."""
    result, ports = run.result, sides.alignment.ports
    usable = [each.name for each in result.samples if each.stored and not each.set_aside]
    # A sample that was set aside may be unfit only for the model's defect.
    names = [*(finding.sample for finding in result.findings), *usable] or [result.samples[0].name]
    views: dict[str, View] = dict.fromkeys(names, "accumulated")
    views |= {each.name: "fed" for each in result.samples if not each.stored and each.verdict == "diverges"}
    for name, view in views.items():
        stored = {each: run.tensor(each, "baseline", view, name) for each in sides.right.graph.inputs}
        if view == "fed" and all(value is None for value in stored.values()):
            continue
        inputs = (
            {each: ports[each].outward(value) for each, value in stored.items()}
            if sides.is_own_float32_form
            else stored
        )
        yield Example(name, inputs, sides.right, sides.alignment, was_examined=view != "fed")


def _fresh_samples(first: Example) -> Iterator[Example]:
    """Yield samples that the run has not seen. Some may not suit the model, which shows when the right side runs."""
    graph, alignment = first.side.graph, first.alignment
    free = free_inputs(graph, first.inputs)
    changed = next(other_data(graph, free), {})
    variants = [changed] if changed else []
    resized = other_shapes([graph.inputs, alignment.other_inputs], {**free, **changed})
    variants += [{**changed, **each} for each in resized]
    # A quantised model is only meant for data like that which it was calibrated on.
    if alignment.other is graph:
        with contextlib.suppress(DebuggerError):
            variants += [each.values for each in other_sizes(graph, first.sample, seed=1)]
    names = set()
    for variant in variants:
        shapes = (value.shape for name, value in variant.items() if _shape(value) != _shape(first.inputs[name]))
        sizes = listed(list(dict.fromkeys(map(format_shape, shapes))), 3)
        name = f"fresh values at {sizes}" if sizes else "fresh values"
        if name not in names:
            names.add(name)
            yield Example(name, {**first.inputs, **variant}, first.side, alignment, is_fresh=True)


def _other_branches(first: Example) -> Iterator[Example]:
    """Yield the sample with each flag turned over that decides an If."""
    graph = first.side.graph
    conditions = [node.inputs[0] for node in graph.controls if node.op_type == "If"]
    deciding = {*conditions, *(name for node in ancestors(graph.operators, conditions) for name in node.inputs)}
    for name, value in first.inputs.items():
        if name in deciding and isinstance(value, np.ndarray) and value.dtype == bool and value.size == 1:
            label, inputs = f"{first.name} with {name}={not value.item()}", {**first.inputs, name: np.asarray(~value)}
            yield Example(label, inputs, first.side, first.alignment, is_fresh=True)


def expected_values(run: Run, example: Example) -> Values:
    """Return the tensors that the user gave as expected for a sample of the run's."""
    graph = example.side.graph
    given = {name: run.tensor(name, "expected", "expected", example.name) for name in graph.producer}
    return example.side.workspace.put({name: value for name, value in given.items() if value is not None})


def _shape(value: Any) -> tuple[int, ...] | None:
    return getattr(value, "shape", None)
