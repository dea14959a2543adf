"""Read tensors from a file, a folder or a zip, and say which files were left unused."""

import contextlib
import tempfile
from pathlib import Path

from ..errors import DebuggerError
from .archives import entries, unpack
from .formats import FORMATS, SUFFIXES, Given, Wanted, read_file
from .images import IMAGE_SUFFIXES, takes_image

_TEST_DATA = "test_data_set_"
_OTHER_ROLE = {"input": ("output", "expected"), "output": ("input",)}


def read_tensors(path: Path, wanted: Wanted) -> tuple[dict[str, Given], list[str]]:
    """Return the tensors by name, and the names of the files that might hold some but were not used."""
    if not path.exists():
        raise DebuggerError(f"'{path}' does not exist. Give {FORMATS}.")
    try:
        if path.is_dir():
            given, unused = _read_folder(path, wanted)
        elif path.suffix.lower() == ".zip":
            with tempfile.TemporaryDirectory() as folder:
                unpack(str(path), path, Path(folder))
                given, unused = _read_folder(Path(folder), wanted)
        else:
            given, unused = read_file(path, wanted, _only_slot(wanted)), []
    except OSError as error:
        raise DebuggerError(f"Cannot read '{path}': {error.strerror}. Check the path and its rights.") from error
    if not given:
        fix = f"Name each file after its {wanted.role}: {', '.join(wanted.slots)}." if unused else f"Give {FORMATS}."
        raise DebuggerError(f"'{path}' holds no {wanted.role} tensor of this model. {fix}")
    return given, unused


def _only_slot(wanted: Wanted) -> str | None:
    return next(iter(wanted.slots)) if len(wanted.slots) == 1 else None


def _read_folder(folder: Path, wanted: Wanted) -> tuple[dict[str, Given], list[str]]:
    paths = entries(folder)
    if len(paths) == 1 and paths[0].is_dir() and not paths[0].is_symlink():  # As when a folder is zipped.
        return _read_folder(paths[0], wanted)
    first_set = folder / f"{_TEST_DATA}0"
    given = read_files(first_set if first_set.is_dir() else folder, wanted)
    used = {first_set, *(each.file for each in given.values())}
    # Test data keeps its inputs and its outputs together, and each is asked for apart.
    unused = [
        path.name
        for path in [*paths, *(entries(first_set) if first_set.is_dir() else ())]
        if path not in used
        and (path.suffix.lower() in SUFFIXES or path.name.startswith(_TEST_DATA))
        and not (path.suffix == ".pb" and _has_other_role(path, wanted))
    ]
    return given, unused


def read_files(folder: Path, wanted: Wanted, *, guess: bool = True) -> dict[str, Given]:
    """Return the tensors of the files directly in a folder. Each comes from the first file that names it.

    With `guess`, a lone picture or unnamed array takes the place that is left for it.
    """
    paths = [path for path in entries(folder) if path.suffix.lower() in SUFFIXES and path.is_file()]
    paths.sort(key=lambda path: (SUFFIXES.index(path.suffix.lower()), not _has_role(path, wanted)))
    given: dict[str, Given] = {}
    left = []
    for path in paths:
        tensors = {} if not guess and path.suffix.lower() in IMAGE_SUFFIXES else _named_tensors(path, wanted)
        if not tensors:
            left.append(path)
        elif given.keys().isdisjoint(tensors):
            given |= tensors
    if guess:
        given |= _guessed(left, wanted, given)
        # An array under a wrong name is passed on, so that the caller refuses it and does not make up its input.
        used = {each.file for each in given.values()}
        for path in left:
            is_answer = wanted.role == "input" and _has_other_role(path, wanted)
            if path.suffix.lower() == ".npy" and path not in used and not is_answer:
                given = read_file(path, wanted, path.stem) | given
    return given


def _named_tensors(path: Path, wanted: Wanted) -> dict[str, Given]:
    suffix = path.suffix.lower()
    if wanted.named_by(path) or (suffix == ".pb" and wanted.position_of(path) >= 0):
        return read_file(path, wanted, path.stem)
    if suffix in (".npy", *IMAGE_SUFFIXES) or _has_other_role(path, wanted):
        return {}
    if suffix != ".pb" and path.stem.lower().removesuffix("s") == wanted.role:
        return read_file(path, wanted, _only_slot(wanted))
    # Most are not tensors at all: an export's config.json or input_names.json, or TensorFlow's saved_model.pb.
    with contextlib.suppress(DebuggerError):
        tensors = read_file(path, wanted, _only_slot(wanted) if suffix != ".pb" and _has_role(path, wanted) else None)
        return tensors if (any if suffix == ".npz" else all)(name in wanted for name in tensors) else {}
    return {}


def _guessed(paths: list[Path], wanted: Wanted, given: dict[str, Given]) -> dict[str, Given]:
    free = {name: slot for name, slot in wanted.slots.items() if name not in given}
    arrays = (".npy", ".pb") if free and _only_slot(wanted) else ()
    pictures = IMAGE_SUFFIXES if wanted.role == "input" and any(map(takes_image, free.values())) else ()
    fitting = [path for path in paths if path.suffix.lower() in arrays + pictures and not _has_other_role(path, wanted)]
    fitting = [path for path in fitting if _has_role(path, wanted)] or fitting
    return read_file(fitting[0], Wanted(wanted.role, free), _only_slot(wanted)) if len(fitting) == 1 else {}


def _has_role(path: Path, wanted: Wanted) -> bool:
    return wanted.role in path.stem.lower()


def _has_other_role(path: Path, wanted: Wanted) -> bool:
    return not _has_role(path, wanted) and any(word in path.stem.lower() for word in _OTHER_ROLE[wanted.role])
