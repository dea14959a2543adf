"""Which backends start here. Finding out takes seconds, so it is done once, while the user picks a model."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from .. import api
from ..errors import DebuggerError
from ..runtimes.catalog import default_candidate
from ..store.results import BackendInfo


@dataclass(frozen=True)
class BackendList:
    backends: list[BackendInfo]
    default_candidate: str | None
    """None if a GPU is present but does not start: a CPU is never picked in its place."""
    reason: str


def _probe() -> BackendList:
    backends = api.list_backends()
    try:
        return BackendList(backends, *default_candidate())
    except DebuggerError as error:
        return BackendList(backends, None, str(error))


@functools.cache
def start_probing() -> Future[BackendList]:
    return ThreadPoolExecutor(max_workers=1).submit(_probe)
