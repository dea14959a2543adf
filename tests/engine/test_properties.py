"""Seeded property tests of our own logic."""

import math

import ml_dtypes
import numpy as np
import onnxruntime
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import build, save

from onnx_debugger.comparison.alignment import align
from onnx_debugger.comparison.minimise import shortest_span, without_spares
from onnx_debugger.graph.load import load_graph
from onnx_debugger.runtimes.worker import exact_pool, exact_resize
from onnx_debugger.tensors.allowance import Allowance, measure
from onnx_debugger.tensors.workspace import Workspace

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0)
DTYPES = st.sampled_from([np.float16, np.float32, np.float64, np.int8, np.int64, np.uint64, np.bool_])


@seeded
@given(value=arrays.arrays(DTYPES, SHAPES), narrow=st.booleans())
def test_a_stored_tensor_comes_back_bit_for_bit(tmp_path_factory, value, narrow):
    value = value.view(ml_dtypes.bfloat16) if narrow and value.dtype == np.float16 else value
    loaded = Workspace(tmp_path_factory.mktemp("packs")).put({"a": [value.T, None]})["a"].load()
    assert (loaded[0].dtype, loaded[0].shape, loaded[0].tobytes(), loaded[1]) == (
        value.dtype,
        value.T.shape,
        value.T.tobytes(),
        None,
    )


@seeded
@given(data=st.data(), dtype=DTYPES, shape=SHAPES)
def test_a_difference_is_always_finite_and_exact_means_equal(data, dtype, shape):
    baseline, candidate = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    difference = measure(baseline, candidate, Allowance(exact=True))
    assert all(map(math.isfinite, (difference.absolute, difference.relative, difference.score)))
    with np.errstate(all="ignore"):
        subnormal = np.abs(baseline - candidate) <= np.finfo(dtype).tiny if baseline.dtype.kind == "f" else False
    equal = (baseline == candidate) | ((baseline != baseline) & (candidate != candidate)) | subnormal
    assert difference.beyond_rounding == (not equal.all())


@seeded
@given(seed=st.integers(0, 999), size=st.integers(1, 5000), exponent=st.integers(-20, 20), at=st.integers(0, 4999))
def test_rounding_passes_and_one_wrong_element_does_not_at_any_scale(seed, size, exponent, at):
    baseline = (np.random.default_rng(seed).standard_normal(size) * 10.0**exponent).astype(np.float32)
    candidate = np.nextafter(baseline, np.float32(np.inf))
    assert measure(baseline, candidate, Allowance()).kind == "rounding"
    candidate[at % size] += np.abs(baseline).max() / 1000
    difference = measure(baseline, candidate, Allowance())
    assert (difference.kind, difference.count, difference.worst_index) == ("values", 1, (at % size,))


@seeded
@given(data=st.data(), size=st.integers(1, 4096))
def test_the_search_finds_exactly_what_is_needed_in_few_tests(data, size):
    needed = data.draw(st.sets(st.integers(0, size - 1), min_size=1, max_size=4))
    tests = []

    def holds(items):
        tests.append(items)
        return needed <= set(items)

    assert set(without_spares(shortest_span(range(size), holds), holds)) == needed
    assert len(tests) <= (3 + 4 * len(needed)) * (math.log2(size) + 2)


@seeded
@given(data=st.data())
def test_a_cut_is_fed_what_it_reads_and_exposes_what_others_read(tmp_path_factory, data):
    reads = [data.draw(st.tuples(st.integers(0, index), st.integers(0, index))) for index in range(8)]
    nodes = " ".join(f"t{index + 1} = Add(t{left}, t{right})" for index, (left, right) in enumerate(reads))
    graph = load_graph(save(tmp_path_factory.mktemp("cut"), f"m (float[1] t0) => (float[1] t8) {{ {nodes} }}"))
    alignment = align(graph)
    inside = data.draw(st.sets(st.sampled_from(alignment.blocks), min_size=1))
    parts = ([block for block in alignment.blocks if (block in inside) == chosen] for chosen in (True, False))
    cut, rest = (alignment.exposing_crossing(blocks).cut(graph) for blocks in parts)

    assert set(cut.inputs) <= {"t0", *rest.outputs}
    assert set(rest.inputs) <= {"t0", *cut.outputs}
    assert "t8" in cut.outputs + rest.outputs


def on_onnx_runtime(node, x, **weights):
    model = build(f"m (float[a,b,c,d] x) => (float[e,f,g,h] y) {{ y = {node} }}", opset=22, ir_version=10, **weights)
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, {"x": x}
    )[0]


@seeded
@given(
    old=st.integers(2, 9),
    new=st.integers(1, 20),
    mode=st.sampled_from(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]),
)
def test_the_arbiters_resize_matches_an_independent_one(old, new, mode):
    x, sizes = np.random.default_rng(0).random((1, 1, old, 5), np.float32), np.array([1, 1, new, 7])
    theirs = on_onnx_runtime(
        f'Resize<mode = "linear", coordinate_transformation_mode = "{mode}">(x, , , s)', x, s=sizes
    )
    ours = exact_resize.resize(x, None, sizes, {"mode": "linear", "coordinate_transformation_mode": mode})
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@seeded
@given(data=st.data(), average=st.booleans(), ceil=st.integers(0, 1), padded=st.integers(0, 1))
def test_the_arbiters_pooling_matches_an_independent_one(data, average, ceil, padded):
    kernel, strides = (data.draw(st.lists(st.integers(1, 4), min_size=2, max_size=2)) for _ in range(2))
    pads = [data.draw(st.integers(0, kernel[axis % 2] - 1)) for axis in range(4)]
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads, "ceil_mode": ceil}
    attributes |= {"count_include_pad": padded} if average else {}
    x = np.random.default_rng(0).random((1, 2, 7, 8), np.float32)
    text = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    theirs = on_onnx_runtime(f"{'AveragePool' if average else 'MaxPool'}<{text}>(x)", x)
    np.testing.assert_allclose(exact_pool.pool(x, attributes, average=average), theirs, atol=1e-6, strict=True)
