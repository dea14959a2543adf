"""Say what a search has found: in a sentence, in notes, and in `report.md`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..runtimes.ort import OrtSpec
from ..runtimes.worker.ort import CPU
from ..store.fixes import Fix
from ..store.results import Comparison, Defect, opposite
from ..store.summary import MEASURES, measures_in_words
from ..templating import template
from ..text import counted, listed, percent
from .faults import own_findings
from .lookalikes import Lookalikes
from .search import Search
from .sides import is_only_expected, run_whole


def held_to(result: Comparison, search: Search) -> str:
    """Return what the outputs were compared with, and how closely."""
    sides = search.checker.sides
    right = str(sides.right.spec.without_paths())
    if any(map(is_only_expected, result.findings)) and not sides.is_own_float32_form:
        right = "the expected values"
    elif sides.alignment.ports:
        right = f"the {'same model in float32' if sides.is_own_float32_form else 'original'} on {right}"
    return f"{right} to within {percent(search.limits.tolerance) if search.whole.is_a_cost else 'rounding'}"


def why_not_cured(result: Comparison, search: Search, left: Sequence[Defect]) -> str:
    """Return "" if the search has cured the model."""
    findings, whole = own_findings(result.findings, search.checker.sides), search.whole
    if not search.can_check:
        failure = whole.region.outputs and search.checker.truth.right(whole.region, search.checker.first).failure
        why = f" The other side gives none: {failure.brief}." if failure else ""
        return f"No remedy can be checked, as there is no sample on which the right outputs are known.{why}"
    if unknown := {each.sample for each in findings.values()} - {each.name for each in whole.examples}:
        return f"No remedy can be checked, as nothing gives the right outputs on '{min(unknown)}'."
    if objection := search.objection():
        numbers = [str(index + 1) for index in findings if search.is_uncured(index)]
        what = f"finding{'s' * (len(numbers) > 1)} {listed(numbers)}" if numbers and len(findings) > 1 else "the model"
        return f"Nothing that was tried cures {what}. {objection}"
    unseen = [each for index, each in findings.items() if not (search.cure_of(index) or search.is_uncured(index))]
    if search.remedies and not any(each.kind == "nondeterministic" for each in unseen):
        return ""
    if search.uncured:
        return "Nothing that was tried cures the culprit. The model's outputs are right on every sample all the same."
    if left and result.other_model and not findings:
        return f"The defect is the original's, so compare that model alone and fix that run. {left[0].cause}"
    if left and not findings:
        return f"The model's defect has no known mend. {left[0].cause}"
    if whole.is_a_cost:
        return ""
    return (
        "The fault does not show again here, so no remedy could be seen to cure it. Fix it on the machine, and in the "
        "environment, where the model was compared; if a backend has changed since, compare again."
    )


def cure_in_words(search: Search, standard: str) -> str:
    kinds = list(dict.fromkeys(each.kind for each in search.remedies))
    count, fresh = len(search.whole.examples), sum(each.is_fresh for each in search.whole.examples)
    lead = f"With {counted(len(search.remedies), 'change')} ({', '.join(kinds)})" if kinds else "With no change"
    return f"{lead}, run.py matches {standard}, on {counted(count, 'sample')} ({fresh} fresh)."


def notes_on(result: Comparison, search: Search, left: Sequence[Defect]) -> Iterator[str]:
    sides, whole = search.checker.sides, search.whole
    yield from (note for remedy in search.remedies for note in remedy.notes)
    yield from (f"This defect of the model stays: {each.cause}" for each in left)
    for index, finding in enumerate(result.findings):
        number = f"Finding {index + 1}"
        if finding.wrong_side == opposite(sides.role):
            yield f"{number} is the {finding.wrong_side}'s, so there the {sides.role}'s own results count as right."
        elif search.is_uncured(index):
            yield from [f"{number} stays, but moves no output beyond what is allowed."] * (not search.objection())
        elif search.remedies and not (search.cure_of(index) or whole.is_a_cost or search.objection()):
            yield f"{number} did not show again, so no remedy is for it."
        elif finding.wrong_side == "unknown" and not sides.alignment.ports:
            yield f"{number} has no known wrong side, so the candidate was made to match the baseline."
    yield from _notes_on_the_unseen(result, search)
    if result.tolerance and not whole.is_a_cost:
        yield f"As in the run, differences up to {result.tolerance:g} of a tensor's scale were accepted."
    if sides.alignment.steady != sides.alignment.blocks:
        yield "The model draws random numbers. It was compared with one draw for both sides, and run.py was only run."
    if unused := [each.name for each in result.samples if not each.set_aside and each.origin == "given"]:
        checked = {each.name for each in whole.examples}
        if unused := [name for name in unused if name not in checked]:
            yield f"Not checked, as they are not stored or their right outputs are unknown: {listed(unused, 5)}."
    if result.incomplete:
        yield "The run was stopped early, so it may lack findings."
    for side in (sides.wrong, sides.right):
        if "simulated" in side.traits.description.lower():
            yield f"The backend is simulated ({side.traits.description}), and so is what the remedies cure."


def _notes_on_the_unseen(result: Comparison, search: Search) -> Iterator[str]:
    """Yield what the run could not see. A rewrite and a fallback mend only their own nodes."""
    mended = {name for each in search.remedies for name in each.nodes}
    for index, finding in enumerate(result.findings):
        cure = search.cure_of(index)
        passed = [node for node in Lookalikes.of(finding, result, search.start.graph).passed if node.name not in mended]
        if passed and cure and cure.kind in ("rewrite", "fallback"):
            yield (
                f"These nodes are like the culprit of finding {index + 1}, but were right and stay as they are, so "
                f"other data may show the fault there: {listed([node.label for node in passed], 5)}."
            )
    for fault in search.unreported or ():
        nodes = listed([node.label for block in fault.blocks for node in block.core], 4)
        yield f"The sides also part at {nodes}, on a sample that the run had not examined."
    unseen = (each for each in result.nodes if each.status == "unchecked" and each.op_type != "Constant")
    if bodies := list(dict.fromkeys("/".join(each.scope) for each in unseen if each.scope and not each.kept_on_cpu)):
        yield f"The run did not compare every node in {listed(bodies, 3)}. Give it samples that get there (--inputs)."


def notes_on_needs(search: Search) -> Iterator[str]:
    """Yield what a cured deployment needs beyond its runtime, and what its provider leaves to another."""
    deployment = search.deployment
    for spec in dict.fromkeys([deployment.spec, *(part.spec for part in deployment.fallbacks)]):
        if spec.own_module:
            yield f"run.py imports the module {spec.own_module}, which must be on PYTHONPATH."
        elif spec.name == "reference":
            yield "run.py uses onnx.reference, which is slow and needs the package onnx."
    if dropped := [
        key for key in deployment.spec.options if key not in (*deployment.spec.without_paths().options, "python")
    ]:
        yield f"run.py leaves out the options that name a place on this machine: {', '.join(dropped)}."
    if moved := _fallen_back(search):
        yield f"The provider leaves these nodes of the remedies to another, such as the CPU: {listed(moved, 8)}."


def _fallen_back(search: Search) -> list[str]:
    """Return the nodes that remedies have added, and that a provider leaves to another."""
    deployment, checker = search.deployment, search.checker
    added = {node.name for node in deployment.graph.operators} - {node.name for node in search.start.graph.operators}
    if not (added and isinstance(deployment.spec, OrtSpec) and deployment.spec.provider != CPU):
        return []
    outcome = run_whole(checker.sides.running(deployment), checker.in_own_terms(checker.first.start.values))
    return [name for name in outcome.fallbacks if name in added]


def write_report(path: Path, fix: Fix, result: Comparison, needs: Sequence[str], backend: str) -> None:
    assert fix.before and fix.after
    rows = list(zip(MEASURES, *map(measures_in_words, (fix.before, fix.after)), strict=True))
    text = template("mending", "report.md").render(
        fix=fix, result=result, rows=rows, needs=needs, backend=backend, percent=percent
    )
    path.write_text(text, encoding="utf-8")
