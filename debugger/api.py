"""The engine's entry points, for the fronts."""

from .bundle.export import write_bundle
from .comparing import compare
from .inspecting import inspect
from .self_test import list_backends

__all__ = ["compare", "inspect", "list_backends", "write_bundle"]
