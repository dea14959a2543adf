"""Tensors from another framework, whose names the model does not have. `recorder.py` writes them for PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import ml_dtypes
import msgspec
import numpy as np

from ..errors import DebuggerError
from ..graph.graph import Graph
from .formats import reading
from .stacks import ArrayFile, loaded

MANIFEST = "(recording)"
"""The array of JSON that marks a file of `record`."""
TOP = "(model)"
"""What the recorded module itself is called, beside its submodules."""


@dataclass
class Call:
    """One run of the recorded module. Its arrays are stored under its `prefix`."""

    prefix: str = ""
    inputs: dict[str, str] = field(default_factory=dict)
    """The array of each argument."""
    unused: list[str] = field(default_factory=list)
    """The arguments that an exporter may drop: those that the module never touched, and plain numbers."""
    outputs: list[str] = field(default_factory=list)
    makers: dict[str, str] = field(default_factory=dict)
    """The submodule that made each array, in the order in which they were made."""
    bfloat16: list[str] = field(default_factory=list)
    """The arrays that are stored as float32, since NumPy lacks their type."""


@dataclass
class Manifest:
    version: Literal[1]
    calls: list[Call]
    """On the user's arguments, and then on other sizes."""
    training: list[str]
    """The submodules that were in training mode."""


@dataclass(frozen=True)
class Recording:
    """One run's tensors. They stay in their file until they are asked for."""

    arrays: Mapping[str, Any]
    call: Call
    manifest: Manifest | None = None
    """None unless `record` wrote it. Then nothing is known of its inputs, its outputs, its order or its layout."""
    fed_as: Mapping[str, str] = field(default_factory=dict)
    """For each of the model's inputs, the array that it was recorded as."""
    places: Mapping[str, str] = field(default_factory=dict)
    """The arrays of some of the model's tensors: those of their names, or those that matched at the first size."""

    def load(self, name: str) -> np.ndarray:
        value = self.arrays[self.call.prefix + name]
        try:
            if isinstance(value, ArrayFile):
                with reading(value.path):
                    value = loaded(value)
            array = np.asarray(value)
        except ValueError as error:
            raise DebuggerError(f"The expected '{name}' is no rectangular array. Save it as one.") from error
        if array.dtype.name.startswith("void"):
            raise DebuggerError(f"The expected '{name}' has bytes of no known dtype. Save it as float32.")
        return array.astype(ml_dtypes.bfloat16) if name in self.call.bfloat16 else array

    @property
    def at_other_sizes(self) -> list["Recording"]:
        return [replace(self, call=call) for call in self.manifest.calls[1:]] if self.manifest else []


def split_expected(graph: Graph, arrays: Mapping[str, Any]) -> tuple[dict[str, Any], Recording | None]:
    """Return the arrays that go by the model's names, and the others."""
    if MANIFEST in arrays:
        manifest = _manifest_in(arrays)
        return {}, Recording(arrays, manifest.calls[0], manifest)
    named = {name for name in arrays if name in graph.producer or name in graph.inputs or graph.is_weight(name)}
    if 2 * len(named) < len(arrays):  # A layer called "relu" need not be the one that makes the tensor "relu".
        named &= {*graph.outputs}
    by_name = {name: value for name, value in arrays.items() if name in named}
    if len(by_name) == len(arrays):
        return by_name, None
    places = {name: name for name in by_name if name in graph.producer and not graph.is_weight(name)}
    makers = {name: name for name in arrays if name in places or name in graph.inputs or name not in named}
    return {name: by_name[name] for name in places}, Recording(arrays, Call(makers=makers), places=places)


def _manifest_in(arrays: Mapping[str, Any]) -> Manifest:
    try:
        manifest = msgspec.json.decode(np.asarray(loaded(arrays[MANIFEST])).item(), type=Manifest)
        listed = (
            call.prefix + name
            for call in manifest.calls
            for name in (*call.inputs.values(), *call.outputs, *call.makers)
        )
        if lacking := next((name for name in listed if name not in arrays), "" if manifest.calls else "its first run"):
            raise LookupError(f"it lacks {lacking}")
    except (msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
        raise DebuggerError(
            f"The recording is damaged, or is from a newer release ({error}). Record the module again."
        ) from error
    return manifest
