"""From a stored finding and its workers to a bundle's files: make it fail again, shrink it, and pack it."""

from dataclasses import replace

from ..errors import DebuggerError
from ..progress import Progress
from ..reduction.deadline import Deadline
from ..reduction.harness import Evidence, Harness
from ..reduction.rerun import Rerun
from ..reduction.same_fault import SameFault
from ..reduction.shrink import Shrinker
from ..reduction.workers import Workers
from ..store.run import Run
from .anonymize import anonymize as make_anonymous
from .archive import MODEL_NAMES
from .edges import is_plain, with_plain_edges
from .follow_ups import FollowUps
from .packing import NOT_SHRUNK, Packer
from .pair_packing import pair_files
from .script import NotShownError


def build_files(
    run: Run, index: int, workers: Workers, *, anonymize: bool, seconds: float, progress: Progress
) -> dict[str, bytes]:
    original, rerun = run.result.findings[index], Rerun(run, index, workers)
    progress("Making the finding show again", 0, 0)
    deadline, follow_ups = Deadline(seconds, progress), FollowUps.of(run, index, anonymize=anonymize)
    if one := rerun.in_one_model(deadline):
        notes = []
        if one.model:
            notes.append(f"The run compared two models, but this fault needs only the {MODEL_NAMES[one.model]}.")
        packer = Packer(one.harness, run.result, original, anonymize, notes, follow_ups)
        return _files_of_one(one.evidence, packer, deadline, progress)
    if anonymize:
        raise DebuggerError(
            "A bundle of two models cannot be anonymized (--anonymize): the copy's weights were computed from the "
            "original's, and drawn anew they would differ for no fault of the converter's. Bundle it as it is and look "
            "at what it holds, or convert a model that may be shared."
        )
    return pair_files(rerun.in_both_models(), run.result, original, follow_ups, deadline, progress)


def _files_of_one(first: Evidence, packer: Packer, deadline: Deadline, progress: Progress) -> dict[str, bytes]:
    def shrinker_for(harness: Harness) -> Shrinker:
        return Shrinker(SameFault(harness, packer.original, first), first, deadline)

    harness = packer.harness
    shrinker = shrinker_for(harness)
    shrinker.tidy()
    _make_edges_plain(shrinker, harness)
    if not packer.anonymized:
        return _shrunk_files(shrinker, packer, deadline, progress)
    # Before the tensors shrink: the larger they are, the likelier other values show the fault.
    progress("Anonymizing", 0, 0)
    with deadline.paused():
        anonymous = make_anonymous(harness, shrinker.best.reproducer, shrinker_for)
    packer = replace(packer, harness=anonymous.harness, notes=[*packer.notes, *anonymous.notes])
    files = _shrunk_files(anonymous.shrinker, packer, deadline, progress)
    anonymous.check(files)
    return files


def _shrunk_files(shrinker: Shrinker, packer: Packer, deadline: Deadline, progress: Progress) -> dict[str, bytes]:
    unshrunk, notes = shrinker.best, packer.notes
    if not packer.harness.is_recorded:
        shrinker.shrink_dimensions()
        shrinker.simplify_values()
    if deadline.ran_out:
        notes.append(deadline.note)

    progress("Checking that repro.py shows the bug", 0, 0)
    try:
        return packer.files(shrinker.best)
    except NotShownError:
        if shrinker.best is unshrunk:
            raise
    notes.append(NOT_SHRUNK)
    return packer.files(unshrunk)


def _make_edges_plain(shrinker: Shrinker, harness: Harness) -> None:
    best = shrinker.best
    outputs = {name: value for name, value in best.traced().items() if name in best.judgement.region.outputs}
    if all(map(is_plain, best.reproducer.feeds.values())) and all(map(is_plain, outputs.values())):
        return
    if not harness.is_recorded and shrinker.adopt(with_plain_edges(best.reproducer, outputs)):
        return
    # A script that only waits for a failure looks at no output.
    if not (best.symptom.failure and shrinker.adopt(with_plain_edges(best.reproducer, {}))):
        raise DebuggerError(
            "The fault shows only with inputs or outputs that NumPy cannot hold, such as bfloat16 or a map, so "
            "repro.py could not show it and no bundle was written. Share the run instead."
        )
