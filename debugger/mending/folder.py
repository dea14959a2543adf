"""The folder of a fix. `fix.json` lists its files, so that only an untouched earlier fix is ever replaced."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import DebuggerError
from ..store.fixes import Fix
from ..store.renaming import swap
from ..tensors import packs
from ..tensors.workspace import Values

FORMAT_VERSION = 1
MODEL = "model.onnx"
_MANIFEST, _OUTPUTS = "fix.json", "outputs.pack"
_LARGEST_OUTPUT = 64 * 2**20


def check_replaceable(folder: Path) -> None:
    """Raises DebuggerError unless the folder is new, empty, or an earlier fix with nothing added or edited."""
    if not folder.exists():
        return
    if not folder.is_dir() or Path.cwd().is_relative_to(folder.resolve()):
        what = "is the working folder, or holds it" if folder.is_dir() else "is a file"
        raise DebuggerError(f"'{folder}' {what}, so it is left alone. Choose another folder (--output).")
    digests = _manifest(folder).get("files", {})
    for path in sorted(folder.iterdir()):
        is_ours = path.is_file() and path.name in digests and _digest(path) == digests[path.name]
        if not (is_ours or (digests and path.name in (_MANIFEST, "__pycache__"))):
            what = "has been edited" if path.name in digests else "is no part of an earlier fix"
            raise DebuggerError(
                f"'{path.name}' in '{folder}' {what}, so the folder is left alone. Choose another (--output)."
            )


def publish(draft: Path, folder: Path, fix: Fix, outputs: Mapping[str, Values]) -> None:
    """Finish the draft with its manifest, and move it to its place in one step."""
    with (draft / _OUTPUTS).open("wb") as pack:
        references = {
            source: {
                name: packs.write(pack, stored.load(), alone=True)
                for name, stored in values.items()
                if stored.size_in_bytes <= _LARGEST_OUTPUT
            }
            for source, values in outputs.items()
        }
    files = {path.name: _digest(path) for path in sorted(draft.iterdir())}
    result = replace(fix, folder="")  # The folder may be moved or passed on.
    document = {"onnx_debugger_fix": FORMAT_VERSION, "files": files, "result": result, "outputs": references}
    (draft / _MANIFEST).write_text(json.dumps(document, default=vars), encoding="utf-8")
    check_replaceable(folder)
    swap(draft, folder.resolve(), "earlier fix")


def outputs_of(folder: str | os.PathLike[str]) -> dict[str, dict[str, Any]]:
    """Return the `right` outputs on the first sample, and those `before` and `after` the fix, each by name."""
    try:
        stored = _manifest(Path(folder))["outputs"].items()
        return {source: {name: packs.read(Path(folder), at) for name, at in each.items()} for source, each in stored}
    except (OSError, ValueError, KeyError) as error:
        raise DebuggerError(f"'{folder}' holds no whole fix. Name a folder that `onnx-debugger fix` wrote.") from error


def _manifest(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        document = json.loads((folder / _MANIFEST).read_bytes())
        if document["onnx_debugger_fix"] <= FORMAT_VERSION and isinstance(document["files"], dict):
            return dict(document)
    return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
