"""Work out what an upload or a typed path holds, and which of its files nothing uses."""

import contextlib
import os
import zipfile
from dataclasses import replace
from pathlib import Path

from ..bundle.archive import is_bundle
from ..errors import DebuggerError
from ..graph.files import read_model, weight_files
from ..graph.load import load_graph
from ..inputs.files import read_files, read_tensors
from ..inputs.folders import TEST_DATA, sample_folder
from ..inputs.formats import SUFFIXES, Wanted
from ..inputs.images import IMAGE_SUFFIXES
from ..inputs.recording import MANIFEST
from ..inputs.sample import input_types, wanted_outputs
from ..store.removal import was_run
from ..sweep.store import was_sweep
from ..text import listed
from . import uploads
from .site import Site


def typed_path(text: str, site: Site) -> Path:
    """Return what an upload of that path would give: a zip is unpacked."""
    path = Path(os.path.expanduser(text.strip().strip("\"'")))  # noqa: PTH111 - Path's raises for `~nobody`.
    if not os.path.exists(path):  # noqa: PTH110 - Path's raises for a name that is too long.
        raise DebuggerError(f"'{path}' does not exist. A relative path starts at '{Path.cwd()}'.")
    return unzipped(path, site)


def unzipped(path: Path, site: Site) -> Path:
    if path.suffix.lower() != ".zip" or path.is_dir() or is_bundle(path):
        return path
    try:
        with path.open("rb") as file:
            return uploads.store([file], site.uploads)
    except OSError as error:
        raise DebuggerError(f"Cannot read '{path}': {error.strerror}. Check its rights.") from error


def place_of(path: Path, site: Site) -> dict[str, str]:
    """Return the parameters of the page that opens a path. A folder counts as an upload of its files."""
    if not path.is_dir():
        return {"bundle" if is_bundle(path) else "model": site.reference(path)}
    # An uploaded run is not opened: it could name any file of the server as a tensor.
    if not uploads.upload_of(path, site.uploads) and (was_run(path) or was_sweep(path)):
        return {"run" if was_run(path) else "sweep": site.reference(path)}
    files = uploads.files_in(path)
    if len(files) == 1:
        return place_of(files[0], site)
    model = _find_model(path, files)
    inputs = _find_inputs(path, model)
    recording = _find_recording(files)
    places = {"model": model, "inputs": None if inputs == recording else inputs, "expected": recording}
    places |= {"folder": None if uploads.upload_of(path, site.uploads) else path}
    return {name: site.reference(place) for name, place in places.items() if place}


def _find_model(folder: Path, files: list[Path]) -> Path:
    models = [path for path in files if path.suffix.lower() == ".onnx"] or list(filter(_is_model, files))
    names = [path.relative_to(folder).as_posix() for path in models or files]
    if not models:
        raise DebuggerError(
            f"There is no ONNX model among these files: {listed(names) or 'none'}. "
            "Give the model together with its weights and inputs. A bundle goes alone."
        )
    if len(models) > 1:
        raise DebuggerError(
            f"There are {len(models)} models: {listed(names)}. "
            "Give one at a time: the original first, and then its copy as the second model."
        )
    return models[0]


def second_model_in(path: Path) -> Path:
    """Return the model that a file is, or that a folder holds. Raises DebuggerError unless it loads."""
    model = _find_model(path, uploads.files_in(path)) if path.is_dir() else path
    load_graph(model, is_copy=True)
    return model


def is_recording(path: Path) -> bool:
    """Whether `record` wrote the file."""
    if path.suffix.lower() == ".npz":
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return f"{MANIFEST}.npy" in archive.namelist()
    return False


def _find_recording(files: list[Path]) -> Path | None:
    recordings = list(filter(is_recording, files))
    return recordings[0] if len(recordings) == 1 else None


def expected_in(path: Path, model: Path, site: Site) -> Path:
    """Return what to take of the files that were given as expected values. Raises DebuggerError for an unfit one."""
    if path.is_dir() and uploads.upload_of(path, site.uploads):
        files = uploads.files_in(path)
        path = files[0] if len(files) == 1 else _find_recording(files) or path
    if not path.is_dir():
        read_tensors(path, replace(wanted_outputs(load_graph(model)), is_lazy=True))
    return path


def _is_model(path: Path) -> bool:
    with contextlib.suppress(DebuggerError):
        return path.is_file() and bool(read_model(path))
    return False


def _find_inputs(folder: Path, model: Path) -> Path | None:
    """Return the file or the subfolder that holds a model's inputs, of one sample or of many.

    Beside the model, pictures and arrays are taken. Deeper down, only a file that names an input is.
    """
    wanted, files = _inputs_of(model), uploads.files_in(folder)
    places = [path.parent for path in files if path.suffix.lower() in SUFFIXES]
    places = [each for place in places for each in [place.parent] * place.name.startswith(TEST_DATA) + [place]]
    homes = [model.parent, folder] if model.is_relative_to(folder) else places[:1]
    for guess in (False, True):
        for place in dict.fromkeys(homes if guess else [*homes, *places]):
            if (many := sample_folder(place, wanted)) and (guess or all(map(_names_its_input, many.samples.values()))):
                return place
            if read_files(place, wanted, guess=guess):
                # What is named outright may leave an input for a picture beside it.
                given = read_files(place, wanted)
                used = {each.file for each in given.values()}
                return used.pop() if len(used) == 1 and any(name in wanted for name in given) else place
    return None


def _names_its_input(sample: Path) -> bool:
    return sample.suffix.lower() not in (".npy", *IMAGE_SUFFIXES)


def inputs_in(path: Path, model: Path, site: Site) -> Path:
    """Return what to feed of the files that were given as inputs. If none fits, reading them says why."""
    if not uploads.upload_of(path, site.uploads) or not path.is_dir():
        return path
    files = uploads.files_in(path)
    return files[0] if len(files) == 1 else _find_inputs(path, model) or path


def unused_files(
    model: Path,
    inputs: Path | None,
    site: Site,
    typed: Path | None = None,
    other: Path | None = None,
    expected: Path | None = None,
) -> list[str]:
    """Return the files that came with any of these, or lie in the `typed` folder, and that nothing reads."""
    uploaded = (uploads.upload_of(path, site.uploads) for path in (model, inputs, other, expected) if path)
    folders = dict.fromkeys(filter(None, (typed, *uploaded)))
    if not folders:
        return []
    models = [model, other] if other else [model]
    used = {*models, *(each.parent / location for each in models for location in weight_files(each))}
    if expected:  # The run names what it leaves of a folder. A recording holds the inputs that lie beside it.
        used.update(uploads.files_in(expected), [expected])
        used.update([expected.with_suffix(".inputs.npz")] * is_recording(expected))
    if inputs:
        wanted = _inputs_of(model)
        if many := inputs.is_dir() and sample_folder(inputs, wanted):
            used.update(many.files)
        else:
            used.update(each.file for name, each in read_tensors(inputs, wanted)[0].items() if name in wanted)
    return [
        path.relative_to(each).as_posix() for each in folders for path in uploads.files_in(each) if path not in used
    ]


def _inputs_of(model: Path) -> Wanted:
    return Wanted("input", input_types(load_graph(model)), is_lazy=True)
