"""ONNX's own node tests: each passes or is refused, and none gives a wrong value."""

import fnmatch
import math
from fractions import Fraction

import numpy as np
import onnx

from onnx_debugger.kernels.operators import TABLE
from onnx_debugger.kernels.prepared_model import PreparedModel

from . import oracle
from .nodes import as_arrays, node_tests

OWN_KERNELS = {"Resize", "Upsample", "Transpose", "Conv", "ConvTranspose", "MaxPool", "AveragePool"}


def average_pool_by_oracle(test, inputs, _):
    attributes = {entry.name: onnx.helper.get_attribute_value(entry) for entry in test.model.graph.node[0].attribute}
    return [oracle.average_pool(inputs[0], **attributes).astype(np.float32)], test.rtol, test.atol


def aligned_resize_by_oracle(test, inputs, _):
    x, scales = inputs
    mode = next(entry.s.decode() for entry in test.model.graph.node[0].attribute if entry.name == "mode")
    exact = [Fraction(float(scale)) for scale in scales]
    targets = {axis: (math.floor(x.shape[axis] * scale), scale, 0, 1) for axis, scale in enumerate(exact)}
    resized = oracle.resize(x, targets, coordinate_transformation_mode="align_corners", mode=mode)
    return [resized.astype(np.float32)], test.rtol, test.atol


def log_softmax_without_tiny_terms(test, inputs, _):
    return inputs, 0, 0


def two_units_of_float16(test, _, expected):
    return expected, 2 * 2.0**-10, test.atol


# Tests whose expected value cannot be reached by following the specification, and what they are held to instead.
# docs/kernels.md gives the reasons.
DISPUTED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": average_pool_by_oracle,
    "test_logsoftmax_small_log_probability_*_expanded*": log_softmax_without_tiny_terms,
    "test_attention_4d_causal_fp16_expanded": two_units_of_float16,
    # Only up to onnx 1.23, which divided by a length that it had not rounded.
    "test_resize_downsample_scales_*_align_corners": aligned_resize_by_oracle,
}


def matches(actual, expected, rtol, atol):
    expected = np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind in "iub":
        return np.array_equal(actual, expected)
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, 2.0**-6)  # as ONNX's runner allows
    return np.allclose(actual.astype(complex), expected.astype(complex), rtol, atol, equal_nan=True)


def outcome(test, xp):
    ((inputs, expected),) = (map(as_arrays, data_set) for data_set in test.data_sets)
    try:
        actual = PreparedModel(test.model, xp).run(inputs)
    except NotImplementedError:
        return "refused"

    def all_match(values, rtol, atol):
        return all(matches(*pair, rtol, atol) for pair in zip(actual, values, strict=True))

    if all_match(expected, test.rtol, test.atol):
        return "passed"
    for pattern, instead in DISPUTED.items():
        if fnmatch.fnmatchcase(test.name, pattern) and all_match(*instead(test, inputs, expected)):
            return "disputed"
    return "wrong"


def test_each_node_test_passes_or_is_refused(xp):
    outcomes = {"passed": {}, "disputed": {}, "refused": {}, "wrong": {}}
    raised = []
    for test in node_tests():
        try:
            outcomes[outcome(test, xp)][test.name] = {node.op_type for node in test.model.graph.node}
        except Exception as error:  # One try on a GPU should show every fault, and not only the first.
            raised.append(f"{test.name} raised {error!r}")
    print({kind: len(tests) for kind, tests in outcomes.items()})

    assert not (faults := [*raised, *outcomes["wrong"]]), "\n".join(faults)
    assert [name for name, op_types in outcomes["refused"].items() if op_types <= OWN_KERNELS] == []
    assert len(outcomes["passed"]) >= 0.63 * len(node_tests())
    tested = {node.op_type for test in node_tests() for node in test.model.graph.node}  # fewer in an older onnx
    assert (set(TABLE) & tested) - set().union(*outcomes["passed"].values()) == set(), "operators that pass no test"
