"""Unpack a zip, and list what a person would say that a folder holds."""

import shutil
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO

from ..errors import DebuggerError


def unpack(name: str, content: BinaryIO | Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(content) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            size = sum(member.file_size for member in members)
            if size > shutil.disk_usage(folder).free // 2:
                raise DebuggerError(f"'{name}' unpacks to {size / 1e9:.1f} GB, over half of the free disk. Make room.")
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # As PowerShell 5 writes its folders.
                check_free(folder, member.filename)
                archive.extract(member, folder)  # Drops `..` and roots from names, and makes no links.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DebuggerError(f"'{name}' is not a zip that can be read ({error}). Zip the files again.") from error


def check_free(folder: Path, name: str) -> None:
    parts = (part for part in name.split("/") if part != "..")
    if (path := folder.joinpath(*parts)).is_relative_to(folder) and path.is_file() and is_visible(path):
        raise DebuggerError(f"Two of the files are called '{name}'. Leave one out, or rename it.")


def is_visible(path: Path) -> bool:
    """macOS adds `__MACOSX` to a zip, with a hidden twin of every file."""
    return not path.name.startswith(".") and path.name != "__MACOSX"


def entries(folder: Path) -> list[Path]:
    return sorted(filter(is_visible, folder.iterdir()))
