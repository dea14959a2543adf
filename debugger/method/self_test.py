"""Show that a backend both agrees on a healthy model and is caught on a faulty one."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from ..errors import DebuggerError
from ..options import Options
from ..progress import no_progress
from ..store.results import BackendInfo
from .compare import compare_models

_MODEL = """
    <ir_version: 8, opset_import: ["" : 17]>
    check (float[2,1,6,6] x) => (float[2,2,4,4] y)
    <float[2,1,3,3] w = {1, 0, -1, 2, 0, -2, 1, 0, -1, 1, 2, 1, 0, 0, 0, -1, -2, -1}, float gain = {%s}>
    {
        [conv] edges = Conv(x, w)
        [gain] scaled = Mul(edges, gain)
        [softmax] y = Softmax<axis = 1>(scaled)
    }
"""
_GAIN, _FAULTY_GAIN = 0.125, 0.126


def self_tested(info: BackendInfo) -> BackendInfo:
    try:
        problem = _problem(info.spec)
    except DebuggerError as error:
        problem = str(error)
    return replace(info, self_test="failed" if problem else "passed", reason=problem)


def _problem(spec: str) -> str:
    # Small whole numbers are exact in TF32 too.
    x = np.random.default_rng(0).integers(-8, 9, (2, 1, 6, 6)).astype(np.float32)
    kernels = onnx.numpy_helper.to_array(onnx.parser.parse_model(_MODEL % _GAIN).graph.initializer[0])
    edges = np.einsum("nchwij,kcij->nkhw", np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)), kernels)
    expected = {"edges": edges, "scaled": edges * _GAIN}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for gain, culprits in ((_GAIN, []), (_FAULTY_GAIN, [("gain",)])):
            path = Path(folder, "model.onnx")
            onnx.save(onnx.parser.parse_model(_MODEL % gain), path)
            options = Options(candidate=spec, inputs={"x": x}, expected=expected)
            result = compare_models([path], options, Path(folder, "run"), no_progress)
            if result.verdict == "inconclusive" or [finding.nodes for finding in result.findings] != culprits:
                return f"On the {'faulty' if culprits else 'healthy'} model: {result.summary}"
    return ""
