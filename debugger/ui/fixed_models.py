"""Where the app keeps the folder that `fix` wrote for a run."""

import contextlib
import hashlib
import io
import os
import shutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ..store.fixes import Fix
from ..store.renaming import rename


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


@dataclass(frozen=True)
class FixedModels:
    """A model's folder is named after its result, so it is never offered beside one that the command stored later."""

    folder: Path

    @classmethod
    def of(cls, run: Path, parent: Path) -> "FixedModels":
        return cls(parent / _digest(os.fsencode(os.path.normpath(run.absolute()))))

    @property
    def draft(self) -> Path:
        """Where `fix` is to write."""
        return self.folder / "draft" / "fixed"

    def of_result(self, fix: Fix) -> Path:
        return self.folder / _digest(msgspec.json.encode(replace(fix, folder="", notes=())))

    def keep(self, fix: Fix | None) -> None:
        """Let the draft replace the older model if `fix` has cured, and drop it otherwise."""
        if fix:
            for older in set(self.folder.glob("*")) - {self.draft.parent}:
                shutil.rmtree(older)
            if fix.cured:
                rename(self.draft, self.of_result(fix))
        shutil.rmtree(self.draft.parent, ignore_errors=True)
        with contextlib.suppress(OSError):  # It holds a model.
            self.folder.rmdir()

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def zipped(folder: Path) -> bytes:
    """Weights hardly compress, so the files are only stored."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(folder.iterdir()):
            if path.is_file():
                archive.write(path, path.name)
    return buffer.getvalue()
