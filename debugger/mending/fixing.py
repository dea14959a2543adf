"""`fix`, from start to end: mend the model's defects, search for remedies, prove them, and write the folder."""

import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..errors import DebuggerError, system_errors
from ..options import ACCEPTABLE_ERROR, DEFAULT_TIMEOUT
from ..progress import Progress
from ..runtimes.backend import Backends
from ..runtimes.privacy import scrub
from ..store.fixes import AppliedRemedy, Attempt, Fix
from ..store.follow_ups import save_fix
from ..store.removal import drop_abandoned, scratch_beside
from ..store.results import ROLES, Comparison
from ..store.run import Run, open_run
from ..tensors.workspace import Workspace
from . import report
from .defects import Mends
from .deployment import Deployment
from .folder import check_replaceable, publish
from .goal import Limits
from .proof import prove
from .samples import samples_of
from .search import Search
from .searches import Searches, has_finite_outputs
from .sides import Sides, sides_of


def fix_run(folder: Path, output: Path, tolerance: float | None, installs: bool, progress: Progress) -> Fix:
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise DebuggerError(f"The tolerance is {tolerance}. Give a share above 0, such as 0.01.")
    run, limits = open_run(folder), Limits(tolerance or ACCEPTABLE_ERROR, installs)
    result = run.result
    # A narrower copy that agrees may still miss a tighter tolerance.
    if not (result.findings or result.defects or (result.other_model and tolerance)):
        raise _nothing_to_fix(result)
    if output.resolve().is_relative_to(folder.resolve()):
        raise DebuggerError(f"'{output}' lies in the run, which a new comparison replaces. Choose another (--output).")
    with system_errors(), ExitStack() as stack:
        check_replaceable(output)
        scratch = stack.enter_context(scratch_beside(output.resolve(), "fix"))
        drop_abandoned(scratch.parent)
        workspace, timeout = Workspace(scratch), result.timeout or DEFAULT_TIMEOUT
        backends = {role: stack.enter_context(Backends(workspace, timeout)) for role in ROLES}
        progress("Starting the backends", 0, 0)
        fix = _fix(run, sides_of(run, backends, workspace), limits, scratch / "fix", output, progress)
    return save_fix(run, fix)


def _fix(run: Run, sides: Sides, limits: Limits, draft: Path, output: Path, progress: Progress) -> Fix:
    result, start = run.result, Deployment(sides.wrong.graph, sides.wrong.spec)

    # 1. Mend the model's own defects. With two models they are the original's, and the copy is what ships.
    mends = Mends(start.graph)
    if result.defects and not sides.alignment.ports:
        progress("Mending the model's own defects", 0, 0)
        mends.mend(result.defects, samples_of(run, sides))
        sides = sides.on(mends.graph)

    # 2. Search for the cheapest remedies that cure the whole model.
    search = Searches(run, start, mends, limits, progress).best(sides)
    left = list(result.defects) if sides.alignment.ports else mends.left
    if search.checker.sides.is_own_float32_form and has_finite_outputs(search):
        left = [each for each in left if each.kind != "not finite"]
    if not (result.findings or result.defects or search.remedies or search.uncured):
        raise _nothing_to_fix(result)
    why_not, fix = report.why_not_cured(result, search, left), _outline(result, search)
    if search.can_check:
        fix = replace(fix, notes=tuple(dict.fromkeys(map(scrub, report.notes_on(result, search, left)))))
    if why_not:
        return _not_cured(fix, start, why_not)

    # 3. Write the files, and run them as the user will.
    progress("Checking run.py in a new process", 0, 0)
    draft.mkdir()
    proof = prove(start, search.deployment, search.remedies, search.whole, search.checker, draft)
    if proof.objection:
        return _not_cured(fix, start, f"The remedies did not hold in a new process. {proof.objection}")
    fix = replace(
        fix,
        cured=True,
        summary=report.cure_in_words(search, report.held_to(result, search)),
        folder=str(output),
        before=proof.before,
        after=proof.after,
        notes=(*fix.notes, *report.notes_on_needs(search)),
    )
    backend = search.checker.backends(search.deployment.spec).traits.description
    report.write_report(draft / "report.md", fix, result, proof.needs, backend)
    publish(draft, output, fix, proof.outputs)
    return fix


def _outline(result: Comparison, search: Search) -> Fix:
    cures = [search.cure_of(index) for index in range(len(result.findings))]
    remedies = tuple(
        AppliedRemedy(
            kind=each.kind,
            description=each.description,
            nodes=each.nodes,
            findings=tuple(index for index, cure in enumerate(cures) if cure is each),
        )
        for each in search.remedies
    )
    return Fix(
        cured=False,
        summary="",
        folder="",
        side=search.checker.sides.role,
        spec=str(search.deployment.spec),
        tolerance=search.limits.tolerance,
        remedies=remedies,
        tried=tuple(dict.fromkeys(replace(each, outcome=scrub(each.outcome)) for each in search.tried)),
        widening=search.widening,
        samples=tuple(each.name for each in search.whole.examples),
    )


def _not_cured(fix: Fix, start: Deployment, why: str) -> Fix:
    """What cured a part of the model is no remedy, and is listed only among the attempts."""
    outcome = "It cures its own fault, but the whole model is not cured."
    partial = [each for each in fix.remedies if each.findings or each.nodes]
    attempts = (Attempt(kind=each.kind, description=each.description, outcome=outcome) for each in partial)
    return replace(
        fix, summary=scrub(why), spec=str(start.spec), remedies=(), widening=None, tried=(*fix.tried, *attempts)
    )


def _nothing_to_fix(result: Comparison) -> DebuggerError:
    advice = "Fix a run that diverges." if result.verdict == "agree" else "Remove the doubt, and compare again."
    return DebuggerError(f"The run has no finding and no defect to fix. {result.summary} {advice}")
