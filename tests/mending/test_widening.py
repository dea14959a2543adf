"""The precision remedy, on what the real converters write. Its models are checked without the debugger."""

import math
from copy import deepcopy
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import random_graphs
from conversions import halved, quantised, renamed
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from support import build, network, run_in_process, save

from onnx_debugger.comparison.side import ModelSide
from onnx_debugger.comparison.trace import Trace
from onnx_debugger.graph.load import load_graph
from onnx_debugger.graph.node import initializers_of
from onnx_debugger.matching.match import match
from onnx_debugger.mending.precision import Reading, Widener
from onnx_debugger.mending.precision.mixing import Mixer
from onnx_debugger.mending.precision.search import errors_left, fewest
from onnx_debugger.runtimes.backend import Backends
from onnx_debugger.runtimes.registry import parse_spec
from onnx_debugger.sample_models.models import rms_norm
from onnx_debugger.tensors.channels import ruined_channels
from onnx_debugger.tensors.workspace import Workspace

PAIRS = Path(__file__).parents[1] / "pairs"
RNG = np.random.default_rng(0)
PICTURE = {"x": RNG.standard_normal((2, 4, 12, 12), np.float32)}
ROWS = {"x": RNG.standard_normal((16, 64), np.float32)}


@pytest.fixture(scope="module")
def widener_for(tmp_path_factory):
    """Match two models, or take one alone. All tests share the workers."""
    workspace = Workspace(tmp_path_factory.mktemp("workspace"))

    def make(original, copy, inputs, tolerance=0.01, spec="ort-cpu"):
        folder = tmp_path_factory.mktemp("models")
        other = load_graph(save(folder, copy, "copy.onnx"), f"{folder.name}_copy.bin", is_copy=True)
        graph = load_graph(save(folder, original), f"{folder.name}.bin") if original else other
        right = ModelSide(graph, parse_spec("ort-cpu"), first, workspace)
        narrow = ModelSide(other, parse_spec(spec), second, workspace)
        ports = match(Trace(right, {}, workspace.put(inputs)), narrow).ports if original else None
        make.last = graph, other, ports
        return Widener(right, narrow, ports, tolerance)

    with Backends(workspace) as first, Backends(workspace) as second:
        yield make


def whole(graph):
    """Return the model with its weights in it, once the checker has passed it."""
    model = deepcopy(graph.proto)
    for tensor in initializers_of(model.graph):
        if weight := graph.stored(tensor):
            tensor.CopyFrom(
                onnx.helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, bytes(weight.data), True)
            )
    onnx.checker.check_model(model, full_check=True)
    return model


def error(model, original, inputs, *, true_float16=False):
    types = {
        each.name: onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in model.graph.input
    }
    feeds = {name: value.astype(types[name]) for name, value in zip(types, inputs.values(), strict=True)}
    with np.errstate(all="ignore"):
        given = (
            ReferenceEvaluator(model).run(None, feeds) if true_float16 else run_in_process(model, feeds, optimised=True)
        )
    right = run_in_process(original, inputs)[0]
    return np.linalg.norm(given[0].astype(np.float32) - right) / (np.linalg.norm(right) or 1)


def interface(model):
    return list(model.graph.input), list(model.graph.output)


def converted_with(lines, original, inputs):
    """Run the lines as a user would, in the current folder."""

    class Calibration(quantization.CalibrationDataReader):
        rest = iter([inputs])

        def get_next(self):
            return next(self.rest, None)

    names = {"model": deepcopy(original), "calibration": Calibration()}
    exec(lines, names)
    return names["model"]


def layers():
    """Two rows of the second weight are far larger than the rest, and multiply only zeros."""
    rng = np.random.default_rng(1)
    weights = {name: rng.standard_normal((64, 64), np.float32) / 8 for name in ("w1", "w2", "w3")}
    weights["w1"][:, ::32], weights["w2"][::32] = 0, 12
    graph = """layers (float[n,64] x) => (float[n,64] y) {
        [first] a = MatMul(x, w1) [rectify] b = Relu(a) [second] c = MatMul(b, w2) [bend] d = Tanh(c)
        [third] y = MatMul(d, w3) }"""
    return build(graph, **weights)


