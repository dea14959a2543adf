"""What a sweep's options mean for each model, since the models differ in their inputs."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import DebuggerError
from ..graph.load import load_graph
from ..inputs.sample import symbols_of
from ..options import Options, path_of
from ..text import counted


def options_for(model: Path, options: Options) -> Options:
    """Return the options with this model's own files, and with only the sizes that it has."""
    inputs = _beside(model, path_of(options.inputs)) or inputs_beside(model)
    options = replace(options, inputs=inputs, expected=_beside(model, path_of(options.expected)))
    if (options.dims or options.shapes) and model.is_file():
        with contextlib.suppress(DebuggerError):  # The comparison says what is wrong with the file.
            graph = load_graph(model)
            dims = {name: size for name, size in options.dims.items() if name in symbols_of(graph)}
            shapes = {name: shape for name, shape in options.shapes.items() if name in graph.inputs}
            return replace(options, dims=dims, shapes=shapes)
    return replace(options, dims={}, shapes={})


def inputs_beside(model: Path) -> Path | None:
    """Where there are several sets of test data, the model's folder stands for them all."""
    first_set, second_set = (_first([model.with_name(f"test_data_set_{number}")]) for number in range(2))
    return _beside(model, Path("inputs.npz")) or (model.parent if first_set and second_set else first_set)


def anchored(options: Options, models: Sequence[Path]) -> Options:
    """Make a path absolute if it lies beside no model: it then names one file for all."""

    def anchor(path: Path | None) -> Path | None:
        return path if path is None or any(_beside(model, path) for model in models) else path.absolute()

    return replace(options, inputs=anchor(path_of(options.inputs)), expected=anchor(path_of(options.expected)))


def coverage_notes(options: Options, models: Mapping[str, Path]) -> list[str]:
    """Say which models an option does not apply to. Raises DebuggerError if it applies to none."""
    notes = []
    for option, used in _uses(options, models):
        if not any(used.values()):
            raise DebuggerError(f"{option} applies to no model in the folder. Check its spelling, or leave it out.")
        if others := [name for name, is_used in used.items() if not is_used]:
            listed = ", ".join(others[:5]) + ", ..." * (len(others) > 5)
            notes.append(f"{option} does not apply to {counted(len(others), 'model')}: {listed}.")
    return notes


def _uses(options: Options, models: Mapping[str, Path]) -> Iterator[tuple[str, dict[str, bool]]]:
    for flag, tensors in ((" (--inputs)", options.inputs), (" (--expected)", options.expected)):
        if path := path_of(tensors):
            yield f"The file {path}{flag}", {name: _beside(model, path) is not None for name, model in models.items()}
    own = {name: options_for(model, options) for name, model in models.items()}
    for dim in options.dims:
        yield f"The size of {dim} (--dim)", {name: dim in each.dims for name, each in own.items()}
    for tensor in options.shapes:
        yield f"The shape of {tensor} (--shape)", {name: tensor in each.shapes for name, each in own.items()}


def _beside(model: Path, path: Path | None) -> Path | None:
    """For `net.onnx` and `expected.npz`, find `net.expected.npz` or else `expected.npz`, in the model's folder."""
    if path is None:
        return None
    place = model.parent / path
    return _first([place] if path.is_absolute() else [place.parent / f"{model.stem}.{place.name}", place])


def _first(places: Sequence[Path]) -> Path | None:
    # A broken link counts: generated inputs must not stand in for the user's unseen.
    return next(filter(os.path.lexists, places), None)
