"""`compare`: check the options, start the workers, and store the run."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from .backends.backend import DEFAULT_TIMEOUT, Backend
from .backends.catalog import default_candidate
from .backends.ladder import Ladder
from .backends.launch import ARBITER
from .backends.spec import Spec, parse_spec
from .errors import system_errors
from .model.options import InputOptions, Tensors
from .request import Budget, Progress, Request, check_limits, no_progress
from .runs.results import Comparison, Side
from .runs.store import RUNS_FOLDER, draft_run, new_run_name, publish_run


def compare(
    model: str | os.PathLike[str],
    *,
    baseline: str = "ort-cpu",
    candidate: str | None = None,
    inputs: Tensors | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    expected: Tensors | None = None,
    tolerance: float | None = None,
    out: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    memory: int | None = None,
    disk: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run a model on two backends, name the nodes where they part, and store the run in `out`.

    The arguments are the command's options. `inputs` and `expected` take a path, or arrays by name.
    `memory` and `disk` are budgets in bytes. `progress` gets a stage's name, the steps done and the steps in all.
    Raises DebuggerError for bad input or an unavailable backend; a divergence is a result, not an error.
    """
    check_limits(tolerance, timeout)
    request = Request(
        model=Path(model),
        inputs=InputOptions(inputs, shapes or {}, dims or {}, seed),
        expected=expected,
        tolerance=tolerance or None,
        timeout=timeout,
        budget=Budget(Budget.memory if memory is None else memory, Budget.disk if disk is None else disk),
        out=RUNS_FOLDER / new_run_name(Path(model)) if out is None else Path(out),
    )
    progress, notes, seconds = progress or no_progress, [], timeout or DEFAULT_TIMEOUT
    specs: dict[Side, Spec] = {"baseline": parse_spec(baseline)}
    if candidate is None:
        candidate, reason = default_candidate()
        notes.append(f"The candidate is {candidate}: {reason}.")
    specs["candidate"] = parse_spec(candidate)

    with system_errors(), draft_run(request.out) as workspace:
        with ExitStack() as workers:
            ladders = {side: Ladder.of(spec, workspace, seconds, workers) for side, spec in specs.items()}
            arbiter = workers.enter_context(Backend(ARBITER, workspace, seconds))
            for ladder in ladders.values():
                ladder.given.start()
            from .concluding import conclude  # Only now, so that the workers start while it is imported.

            result, tensors = conclude(request, workspace, ladders, arbiter, progress, notes)
        progress("Storing the run", 0, 0)
        publish_run(workspace, result, tensors)
    return result
