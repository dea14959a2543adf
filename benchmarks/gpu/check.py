"""The whole check: start the backends, run the plan on those that work, and keep the report up to date."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from onnx_debugger.errors import DebuggerError
from onnx_debugger.runtimes.machine import has_nvidia_gpu

from .backends import Backend, kernels_spec, start_steps
from .report import Report
from .schedule import run_steps
from .step import Step

_SECONDS = 460  # What is left of 8 minutes is for ending the steps, and for clearing up.
_WITHOUT_A_GPU = "To run the same steps with no GPU, add --device emulated."


def check(plan: Callable[..., Iterable[Step]], folder: Path, started: float, *, emulated: bool, only: str) -> bool:
    """Return whether it passed. Raises DebuggerError if this machine cannot do the check."""
    if not (emulated or has_nvidia_gpu()):
        raise DebuggerError(
            f"nvidia-smi lists no GPU. Use a machine with an NVIDIA GPU and its driver. {_WITHOUT_A_GPU}"
        )
    report = Report(folder, started, emulated=emulated)

    def run(steps: Sequence[Step]) -> None:
        report.expect(steps)
        run_steps(steps, started + _SECONDS, report.record)

    starts = start_steps(emulated=emulated)
    run(list(starts.values()))
    backends = {spec: Backend.of(spec, step, report.outcomes[step.name]) for spec, step in starts.items()}
    kernels = backends[kernels_spec(emulated=emulated)]
    if emulated and kernels.problem:
        raise DebuggerError(f"The emulation does not start. {kernels.problem}")
    if not (emulated or any(each.on_gpu for each in backends.values())):
        raise DebuggerError(f"No backend starts on the GPU. {report.path} has each one's cause. {kernels.problem}")

    working = sorted((each for each in backends.values() if not each.problem), key=lambda each: not each.on_gpu)
    steps = list(plan(working, kernels))
    if not any(only in step.name for step in steps):
        raise DebuggerError(f"No step has '{only}' in its name. Give --only a part of one, such as 'self-test'.")
    run([step if only in step.name else replace(step, skip="Left out by --only.") for step in steps])
    if all(report.outcomes[step.name].status == "skipped" for step in steps):
        raise DebuggerError(f"Each step with '{only}' in its name was skipped, so nothing was checked.")
    return report.finish()
