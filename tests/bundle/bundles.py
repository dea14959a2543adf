"""Make, unpack and run bundles."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
from support import save

from onnx_debugger import compare, write_bundle
from onnx_debugger.bundle.archive import read_bundle

FIXTURES = Path(__file__).parent / "fixtures"
NEG = "g (float[3,5] x) => (float[3,5] y) { [neg] y = Neg(x) }"
HOSTILE = 'q"\'\n```\n"""<img src=x onerror=alert(1)> | \\ {{ 7 * 7 }} \x1b[31m'


def stored_run(folder, model, **options):
    result = compare(save(folder, model), out=folder / "run", **options)
    assert result.findings, result.summary
    return folder / "run"


class Unpacked:
    """The bundle of a run, as a maintainer has it."""

    def __init__(self, run, folder, **options):
        self.zip = write_bundle(run, folder / "bug.zip", **options)
        self.folder = folder / "unpacked"
        with zipfile.ZipFile(self.zip) as archive:
            archive.extractall(self.folder)
        self.manifest = read_bundle(self.zip).manifest
        self.model = onnx.load(self.folder / "model.onnx")
        self.operators = [node.op_type for node in self.model.graph.node]
        self.inputs = dict(np.load(self.folder / "inputs.npz"))
        self.weights = {each.name: onnx.numpy_helper.to_array(each) for each in self.model.graph.initializer}

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def all_bytes(self):
        return b"".join(path.read_bytes() for path in self.folder.iterdir())

    def repro(self, **environment):
        return repro(self.folder, **environment)


def repro(folder, python=sys.executable, **environment):
    line = [python, "repro.py"]
    return subprocess.run(line, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=300)
