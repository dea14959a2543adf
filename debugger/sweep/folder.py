"""Find the models in a folder, and the files that each one's result depends on."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import DebuggerError
from ..graph.files import weight_files
from ..inputs.archives import entries
from ..inputs.folders import may_hold_tensors
from ..options import Options, path_of
from ..store.run import is_run
from .model_options import options_for
from .store import is_sweep


@dataclass(frozen=True)
class Contents:
    """The state of a model's file, its external weights, its inputs and its expected values."""

    digest: str
    size: int


def find_models(folder: Path) -> list[str]:
    """Return each model's path within the folder. A folder that cannot be listed counts as one, so that it shows."""
    if not folder.is_dir():
        raise DebuggerError(f"'{folder}' is no folder. Name a folder of models, or use `compare` for one model.")
    names = sorted(path.relative_to(folder).as_posix() for path in _walk(folder, frozenset()))
    if not names:
        raise DebuggerError(f"'{folder}' holds no .onnx file outside hidden folders and stored runs. Check the path.")
    return names


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A link back to a parent.
        return
    try:
        paths = {path: path.is_dir() for path in folder.iterdir() if not path.name.startswith(".")}
    except OSError:
        yield folder
        return
    for path, is_folder in paths.items():
        if is_folder and not is_run(path) and not is_sweep(path):
            yield from _walk(path, ancestors | {real})
        elif not is_folder and path.suffix.lower() == ".onnx":
            yield path


def contents_of(model: Path, options: Options) -> Contents:
    """Read every byte: a fresh checkout changes the times of all files, and a copy can keep them."""
    own = options_for(model, options)
    files = [model, *(model.parent / location for location in weight_files(model))]
    for tensors in filter(None, map(path_of, (own.inputs, own.expected))):
        # The model's own folder may hold other models, and even this sweep.
        places = filter(may_hold_tensors, entries(tensors)) if tensors == model.parent else [tensors]
        files += [each for place in places for each in (place, *sorted(place.rglob("*")))]
    return contents_of_files(files)


def contents_of_files(files: Iterable[Path]) -> Contents:
    digest, size = hashlib.sha256(), 0
    for path in files:
        digest.update(os.fsencode(path.name) + b"\0")
        with contextlib.suppress(OSError):  # The comparison says what is wrong with the file.
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
                    size += file.tell()
    return Contents(digest.hexdigest(), size)
