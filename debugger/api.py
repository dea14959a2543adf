"""The entry points. Each imports its part of the engine late, so that a command starts its workers early."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import DebuggerError
from .options import InputOptions, Options, Tensors
from .progress import Progress, no_progress
from .store.bisections import Bisection
from .store.fixes import Fix
from .store.inspection import Inspection
from .store.results import BackendInfo, Comparison


def compare(
    model: str | os.PathLike[str],
    other_model: str | os.PathLike[str] | None = None,
    *,
    baseline: str = "ort-cpu",
    candidate: str | None = None,
    inputs: Tensors | None = None,
    sample: str | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    expected: Tensors | None = None,
    tolerance: float | None = None,
    hunt: float | None = None,
    out: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    memory: int | None = None,
    disk: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run a model on two backends, name the nodes where they part, and store the run in `out`.

    With `other_model`, the candidate runs that file, a converted copy whose names need not match.
    The keywords are the command's options. `inputs` and `expected` take a path, or arrays by name.
    Expected tensors whose names the model lacks, such as those of `record`, are matched by shape and value.
    They may hold many samples, of which `sample` picks one. `hunt` is the seconds to search for an input that fails.
    `memory` and `disk` are budgets in bytes. `progress` gets a stage's name, the steps done and the steps in all.
    Raises DebuggerError for bad input or an unavailable backend; a divergence is a result, not an error.
    """
    from .method.compare import compare_models

    options = Options(
        baseline=baseline,
        candidate=candidate,
        inputs=inputs,
        sample=sample,
        shapes=shapes or {},
        dims=dims or {},
        seed=seed,
        expected=expected,
        tolerance=tolerance,
        hunt=hunt,
        timeout=timeout,
        memory=memory,
        disk=disk,
    )
    models = [Path(each) for each in (model, other_model) if each is not None]
    return compare_models(models, options, None if out is None else Path(out), progress or no_progress)


def record(module: Any, args: Any, path: str | os.PathLike[str], *, kwargs: Mapping[str, Any] | None = None) -> Path:
    """Run a PyTorch module, save each submodule's output for `compare(expected=...)`, and return the file's path.

    `args` and `kwargs` are those of `torch.onnx.export`. NAME.npz holds the inputs too, and other sizes of them that
    the module takes; NAME.inputs.npz has the inputs alone. The module is left as it was.
    It warns of a module in training mode, and raises DebuggerError without PyTorch.
    """
    try:
        from .inputs.recorder import record_module
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise DebuggerError(
            "Recording a module needs PyTorch: pip install torch. From another framework, save the layers' outputs "
            "with `numpy.savez`, under any names."
        ) from error
    return record_module(module, args, kwargs or {}, Path(path))


def inspect(
    model: str | os.PathLike[str],
    *,
    inputs: Tensors | None = None,
    sample: str | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
) -> Inspection:
    """Return the dtype and shape of every tensor, and the model's own defects. Raises DebuggerError for bad input.

    Given `inputs`, `shapes` or `dims`, a real run fills in what inference leaves open.
    """
    from .inspection.inspect import inspect_model

    options = InputOptions(inputs=inputs, sample=sample, shapes=shapes or {}, dims=dims or {}, seed=seed)
    return inspect_model(Path(model), options)


def list_backends(*, self_test: bool = False) -> list[BackendInfo]:
    """Start the built-in backends and the active environment's, and say which work and how to mend the others."""
    from .method.self_test import self_tested
    from .runtimes.catalog import probe_all

    return [self_tested(info) if self_test and info.available else info for info in probe_all()]


def fix(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    tolerance: float | None = None,
    installs: bool = True,
    progress: Progress | None = None,
) -> Fix:
    """Find the cheapest remedies that cure a stored run's whole model, and write `model.onnx` and `run.py` to `output`.

    `tolerance` is the error that a float16 or quantised model may keep, by default 0.01; any other must be right to
    within rounding. Without `installs`, no other release of the runtime is installed. If nothing cures, nothing is
    written, and the result says what was tried. Raises DebuggerError for bad input, or a run with nothing to fix.
    """
    from .mending.fixing import fix_run

    return fix_run(Path(run), Path(output), tolerance, installs, progress or no_progress)


def bisect(run: str | os.PathLike[str], *, finding: int = 0, progress: Progress | None = None) -> Bisection:
    """Name the releases of ONNX Runtime or OpenVINO that broke and fixed one finding of a stored run.

    `finding` is an index of the run's findings. Releases are installed from the index that pip is set to, and a warning
    of the logger `onnx_debugger` first says how much that will download. The run keeps the result, for bundles.
    Raises DebuggerError if the wrong side has no releases, or if the fault does not show again.
    """
    from .bisection.bisecting import bisect_run

    return bisect_run(Path(run), finding, progress or no_progress)


def write_bundle(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    finding: int = 0,
    anonymize: bool = False,
    seconds: float = 60.0,
    progress: Progress | None = None,
) -> Path:
    """Shrink one finding of a stored run, write it as a zip with a script that shows it, and return the zip's path.

    `finding` is an index of the run's findings. Shrinking stops after `seconds`, with the best so far.
    Raises DebuggerError, and writes nothing, if the fault does not show again or cannot be anonymized.
    """
    from .bundle.export import export_bundle

    export_bundle(Path(run), Path(output), finding, anonymize, seconds, progress or no_progress)
    return Path(output)
