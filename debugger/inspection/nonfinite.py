"""A NaN or an infinity that the model itself makes, and that reaches an output: as a defect, or as a note."""

import contextlib
from collections.abc import Iterator

import numpy as np

from ..comparison.trace import Trace
from ..graph import operators
from ..graph.dataflow import ancestors, descendants
from ..inputs.sample import Sample
from ..store.results import Defect
from ..store.summary import place_in_words
from ..tensors.dtypes import dtype_name, is_float
from ..text import counted
from .origins import Origin, Search, Spot, kinds_in
from .traces import traced

_HIDE_NAN = operators.names("ArgMax ArgMin TopK ZipMap")


def nonfinite_defects(trace: Trace, sample: Sample, candidate: Trace | None = None) -> tuple[list[Defect], list[str]]:
    """Return the defects, and a note in place of each that generated inputs may explain.

    Of a healthy model it reads only the outputs. What the `candidate` does not make too may be a backend's doing.
    """
    if not (spots := set(_at_the_outputs(trace))):
        return [], []
    if any(len(block.nodes) > 1 for block in trace.outcomes):  # Beside another model, only some tensors were traced.
        trace = traced(Trace.of(trace.side, sample))
    graph, defects, notes = trace.side.graph, [], []
    for tensor, origins in Search(trace).sources(spots).origins.items():
        if candidate and tensor in candidate.values and not kinds_in(candidate.value(tensor)):
            continue
        behind = {tensor, *(name for node in descendants(graph.operators, [tensor]) for name in node.outputs)}
        ends = {name for name, _ in spots} & behind
        reached = repr(min((name for name in graph.outputs if name in behind), key=lambda name: name not in ends))
        read = {name for node in ancestors(graph.operators, [tensor]) for name in node.inputs}
        for origin in origins:
            node, cause = origin.node, f"{_sentence(origin)} It reaches the output {reached}."
            if origin.weight or read.isdisjoint(sample.generated):
                defects.append(
                    Defect(
                        node=node.name,
                        cause=cause,
                        scope=node.scope,
                        iterations=origin.iterations,
                        sample=sample.name,
                        kind="not finite",
                    )
                )
            else:
                notes.append(
                    f"{cause} But the sample '{sample.name}' is made up, and may just lie outside the model's domain. "
                    "Give real inputs (--inputs) to tell."
                )
    return defects, notes


def _at_the_outputs(trace: Trace) -> Iterator[Spot]:
    """A label that was picked from NaN scores looks healthy, so there the scores count as the output."""
    graph = trace.side.graph
    yield from (
        (name, kind) for name in graph.outputs if name in trace.values for kind in kinds_in(trace.at_hand(name))
    )

    def is_label(name: str) -> bool:
        return (dtype := trace.dtype(name)) is None or not is_float(dtype)

    labels = set(filter(is_label, graph.outputs))
    for node in reversed(graph.operators if labels else []):
        if not labels.isdisjoint(node.outputs):
            labels.update(filter(is_label, node.inputs))
            if node.op_type in _HIDE_NAN and "NaN" in kinds_in(trace.at_hand(node.input_at(0))):
                yield node.input_at(0), "NaN"


def _sentence(origin: Origin) -> str:
    node, value = origin.node, origin.trace.value(origin.tensor)
    what = "NaN" if origin.kind == "NaN" else "An infinity"
    opening = f"{what} first arises at {node.label}{place_in_words(node.scope, origin.iterations)}"
    if origin.weight:
        return f"{opening}, whose weight '{origin.weight}' holds it."
    if not isinstance(value, np.ndarray):
        return f"{opening}."
    places = np.isnan(value) if origin.kind == "NaN" else np.isinf(value)
    index = tuple(map(int, np.unravel_index(places.argmax(), places.shape)))
    share = f"{np.count_nonzero(places):,} of {counted(places.size, f'{dtype_name(value.dtype)} element')}"
    return f"{opening}, in {share}{_reason(origin, index, places.shape)}."


def _reason(origin: Origin, index: tuple[int, ...], shape: tuple[int, ...]) -> str:
    node, at = origin.node, f" at {list(index)}" * bool(index)
    if operators.is_one_step(node) and node.op_type not in ("CastLike", "QuantizeLinear"):
        fed = [origin.trace.value(name) for name in node.proto.input]
        with contextlib.suppress(ValueError):  # Before opset 7, operands were broadcast by other rules.
            operands = (f"{float(np.broadcast_to(each, shape)[index]):g}" for each in fed)
            return f":{at} it is fed {' and '.join(operands)}"
    if "Softmax" in node.op_type and "infinity" in kinds_in(origin.trace.value(node.input_at(0))):
        return ": a whole row is masked with -inf"
    return f", the first{at}" * bool(index)
