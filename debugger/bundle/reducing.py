"""From a stored finding and its workers to a bundle's files: make it fail again, shrink it, and pack it."""

from collections.abc import Mapping
from dataclasses import replace

from ..backends.backend import Backend
from ..backends.ladder import Ladder
from ..errors import DebuggerError
from ..request import Progress
from ..runs.results import SIDES, Comparison, Finding, Side
from ..runs.store import Run
from ..runs.tensors import Workspace
from .anonymize import anonymize as make_anonymous
from .deadline import Deadline
from .edges import is_plain, with_plain_edges
from .packing import NotShownError, Packer
from .recall import Recall
from .rig import Rig
from .sameness import Sameness
from .shrink import Shrinker


def reduce_to_files(
    run: Run,
    index: int,
    workspace: Workspace,
    ladders: Mapping[Side, Ladder],
    arbiter: Backend,
    *,
    anonymize: bool,
    seconds: float,
    progress: Progress,
) -> dict[str, bytes]:
    original = run.result.findings[index]
    rigs = _rigs(run.result, original, workspace, ladders)
    recall = Recall.of(run, index, rigs[0], progress)
    for backend in rigs[0].backends.values():
        backend.wait()
    arbiter.start()
    progress("Making the finding show again", 0, 0)
    deadline = Deadline(seconds, progress)
    rig, first = recall.fewest_nodes(rigs, arbiter, deadline)

    shrinker = Shrinker(Sameness(rig, arbiter, original, first), first, deadline)
    shrinker.tidy()
    _make_edges_plain(shrinker, rig)
    notes = []
    if anonymize:  # Before the tensors shrink: the larger they are, the likelier other values show the fault.
        progress("Anonymizing", 0, 0)
        notes.append(make_anonymous(shrinker, is_replay=rig.is_replay))
    unshrunk = shrinker.best
    if not rig.is_replay:
        shrinker.shrink_dimensions()
        shrinker.simplify_values()
    if deadline.ran_out:
        notes.append(f"Shrinking stopped at its limit of {seconds:g} s, so a smaller model may fail too.")

    progress("Checking that repro.py shows the bug", 0, 0)
    packer = Packer(rig, arbiter, run.result, original, anonymize, notes)
    try:
        return packer.files(shrinker.best)
    except NotShownError:
        if shrinker.best is unshrunk:
            raise
    notes.append("Smaller tensors did not show the bug in a fresh process, so they have their full size.")
    return packer.files(unshrunk)


def _rigs(result: Comparison, finding: Finding, workspace: Workspace, ladders: Mapping[Side, Ladder]) -> list[Rig]:
    """Return the backends to look for the finding on: those that nodes were judged on, then those as given."""
    given, precise = {side: ladders[side].given for side in SIDES}, {side: ladders[side].precise for side in SIDES}
    healthy: Side = "candidate" if finding.wrong_side == "baseline" else "baseline"
    attempts = 4 if finding.kind == "nondeterministic" else 1
    judged = Rig(workspace, precise, healthy, attempts, result.tolerance or 0.0)
    if given == precise:
        return [judged]
    as_given = replace(judged, backends=given, precise=precise)
    blames_a_setting = not finding.nodes and not finding.needs_context
    return [as_given] if blames_a_setting else [judged, as_given]


def _make_edges_plain(shrinker: Shrinker, rig: Rig) -> None:
    best = shrinker.best
    outputs = {name: stored.load() for name, stored in best.bench.values.items() if name in best.judgement.cut.outputs}
    if all(map(is_plain, best.specimen.feeds.values())) and all(map(is_plain, outputs.values())):
        return
    if not rig.is_replay and shrinker.adopt(with_plain_edges(best.specimen, outputs)):
        return
    # A script that only waits for a failure looks at no output.
    if not (best.symptom.failure and shrinker.adopt(with_plain_edges(best.specimen, {}))):
        raise DebuggerError(
            "The fault shows only with inputs or outputs that NumPy cannot hold, such as bfloat16 or a map, so "
            "repro.py could not show it and no bundle was written. Share the run instead."
        )
