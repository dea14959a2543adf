"""From a request and its workers to a result: load the model, investigate, and sum up."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import numpy as np

from .analysis.bench import Runner
from .analysis.investigate import Investigation, investigate
from .analysis.settings import Setting
from .analysis.verdict import first_divergence, node_results, shared_non_finite_outputs, verdict_of
from .backends.ladder import Ladder
from .backends.launch import optimizer_workaround
from .errors import DebuggerError, suggest
from .model.graph import Graph, load_graph
from .model.inputs import make_feed, read_named
from .model.options import Tensors
from .model.shapes import TensorType
from .model.weights import write_weights
from .request import Progress, Request
from .runs.results import SIDES, BackendInfo, Comparison, Finding, Side
from .runs.store import MODEL_FILE, Source, View
from .runs.tensors import Values, Workspace
from .setting_up import describe_inputs, make_bench


def conclude(
    request: Request,
    workspace: Workspace,
    ladders: Mapping[Side, Ladder],
    arbiter: Runner,
    progress: Progress,
    notes: Sequence[str],
) -> tuple[Comparison, dict[tuple[View, Source], Values]]:
    """Return the result, and the tensors to store with it."""
    for ladder in ladders.values():
        ladder.precise.start()
    progress("Loading the model", 0, 0)
    graph = load_graph(request.model)
    feed = make_feed(graph, request.inputs)
    expected = workspace.put(_read_expected(graph, request.expected))
    bench = make_bench(graph, feed, workspace, {side: ladders[side].precise for side in SIDES}, progress)
    bench = dataclasses.replace(bench, tolerance=request.tolerance or 0.0, budget=request.budget)
    write_weights(graph.weights.values(), workspace.folder)
    progress("Starting the backends", 0, 0)
    for ladder in ladders.values():
        ladder.given.wait()

    settings = {side: list(map(Setting, ladder.backends, ladder.cures)) for side, ladder in ladders.items()}
    found = investigate(bench, arbiter, settings, expected)
    (workspace.folder / MODEL_FILE).write_bytes(graph.proto.SerializeToString())

    nodes = tuple(node_results(bench, found))
    unchecked = sum(node.status == "unchecked" for node in nodes)
    checked = len(graph.operators) - unchecked
    verdict, summary = verdict_of(graph, found, checked, unchecked)
    if request.tolerance:
        summary += f" Differences up to {request.tolerance:g} of a tensor's scale were accepted."
    with_nan = [f"The output '{name}' holds NaN on both sides." for name in shared_non_finite_outputs(found)]
    first = first_divergence(found)
    baseline, candidate = (
        BackendInfo(spec=str(ladders[side].spec), description=ladders[side].given.traits.description) for side in SIDES
    )
    result = Comparison(
        verdict=verdict,
        summary=summary,
        run=str(request.out),
        model=graph.path.name,
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        baseline=baseline,
        candidate=candidate,
        tolerance=request.tolerance,
        timeout=request.timeout,
        first_divergence=first.name if first else None,
        findings=tuple(_findings(found, ladders)),
        checked=checked,
        unchecked=unchecked,
        notes=(*notes, *feed.notes, *found.notes, *with_nan),
        inputs=describe_inputs(feed),
        outputs=found.untouched.differences,
        nodes=nodes,
    )
    return result, _views(found, expected)


def _read_expected(graph: Graph, expected: Tensors | None) -> dict[str, np.ndarray]:
    if expected is None:
        return {}
    named, _ = read_named(expected, {name: TensorType.of(graph.declared[name]) for name in graph.outputs}, "output")
    arrays = {}
    for name, value in named.items():
        if name in graph.inputs or graph.is_weight(name):
            continue
        if name not in graph.producer:
            raise DebuggerError(f"The model has no tensor '{name}' to expect. {suggest(name, graph.producer)}")
        try:
            arrays[name] = np.asarray(value)
        except ValueError as error:
            raise DebuggerError(f"The expected '{name}' is no rectangular array. Save it as one.") from error
    if not arrays:
        raise DebuggerError(f"The expected values name no computed tensor. {suggest('', graph.outputs)}")
    return arrays


def _findings(found: Investigation, ladders: Mapping[Side, Ladder]) -> Iterator[Finding]:
    for fault in found.faults:
        workaround = optimizer_workaround(ladders[fault.side].spec, fault.finding.optimizers) if fault.side else ""
        yield dataclasses.replace(fault.finding, workaround=workaround)


def _views(found: Investigation, expected: Values) -> dict[tuple[View, Source], Values]:
    views: dict[tuple[View, Source], Values] = {
        ("accumulated", "expected"): expected,
        ("pooled", "candidate"): found.pictures,
    }
    for side in SIDES:
        views["untouched", side] = found.untouched.outcomes[side].values
        views["accumulated", side] = found.trace[side].own_values()
        views["own", side] = {
            name: stored for own in found.own.values() for name, stored in own.values.get(side, {}).items()
        }
    for index, fault in enumerate(found.faults):
        views |= {(index, source): values for source, values in fault.values.items()}
    return views
