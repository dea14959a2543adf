"""Rewrites of whole models: in bodies, with large weights, one after another, and on the backends that are wrong."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import CASES, build, case, require, run_in_process, save, steady_cases

from onnx_debugger.comparison.trial_model import untouched_file
from onnx_debugger.graph.load import load_graph
from onnx_debugger.graph.shapes import TensorType
from onnx_debugger.rewrites.catalog import rewrites_of
from onnx_debugger.runtimes.backend import Backends
from onnx_debugger.runtimes.registry import parse_spec
from onnx_debugger.sample_models.catalog import SAMPLES
from onnx_debugger.tensors.workspace import Workspace

X = np.random.default_rng(0).standard_normal((2, 3, 5, 7)).astype(np.float32)


@pytest.fixture
def outputs(tmp_path):
    """Run a graph in a worker. The result is None if it fails."""
    (folder := tmp_path / "workspace").mkdir()
    with Backends(workspace := Workspace(folder)) as backends:

        def run(graph, spec, inputs):
            path = untouched_file(graph, workspace, graph.proto.ir_version)
            outcome = backends(parse_spec(spec)).run(path, workspace.put(inputs), graph.outputs, is_whole=True)
            return None if outcome.failure else {name: each.load() for name, each in outcome.values.items()}

        yield run


def agree(outputs, expected):
    shared = expected.keys() & (outputs or {}).keys()
    return bool(shared) and all(
        outputs[name].shape == expected[name].shape
        and np.allclose(outputs[name], expected[name], rtol=1e-4, atol=2e-5, equal_nan=True)
        for name in shared
    )


@pytest.mark.parametrize(
    ("nodes", "scope"),
    [
        (
            """[outer] y = If<then_branch = t () => (float[n,3,h,w] a) { [pool] a = %s(x) },
                else_branch = e () => (float[n,3,h,w] b) { [pool] b = Neg(x) }>(go)""",
            ("outer", "then_branch"),
        ),
        (
            """[outer] y = Loop<body = b (int64 i, bool c, float[n,3,h,w] v) => (bool d, float[n,3,h,w] a) {
                d = Identity(c) s = Sin(v) [pool] a = %s(s) }>(two, go, x)""",
            ("outer", "body"),
        ),
        (
            """u = Unsqueeze<axes = [0]>(x) [outer] z = Scan<num_scan_inputs = 1,
                body = b (float[n,3,h,w] v) => (float[n,3,h,w] a) { [pool] a = %s(v) }>(u)
            y = Squeeze<axes = [0]>(z)""",
            ("outer", "body"),
        ),
    ],
    ids=["If", "Loop", "Scan"],
)
def test_a_node_in_a_body_is_rewritten_and_stays_dynamic(tmp_path, nodes, scope):
    pool = 'MaxPool<kernel_shape = [2, 3], auto_pad = "SAME_LOWER">'
    model = build(f"m (float[n,3,h,w] x, bool go) => (float[n,3,h,w] y) <int64 two = {{2}}> {{ {nodes % pool} }}", 11)
    rewrites = list(rewrites_of(load_graph(save(tmp_path, model)), ["pool"], scope))
    assert "Pad the input" in rewrites[0].description
    for rewrite in rewrites:
        onnx.checker.check_model(rewrite.graph.proto, full_check=True)
        for x in (X, X[:1, :, :4, :3].copy()):
            feeds = {"x": x, "go": np.array(True)}
            np.testing.assert_array_equal(run_in_process(rewrite.graph.proto, feeds), run_in_process(model, feeds))


@pytest.mark.parametrize(
    ("dtype", "nodes", "rows"),
    [
        ("float", "{ s = Squeeze(x) t = Sin(s) [odd] y = Softmax<axis = -1>(t) }", 1),
        ("float", "<int64[1] a = {-1}, int64[1] b = {-9}, int64[1] c = {0}> { [odd] y = Slice(x, a, b, c, a) }", 0),
        ("int8", "<int64[1] a = {0}> { [odd] y = ReduceMax(x, a) }", 0),
        ("float", '<float[2] s = {0.7, 1}> { [odd] y = Resize<mode = "linear">(x, , s) }', 10),
    ],
    ids=["the rank changes", "empty and backwards", "the maximum of nothing", "a scale that is rounded"],
)
def test_a_rewrite_holds_at_the_one_size_that_is_special(tmp_path, dtype, nodes, rows):
    model = build(f"m ({dtype}[n,3] x) => (y) {nodes}", 18)
    feeds = {"x": np.arange(rows * 3, dtype=dtype.replace("float", "float32")).reshape(rows, 3)}
    rewrites = list(rewrites_of(load_graph(save(tmp_path, model)), ["odd"]))
    assert rewrites
    for rewrite in (each for each in rewrites if "wider float" not in each.description):  # It may have no kernel.
        ours, theirs = (run_in_process(each, feeds)[0] for each in (rewrite.graph.proto, model))
        np.testing.assert_allclose(ours, theirs, 1e-5, strict=True)


def test_a_float16_product_is_scaled_before_it_can_overflow(tmp_path):
    model = build("m (float16[1,1] x) => (y) { [gemm] y = Gemm<alpha = 0.125>(x, x) }")
    rewrite = next(rewrites_of(load_graph(save(tmp_path, model)), ["gemm"]))
    assert ReferenceEvaluator(rewrite.graph.proto).run(None, {"x": np.float16([[512]])})[0] == 32768


def test_rewrites_chain_and_leave_large_weights_in_their_file(tmp_path, outputs):
    nodes = "[conv] c = Conv<pads = [1, 1, 1, 1]>(x, w) [relu] r = Relu(c) [soft] y = Softmax<axis = 1>(r)"
    first = load_graph(save(tmp_path, build(f"m (float[n,3,h,w] x) => (y) {{ {nodes} }}", w=(64, 3, 3, 3))))
    graph = first
    for name in ("conv", "relu", "soft"):
        graph = next(each.graph for each in rewrites_of(graph, [name]) if "Write" in each.description)
    assert {"Conv", "Relu", "Softmax"}.isdisjoint(node.op_type for node in graph.nodes)
    assert graph.weights == first.weights != {}
    assert agree(outputs(graph, "ort-cpu", {"x": X}), outputs(first, "ort-cpu", {"x": X}))


@pytest.mark.parametrize(
    "node",
    [
        "y = local.Resize(x)",
        "y = MaxPool(x)",
        'y = MaxPool<kernel_shape = [2], strides = [0], auto_pad = "odd">(x)',
        'y = Resize<mode = "unheard of">(x, , x)',
        "y = Softmax<axis = 9>(x)",
        "y = Split<axis = 1>(x, x)",
        "y = SequenceConstruct(x)",
        "y = com.microsoft.GroupQueryAttention(x)",
    ],
)
def test_an_odd_node_raises_nothing(tmp_path, node):
    graph = load_graph(save(tmp_path, f"m (float[n,3] x) => (y) {{ [odd] {node} }}"))
    assert {each.nodes for each in rewrites_of(graph, ["odd"])} == {("odd",)}
    assert [*rewrites_of(graph, ["gone"]), *rewrites_of(graph, ["odd"], ("gone", "body"))] == []


def test_an_output_that_a_rule_cannot_make_keeps_it_from_applying(tmp_path):
    model = "m (float[1,1,5] x) => (y, i) { [n] y, i = MaxPool<kernel_shape = [2], pads = [1, 1]>(x) }"
    for rewrite in rewrites_of(load_graph(save(tmp_path, model)), ["n"]):
        assert [node.attribute("pads") for node in rewrite.graph.nodes if node.name == "n"] == [[1, 1]]


def test_a_weight_that_an_input_can_override_is_not_built_in(tmp_path):
    model = build("m (float[1,4] x, float[2] s) => (y) { [n] y = Resize(x, , s) }", s=np.array([1, 2], np.float32))
    feeds = {"x": X[0, 0, :1, :4].copy(), "s": np.array([2, 3], np.float32)}
    rewrite = next(rewrites_of(load_graph(save(tmp_path, model)), ["n"]))
    np.testing.assert_array_equal(run_in_process(rewrite.graph.proto, feeds), run_in_process(model, feeds))


def test_the_types_of_a_run_serve_where_inference_has_none(tmp_path):
    graph = load_graph(save(tmp_path, "m (float[4] x) => (y) { t = local.Mystery(x) [n] y = Relu(t) }"))
    seen = {"t": TensorType(np.dtype(np.float32), (4,))}
    assert ["Where" in next(rewrites_of(graph, ["n"], seen=each)).description for each in (None, seen)] == [False, True]


def test_a_reduction_hands_on_a_nan_wherever_it_lies(tmp_path):
    graph = load_graph(save(tmp_path, "m (float[9,9] x) => (y) { [n] y = ReduceMax<axes = [1]>(x) }"))
    rewrite = next(each for each in rewrites_of(graph, ["n"]) if "NaN" in each.description)
    assert np.isnan(run_in_process(rewrite.graph.proto, {"x": np.diag(np.full(9, np.nan, np.float32))})).all()


def test_a_division_by_zero_runs(tmp_path):
    graph = load_graph(save(tmp_path, "m (int32[2] x, int32[2] d) => (y) { [n] y = Div(x, d) }"))
    feeds = {"x": np.array([7, 7], np.int32), "d": np.array([0, -2], np.int32)}
    assert run_in_process(next(rewrites_of(graph, ["n"])).graph.proto, feeds)[0][1] == -3


def wrong_spec(name):
    return case(name)[case(name)["wrong_side"]].replace("version=1.32.0,", "").removesuffix(":version=1.32.0")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("opt-double-qdq", "ort-resize-nearest-floor") else pytest.mark.slow)
        for name in steady_cases()
        if wrong_spec(name) != "reference"
    ],
)
def test_some_rewrite_cures_the_real_bug(name, outputs):
    spec, culprits, graph = wrong_spec(name), case(name)["culprit_nodes"], load_graph(CASES / name / "model.onnx")
    require(spec)
    inputs = dict(np.load(CASES / name / "inputs.npz"))
    inputs = {key: value.astype(object) if value.dtype.kind == "U" else value for key, value in inputs.items()}
    expected, scope = dict(np.load(CASES / name / "expected.npz")), {n.name: n.scope for n in graph.walk()}[culprits[0]]
    if name == "ort-skipnorm-half-prepack":
        expected = outputs(graph, case(name)["baseline"], inputs)  # The file is not rounded as float16 is.
    assert not agree(outputs(graph, spec, inputs), expected)
    assert any(agree(outputs(each.graph, spec, inputs), expected) for each in rewrites_of(graph, culprits, scope))


@pytest.mark.parametrize(
    ("name", "op_type"),
    [
        ("align-corners", "Resize"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (
                *((name, "Resize") for name in ("nearest-resize", "constant-resize", "frozen-batch", "trilinear")),
                *((name, "Transpose") for name in ("transpose-launch", "transpose-race")),
            )
        ),
    ],
)
def test_the_first_rewrite_cures_the_sample(tmp_path, outputs, name, op_type):
    sample = SAMPLES[name]
    require(sample.candidate)
    model, inputs = sample.write(tmp_path)
    graph, inputs = load_graph(model), dict(np.load(inputs))
    expected = outputs(graph, sample.baseline, inputs)
    rewrite = next(rewrites_of(graph, [node.name for node in graph.nodes if node.op_type == op_type]))
    assert not agree(outputs(graph, sample.candidate, inputs), expected)
    assert agree(outputs(rewrite.graph, sample.candidate, inputs), expected)
