"""Run a fix's `run.py` as a user would, with none of the product's code between it and the expected values."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from onnx_debugger.runtimes.registry import parse_spec

# For Python 3.7. It shuts out what a deployment need not have, and keeps the outputs that an .npz file can hold.
_CALLER = """\
import sys
folder, inputs, outputs = sys.argv[1:4]
sys.modules.update(dict.fromkeys(sys.argv[4:]))
sys.path.insert(0, folder)
import numpy as np
from run import run
feeds = {name: each.astype(object) if each.dtype.kind == "U" else each for name, each in np.load(inputs).items()}
for _ in range(3):
    results = run(feeds)
arrays = {name: each for name, each in results.items() if isinstance(each, np.ndarray)}
np.savez(outputs, **{name: each.astype(str) if each.dtype == object else each for name, each in arrays.items()})
"""


def outputs_of_script(folder, spec, inputs, without=("onnx", "onnx_debugger")):
    """Return what the third call of `run` gives, from another working folder, and `without` these packages."""
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(fed := Path(scratch) / "inputs.npz", **inputs)
        line = [*parse_spec(spec).interpreter(), "-B", "-c", _CALLER, Path(folder).resolve(), fed, "out.npz", *without]
        done = subprocess.run(line, cwd=scratch, capture_output=True, text=True, timeout=300)
        if done.returncode:
            raise RuntimeError(f"run.py ended with status {done.returncode}: {done.stderr[-1000:]}")
        with np.load(Path(scratch) / "out.npz") as outputs:
            return dict(outputs)


def mismatches(outputs, expected, share=2e-5):
    """Return the outputs that are further from the expected ones than this share of their largest value."""
    shared = [name for name in outputs if name in expected]
    assert shared, "No output has an expected value."
    return [name for name in shared if not _is_near(outputs[name], expected[name], share)]


def _is_near(ours, right, share):
    if ours.shape != right.shape or ours.dtype.kind != "f":
        return np.array_equal(ours, right)
    scale = np.abs(right[np.isfinite(right)]).max(initial=0)
    return np.allclose(ours, right, rtol=share, atol=share * scale, equal_nan=True)
