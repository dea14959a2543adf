"""Read tensors from a file, a folder or a zip, and say which files were left unused."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..errors import DebuggerError
from ..graph.shapes import TensorType
from .archives import entries, unpack
from .folders import TEST_DATA, SampleFolder, innermost, may_hold_tensors, sample_folder
from .formats import FORMATS, SUFFIXES, Given, Wanted, read_file
from .images import IMAGE_SUFFIXES, takes_image


def read_tensors(path: Path, wanted: Wanted) -> tuple[dict[str, Given], list[str]]:
    """Return one sample's tensors by name, and the names of the files that might hold some but were not used."""
    with opened(path) as place:
        wanted = wanted if place == path else replace(wanted, is_lazy=False)  # What was unpacked will be gone.
        if place.is_dir() and (folder := sample_folder(place, wanted)):
            first, *others = folder.samples.values()
            given, unused = read_sample(folder, first, wanted)
            return given, [*unused, *folder.unused, *(each.name for each in others)]
        return read_only_sample(place, wanted, path)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Path]:
    """Give the path itself, or the folder that a zip is unpacked to."""
    if not path.exists():
        raise DebuggerError(f"'{path}' does not exist. Give {FORMATS}.")
    with contextlib.ExitStack() as stack:
        place = path
        try:
            if path.is_dir():
                entries(path)
            elif path.suffix.lower() == ".zip":
                place = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
                unpack(str(path), path, place)
        except OSError as error:
            raise _unreadable(path, error) from error
        yield place


def read_only_sample(place: Path, wanted: Wanted, path: Path) -> tuple[dict[str, Given], list[str]]:
    """Read a file, or a folder of one sample's files. The user knows it as `path`."""
    try:
        given, unused = _read_folder(place, wanted) if place.is_dir() else (_read_alone(place, wanted), [])
    except OSError as error:
        raise _unreadable(path, error) from error
    if not given:
        fix = f"Name each file after its {wanted.role}: {', '.join(wanted.slots)}." if unused else f"Give {FORMATS}."
        raise DebuggerError(f"'{path}' holds no {wanted.role} tensor of this model. {fix}")
    return given, unused


def read_sample(folder: SampleFolder, path: Path, wanted: Wanted) -> tuple[dict[str, Given], list[str]]:
    """Read one of a folder's samples, with the files that serve them all."""
    shared = {name: each for file in folder.shared for name, each in _read_alone(file, wanted).items()}
    if path.suffix.lower() in IMAGE_SUFFIXES:
        wanted = replace(wanted, slots={name: slot for name, slot in wanted.slots.items() if name not in shared})
    own, unused = read_only_sample(path, wanted, path)
    return shared | own, unused


def _unreadable(path: Path, error: OSError) -> DebuggerError:
    return DebuggerError(f"Cannot read '{path}': {error.strerror}. Check the path and its rights.")


def _read_alone(path: Path, wanted: Wanted) -> dict[str, Given]:
    return read_file(path, wanted, _only_slot(wanted))


def _only_slot(wanted: Wanted) -> str | None:
    return next(iter(wanted.slots)) if len(wanted.slots) == 1 else None


def _read_folder(folder: Path, wanted: Wanted) -> tuple[dict[str, Given], list[str]]:
    folder = innermost(folder)
    first_set = folder / f"{TEST_DATA}0"
    given = read_files(first_set if first_set.is_dir() else folder, wanted)
    used = {first_set, *(each.file for each in given.values())}
    # Test data keeps its inputs and its outputs together, and each is asked for apart.
    unused = [
        path.name
        for path in [*entries(folder), *(entries(first_set) if first_set.is_dir() else ())]
        if path not in used and may_hold_tensors(path) and not (path.suffix == ".pb" and wanted.is_other_role(path))
    ]
    return given, unused


def read_files(folder: Path, wanted: Wanted, *, guess: bool = True) -> dict[str, Given]:
    """Return the tensors of the files directly in a folder. Each comes from the first file that names it.

    With `guess`, a lone picture or unnamed array takes the place that is left for it.
    """
    paths = [path for path in entries(folder) if path.suffix.lower() in SUFFIXES and path.is_file()]
    paths.sort(key=lambda path: (SUFFIXES.index(path.suffix.lower()), not wanted.is_own_role(path)))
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
            is_answer = wanted.role == "input" and wanted.is_other_role(path)
            if path.suffix.lower() == ".npy" and path not in used and not is_answer:
                given = read_file(path, wanted, path.stem) | given
    return given


def _named_tensors(path: Path, wanted: Wanted) -> dict[str, Given]:
    suffix = path.suffix.lower()
    if wanted.named_by(path) or (suffix == ".pb" and wanted.position_of(path) >= 0):
        return read_file(path, wanted, path.stem)
    if suffix in (".npy", *IMAGE_SUFFIXES) or wanted.is_other_role(path):
        return {}
    if suffix != ".pb" and path.stem.lower().removesuffix("s") == wanted.role:
        return read_file(path, wanted, _only_slot(wanted))
    # Most are not tensors at all: an export's config.json or input_names.json, or TensorFlow's saved_model.pb.
    with contextlib.suppress(DebuggerError):
        tensors = read_file(path, wanted, _only_slot(wanted) if suffix != ".pb" and wanted.is_own_role(path) else None)
        fitting = (
            name in wanted and not _is_stray_text(each, wanted.slots.get(name)) for name, each in tensors.items()
        )
        return tensors if (any if suffix == ".npz" else all)(fitting) else {}
    return {}


def _is_stray_text(given: Given, slot: TensorType | None) -> bool:
    value = given.value
    is_text = isinstance(value, str) or (isinstance(value, list) and any(isinstance(each, str) for each in value))
    return is_text and slot is not None and slot.dtype not in (None, object)


def _guessed(paths: list[Path], wanted: Wanted, given: dict[str, Given]) -> dict[str, Given]:
    free = {name: slot for name, slot in wanted.slots.items() if name not in given}
    arrays = (".npy", ".pb") if free and _only_slot(wanted) else ()
    pictures = IMAGE_SUFFIXES if wanted.role == "input" and any(map(takes_image, free.values())) else ()
    fitting = [path for path in paths if path.suffix.lower() in arrays + pictures and not wanted.is_other_role(path)]
    fitting = [path for path in fitting if wanted.is_own_role(path)] or fitting
    return read_file(fitting[0], Wanted(wanted.role, free), _only_slot(wanted)) if len(fitting) == 1 else {}
