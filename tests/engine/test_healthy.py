"""No false alarm."""

import numpy as np
import pytest
from random_graphs import make
from support import build, network, require, statuses

QUANTISED = """
    m (float[2,8,16,16] x) => (float[2,8,16,16] y)
    <float s = {0.031}, uint8 z = {128}, float ws = {0.004}, int8 wz = {0}> {
        q0 = QuantizeLinear(x, s, z) d0 = DequantizeLinear(q0, s, z)
        w = DequantizeLinear(k, ws, wz)
        c1 = Conv<pads = [1, 1, 1, 1]>(d0, w) q1 = QuantizeLinear(c1, s, z) d1 = DequantizeLinear(q1, s, z)
        c2 = Conv<pads = [1, 1, 1, 1]>(d1, w) q2 = QuantizeLinear(c2, s, z) d2 = DequantizeLinear(q2, s, z)
        c3 = Add(d1, d2) q3 = QuantizeLinear(c3, s, z) y = DequantizeLinear(q3, s, z)
    }
"""
DELICATE = """
    m (float[2,3,60,300] x) => (float[2,3,60,300] tiny, float[2,3,60,300] cancelled, float[2,3,97,513] resized)
    <float twenty = {20}, float big = {1000}, int64[4] sizes = {2, 3, 97, 513}> {
        low = Sub(x, twenty) tiny = Sigmoid(low)
        high = Add(x, big) scaled = Sqrt(high) centre = ReduceMean<axes = [-1]>(scaled) cancelled = Sub(scaled, centre)
        resized = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , , sizes)
    }
"""
ODD_TYPES = """
    m (float[4,6] x, string[3] words) => (float[4,6] joined, string[6] twice, float[4,6] smooth) {
        narrow = Cast<to = 16>(x)
        wide = Cast<to = 1>(narrow)
        pieces = SplitToSequence(wide)
        joined = ConcatFromSequence<axis = 0>(pieces)
        twice = Concat<axis = 0>(words, words)
        smooth = com.microsoft.Gelu(x)
    }
"""


@pytest.mark.parametrize(
    "candidate", ["ort-cpu:opt=all", "openvino", "reference", "ort-webgpu", "cupy:device=emulated"]
)
def test_a_healthy_network_agrees(compare, candidate):
    require(candidate)
    result = compare(network(), candidate)
    assert (result.verdict, result.findings, result.first_divergence) == ("agree", (), None)
    assert (result.checked, result.unchecked) == (19, 0)
    assert not any(output.accumulated.beyond_rounding for node in result.nodes for output in node.outputs)


@pytest.mark.nvidia
@pytest.mark.parametrize("candidate", ["ort-cuda:use_tf32=0", "ort-tensorrt", "cupy"])
def test_a_healthy_network_agrees_on_an_nvidia_gpu(compare, candidate, monkeypatch):
    require(candidate)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    result = compare(network(), candidate)
    assert (result.verdict, result.unchecked) == ("agree", 0)


@pytest.mark.parametrize("candidate", ["openvino", "cupy:device=emulated"])
def test_cancellation_tiny_results_and_rounded_positions_are_no_fault(compare, candidate):
    require(candidate)
    assert compare(DELICATE, candidate).verdict == "agree"


def test_integer_kernels_may_land_one_step_away(compare):
    kernels = np.random.default_rng(0).integers(-50, 50, (8, 8, 3, 3)).astype(np.int8)
    assert compare(build(QUANTISED, k=kernels)).verdict == "agree"


def test_a_winograd_convolution_is_no_fault(compare, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", __file__.removesuffix("test_healthy.py"))
    layers = " ".join(f"c{i} = Conv<pads = [1, 1, 1, 1]>(t{i}, w) t{i + 1} = Relu(c{i})" for i in range(4))
    model = build(f"m (float[1,64,24,24] t0) => (float[1,64,24,24] t4) {{ {layers} }}", w=(64, 64, 3, 3))
    result = compare(model, "python:module=winograd")

    assert result.verdict == "agree"
    assert result.nodes[0].outputs[0].own.relative > 100 * np.finfo(np.float32).eps


def test_random_nodes_are_pinned_and_unchecked(compare):
    result = compare("m (float[4,4] x) => (float[4,4] y) { [draw] r = RandomNormalLike(x) [add] y = Add(x, r) }")
    assert (result.verdict, statuses(result)) == ("agree", {"draw": "unchecked", "add": "identical"})


def test_bfloat16_sequences_strings_and_contrib_operators_are_checked(compare):
    result = compare(ODD_TYPES)
    assert (result.verdict, result.checked) == ("agree", 6)
    assert [node.outputs[0].dtype for node in result.nodes] == [
        "bfloat16",
        "float32",
        None,
        "float32",
        "string",
        "float32",
    ]


def test_nan_on_both_sides_agrees_with_a_note(compare):
    result = compare("m (float[8] x) => (float[8] y) { a = Abs(x) n = Neg(a) y = Sqrt(n) }")
    assert result.verdict == "agree"
    assert any("NaN on both sides" in note for note in result.notes)


def test_a_model_that_runs_on_neither_side_is_inconclusive(compare):
    model = "m (float[3] x, int64[1] at) => (float[1] y) { s = Sin(x) y = Gather(s, at) }"
    result = compare(model, inputs={"at": np.array([7])})
    assert (result.verdict, result.checked, result.findings) == ("inconclusive", 1, ())


@pytest.mark.parametrize("seed", [13, 14, 18, 31, 83, 338, 394, 405])
def test_a_badly_conditioned_random_graph_agrees(compare, seed):
    require("openvino")
    model, inputs = make(seed)
    assert compare(model, "openvino", inputs=inputs).verdict == "agree"