def four_bits(model, **options):
    quantiser = MatMulNBitsQuantizer(deepcopy(model), block_size=32, **options)
    quantiser.process()
    return quantiser.model.model


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_overflow_that_the_cpu_hides_is_widened_whatever_the_names(widener_for, keep_io_types):
    original, inputs = rms_norm()
    copy = renamed(halved(original, keep_io_types=keep_io_types))
    found = widener_for(original, copy, inputs).widened([inputs])

    assert (found.widening.unit, found.widening.names, found.widening.total) == ("node", ("square", "mean"), 10)
    assert error(copy, original, inputs) < 0.01 < found.error_before
    assert error(whole(found.graph), original, inputs, true_float16=True) < 0.01
    assert interface(whole(found.graph)) == interface(copy)
    errors = {each.widened: each.error for each in found.widening.trade_offs}
    assert (errors[0], errors[2]) == (found.error_before, found.error)

    again = converted_with(found.widening.converter_lines, original, inputs)
    assert error(again, original, inputs, true_float16=True) < 0.01
    assert [each.type for each in again.graph.input] == [
        each.type for each in halved(original, keep_io_types=keep_io_types).graph.input
    ]


@pytest.mark.parametrize("name", ["", "x']\nraise SystemExit #\u202e"])
def test_the_lines_work_for_nodes_with_no_name_or_a_hostile_one(widener_for, name):
    original, inputs = rms_norm()
    for node in original.graph.node:
        node.name = name and name + node.name
    found = widener_for(original, halved(original), inputs).widened([inputs])
    again = converted_with(found.widening.converter_lines, original, inputs)
    assert error(again, original, inputs, true_float16=True) < 0.01


def test_one_float16_model_is_widened_without_an_original(widener_for):
    original, inputs = rms_norm()
    copy, fed = halved(original, keep_io_types=False), {"hidden": inputs["hidden"].astype(np.float16)}
    found = widener_for(None, copy, fed, spec="reference").widened([fed])
    assert found.widening.names == ("square", "mean")
    assert error(whole(found.graph), original, inputs, true_float16=True) < 0.01
    assert interface(whole(found.graph)) == interface(copy)


def test_bfloat16_is_widened_where_values_cancel_with_the_originals_weights(widener_for):
    graph = """shifted (TYPE[n,64] x) => (TYPE[n,64] y) {
        [bend] a = Tanh(x) [lift] b = Add(a, up) [lower] c = Sub(b, down) [turn] y = Neg(c) }"""
    weights = {"up": np.full(64, 100.2, np.float32), "down": np.full(64, 100.1, np.float32)}
    original = build(graph.replace("TYPE", "float"), **weights)
    copy = build(graph.replace("TYPE", "bfloat16"), **{k: v.astype(ml_dtypes.bfloat16) for k, v in weights.items()})
    found = widener_for(original, copy, ROWS, spec="reference").widened([ROWS])
    assert found.widening.names == ("lift", "lower")
    assert error(whole(found.graph), original, ROWS, true_float16=True) < 0.01


def test_a_further_sample_that_overflows_elsewhere_adds_only_its_own_nodes(widener_for):
    graph = """two (float[8] x, float[8] z) => (float[8] y) {
        [square_x] a = Mul(x, x) [root_x] b = Sqrt(a) [square_z] c = Mul(z, z) [root_z] d = Sqrt(c)
        [add] e = Add(b, d) [turn] f = Neg(e) [back] y = Abs(f) }"""
    original, small = build(graph), np.linspace(1, 2, 8, dtype=np.float32)
    first, second = {"x": 500 * small, "z": small}, {"x": small, "z": 500 * small}
    widener = widener_for(original, halved(original), first)
    assert widener.widened([first]).widening.names == ("square_x", "root_x")
    assert widener.widened([first, second]).widening.names == ("square_x", "root_x", "square_z", "root_z")


