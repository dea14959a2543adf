"""Sum an investigation up: the verdict, the notes, and the tensors to store."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import numpy as np

from ..comparison.side import ModelSide
from ..diagnosis.causes import LossySetting
from ..diagnosis.changes import differing_weights
from ..diagnosis.wording import finding_of
from ..inputs.sample import Sample
from ..options import Options
from ..store.results import ROLES, BackendInfo, Comparison, Role, SampleResult, Verdict
from ..store.run import SampleTensors, Source, View
from ..tensors.dtypes import is_float
from ..tensors.workspace import Values
from ..text import counted
from .pipeline import Investigation
from .stages.groups import MOST_GROUPS
from .stages.measurement import own_views
from .statuses import first_divergence, node_results

_MOST_LISTED = 5


def report(
    found: Investigation,
    sides: Mapping[Role, ModelSide],
    sample: Sample,
    options: Options,
    run: str,
    notes: Sequence[str] = (),
) -> Comparison:
    """`sides` are as the user named them, and `run` is the folder that the result is for."""
    graph, other_graph = (sides[role].graph for role in ROLES)
    nodes = tuple(node_results(found))
    unchecked = sum(node.status == "unchecked" for node in nodes)
    checked = len(graph.operators) - unchecked
    verdict, summary = _verdict(found, checked, unchecked)
    if options.tolerance:
        summary += f" Differences up to {options.tolerance:g} of a tensor's scale were accepted."
    first = first_divergence(found)
    specs = {role: side.spec for role, side in sides.items()}
    baseline, candidate = (
        BackendInfo(spec=str(specs[role]), description=sides[role].traits.description) for role in ROLES
    )
    model, other_model = graph.path.name, other_graph.path.name
    if other_graph is not graph and model == other_model:
        model, other_model = (f"{each.path.absolute().parent.name}/{model}" for each in (graph, other_graph))
    return Comparison(
        verdict=verdict,
        summary=summary,
        run=run,
        model=model,
        other_model=None if other_graph is graph else other_model,
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        baseline=baseline,
        candidate=candidate,
        tolerance=options.tolerance or None,
        timeout=options.timeout,
        first_divergence=first.name if first else None,
        findings=tuple(finding_of(each, specs, sample.name) for each in found.diagnoses),
        checked=checked,
        unchecked=unchecked,
        notes=(*notes, *sample.notes, *_notes(found, options)),
        inputs=sample.describe(),
        samples=(SampleResult(name=sample.name, verdict=verdict),),
        outputs=found.as_given.differences,
        nodes=nodes,
    )


def tensors_to_store(found: Investigation) -> SampleTensors:
    views: dict[tuple[View, Source], Values] = {
        ("accumulated", "expected"): found.expectation.expected,
        ("pooled", "candidate"): found.screening.pictures,
    }
    for role, own in own_views(found.measurements).items():
        views["untouched", role] = found.as_given.outcomes[role].values
        views["accumulated", role] = found.screening.traces[role].own_values()
        views["own", role] = own
    for index, diagnosis in enumerate(found.diagnoses):
        views |= {(index, source): values for source, values in diagnosis.evidence.items()}
    return views


def _verdict(found: Investigation, checked: int, unchecked: int) -> tuple[Verdict, str]:
    """Return the verdict, and one sentence that says it."""
    counts = f"{counted(checked, 'node')} checked" + (f", {unchecked} unchecked" if unchecked else "")
    if found.diagnoses:
        first = first_divergence(found)
        where = f" first at {first.label}" if first else ""
        return "diverges", f"The backends diverge{where}: {counted(len(found.diagnoses), 'finding')}, {counts}."
    if failures := found.as_given.failures:
        role, failure = next(iter(failures.items()))
        where = "either side" if len(failures) == 2 else f"the {role}"
        return "inconclusive", f"No fault found ({counts}), but the model does not run on {where}: {failure.brief}."
    for role in reversed(ROLES):
        outcome = found.as_given.outcomes[role]
        if outcome.placement is not None and not outcome.ran_itself:
            return "inconclusive", f"The {role} ran no node of the untouched model itself: every one fell back."
    if not checked:
        return "inconclusive", f"No node could be checked: {counted(unchecked, 'operator')}, {counts}."
    return "agree", f"The backends agree: {counts}."


def _notes(found: Investigation, options: Options) -> Iterator[str]:
    traces, expectation = found.screening.traces, found.expectation
    for stated, used in dict.fromkeys(
        (each.side.graph.proto.ir_version, each.side.ir_version) for each in traces.values()
    ):
        if used != stated:
            yield f"IR version {stated} is too new for a backend, so the model ran as {used}."
    if random := sum(block.is_random for block in found.alignment.blocks):
        yield f"Both sides were fed the same draw for each random node ({random} in all)."
    if pictures := found.screening.pictures:
        yield (
            f"Past the disk budget of {options.disk_budget / 2**20:,.0f} MiB, {len(pictures)} tensors were "
            "judged and then kept only as statistics and a pooled picture. Raise --disk to keep them whole."
        )
    for role in found.groups.slow_sides:
        yield f"The {role} is slow, not hung: its parts took {traces[role].seconds:.3g} s. Raise --timeout."
    innocent = (block for block, each in found.measurements.items() if not each.failing)
    if weights := list(dict.fromkeys(f"'{name}'" for name, _ in differing_weights(innocent))):
        listed = ", ".join(weights[:_MOST_LISTED]) + ", ..." * (len(weights) > _MOST_LISTED)
        yield f"The models differ in {counted(len(weights), 'weight')} whose change these inputs do not show: {listed}."
    if len(found.groups.failing) == MOST_GROUPS:
        yield f"The search stopped after {MOST_GROUPS} faults that need context; there may be more."
    if expectation.expected:
        counts = f"{len(expectation.compared)} of {len(expectation.expected)}"
        yield f"{counts} expected tensors were compared on both sides."
    if any(isinstance(each.cause, LossySetting) for each in found.diagnoses):
        yield "Each node's status is from a run at full precision, so that rounding cannot bury a fault."
    # Such outputs agree, but hardly as the user hopes.
    for name in found.as_given.differences:
        if all(_has_nan(outcome.values[name].load()) for outcome in found.as_given.outcomes.values()):
            yield f"The output '{name}' holds NaN on both sides."


def _has_nan(value: object) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype) and bool(np.isnan(value).any())
