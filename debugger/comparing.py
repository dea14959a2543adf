"""`compare`: set the bench up, investigate, and store the run."""

import dataclasses
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np

from .analysis.bench import Progress
from .analysis.budget import Budget
from .analysis.investigate import Investigation, investigate
from .analysis.settings import Setting
from .analysis.verdict import first_divergence, node_results, shared_non_finite_outputs, verdict_of
from .backends.backend import DEFAULT_TIMEOUT, Backend
from .backends.catalog import default_candidate
from .backends.launch import ARBITER, Launch, optimizer_workaround
from .backends.spec import Spec, parse_spec
from .errors import DebuggerError, suggest
from .model.graph import Graph, load_graph
from .model.inputs import InputOptions, Tensors, make_feed, read_named
from .model.shapes import TensorType
from .runs.results import SIDES, BackendInfo, Comparison, Finding, Side
from .runs.store import MODEL_FILE, RUNS_FOLDER, Source, View, draft_run, new_run_name, publish_run
from .runs.tensors import Values
from .setting_up import describe_inputs, make_bench, no_progress, system_errors


def compare(
    model: str | os.PathLike[str],
    *,
    baseline: str = "ort-cpu",
    candidate: str | None = None,
    inputs: Tensors | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    expected: Tensors | None = None,
    tolerance: float | None = None,
    out: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    memory: int | None = None,
    disk: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run a model on two backends, name the nodes where they part, and store the run in `out`.

    The arguments are the command's options. `inputs` and `expected` take a path, or arrays by name.
    `memory` and `disk` are budgets in bytes. `progress` gets a stage's name, the steps done and the steps in all.
    Raises DebuggerError for bad input or an unavailable backend; a divergence is a result, not an error.
    """
    check_limits(tolerance, timeout)
    budget = Budget(Budget.memory if memory is None else memory, Budget.disk if disk is None else disk)
    progress, notes = progress or no_progress, []
    specs: dict[Side, Spec] = {"baseline": parse_spec(baseline)}
    if candidate is None:
        candidate, reason = default_candidate()
        notes.append(f"The candidate is {candidate}: {reason}.")
    specs["candidate"] = parse_spec(candidate)
    out = Path(out) if out is not None else RUNS_FOLDER / new_run_name(Path(model))

    with system_errors(), draft_run(out) as workspace, ThreadPoolExecutor() as pool, ExitStack() as stack:

        def backend(launch: Launch) -> Backend:
            return stack.enter_context(Backend(launch, workspace, timeout or DEFAULT_TIMEOUT))

        # For each side: the backend as given, then ever more precise ones. Nodes are judged on the last.
        cures = {side: Launch(spec).precision_cures() for side, spec in specs.items()}
        ladders = {
            side: [backend(each) for each in (Launch(specs[side]), *dict(cures[side]).values())] for side in SIDES
        }
        ends = dict.fromkeys(ladders[side][end] for end in (0, -1) for side in SIDES)
        starts = [pool.submit(lambda each: each.traits, each) for each in ends]
        progress("Loading the model", 0, 0)
        graph = load_graph(model)
        feed = make_feed(graph, InputOptions(inputs, shapes or {}, dims or {}, seed))
        trusted = workspace.put(_read_expected(graph, expected))
        bench = make_bench(graph, feed, workspace, {side: ladders[side][-1] for side in SIDES}, progress)
        bench = dataclasses.replace(bench, tolerance=tolerance or 0.0)
        progress("Starting the backends", 0, 0)
        for start in starts:
            start.result()

        settings = {side: list(map(Setting, ladders[side], dict(cures[side]))) for side in SIDES}
        found = investigate(bench, backend(ARBITER), settings, trusted, budget)
        nodes = tuple(node_results(bench, found))
        unchecked = sum(node.status == "unchecked" for node in nodes)
        checked = len(graph.operators) - unchecked
        verdict, summary = verdict_of(graph, found, checked, unchecked)
        if tolerance:
            summary += f" Differences up to {tolerance:g} of a tensor's scale were accepted."
        notes += [*feed.notes, *found.notes]
        notes += [f"The output '{name}' holds NaN on both sides." for name in shared_non_finite_outputs(found)]
        first = first_divergence(found)
        infos = {
            side: BackendInfo(spec=str(specs[side]), description=ladders[side][0].traits.description) for side in SIDES
        }
        result = Comparison(
            verdict=verdict,
            summary=summary,
            run=str(out),
            model=graph.path.name,
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            baseline=infos["baseline"],
            candidate=infos["candidate"],
            tolerance=tolerance or None,
            timeout=timeout,
            first_divergence=first.name if first else None,
            findings=tuple(_findings(found, specs)),
            checked=checked,
            unchecked=unchecked,
            notes=tuple(notes),
            inputs=describe_inputs(feed),
            outputs=found.untouched.differences,
            nodes=nodes,
        )
        progress("Storing the run", 0, 0)
        stack.close()
        (workspace.folder / MODEL_FILE).write_bytes(graph.proto.SerializeToString())
        publish_run(workspace, result, _views(found, trusted))
        return result


def check_limits(tolerance: float | None, timeout: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise DebuggerError(f"The tolerance is {tolerance}. Give a share of 0 or more, such as 0.001.")
    if timeout is not None and not 0 < timeout <= 1e6:
        raise DebuggerError(f"The timeout is {timeout}. Give a number of seconds above 0, up to a million.")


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


def _findings(found: Investigation, specs: Mapping[Side, Spec]) -> Iterator[Finding]:
    for fault in found.faults:
        workaround = optimizer_workaround(specs[fault.side], fault.finding.optimizers) if fault.side else ""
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