def test_an_if_is_widened_whole(widener_for):
    graph = """branch (float[8] x, bool flag) => (float[8] y) { [turn] a = Neg(x)
        [choose] y = If(flag) <
            then_branch = one () => (float[8] b) { [square] s = Mul(a, a) [root] b = Sqrt(s) },
            else_branch = two () => (float[8] c) { [same] c = Abs(a) }> }"""
    original, inputs = build(graph), {"x": np.linspace(300, 900, 8, dtype=np.float32), "flag": np.array(True)}
    found = widener_for(original, halved(original), inputs).widened([inputs])
    assert found.widening.names == ("choose", "square", "root", "same")
    assert error(whole(found.graph), original, inputs, true_float16=True) < 0.01
    assert "Add those Casts" in found.widening.converter_lines


@pytest.mark.parametrize(
    "nodes",
    [
        pytest.param("p, q = Split(s) r = Concat<axis = 0>(q, p) t = Sqrt(r) y = Neg(t)", id="several results"),
        pytest.param("l = SequenceConstruct(s, x) r = SequenceAt(l, zero) t = Sqrt(r) y = Neg(t)", id="a sequence"),
        pytest.param("i = ArgMax(s) t = Gather(x, i) y = Sub(x, t)", id="a choice"),
    ],
)
def test_overflow_is_followed_through(widener_for, nodes):
    original = build(f"through (float[8] x) => (float[8] y) <int64 zero = {{0}}> {{ [square] s = Mul(x, x) {nodes} }}")
    inputs = {"x": np.linspace(300, 900, 8, dtype=np.float32)}
    found = widener_for(original, halved(original), inputs).widened([inputs])
    assert "square" in found.widening.names
    assert len(found.widening.names) < found.widening.total
    assert error(whole(found.graph), original, inputs, true_float16=True) < 0.01


@pytest.mark.parametrize(
    ("convert", "tolerance", "total"),
    [
        pytest.param(lambda model: quantised(model, ROWS), 0.08, 8, id="QDQ"),
        pytest.param(lambda model: quantised(model, ROWS, "QOperator"), 0.08, 8, id="QOperator"),
        pytest.param(quantised, 0.08, 6, id="dynamic"),
        pytest.param(four_bits, 0.25, 3, id="4 bits"),
        pytest.param(
            lambda model: four_bits(model, quant_format=quantization.QuantFormat.QDQ), 0.25, 3, id="4 bits, opset 21"
        ),
    ],
)
def test_the_weight_with_outliers_is_left_unquantised(widener_for, tmp_path, monkeypatch, convert, tolerance, total):
    original = layers()
    copy = renamed(convert(original))
    found = widener_for(original, copy, ROWS, tolerance).widened([ROWS])

    assert (found.widening.unit, found.widening.total) == ("tensor", total)
    assert {"w1", "w2", "w3"} & set(found.widening.names) == {"w2"}
    assert error(whole(found.graph), original, ROWS) <= tolerance < error(copy, original, ROWS)
    assert interface(whole(found.graph)) == interface(copy)

    monkeypatch.chdir(tmp_path)
    assert error(converted_with(found.widening.converter_lines, original, ROWS), original, ROWS) <= tolerance


def pair(name):
    original, copy = (onnx.load(PAIRS / name / f"{each}.onnx") for each in ("original", "converted"))
    return original, copy, dict(np.load(PAIRS / name / "inputs.npz"))


@pytest.mark.parametrize(
    ("name", "node"), [("half-cast-left-float", "mask_to_float"), ("half-clamped-constant", "by_period")]
)
def test_a_region_that_the_converter_broke_is_put_back(widener_for, name, node):
    original, copy, inputs = pair(name)
    found = widener_for(original, copy, inputs).widened([inputs])
    assert found.widening.names == (node,)
    assert error(whole(found.graph), original, inputs, true_float16=True) < 0.01


