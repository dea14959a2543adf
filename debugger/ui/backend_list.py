"""Which backends start here. Finding out takes seconds, so it is done once, while the user picks a model."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from ..errors import DebuggerError
from ..runtimes.catalog import default_candidate, probe_all
from ..store.results import BackendInfo
from .site import Site


@dataclass(frozen=True)
class BackendList:
    backends: list[BackendInfo]
    default_candidate: str | None
    """None if a GPU is present but does not start: a CPU is never picked in its place."""
    reason: str


def _probe(site: Site) -> BackendList:
    # A stranger may not use `python=`, and must not learn the paths in such specs.
    backends = probe_all(active=site.local)
    try:
        return BackendList(backends, *default_candidate(active=site.local))
    except DebuggerError as error:
        return BackendList(backends, None, str(error))


@functools.cache
def start_probing(site: Site) -> Future[BackendList]:
    return ThreadPoolExecutor(max_workers=1).submit(_probe, site)
