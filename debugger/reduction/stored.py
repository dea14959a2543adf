"""Feed a finding's blocks the values that they had in the run."""

from collections.abc import Iterable, Sequence

from ..comparison.alignment import Alignment, Block, Region
from ..comparison.comparator import Comparator
from ..comparison.side import ModelSide
from ..comparison.trace import Trace
from ..comparison.tracing import trace
from ..comparison.trial import Trial
from ..diagnosis.causes import LaterRun
from ..diagnosis.diagnosis import fed_in_run
from ..graph.graph import Graph
from ..graph.load import load_graph
from ..graph.shapes import symbols_in
from ..store.results import ROLES
from ..store.run import MODEL_FILES, Run, Source
from ..tensors.workspace import Values, Workspace, holds
from .harness import Harness


def copy_in(run: Run) -> Graph:
    """Return the candidate's model of a run that compared two."""
    return load_graph(run.other_model_path, MODEL_FILES[run.other_model_path.name], is_copy=True)


def inputs_of(run: Run, sample: str, side: ModelSide) -> Trace:
    """Return a trace that holds only the inputs of the side's graph."""
    inputs = {name: run.tensor(name, "baseline", sample=sample) for name in side.graph.inputs}
    return Trace(side, symbols_in(side.graph, inputs), side.workspace.put(inputs))


def restored(
    run: Run, sample: str, reference: Trace, harness: Harness, alignment: Alignment, blocks: Sequence[Block]
) -> Trace:
    """Return the trace with these blocks' tensors too: from the run, or else computed again."""
    workspace, values = reference.side.workspace, dict(reference.values)
    wanted = {name for block in blocks for name in (*block.inputs, *block.outputs)}

    def lacking(block: Block) -> list[str]:
        return [name for name in block.outputs if name in wanted and name not in values]

    missing: list[Block] = []
    for block in filter(lacking, reversed(alignment.blocks)):
        values |= _stored(run, sample, "baseline", lacking(block), workspace)
        if lacking(block):
            missing.insert(0, block)
            wanted.update(block.inputs)
    # The candidate's values stand in where the baseline has none, as they did in the run.
    for role in ROLES:
        values |= _stored(run, sample, role, wanted - values.keys(), workspace)
        start = Trace(harness.sides[role], reference.symbols, values)
        values = dict(trace({role: start}, list(filter(lacking, missing)))[role].values)
    return reference.with_values(values)


def _stored(run: Run, sample: str, source: Source, names: Iterable[str], workspace: Workspace) -> Values:
    found = ((name, run.tensor(name, source, sample=sample)) for name in names)
    return workspace.put({name: value for name, value in found if value is not None})


def trials_of(run: Run, index: int, comparator: Comparator, region: Region) -> list[Trial]:
    """A fault of a later run is fed each run's own values, which are stored only for the finding's own blocks."""
    finding, trial = run.result.findings[index], comparator.trial(region)
    if not (finding.diagnosis and finding.pattern == LaterRun.id):
        return [trial, trial.frozen()]
    runs: list[Values] = []
    for number in range(1, finding.diagnosis.parameters["run"] + 1):
        fed = {name: run.tensor(fed_in_run(number, name), "session", index, finding.sample) for name in trial.feeds}
        if any(value is None and trial.feeds[name].reference for name, value in fed.items()):
            return []
        feeds = comparator.workspace.put(fed)
        runs.append(next((each for each in runs[-1:] if holds(each, feeds)), feeds))
    return [trial.fed(runs[-1]).after(runs[:-1])]
