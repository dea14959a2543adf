"""The zip. Reading one only parses it, in memory: nothing is run, unpickled or written."""

import contextlib
import dataclasses
import io
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from ..errors import DebuggerError
from ..store.bisections import Bisection
from ..store.fixes import AppliedRemedy
from ..store.renaming import keeping, rename
from ..store.results import ROLES, BackendInfo, Finding, Role

FORMAT_VERSION = 2
"""Format 2 adds a second model. A bundle of one model is still written in format 1, which earlier releases open."""
MANIFEST = "bundle.json"
ENVIRONMENT = "environment.json"
MODELS: Mapping[Role, tuple[str, str]] = {
    "baseline": ("model.onnx", "inputs.npz"),
    "candidate": ("other_model.onnx", "other_inputs.npz"),
}
"""Each side's model and its inputs. Where there is only one model, it has the baseline's names."""
MODEL_NAMES = {"baseline": "original", "candidate": "copy"}
MOST_BYTES = 2**31
_MOST_TEXT_BYTES = 2**22
_MOST_FILES = 4096
_VERSION_KEY = "onnx_debugger_bundle"
# RuntimeError is for an encrypted member or an unknown compression; NumPy raises the last two for a false header.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, KeyError, TypeError, ValueError)
_DAMAGE_IN_ARRAYS = (MemoryError, OverflowError)

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Copy:
    """The second model of a bundle: the same region, as a converter wrote it."""

    model_text: str
    nodes: int
    culprits: str
    edges: tuple[tuple[str, str, str], ...]
    """The inputs and outputs that it holds otherwise: the original's name, its own, and its type and layout."""
    weight: tuple[tuple[str, ...], ...] = ()
    """If a weight was changed: a header, and the elements that differ most."""
    takes_another: bool = False
    """Whether `repro.py` can be given another conversion of the original."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What a bundle says of its bug. The finding is that of the small model."""

    title: str
    finding: Finding
    baseline: BackendInfo
    candidate: BackendInfo
    install: str
    """The command that installs what `repro.py` needs."""
    transcript: str
    """What `repro.py` printed when the bundle was made."""
    model_text: str
    nodes: int
    anonymized: bool
    notes: tuple[str, ...]
    culprits: str = ""
    """The finding's nodes, each with its operator. An older bundle lacks this field and the next."""
    modules: tuple[str, ...] = ()
    """The `python` backends' modules that `repro.py` imports. They are not in the bundle."""
    copy: Copy | None = None
    """The candidate's model, if it has its own. `model_text`, `nodes` and `culprits` are then the original's."""
    bisection: Bisection | None = None
    """What `bisect` had found for the run's finding, if it was asked."""
    remedies: tuple[AppliedRemedy, ...] = ()
    """Those of `fix` that cured it in the whole model."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    environment: dict[str, str]
    outputs: dict[str, np.ndarray]
    """The tensor that shows the fault, from `baseline`, `candidate` and `expected`, as far as each has it."""
    sizes: dict[str, int]
    """The bytes of each file."""


def outputs_file(source: str) -> str:
    return f"{source}_outputs.npz"


def npz(arrays: Arrays) -> bytes:
    """Unlike `np.savez`, take any name, and store strings without a pickle."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{_key(name)}.npy"), "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array, allow_pickle=False)
    return buffer.getvalue()


def manifest_files(manifest: Manifest, environment: Mapping[str, str]) -> dict[str, bytes]:
    fields = {name: value for name, value in dataclasses.asdict(manifest).items() if value is not None}
    documents = {MANIFEST: {_VERSION_KEY: FORMAT_VERSION if manifest.copy else 1, **fields}, ENVIRONMENT: environment}
    return {name: json.dumps(each, indent=1, allow_nan=False).encode() for name, each in documents.items()}


def check_replaceable(output: Path) -> None:
    if output.exists() and not (output.is_file() and (not output.stat().st_size or is_marked(output))):
        raise DebuggerError(f"'{output}' exists and is no bundle, so it is left alone. Choose another name (--output).")


