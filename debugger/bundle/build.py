"""From a stored finding and its workers to a bundle's files: make it fail again, shrink it, and pack it."""

from collections.abc import Mapping

from ..comparison.nesting import NestedSide
from ..comparison.side import ModelSide
from ..errors import DebuggerError
from ..graph.bodies import graph_at
from ..graph.load import load_graph
from ..progress import Progress
from ..reduction.deadline import Deadline
from ..reduction.harness import Harness
from ..reduction.reproduce import reproduce
from ..reduction.same_fault import SameFault
from ..reduction.shrink import Shrinker
from ..runtimes.backend import Backends
from ..runtimes.reference import ARBITER
from ..runtimes.spec import Spec
from ..store.results import ROLES, Role
from ..store.run import Run
from ..tensors.workspace import Workspace
from .anonymize import anonymize as make_anonymous
from .edges import is_plain, with_plain_edges
from .packing import NotShownError, Packer


def build_files(
    run: Run,
    index: int,
    workspace: Workspace,
    specs: Mapping[Role, Spec],
    backends: Mapping[Role, Backends],
    *,
    anonymize: bool,
    seconds: float,
    progress: Progress,
) -> dict[str, bytes]:
    original = run.result.findings[index]
    graph = graph_at(load_graph(run.model_path), original.scope)
    sides = {role: ModelSide(graph, specs[role], backends[role], workspace) for role in ROLES}
    if original.needs_body:
        sides = {role: NestedSide.of(side) for role, side in sides.items()}
    arbiter = ModelSide(graph, ARBITER, backends["baseline"], workspace, is_truth=True)
    for role, side in sides.items():
        backends[role](side.at_full_precision().spec).wait()
    backends["baseline"](ARBITER).start()
    progress("Making the finding show again", 0, 0)
    deadline = Deadline(seconds, progress)
    harness, first = reproduce(run.at(original), index, sides, arbiter, deadline)

    def shrinker_for(harness: Harness) -> Shrinker:
        return Shrinker(SameFault(harness, original, first), first, deadline)

    shrinker = shrinker_for(harness)
    shrinker.tidy()
    _make_edges_plain(shrinker, harness)
    if not anonymize:
        return _shrunk_files(shrinker, Packer(harness, run.result, original, False, []), deadline, progress)
    # Before the tensors shrink: the larger they are, the likelier other values show the fault.
    progress("Anonymizing", 0, 0)
    with deadline.paused():
        anonymous = make_anonymous(harness, shrinker.best.reproducer, shrinker_for)
    packer = Packer(anonymous.harness, run.result, original, True, anonymous.notes)
    files = _shrunk_files(anonymous.shrinker, packer, deadline, progress)
    anonymous.check(files)
    return files


def _shrunk_files(shrinker: Shrinker, packer: Packer, deadline: Deadline, progress: Progress) -> dict[str, bytes]:
    unshrunk, notes = shrinker.best, packer.notes
    if not packer.harness.is_recorded:
        shrinker.shrink_dimensions()
        shrinker.simplify_values()
    if deadline.ran_out:
        notes.append(f"Shrinking stopped at its limit of {deadline.seconds:g} s, so a smaller model may fail too.")

    progress("Checking that repro.py shows the bug", 0, 0)
    try:
        return packer.files(shrinker.best)
    except NotShownError:
        if shrinker.best is unshrunk:
            raise
    notes.append("Smaller tensors did not show the bug in a fresh process, so they have their full size.")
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
