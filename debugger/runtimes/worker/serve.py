"""The worker's loop: one JSON request a line in, JSON events out."""

from __future__ import annotations

import faulthandler
import gc
import importlib
import json
import os
import queue
import threading
import time
from pathlib import Path
from typing import Any, TextIO

from ...tensors import packs
from .adapter import Adapter, Load, MissingOperatorError, Session, UnavailableError, exchanging

_GRACE_SECONDS = 30
_TRAITS = (
    "description",
    "release",
    "package",
    "cuda_major",
    "uses_gpu",
    "needs_shapes",
    "takes_any_shape",
    "builds_engines",
    "builds_at_first_run",
    "survives_errors",
    "optimizers",
    "cures",
    "notes",
)


class Server:
    def __init__(self, adapter: Adapter, events: TextIO) -> None:
        self._adapter = adapter
        self._events = events
        self._loaded: tuple[Load, Session] | None = None

    def handle(self, request: dict[str, Any]) -> None:
        # This ends an orphan even if its runtime hangs while holding the interpreter's lock.
        faulthandler.dump_traceback_later(request["limit"] + _GRACE_SECONDS, exit=True)
        folder = Path(request["pack"]).parent
        try:
            with exchanging():
                feeds = {name: packs.read(folder, reference) for name, reference in request["feeds"].items()}
            session = self._session(request, feeds)
            results, runs, seconds = _repeat(session, feeds, request)
            send(self._events, event="ran")
            ended = time.perf_counter()
            with exchanging():
                outputs = [packs.normalise(value) for value in results]
                seconds += time.perf_counter() - ended  # A repeat pays for this too, and a list of maps takes long.
                placement = session.placement()
        except Exception as error:
            if not self._adapter.survives_errors:
                self._loaded = None
            kind, message = _kind_of(error), _message_of(error)
            reason = self._adapter.reason_in(str(error)).strip() if kind == "error" else ""
            send(self._events, event="failed", kind=kind, message=f"{reason}\n\n{message}".strip())
        else:
            del feeds, results
            self._reply(request, outputs, placement=placement, runs=runs, seconds=seconds)
        faulthandler.cancel_dump_traceback_later()

    def _session(self, request: dict[str, Any], feeds: dict[str, Any]) -> Session:
        load = Load(Path(request["model"]), request["is_whole"], request["disabled_optimizers"], request["settings"])
        if self._loaded is None or self._loaded[0] != load or request["is_fresh"]:
            self._loaded = None  # Free the last model before the next one is loaded.
            send(self._events, event="loading")
            self._loaded = (load, self._adapter.load_for(feeds, load))
        send(self._events, event="loaded")
        return self._loaded[1]

    def _reply(self, request: dict[str, Any], outputs: list[Any], **facts: Any) -> None:
        path, references = Path(request["pack"]), {}
        try:
            with path.open("wb") as pack:
                for name, value in zip(request["outputs"], outputs):
                    known = request["known"].get(name)
                    repeats = known is not None and packs.same_bits(value, packs.read(path.parent, known))
                    references[name] = None if repeats else packs.write(pack, value)
        except OSError as error:
            send(self._events, event="failed", kind="disk", message=str(error))
        else:
            send(self._events, event="done", outputs=references, **facts)


def _repeat(session: Session, feeds: dict[str, Any], request: dict[str, Any]) -> tuple[list[Any], int, float]:
    """Run until a known output changes, or `repeats` times. Return the last results, the runs, and the least time."""
    folder, names = Path(request["pack"]).parent, request["outputs"]
    known = request["known"] if request["repeats"] > 1 else {}
    with exchanging():
        known = {names.index(name): packs.read(folder, reference) for name, reference in known.items()}
    times = []
    while True:
        started = time.perf_counter()
        results = session.run(feeds, names)
        with exchanging():
            is_same = all(packs.same_bits(packs.normalise(results[at]), value) for at, value in known.items())
        times.append(time.perf_counter() - started)
        if not is_same or len(times) >= request["repeats"]:
            return results, len(times), min(times)


def send(events: TextIO, **event: Any) -> None:
    events.write(json.dumps(event) + "\n")
    events.flush()


def _kind_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, UnavailableError):
        return "unavailable"
    if isinstance(error, MissingOperatorError):
        return "missing"
    return "declined" if isinstance(error, NotImplementedError) else "error"


def _message_of(error: Exception) -> str:
    ours = isinstance(error, (UnavailableError, MissingOperatorError, NotImplementedError))
    return str(error).strip() if ours and str(error) else f"{type(error).__name__}: {error}".strip()


def _read_requests(lines: TextIO, requests: queue.Queue[dict[str, Any]]) -> None:
    for line in lines:
        requests.put(json.loads(line))
    os._exit(0)  # The debugger is gone.


def main() -> None:
    # Runtimes print, and may read: keep both pipes out of their reach.
    lines, events = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[dict[str, Any]] = queue.Queue()
    threading.Thread(target=_read_requests, args=(lines, requests), daemon=True).start()
    setup = requests.get()
    try:
        adapter = importlib.import_module("." + setup["adapter"], __package__).start(**setup["arguments"])
    except Exception as error:
        send(events, event="failed", kind="unavailable", message=_message_of(error))
        return
    gc.freeze()
    gc.enable()
    send(events, event="ready", traits={name: getattr(adapter, name) for name in _TRAITS})
    server = Server(adapter, events)
    while True:
        server.handle(requests.get())
