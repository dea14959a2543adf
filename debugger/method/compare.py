"""One comparison: start the workers, load the models, run the pipeline, and store the run."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ..errors import Terminated, system_errors
from ..options import DEFAULT_TIMEOUT, Options
from ..progress import Progress
from ..runtimes.backend import Backends
from ..runtimes.catalog import chosen_candidate
from ..runtimes.reference import ARBITER
from ..runtimes.registry import parse_spec
from ..runtimes.spec import Spec
from ..store.removal import drop_abandoned
from ..store.results import ROLES, Comparison, Role
from ..store.run import (
    MODEL_FILES,
    RUNS_FOLDER,
    SampleTensors,
    draft_run,
    new_run_name,
    place_for_incomplete,
    publish_run,
)
from ..tensors.workspace import Workspace
from .builds import BuildCounter


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, after what was known by then has been stored."""

    def __init__(self, result: Comparison) -> None:
        super().__init__(f"An incomplete run is in {result.run}")
        self.result = result


def compare_models(models: Sequence[Path], options: Options, out: Path | None, progress: Progress) -> Comparison:
    """`models` has the one file that both sides run, or else the baseline's and the candidate's."""
    out = out or RUNS_FOLDER / new_run_name(models[0])
    baseline = parse_spec(options.baseline)
    # With two files the question is what the change did, so by default both run on one backend.
    candidate, notes = chosen_candidate("ort-cpu" if models[1:] and options.candidate is None else options.candidate)
    specs: dict[Role, Spec] = {"baseline": baseline, "candidate": parse_spec(candidate)}
    builds, timeout = BuildCounter(progress), options.timeout or DEFAULT_TIMEOUT
    with system_errors(), draft_run(out) as workspace:
        drop_abandoned(out.resolve().parent)
        with ExitStack() as stack:
            backends = {role: stack.enter_context(Backends(workspace, timeout, builds.begin)) for role in ROLES}
            for role, spec in specs.items():
                for each in (spec.at_full_precision(), spec):
                    backends[role](each).start()
            result, tensors = _run(models, specs, backends, workspace, options, str(out), notes, progress, builds)
        progress("Storing the run", 0, 0)
        publish_run(workspace, result, tensors)
    if result.incomplete:
        raise Interrupted(result)
    return result


def _run(
    models: Sequence[Path],
    specs: Mapping[Role, Spec],
    backends: Mapping[Role, Backends],
    workspace: Workspace,
    options: Options,
    run: str,
    notes: Sequence[str],
    progress: Progress,
    builds: BuildCounter,
) -> tuple[Comparison, dict[str, SampleTensors]]:
    # Imported only now, so that the workers start meanwhile.
    from ..comparison.side import ModelSide, notes_on_backends
    from ..comparison.trial_model import copy_weights
    from ..graph.limits import check_elements
    from ..graph.load import load_graph
    from ..inputs.given import given_samples
    from ..inputs.sample import with_overrides
    from .examiner import Examiner, alignment_for
    from .ledger import Ledger
    from .merge import merged, tensors_by_sample
    from .sampling import builds_for, try_samples

    progress("Loading the model", 0, 0)
    files = zip(models, MODEL_FILES.values(), strict=False)
    graphs = [load_graph(path, weights_file, is_copy=bool(at)) for at, (path, weights_file) in enumerate(files)]
    graphs[0] = with_overrides(graphs[0], options)
    graphs[1:] = [other.overriding(other.overridable.keys() & graphs[0].inputs.keys()) for other in graphs[1:]]
    if graphs[1:] or options.expected is not None:
        graphs = [each.with_computed_outputs(inputs_too=len(graphs) > 1) for each in graphs]
    ledger, is_complete = Ledger(), True
    with given_samples(graphs[0], options, options.expected) as given:
        sides = {
            role: ModelSide(graph, specs[role], backends[role], workspace, options.memory_budget)
            for role, graph in zip(ROLES, (graphs[0], graphs[-1]), strict=True)
        }
        arbiter = ModelSide(graphs[0], ARBITER, backends["baseline"], workspace, options.memory_budget, is_truth=True)
        for graph in graphs:
            check_elements(graph, given.first.sample.symbols)
            copy_weights(graph, workspace)
        progress("Starting the backends", 0, 0)
        for role in ROLES:
            backends[role](specs[role]).wait()
        examiner = Examiner(sides, alignment_for(sides, given.first.sample, progress), arbiter, options, progress)
        builds.planned = builds_for(examiner, given)
        try:
            try_samples(examiner, given, ledger)
        except KeyboardInterrupt as interruption:
            if not isinstance(interruption, Terminated) and (examined := examiner.interrupted()):
                ledger.enter_examined(examined)
            if isinstance(interruption, Terminated) or not ledger.kept:
                raise
            is_complete, run = False, str(place_for_incomplete(Path(run)))

    traces = ledger.kept[0].found.examination.screening.traces.values()
    for trace, file in zip(list(traces)[: len(graphs)], MODEL_FILES, strict=False):
        (workspace.folder / file).write_bytes(trace.side.graph.serialized(trace.side.ir_version))
    result = merged(ledger, options, run, (*notes, *notes_on_backends(sides), *given.notes), is_complete=is_complete)
    return result, tensors_by_sample(ledger, sides)
