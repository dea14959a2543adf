"""Name the node where two ONNX backends part. Only the names in `__all__`, and `kernels`, are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import bisect, compare, fix, inspect, list_backends, record, write_bundle
    from .errors import BackendUnavailableError, DebuggerError
    from .store.bisections import Bisection
    from .store.fixes import Fix
    from .store.inspection import Inspection
    from .store.results import BackendInfo, Comparison, Finding, NodeResult
    from .store.run import Run, open_run

__all__ = [
    "BackendInfo",
    "BackendUnavailableError",
    "Bisection",
    "Comparison",
    "DebuggerError",
    "Finding",
    "Fix",
    "Inspection",
    "NodeResult",
    "Run",
    "bisect",
    "compare",
    "fix",
    "inspect",
    "list_backends",
    "open_run",
    "record",
    "write_bundle",
]
_HOMES = (".errors", ".store.results", ".store.inspection", ".store.fixes", ".store.bisections", ".store.run", ".api")


def __getattr__(name: str) -> Any:
    # Imported late, so that `--help` and a worker that wants only `kernels` start quickly.
    if name in __all__:
        modules = (importlib.import_module(home, __name__) for home in _HOMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
