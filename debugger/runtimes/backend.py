"""A backend as the analysis sees it: a worker process that may crash or hang without harm."""

import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from ..errors import DebuggerError, unavailable
from ..options import DEFAULT_TIMEOUT
from ..tensors.workspace import Values, Workspace
from .obstacles import ONLY_LOGS_WHY, OUT_OF_MEMORY, Obstacle, obstacle_in
from .outcome import Failure, Outcome, Placement, Traits
from .process import Process
from .spec import Setting, Spec

LOAD_SECONDS = 300.0
BUILD_SECONDS = 3600.0  # TensorRT may take many minutes over one engine, which is not a hang.
_SECONDS_FOR_REPEATS = 5.0  # Only quick runs are repeated.


def _nothing(*_: object) -> bool:
    return False


class Backend:
    """Runs models on one spec. After a crash or a hang, the next run gets a fresh worker."""

    def __init__(
        self,
        spec: Spec,
        workspace: Workspace,
        timeout: float = DEFAULT_TIMEOUT,
        on_build: Callable[[], object] = _nothing,
        make_room: Callable[["Backend"], bool] = _nothing,
    ) -> None:
        """`on_build` is told of each engine. `make_room` ends other workers on the GPU, and says if there were any."""
        self.spec = spec
        self._on_build, self._make_room = on_build, make_room
        self._workspace = workspace
        self._timeout = timeout
        self._process: Process | None = None
        self._traits: Traits | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self.restart()

    @property
    def traits(self) -> Traits:
        if self._traits is None:
            self.wait()
        assert self._traits is not None
        return self._traits

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        """Let the worker start while the caller does something else. A run would start it too."""
        self._running()

    def wait(self) -> None:
        """Wait until it is ready. Raises BackendUnavailableError, with the cause and the fix, if it does not start."""
        self._ready()

    def restart(self) -> None:
        """End the worker, so that the next run inherits nothing from earlier ones."""
        process, self._process = self._process, None
        if process is not None:
            process.end()

    def run(
        self,
        model: Path,
        feeds: Values,
        outputs: Sequence[str],
        *,
        known: Values | None = None,
        disabled_optimizers: Sequence[str] = (),
        settings: Sequence[Setting] = (),
        timeout: float | None = None,
        is_whole: bool = False,
        is_fresh: bool = False,
        repeats: int = 1,
    ) -> Outcome:
        """Run a model, which is the user's own if it `is_whole`, and else a cut of it.

        An output that equals its `known` value is not stored again. `timeout` can only shorten.
        The worker goes on with its last session if that fits, unless this one `is_fresh`.
        It runs `repeats` times, or until an output has other bits than its `known` value.
        """
        process = self._ready()
        builds, logged_before = self.traits.builds_engines, self._log.stat().st_size
        load_seconds = max(self._timeout, BUILD_SECONDS if builds else LOAD_SECONDS)
        known = {name: known[name] for name in outputs if known and name in known and not known[name].is_dropped}
        process.send(
            {
                "model": str(model.absolute()),
                "is_whole": is_whole,
                "disabled_optimizers": list(disabled_optimizers),
                "settings": {setting.name: setting.value for setting in settings},
                "is_fresh": is_fresh,
                "repeats": repeats,
                "feeds": {name: stored.reference for name, stored in feeds.items()},
                "outputs": list(outputs),
                "known": {name: stored.reference for name, stored in known.items()},
                "pack": str(self._workspace.new_path(".pack")),
                "limit": 3 * load_seconds,
            }
        )
        started = time.monotonic()
        event = process.receive(load_seconds)
        if has_loaded := event["event"] == "loading":
            if builds:
                self._on_build()
            event = process.receive(load_seconds)
        if event["event"] == "loaded":
            started = time.monotonic()
            run_seconds = min(self._timeout, timeout or self._timeout) + _SECONDS_FOR_REPEATS * (repeats > 1)
            event = process.receive(load_seconds if has_loaded and self.traits.builds_at_first_run else run_seconds)
        seconds = time.monotonic() - started
        if event["event"] == "ran":  # Storing the outputs is our time, not the backend's.
            event = process.receive(load_seconds)
        if event["event"] == "failed":
            failure = self._failure(event["kind"], event["message"], self._logged_since(logged_before))
            return Outcome(failure=failure, seconds=seconds, runs=repeats)
        values = {
            name: known[name] if reference is None else self._workspace.adopt(reference)
            for name, reference in event["outputs"].items()
        }
        placement = None if event["placement"] is None else Placement.of(event["placement"])
        return Outcome(values, placement=placement, seconds=seconds, runs=event["runs"], fastest=event["seconds"])

    def _failure(self, kind: Any, message: str, logged: str) -> Failure:
        spec = self.spec
        obstacle, words = obstacle_in(message, logged if ONLY_LOGS_WHY.search(message) else "") or (None, message[:200])
        if kind == "memory" or obstacle is OUT_OF_MEMORY:
            raise DebuggerError(f"{spec} ran out of memory ({words}). {OUT_OF_MEMORY.fix}")
        if obstacle:
            raise unavailable(spec, _told(obstacle, words))
        if kind == "disk":
            raise DebuggerError(
                f"Cannot store the tensors ({message}). Free some disk space, or write elsewhere (--out)."
            )
        if kind == "unavailable":
            raise unavailable(spec, message)
        # A fault on a GPU can poison its process.
        if kind in ("crash", "hang") or (kind == "error" and self.traits.uses_gpu):
            self.restart()
        # The workspace's paths say nothing to the user, and differ from run to run.
        message = re.sub(re.escape(str(self._workspace.folder)) + r"[/\\][\w.]+", "the model", message)
        return Failure(kind, message[:4000])

    def _logged_since(self, offset: int) -> str:
        return self._log.read_bytes()[offset:].decode(errors="replace")

    def _running(self) -> Process:
        if self._closed:
            raise DebuggerError("The run was cancelled.")
        if (process := self._process) is None:
            self._log = self._workspace.new_path(".log")
            process = self._process = Process(self.spec, self._log)
            process.send({"adapter": self.spec.adapter, "arguments": self.spec.arguments(self._workspace.new_path)})
        return process

    def _ready(self) -> Process:
        if (process := self._running()).is_ready:
            return process
        event = process.receive(LOAD_SECONDS)
        if event["event"] == "failed":
            logged = process.last_words() if self.spec.logs_why_unavailable and event["kind"] == "unavailable" else ""
            found = obstacle_in(event["message"], self._logged_since(0))
            self.restart()
            if found and found[0].is_crowding and self._make_room(self):
                return self._ready()
            if found:
                raise unavailable(self.spec, _told(*found))
            raise unavailable(self.spec, event["message"] + f" The runtime logged: {logged}" * bool(logged))
        self._traits, process.is_ready = Traits(**event["traits"]), True
        return process


def _told(obstacle: Obstacle, words: str) -> str:
    return f"{obstacle.cause} ({words}). {obstacle.fix}"


class Backends:
    """One side's backends: one for each spec that is asked for, such as the user's and its full-precision form."""

    def __init__(
        self, workspace: Workspace, timeout: float = DEFAULT_TIMEOUT, on_build: Callable[[], object] = _nothing
    ) -> None:
        self._workspace, self._timeout, self._on_build = workspace, timeout, on_build
        self._backends: dict[Spec, Backend] = {}
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        for backend in list(self._backends.values()):
            backend.close()

    def __call__(self, spec: Spec) -> Backend:
        new = Backend(spec, self._workspace, self._timeout, self._on_build, self._make_room_for)
        backend = self._backends.setdefault(spec, new)
        if self._closed:  # After Ctrl-C, the other side's thread must not start a worker that nothing ends.
            backend.close()
        return backend

    def _make_room_for(self, backend: Backend) -> bool:
        """A GPU in exclusive mode takes one process, so a side's workers for one runtime may have to take turns."""
        others = [each for each in list(self._backends.values()) if each.spec.name == backend.spec.name]
        running = [each for each in others if each.is_running]
        for each in running:
            each.restart()
        return bool(running)
