"""Builds and runs a model of one node, and loads ONNX's own."""

import functools
import warnings

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

from onnx_debugger.kernels.prepared_model import PreparedModel


def node_model(op_type, inputs, *, opset=22, outputs=1, domain="", **attributes):
    """`inputs` are arrays, with None for one that is left out. Attributes that are None are left out too."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in zip(names, inputs, strict=True)
            if name
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def run_node(xp, op_type, *inputs, **options):
    results = PreparedModel(node_model(op_type, inputs, **options), xp).run([x for x in inputs if x is not None])
    return results if len(results) > 1 else results[0]


@functools.cache
def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they overflow on purpose
        return load_model_tests(kind="node")


def as_arrays(values):
    return [numpy_helper.to_array(value) if isinstance(value, TensorProto) else value for value in values]


def noise(shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return np.asarray(generator.standard_normal(shape)).astype(dtype)


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_rounds_to(actual, exact, dtype):
    """`actual` is of that type, and is the float64 `exact` but for rounding."""
    assert (actual.dtype, actual.shape) == (dtype, exact.shape)
    if actual.dtype.kind in "iu":
        limits = np.iinfo(dtype)
        np.testing.assert_allclose(actual, exact.clip(limits.min, limits.max), rtol=0, atol=0.501)
    else:
        # Half precision is computed in float32 and rounded once.
        working = 16 * np.finfo(np.promote_types(dtype, np.float32)).eps * np.abs(exact).max(initial=1)
        np.testing.assert_allclose(actual.astype(float), exact, rtol=float(np.finfo(dtype).eps) / 2, atol=working)
