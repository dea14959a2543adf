"""The arbiter's list of checked operators is held against ONNX Runtime, on the inputs of ONNX's node tests."""

import warnings

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.loader import load_model_tests

from onnx_debugger.runtimes.worker.arbiter import CHECKED, Arbiter

OPSETS = (13, 25)


def without_nan(value):
    """The arbiter declines NaN."""
    array = np.asarray(value)
    return np.where(np.isnan(array), array.dtype.type(0), array) if array.dtype.kind == "f" else array


def test_the_arbiter_agrees_with_an_independent_runtime_on_every_checked_operator(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if len(case.model.graph.node) == 1]
    compared, differing = set(), []
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    for case in (case for case in cases if case.model.graph.node[0].op_type in CHECKED):
        model, path = case.model, tmp_path / "model.onnx"
        model.ir_version, model.opset_import[0].version = 10, np.clip(model.opset_import[0].version, *OPSETS)
        onnx.save(model, path)
        values = [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in case.data_sets[0][0]]
        feeds = {
            value.name: x if isinstance(x, list) else without_nan(x)
            for value, x in zip(model.graph.input, values, strict=True)
        }
        try:
            theirs = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feeds)
        except Exception:  # No kernel for this type, or an attribute from a later opset.
            continue
        try:
            ours = Arbiter().load(path, []).run(feeds, [value.name for value in model.graph.output])
        except NotImplementedError:
            continue
        compared.add(model.graph.node[0].op_type)
        for mine, other in zip(ours, theirs, strict=True):
            if isinstance(other, np.ndarray) and other.dtype != object:
                slack = 2e-3 if other.dtype == np.float16 else 1e-4
                if np.shape(mine) != other.shape or not np.allclose(mine, other, slack, slack, equal_nan=True):
                    differing.append(case.name)
    assert differing == []
    assert compared == CHECKED
