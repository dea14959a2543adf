"""Find an older Python on this machine, for an old release of a runtime."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Python(NamedTuple):
    minor: int
    path: str
    """Empty if it is not installed."""


def find_python(minors: range) -> Python:
    """Return the debugger's own if it is one of these minor versions of Python 3, and else the newest that is here."""
    if sys.version_info.minor in minors:
        return Python(sys.version_info.minor, sys.executable)
    for minor in reversed(minors):
        for path in _pythons_named(f"3.{minor}"):
            check = [path, "-B", "-c", f"import sys; sys.exit(sys.version_info[:2] != (3, {minor}))"]
            if subprocess.run(check, capture_output=True).returncode == 0:  # A pyenv shim may be dead.
                return Python(minor, path)
    return Python(minors[-1], "")


def _pythons_named(version: str) -> Iterator[str]:
    """Yield likely interpreters: on PATH, then in the folders of pyenv, conda and uv."""
    if found := shutil.which(f"python{version}"):
        yield found
    home = Path.home()
    roots = [Path(os.environ.get("PYENV_ROOT", home / ".pyenv")) / "versions", home / ".local/share/uv/python"]
    roots += [home / name / "envs" for name in (".conda", "miniforge3", "miniconda3", "anaconda3", "micromamba")]
    roots += [Path(os.environ[name]) / "envs" for name in ("MAMBA_ROOT_PREFIX", "CONDA_PREFIX") if name in os.environ]
    for root in roots:
        for pattern in (f"*/bin/python{version}", "*/python.exe"):
            yield from map(str, sorted(root.glob(pattern)))
