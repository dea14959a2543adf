"""The report: one JSON file, written again after every step, and a line for each step on the terminal."""

import json
import platform
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil

from onnx_debugger.runtimes.machine import driver_cuda_version, gpus

from .requirements import versions
from .step import Outcome, Step

_NOT_YET = Outcome("not run", "The check ended before this step did.")


class Report:
    def __init__(self, folder: Path, started: float, *, emulated: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "gpu-check.json"
        self.outcomes: dict[str, Outcome] = {}
        self._steps: list[Step] = []
        self._started, self._is_finished = started, False
        self._setting = {
            "device": "emulated" if emulated else "gpu",
            "created": datetime.now().astimezone().isoformat(timespec="seconds"),
            "gpus": [gpu._asdict() for gpu in gpus()],
            "driver_cuda": driver_cuda_version(),
            "system": platform.platform(),
            "cores": psutil.cpu_count(),
            "python": platform.python_version(),
            "packages": versions(),
        }

    def expect(self, steps: Sequence[Step]) -> None:
        """List the steps as not run, which is what a killed check should leave."""
        self._steps += steps
        self.outcomes |= {step.name: _NOT_YET for step in steps}
        self._write()

    def record(self, step: Step, outcome: Outcome) -> None:
        self.outcomes[step.name] = outcome
        self._write()
        print(f"{outcome.status:8}{outcome.seconds:4.0f} s  {step.name}: {outcome.summary}", flush=True)

    def finish(self) -> bool:
        """Return whether the check passed."""
        self._is_finished = True
        self._write()
        print(f"\n{self._verdict.upper()}  {self._summary}\nThe report is {self.path}")
        return self._verdict == "passed"

    @property
    def _counts(self) -> Counter[str]:
        return Counter(outcome.status for outcome in self.outcomes.values())

    @property
    def _verdict(self) -> str:
        if self._counts["failed"]:
            return "failed"
        return "passed" if self._is_finished and not self._counts["not run"] else "unfinished"

    @property
    def _summary(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in sorted(self._counts.items()))
        on_gpu = sum(step.on_gpu and self.outcomes[step.name].status == "passed" for step in self._steps)
        return f"Of {len(self._steps)} steps, {counts}. {on_gpu or 'None'} passed on a GPU."

    def _write(self) -> None:
        seconds = round(time.monotonic() - self._started)
        steps = [_entry(step, self.outcomes[step.name]) for step in self._steps]
        whole = {
            "verdict": self._verdict,
            "summary": self._summary,
            "seconds": seconds,
            **self._setting,
            "steps": steps,
        }
        draft = self.path.with_suffix(".partial")
        draft.write_text(json.dumps(whole, indent=1) + "\n", encoding="utf-8")
        draft.replace(self.path)


def _entry(step: Step, outcome: Outcome) -> dict[str, Any]:
    ran = {"backend": step.backend, "on_gpu": step.on_gpu} if step.backend and outcome.seconds else {}
    facts = {"status": outcome.status, "summary": outcome.summary, "seconds": outcome.seconds}
    return {"name": step.name, **facts, **ran, **outcome.details}
