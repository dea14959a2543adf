"""Lets this tree run as `onnx_debugger` without being installed. It imports only Python's own library."""

import atexit
import importlib.util
import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_PACKAGE = ROOT / "debugger" / "__init__.py"
# With the root on its path, the package finds `kernels` and `sample_models` too.
_STAND_IN = f"""\
import importlib.util, sys
folders = {[str(_PACKAGE.parent), str(ROOT)]!r}
spec = importlib.util.spec_from_file_location(__name__, {str(_PACKAGE)!r}, submodule_search_locations=folders)
sys.modules[__name__] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])
"""


def make_importable():
    """Make this process and its children import this tree, and read its version, whatever else is installed."""
    found = importlib.util.find_spec("onnx_debugger")
    if found and found.origin and Path(found.origin).resolve() == _PACKAGE:
        return
    site = Path(tempfile.mkdtemp(prefix="onnx-debugger-"))
    atexit.register(shutil.rmtree, site, ignore_errors=True)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    metadata = f"Metadata-Version: 2.1\nName: onnx-debugger\nVersion: {version}\n"
    files = {"onnx_debugger/__init__.py": _STAND_IN, f"onnx_debugger-{version}.dist-info/METADATA": metadata}
    for name, text in files.items():
        (site / name).parent.mkdir()
        (site / name).write_text(text, encoding="utf-8")
    put_on_path(site)


def put_on_path(folder):
    """Put a folder first among those that this process and its children import from."""
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
