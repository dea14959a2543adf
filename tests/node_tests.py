"""ONNX's node tests, as the tests and the benchmarks use them."""

import functools
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import onnx_debugger


@functools.cache
def node_tests():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


def arrays(ports, values):
    plain = (onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values)
    return {port.name: value for port, value in zip(ports, plain, strict=True)}


def matches(value, expected):
    """By the test's own tolerance."""
    if isinstance(expected, list):
        return isinstance(value, list) and len(value) == len(expected) and all(map(matches, value, expected))
    if value is None or expected is None or isinstance(value, list):
        return value is expected
    value, expected = np.asarray(value), np.asarray(expected)
    if value.shape != expected.shape or expected.dtype.kind in "OSU":
        return value.tolist() == expected.tolist()
    return np.allclose(value.astype(np.complex128), expected.astype(np.complex128), 1e-3, 1e-7, equal_nan=True)


def outcome_of(case, folder):
    """Return the verdict, or `refused` for a clear error. Asserts that no side is blamed that passes the test."""
    graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
    onnx.save(case.model, folder / "model.onnx")
    try:
        result = onnx_debugger.compare(
            folder / "model.onnx", candidate="reference", inputs=arrays(graph.input, inputs), out=folder / "run"
        )
    except onnx_debugger.DebuggerError:
        return "refused"
    run, expected = onnx_debugger.open_run(result.run), arrays(graph.output, outputs)
    for side in ("baseline", "candidate"):
        passes = all(matches(run.tensor(name, side, "untouched"), value) for name, value in expected.items())
        blamed = [each.cause for each in result.findings if each.wrong_side in (side, "both")]
        assert not (passes and blamed), f"the {side} passes the test, but: {blamed[0]}"
    return result.verdict
