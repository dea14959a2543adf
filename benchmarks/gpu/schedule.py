"""Run steps side by side, until a deadline."""

import time
from collections.abc import Callable, Sequence

import psutil

from .step import Outcome, Step
from .step_process import StepProcess

# A comparison keeps two workers busy, and each worker on a GPU takes some of its memory.
AT_ONCE = min(max((psutil.cpu_count() or 1) // 2, 2), 8)
_POLL_SECONDS = 0.05


def run_steps(steps: Sequence[Step], deadline: float, record: Callable[[Step, Outcome], None]) -> None:
    """Call `record` once for each step, as it ends. Those that run alone come last, in time kept for them."""
    for step in (step for step in steps if step.skip):
        record(step, Outcome("skipped", step.skip))
    together, alone = ([step for step in steps if not step.skip and step.alone == wish] for wish in (False, True))
    _run(together, deadline - sum(step.limit for step in alone), AT_ONCE, record)
    _run(alone, deadline, 1, record)


def _run(waiting: list[Step], deadline: float, at_once: int, record: Callable[[Step, Outcome], None]) -> None:
    running: list[StepProcess] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                step, left = waiting.pop(0), deadline - time.monotonic()
                if left > 0:
                    running.append(StepProcess(step, min(step.limit, left)))
                else:
                    record(step, Outcome("not run", "No time was left."))
            time.sleep(_POLL_SECONDS)
            for process in [process for process in running if process.is_over]:
                running.remove(process)
                record(process.step, process.finish())
    finally:
        for process in running:
            process.finish()