def test_a_ruined_channel_is_mended_though_the_whole_error_was_within_tolerance(widener_for):
    original, copy, inputs = pair("quant-scores-beside-boxes")
    found = widener_for(original, copy, inputs).widened([inputs])
    right, given = (run_in_process(each, inputs)[0][..., -2:] for each in (original, whole(found.graph)))
    assert found.error_before < 0.01
    assert np.abs(given - right).max() < 0.05 * np.abs(right).max()
    assert len(found.widening.names) <= 3


@pytest.mark.parametrize(("noise", "tolerance", "is_ruined"), [(0.15, 0.1, True), (0.15, 0.3, False), (0, 0.9, True)])
def test_a_wide_tolerance_excuses_noise_in_a_small_channel_but_not_its_loss(noise, tolerance, is_ruined):
    right = np.resize([1.0, -1.0], (64, 100)) * ([1] * 99 + [0.2])
    given = right + noise if noise else right * ([1] * 99 + [0])
    assert bool(ruined_channels(right, given, tolerance)) == is_ruined


def test_it_says_why_there_is_nothing_to_gain(widener_for):
    original = build("square (float[8] x) => (float[8] y) { y = Mul(x, x) }")
    large, small = ({"x": np.full(8, each, np.float32)} for each in (500, 3))
    widener = widener_for(original, halved(original, keep_io_types=False), small)
    assert "as they are" in widener.widened([small])
    assert "even with everything in float32" in widener.widened([large])
    assert "no node is 16-bit" in widener_for(None, original, small).widened([small])


@pytest.mark.parametrize(
    "convert", [halved, lambda model: quantised(model, PICTURE), lambda model: quantised(model, PICTURE, "QOperator")]
)
def test_every_mixture_is_a_valid_model_and_the_widest_is_the_original(widener_for, convert):
    original = network()
    widener_for(original, renamed(convert(original)), PICTURE)
    mixer = Mixer(*widener_for.last)
    names = [*mixer.alignment.producer, *mixer.weight_twins.values()]
    narrowest = error(whole(mixer.mixed(())), original, PICTURE)
    assert error(whole(mixer.mixed(names)), original, PICTURE) < 1e-5 < narrowest

    @settings(max_examples=10, derandomize=True, deadline=None)
    @given(st.sets(st.sampled_from(names), min_size=2))
    def check(wide):
        assert error(whole(mixer.mixed(wide)), original, PICTURE) < 3 * narrowest

    check()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=300), st.data())
def test_the_search_finds_the_count_in_few_readings_however_wrong_the_prediction(costs, data):
    enough, tried = data.draw(st.integers(1, len(costs) + 1)), []

    def read(count):
        tried.append(count)
        return Reading(0.001 if count >= enough else 0.5, count >= enough)

    assert fewest(errors_left(costs), read, 0.01, 1, 1) == (enough if enough <= len(costs) else None)
    assert len(tried) <= 2 * math.log2(len(costs) + 1) + 2


@pytest.mark.slow
@pytest.mark.parametrize("form", ["float16", "QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("seed", [seed for seed in range(30) if seed % 3 != 2])  # The others are float16 already.
def test_a_random_model_is_brought_within_a_third_of_its_error(widener_for, seed, form):
    original, inputs = random_graphs.make(seed)
    copy = halved(original) if form == "float16" else quantised(original, None if form == "dynamic" else inputs, form)
    probe = widener_for(original, copy, inputs, 1.0).meter.measure(widener_for.last[1], [inputs])
    if probe.error < 1e-5:
        return
    widener = widener_for(original, renamed(copy), inputs, probe.error / 3)
    found = widener.widened([inputs])
    assert not isinstance(found, str), found
    assert 0 < len(found.widening.names) <= found.widening.total
    assert error(whole(found.graph), original, inputs) <= 1.01 * probe.error / 3