def publish(files: Mapping[str, bytes], output: Path) -> None:
    """Write the zip beside `output`, and move it there in one step. If it cannot be moved, it is kept."""
    if sum(map(len, files.values())) > MOST_BYTES:
        raise DebuggerError(
            "The fault could not be shrunk below 2 GB. Give it smaller inputs, or more time (--seconds)."
        )
    draft = output.with_name(f".bundle.{secrets.token_hex(4)}.partial")
    try:
        _write_zip(files, draft)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    with keeping("bundle", draft, output):
        check_replaceable(output)
        rename(draft, output)


def _write_zip(files: Mapping[str, bytes], path: Path) -> None:
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in files.items():
                member = zipfile.ZipInfo(name)  # Its date is fixed, so it tells no time zone.
                member.external_attr = 0o644 << 16
                archive.writestr(member, content, zipfile.ZIP_DEFLATED)
        file.flush()
        os.fsync(file.fileno())


def is_bundle(source: Path | BinaryIO) -> bool:
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(source) as archive:
        return MANIFEST in archive.namelist()
    return False


def is_marked(path: Path) -> bool:
    """Whether the debugger wrote this zip. Other programs' may hold a file of the manifest's name too."""
    with contextlib.suppress(KeyError, *_DAMAGE), zipfile.ZipFile(path) as archive, archive.open(MANIFEST) as manifest:
        return f'"{_VERSION_KEY}"'.encode() in manifest.read(100)
    return False


def read_bundle(path: Path) -> Bundle:
    """Raises DebuggerError if the file is no bundle, or is damaged, oversized or from a later release."""
    if not path.is_file():
        raise DebuggerError(f"There is no bundle '{path}'. Check the path.")
    try:
        with _open(path) as archive:
            _check_sizes(archive, path)
            if MANIFEST not in archive.namelist():
                raise DebuggerError(f"'{path.name}' has no {MANIFEST}. Give a zip that `onnx-debugger bundle` wrote.")
            if broken := archive.testzip():
                raise ValueError(f"the checksum of {broken} is wrong")
            document = json.loads(archive.read(MANIFEST))
            if (version := document[_VERSION_KEY]) > FORMAT_VERSION:
                raise DebuggerError(f"'{path.name}' has format {version}, from a later release. Upgrade onnx-debugger.")
            manifest = msgspec.convert(document, Manifest)
            environment = msgspec.convert(json.loads(archive.read(ENVIRONMENT)), dict[str, str])
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            sources = [source for source in (*ROLES, "expected") if outputs_file(source) in sizes]
            arrays = {source: _read_array(archive, source, manifest.finding.tensor, path) for source in sources}
    except (*_DAMAGE, *_DAMAGE_IN_ARRAYS) as error:
        cause = " ".join(str(error).split())[:200]
        raise DebuggerError(f"The bundle '{path.name}' is damaged ({cause}). Download or export it again.") from error
    return Bundle(manifest, environment, {source: each for source, each in arrays.items() if each is not None}, sizes)


def _key(name: str) -> str:
    """A zip ends a name at NUL, and on Windows turns its backslashes round."""
    return name.replace("\0", "%00").replace("\\", "%5C")


def _open(source: Path | bytes) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)


def _check_sizes(archive: zipfile.ZipFile, path: Path) -> None:
    """A member yields no more than the size that it declares, so long as it is stored or deflated."""
    members = archive.infolist()
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it uses an unusual compression")
    size = sum(member.file_size for member in members)
    texts = [member.file_size for member in members if member.filename in (MANIFEST, ENVIRONMENT)]
    if size > MOST_BYTES or len(members) > _MOST_FILES or max(texts, default=0) > _MOST_TEXT_BYTES:
        raise DebuggerError(
            f"'{path.name}' is too large for a bundle: {len(members):,} files of {size:,} bytes. The limit is 2 GB, "
            "and 4 MB for each JSON file. Ask for a smaller one."
        )


def _read_array(archive: zipfile.ZipFile, source: str, tensor: str | None, path: Path) -> np.ndarray | None:
    with _open(archive.read(outputs_file(source))) as arrays:
        _check_sizes(arrays, path)
        if tensor is None or f"{_key(tensor)}.npy" not in arrays.namelist():
            return None
        with arrays.open(f"{_key(tensor)}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
    if array.dtype.kind not in "biufcU" or not array.itemsize:
        raise ValueError(f"{outputs_file(source)} holds {array.dtype} values")
    return array
