"""Sum an investigation up: the verdict, the notes, and the tensors to store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from ..comparison.judge import Judgement
from ..comparison.side import ModelSide
from ..diagnosis.causes import AnotherOrder, Departure, LossyCopy
from ..diagnosis.diagnosis import Diagnosis
from ..diagnosis.wording import finding_of, sentence_of
from ..inputs.sample import Sample
from ..options import Options
from ..store.results import (
    ROLES,
    BackendInfo,
    Comparison,
    Defect,
    NodeResult,
    OutputResult,
    Role,
    SampleResult,
    Verdict,
)
from ..store.run import SampleTensors, Source, View, tensor_key
from ..store.summary import coverage, place_in_words
from ..tensors.dtypes import is_float
from ..tensors.elements import gap_between
from ..tensors.workspace import Stored, Values
from ..text import counted, percent
from .investigation import Examination, Investigation
from .matching_report import matching_of, missing_outputs, notes_on_matching
from .recording_report import match_of, notes_on_recording, why_no_agreement
from .stages.measurement import own_views
from .statuses import CONSTANT, as_rounding, first_divergence, node_results


def report(
    found: Investigation,
    sides: Mapping[Role, ModelSide],
    sample: Sample,
    options: Options,
    run: str,
    notes: Sequence[str] = (),
    defects: Sequence[Defect] = (),
) -> Comparison:
    """`sides` are as the user named them, and `run` is the folder that the result is for."""
    graph, other_graph = (sides[role].graph for role in ROLES)
    nodes = tuple(node_results(found, sample.name))
    checked, unchecked = counts_of(nodes)
    verdict, summary = summed_up(found, nodes, len(found.faults), defects, options)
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
        matching=matching_of(found.examination.comparator.alignment),
        recording=match_of(found),
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        baseline=baseline,
        candidate=candidate,
        tolerance=options.tolerance or None,
        timeout=options.timeout,
        first_divergence=first.name if first else None,
        findings=tuple(finding_of(each, specs, sample.name, _largest_error(found)) for each in found.faults),
        defects=tuple(defects),
        checked=checked,
        unchecked=unchecked,
        notes=(*notes, *sample.notes, *_notes(found, options)),
        sample=sample.name,
        inputs=sample.describe(),
        samples=(SampleResult(name=sample.name, verdict=verdict, error=_deciding_error(found)),),
        outputs={output.name: output for output in _outputs(found)},
        expected={
            role: {name: judgement.differences[name] for name, judgement in judged.items()}
            for role, judged in found.expectation.judged.items()
        },
        incomplete=not found.is_complete,
        nodes=nodes,
    )


def counts_of(nodes: Sequence[NodeResult]) -> tuple[int, int]:
    """Return how many nodes were checked, and how many were not."""
    unchecked = sum(node.status == "unchecked" for node in nodes)
    return sum(node.reason != CONSTANT for node in nodes) - unchecked, unchecked


def summed_up(
    found: Investigation,
    nodes: Sequence[NodeResult],
    findings: int,
    defects: Sequence[Defect],
    options: Options,
    doubt: str = "",
) -> tuple[Verdict, str]:
    """Return the verdict and its summary. Other samples may have added nodes, findings, defects and a `doubt`."""
    verdict, summary = _verdict(found, nodes, findings, doubt)
    if defects:
        summary = _with_defects(summary, defects, found)
    if not found.is_complete:
        summary = f"The run was stopped, and is incomplete. {summary}"
    if options.tolerance:
        summary += f" Differences up to {options.tolerance:g} of a tensor's scale were accepted."
    return verdict, summary


def why_not_run(whole: Judgement) -> str:
    """Return words to follow "the", unless both sides ran the untouched model themselves."""
    if failures := whole.failures:
        role, failure = next(iter(failures.items()))
        where = "either side" if len(failures) == 2 else f"the {role}"
        where += " with one random draw for both sides" * (whole.trial.form != "untouched")
        return f"model does not run on {where}: {failure.brief}"
    for role in reversed(ROLES):
        if whole.outcomes[role].placement is not None and not whole.outcomes[role].ran_itself:
            return f"{role} ran no node of the untouched model itself: every one fell back"
    return ""


def tensors_to_store(found: Investigation) -> SampleTensors:
    expectation = found.expectation
    views: dict[tuple[View, Source], Values] = {
        ("accumulated", "expected"): {**(found.replayed.values if found.replayed else {}), **expectation.expected},
        ("expected", "expected"): expectation.expected,
    }
    for role in ROLES:
        views["untouched", role] = found.as_given.outcomes[role].values
        views["expected", role] = {name: expectation.values(role, name) for name in expectation.judged[role]}
    traced: dict[tuple[View, Source], dict[str, Stored]] = {}
    for run in found.with_bodies:
        for key, values in _traced_views(run.examination):
            keyed = {tensor_key(name, run.graph.scope, run.iterations): each for name, each in values.items()}
            traced.setdefault(key, {}).update(keyed)
    views |= traced
    for index, diagnosis in enumerate(found.faults):
        views |= {(index, source): values for source, values in diagnosis.evidence.items()}
    return views


def _traced_views(examination: Examination) -> Iterator[tuple[tuple[View, Source], Values]]:
    yield ("pooled", "candidate"), examination.screening.pictures
    for role, own in own_views(examination.measurements).items():
        yield ("accumulated", role), examination.screening.traces[role].own_values()
        yield ("own", role), own


def _outputs(found: Investigation) -> Iterator[OutputResult]:
    whole = found.as_given
    for name, difference in whole.differences.items():
        if not found.faults and found.is_complete:
            difference = as_rounding(difference)
        if len({outcome.values[name].shape for outcome in whole.outcomes.values()}) > 1:
            difference = replace(difference, kind="shape")
        yield OutputResult(**vars(difference), name=name, error=whole.errors[name])


def _largest_error(found: Investigation) -> float | None:
    return max(found.as_given.errors.values(), default=None)


def _deciding_error(found: Investigation) -> float | None:
    """The CPU may hide the error that a float16 copy is judged by."""
    causes = (each.cause for each in found.faults)
    hidden = (each.error for each in causes if isinstance(each, LossyCopy) and each.seen_error is not None)
    return next(hidden, _largest_error(found))


def _of_harmless(found: Investigation) -> Iterator[str]:
    """Tell the first difference of each harmless cause, and count the others."""
    alike: dict[object, list[Diagnosis]] = {}
    for each in (each for each in found.diagnoses if each.is_harmless):
        alike.setdefault((type(each.cause), each.suspect), []).append(each)
    for first, *others in alike.values():
        yield sentence_of(
            first, _largest_error(found)
        ) + f" The same holds for {counted(len(others), 'more node')}." * bool(others)


def _verdict(found: Investigation, nodes: Sequence[NodeResult], findings: int, doubt: str) -> tuple[Verdict, str]:
    """Return the verdict, and one sentence that says it."""
    checked, unchecked = counts_of(nodes)
    counts, alignment = coverage(checked, nodes), found.examination.comparator.alignment
    subject = "backends" if alignment.other is alignment.graph else "models"
    if findings:
        first = first_divergence(found)
        how = "most" if all(each.ranking for each in found.faults) else "first"
        where = f" {how} at {first.label}{place_in_words(first.scope)}" if first else ""
        is_export = all(isinstance(each.cause, Departure) for each in found.faults)
        opening = "model departs from the recording" if is_export else f"{subject} diverge"
        return "diverges", f"The {opening}{where}: {counted(findings, 'finding')}, {counts}."
    if not found.is_complete:
        return "inconclusive", f"No fault had been found: {counts}."
    if doubt:
        return "inconclusive", f"No fault found ({counts}), but {doubt}"
    if why := why_not_run(found.as_given):
        opening = f"No fault found ({counts}), but the" if found.as_given.failures else "The"
        return "inconclusive", f"{opening} {why}."
    if missing := missing_outputs(alignment):
        return "inconclusive", f"No fault found ({counts}), but the copy has no output for {missing}."
    if why := why_no_agreement(found):
        return "inconclusive", f"No fault found ({counts}), but {why}"
    if not checked:
        return "inconclusive", f"No node could be checked: {counted(unchecked, 'operator')}, {counts}."
    for output in _outputs(found):
        if output.kind == "shape":
            return "inconclusive", (
                f"No fault found ({counts}), but the output '{output.name}' has another shape ({output.detail}): "
                "rounding may move a value across a threshold. Try other inputs."
            )
        if _has_lone_infinity(found.as_given, output.name) and not any(
            isinstance(each.cause, AnotherOrder) for each in found.diagnoses
        ):
            return "inconclusive", (
                f"No fault found ({counts}), but the output '{output.name}' has a NaN or an infinity on one side only: "
                "rounding may move a value out of range. Try other inputs."
            )
    for name in found.expectation.far:
        if not any(isinstance(each.cause, AnotherOrder) for each in found.diagnoses):
            return "inconclusive", (
                f"No fault found ({counts}), but '{name}' is {percent(found.expectation.error(name))} away from its "
                "expected value, and rounding alone can move it as far."
            )
    subject += " and the recording" * bool(found.replayed)
    return "agree", f"The {subject} agree{' on the nodes that were checked' * bool(unchecked)}: {counts}."


def _with_defects(summary: str, defects: Sequence[Defect], found: Investigation) -> str:
    fault = f"model itself has {'a defect' if len(defects) == 1 else f'{len(defects)} defects'}"
    if not found.faults and len(failures := found.as_given.failures) == len(ROLES):
        return f"The {fault}, and runs on neither side: {failures['baseline'].brief}."
    return f"{summary} {'The' if found.faults else 'But the'} {fault}."


def _notes(found: Investigation, options: Options) -> Iterator[str]:
    traces, expectation = found.examination.screening.traces, found.expectation
    for stated, used in dict.fromkeys(
        (each.side.graph.proto.ir_version, each.side.ir_version) for each in traces.values()
    ):
        if used != stated:
            yield f"IR version {stated} is too new for a backend, so the model ran as {used}."
    if random := sum(block.is_random for block in found.examination.comparator.alignment.blocks):
        yield f"Both sides were fed the same draw for each random node ({random} in all)."
    if pictures := [name for run in found.with_bodies for name in run.examination.screening.pictures]:
        yield (
            f"Past the disk budget of {options.disk_budget / 2**20:,.0f} MiB, {len(pictures)} tensors were "
            "judged and then kept only as statistics and a pooled picture. Raise it (--disk) to keep them whole."
        )
    for role in found.examination.groups.slow_sides:
        seconds = traces[role].seconds
        yield f"The {role} is slow, not hung: its parts took {seconds:.3g} s. Raise the timeout (--timeout)."
    innocent = (block for block, each in found.examination.measurements.items() if not each.failing)
    yield from notes_on_matching(found.examination.comparator.alignment, innocent)
    if found.examination.groups.is_cut_short:
        yield "The search for faults that need context reached its bound. There may be more, or spare nodes."
    if not found.faults:
        yield from found.examination.groups.notes
    yield from _of_harmless(found)
    nodes = found.examination.comparator.alignment.graph.nodes
    levels = [level for node in nodes if (level := node.attribute("accuracy_level", 0)) > 1]
    if levels and found.as_given.errors and not found.diagnoses and found.is_complete:
        yield (
            f"accuracy_level={max(levels)} lets {counted(len(levels), 'node')} compute in a narrower type. The sides "
            f"make the same choice: the outputs' error is at most {percent(max(found.as_given.errors.values()))}."
        )
    yield from notes_on_recording(found)
    if expectation.expected and not found.replayed:
        counts = f"{len(expectation.compared)} of {len(expectation.expected)}"
        yield f"{counts} expected tensors were compared on both sides."
    if found.as_given is not found.examination.whole and found.faults:
        yield "Each node's values are from a run at full precision, so that rounding cannot bury a fault."
    if not found.diagnoses and found.is_complete:
        for name, error in found.as_given.errors.items():
            if error > options.acceptable_error:
                yield f"The error of '{name}' is {percent(error)}, but rounding can move it that far."
    # Such outputs agree, but hardly as the user hopes.
    for name in found.as_given.differences:
        if all(_has_nan(outcome.values[name].load()) for outcome in found.as_given.outcomes.values()):
            yield f"The output '{name}' holds NaN on both sides."


def _has_lone_infinity(whole: Judgement, name: str) -> bool:
    if whole.errors[name] < 1:
        return False
    first, second = (whole.outcomes[role].values[name].load() for role in ROLES)
    return isinstance(first, np.ndarray) and bool(np.isinf(gap_between(first, second)).any())


def _has_nan(value: object) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype) and bool(np.isnan(value).any())
