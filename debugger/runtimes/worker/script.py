"""The `run.py` of a fix. It takes the place of a model's file, so that a worker runs it as it would any model."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import Any

from .adapter import Adapter, Session


class ScriptSession(Session):
    def __init__(self, path: Path) -> None:
        self._script: dict[str, Any] = {"__name__": "run", "__file__": str(path)}
        exec(compile(path.read_bytes(), path.name, "exec"), self._script)  # Importing it would write bytecode.
        self._script["load"]()

    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
        results = self._script["run"](feeds)
        return [results[name] for name in outputs]


class ScriptAdapter(Adapter):
    description = "run.py"

    def __init__(self, traits: dict[str, bool]) -> None:
        vars(self).update(traits)

    def load(self, path: Path, disabled_optimizers: list[str]) -> Session:
        gc.collect()  # A script's functions and its globals hold each other, and with them its sessions.
        return ScriptSession(path)


def start(traits: dict[str, bool]) -> Adapter:
    return ScriptAdapter(traits)
