"""Feed a model what its recording was made with, although the exporter may have renamed or dropped inputs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..errors import DebuggerError
from ..graph.graph import Graph
from ..graph.shapes import TensorType
from ..tensors.dtypes import is_float
from ..text import format_shape
from .recording import Recording
from .sample import Sample, input_types


def paired(graph: Graph, recording: Recording) -> dict[str, str]:
    """Return the array for each of the model's inputs: that of its name, or else the next that fits."""
    slots, arguments = input_types(graph), recording.call.inputs
    if not recording.manifest:
        return {name: name for name in slots if name in recording.arrays}
    pairs = {name: arguments[name] for name in slots if name in arguments}
    kept = [
        each for name, each in arguments.items() if len(slots) >= len(arguments) or name not in recording.call.unused
    ]
    for name, slot in slots.items():
        free = (each for each in (*kept, *arguments.values()) if each not in pairs.values())
        if name not in pairs and (array := next((each for each in free if _fits(slot, recording.load(each))), None)):
            pairs[name] = array
    return pairs


def checked_against(graph: Graph, recording: Recording, sample: Sample) -> Recording:
    """Return the recording with its inputs placed. Raises DebuggerError unless it was made with this sample."""
    arguments, pairs = recording.call.inputs, paired(graph, recording)
    recorded = {array: recording.load(array) for array in arguments.values()}
    for name, value in sample.values.items():
        choices = [pairs[name]] if name in arguments else [*filter(None, [pairs.get(name)]), *recorded]
        if array := next((each for each in choices if _is_same(recorded[each], value)), None):
            pairs[name] = array
        elif name in sample.generated:
            shapes = ", ".join(f"'{each}' {format_shape(recorded[array].shape)}" for each, array in arguments.items())
            raise DebuggerError(
                f"No recorded input fits the model's input '{name}', {format_shape(input_types(graph)[name].shape)}. "
                f"The recording has {shapes or 'none'}. Record the module on the arguments that it was exported with, "
                "or give this input (--inputs)."
            )
        elif name in pairs or len(recorded) >= len(sample.values):
            raise DebuggerError(
                f"The input '{name}' is not the one that the recording was made with, so no tensor could match. "
                "Leave the inputs out (--inputs) to use the recorded ones, or record the module on these."
            )
    return replace(recording, fed_as=pairs)


def inputs_of(recording: Recording, pairs: Mapping[str, str]) -> dict[str, np.ndarray]:
    return {name: recording.load(array) for name, array in pairs.items()}


def _fits(slot: TensorType, value: np.ndarray) -> bool:
    return slot.dtype is not None and is_float(slot.dtype) == is_float(value.dtype) and slot.admits(value.shape)


def _is_same(recorded: np.ndarray, fed: object) -> bool:
    """Either may have been rounded to a narrower float."""
    if not isinstance(fed, np.ndarray) or fed.dtype == object or fed.shape != recorded.shape:
        return False
    narrower = min(recorded.dtype, fed.dtype, key=lambda each: (not is_float(each), each.itemsize))
    one, other = (each.astype(narrower if is_float(narrower) else np.int64) for each in (recorded, fed))
    return bool(((one == other) | ((one != one) & (other != other))).all())
