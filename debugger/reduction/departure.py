"""Make a model's departure from a recording show again: its region, fed the recorded values."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..comparison.alignment import Region, align
from ..comparison.side import ModelSide, RecordedSide, Side
from ..diagnosis.causes import Departure
from ..errors import DebuggerError
from ..graph.dataflow import ancestors
from ..store.results import Finding, Role
from ..store.run import Run
from .harness import Evidence, Harness
from .reproduce import harnesses_for, not_shown
from .reproducer import Reproducer
from .stored import inputs_of, restored


def is_departure(finding: Finding) -> bool:
    return finding.diagnosis is not None and finding.diagnosis.id == Departure.id


def reproduce_departure(
    run: Run, index: int, sides: Mapping[Role, ModelSide], arbiter: Side
) -> tuple[Harness, Evidence]:
    """Raises DebuggerError if it does not show."""
    finding, graph = run.result.findings[index], sides["baseline"].graph
    tensor, sample = finding.tensor or "", finding.sample
    if (expected := run.tensor(tensor, "expected", index, sample)) is None:
        raise DebuggerError(
            "The model fails on these recorded inputs, so it has no result to hold against the recording, and no "
            "bundle was written. Report it with the model and the recording."
        )
    alignment, workspace = align(graph), sides["baseline"].workspace
    recorded = {name: run.tensor(name, "expected", sample=sample) for name in alignment.producer if name != tensor}
    pinned = {name for name, value in recorded.items() if value is not None}
    blocks = [block for block in alignment.blocks if tensor in block.outputs or not pinned.issuperset(block.outputs)]
    region = Region.of(ancestors(blocks, [tensor]), [tensor])

    harness = harnesses_for(finding, sides, arbiter, run.result.tolerance or 0.0)[0]
    reference = restored(
        run, sample, inputs_of(run, sample, harness.sides["baseline"]), harness, alignment, region.blocks
    )
    with np.errstate(all="ignore"):  # A recording has its own float type.
        fed = {
            name: recorded[name].astype(reference.dtype(name) or recorded[name].dtype)
            for name in pinned.intersection(region.inputs)
        }
    reference = reference.with_values(workspace.put(fed))
    harness = replace(harness, truth=RecordedSide(workspace.put({tensor: expected})))
    if reference.can_feed(region):
        trial = reference.trial(region)
        model = harness.model_of(harness.comparator(alignment, reference), trial)
        evidence = harness.examine(Reproducer.of(model, graph, trial))
        if evidence.judgement.symptom and not evidence.judgement.failures:
            return harness, evidence
    raise not_shown(run.result, finding)
