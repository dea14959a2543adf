"""Small models built in place, and ways to run the product on them."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from onnx_debugger.runtimes.catalog import probe

CASES = Path(__file__).parent / "cases"

# Convolutions with a skip connection, then attention and a normalisation.
NETWORK = """
    network (float[batch,4,12,12] x) => (float[batch,8,144] y)
    <int64[3] rows = {0, 8, 144}, float two = {2}, float tiny = {0.00001}, float root = {12}> {
        [conv1] c1 = Conv<pads = [1, 1, 1, 1]>(x, w1)
        [relu1] r1 = Relu(c1)
        [conv2] c2 = Conv<pads = [1, 1, 1, 1]>(r1, w2)
        [skip] s = Add(c2, r1)
        [tanh] t = Tanh(s)
        [flatten] f = Reshape(t, rows)
        [keys] k = Transpose<perm = [0, 2, 1]>(f)
        [scores] q = MatMul(f, k)
        [temper] d = Div(q, root)
        [softmax] p = Softmax<axis = -1>(d)
        [attend] a = MatMul(p, f)
        [project] o = MatMul(a, w3)
        [mean] m = ReduceMean<axes = [-1]>(o)
        [centre] z = Sub(o, m)
        [square] e = Pow(z, two)
        [variance] v = ReduceMean<axes = [-1]>(e)
        [steady] u = Add(v, tiny)
        [deviation] n = Sqrt(u)
        [normalise] y = Div(z, n)
    }
"""


def build(graph, opset=17, ir_version=8, **weights):
    """Parse a graph. Each keyword is a weight: an array, or a shape to fill with seeded values."""
    others = "".join(f', "{domain}" : 1' for domain in ("com.microsoft", "local") if f"{domain}." in graph)
    opsets = f'["" : {opset}{others}]'
    model = onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: {opsets}> {graph}")
    rng = np.random.default_rng(0)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = (rng.standard_normal(value) / np.sqrt(np.prod(value[1:]))).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def save(folder, model, name="model.onnx", **options):
    path = folder / name
    onnx.save(build(model) if isinstance(model, str) else model, path, **options)
    return path


def network():
    return build(NETWORK, w1=(8, 4, 3, 3), w2=(8, 8, 3, 3), w3=(144, 144))


def chain(length):
    nodes = " ".join(f"[n{i}] t{i + 1} = {('Sin', 'Neg', 'Sinh')[i % 3]}(t{i})" for i in range(length))
    return build(f"chain (float[4,16] t0) => (float[4,16] t{length}) {{ {nodes} }}")


def command(*arguments, cwd, env=None):
    line = [sys.executable, "-m", "onnx_debugger", *map(str, arguments)]
    return subprocess.run(line, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=600)


def statuses(result):
    return {node.name: node.status for node in result.nodes}


def named(result):
    return [finding.nodes for finding in result.findings]


def case(name):
    return json.loads((CASES / name / "case.json").read_text())


def steady_cases():
    """Return the names of the cases that are no race, and so show on a busy machine too."""
    names = sorted(path.parent.name for path in CASES.glob("*/case.json"))
    return [name for name in names if case(name)["kind"] != "nondeterministic"]


def require(*specs):
    """Skip, with the cause and the fix, unless these backends start here."""
    for spec in specs:
        if not (info := _probed(spec)).available:
            pytest.skip(f"{spec}: {info.reason}")


_probed = functools.cache(probe)


def run_in_process(model, feeds, *, optimised=False):
    """Run on this environment's ONNX Runtime, without the cost of a worker."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, feeds)
