"""The node where a NaN or an infinity first arises is named, unless it is meant, discarded, or came with the inputs."""

import numpy as np
import pytest
from support import build, save

from onnx_debugger.comparison.side import ModelSide
from onnx_debugger.comparison.trace import Trace
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.sample import make_sample
from onnx_debugger.inspection.nonfinite import nonfinite_defects
from onnx_debugger.inspection.traces import traced
from onnx_debugger.options import InputOptions
from onnx_debugger.runtimes.backend import Backends
from onnx_debugger.runtimes.registry import parse_spec
from onnx_debugger.tensors.workspace import Workspace

X = np.array([[0, 0, 0], [1, -2, 100]], np.float32)
CONSTANTS = {"zero": 0, "one": 1, "low": -np.inf, "lowest": np.finfo("f4").min, "nan": np.nan}
BODY = """n = Constant<value = int64 {9}>() go = Constant<value = bool {1}>()
    [loop] y = Loop<body = b (int64 i, bool c, float[2,3] h) => (bool c2, float[2,3] h2) {
        c2 = Identity(c) %s }>(n, go, x)"""
TWO_OUTPUTS = """go = Constant<value = bool {1}>() unused, y = If(go) <
    then_branch = t () => (float[2,3] p, float[2,3] q) { p = Sqrt(x) %s },
    else_branch = e () => (float[2,3] r, float[2,3] s) { r = Neg(x) s = Neg(x) }>"""


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nonfinite")
    with Backends(workspace := Workspace(folder)) as backends:

        def run(nodes, x=X, shape="2,3", **weights):
            weights |= {name: np.array(value, np.float32) for name, value in CONSTANTS.items()}
            graph = load_graph(save(folder, build(f"m (float[{shape}] x) => (y) {{ {nodes} }}", **weights)))
            sample = make_sample(graph, InputOptions(inputs=None if x is None else {"x": x}))
            side = ModelSide(graph, parse_spec("ort-cpu"), backends, workspace)
            return nonfinite_defects(traced(Trace.of(side, sample)), sample)

        yield run


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("[bad] d = Div(x, x) y = Sin(d)", "in 3 of 6 float32 elements: at [0, 0] it is fed 0 and 0."),
        ("[bad] e = Exp(x) y = Neg(e)", "An infinity first arises"),
        ("[bad] e = Exp(x) s = ReduceSum(e) y = Div(e, s)", "it is fed 100."),
        ("k = Greater(x, zero) m = Where(k, x, low) [bad] y = Softmax(m)", "a whole row is masked"),
        ("[bad] m = Mul(x, low) y = Softmax(m)", "it is fed 0 and -inf"),
        ("[bad] s = Sqrt(x) y = ArgMax(s)", "It reaches the output 'y'."),
        ("k = Greater(x, zero) s = Sqrt(x) w = Where(k, s, x) [bad] d = Div(x, x) y = Add(w, d)", "NaN"),
        (
            "k = Greater(x, one) a = ReduceMax<keepdims = 0>(x) go = Greater(a, one) [choose] y = If(go) <"
            "then_branch = t () => (float[2,3] p) { [bad] s = Sqrt(x) p = Neg(s) },"
            "else_branch = e () => (float[2,3] q) { [bad] q = Log(x) }>",
            'Sqrt "bad" in the then_branch of "choose"',
        ),
        (BODY % "[bad] s = Mul(h, h) h2 = Sub(s, h)", 'Mul "bad" in iteration 4 of "loop"'),
        (TWO_OUTPUTS % "[bad] q = Div(x, x)", "then_branch"),
        ("k = Greater(x, zero) m = Where(k, x, low) " + TWO_OUTPUTS % "[bad] q = Softmax(m)", "a whole row is masked"),
    ],
)
def test_the_origin_is_named(search, nodes, words):
    (defect,), notes = search(nodes)
    assert (defect.node, notes) == ("bad", [])
    assert words in defect.cause


@pytest.mark.parametrize(
    "nodes",
    [
        "k = Less(x, one) m = Where(k, x, low) y = Softmax(m)",
        "k = Less(x, one) y = Where(k, x, low)",
        "k = Less(x, one) y = Where(k, x, nan)",
        "k = Less(x, one) m = Where(k, x, lowest) y = Add(m, m)",
        "k = Less(x, one) m = Where(k, x, lowest) y = Cast<to = 10>(m)",
        "k = Less(x, one) f = Cast<to = 1>(k) m = Log(f) y = Add(x, m)",
        "k = Greater(x, zero) g = Log(x) y = Where(k, g, low)",
        "k = Greater(x, zero) g = Log(x) y = Where(k, g, nan)",
        "k = Less(x, one) m = Where(k, x, low) y = ArgMax(m)",
        "r = Reciprocal(x) y = Min(r, one)",
        BODY % "k = Less(h, one) h2 = Where(k, h, low)",
    ],
)
def test_one_that_is_meant_or_discarded_is_no_defect(search, nodes):
    assert search(nodes) == ([], [])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_that_came_with_the_inputs_is_no_defect(search, value):
    x = np.full((2, 3), value, np.float32)
    for nodes in ("y = Sub(x, x)", "y = Softmax(x)", BODY % "h2 = Sub(h, h)"):
        assert search(nodes, x) == ([], [])


def test_generated_inputs_make_it_a_note_unless_a_weight_is_damaged(search):
    defects, (note,) = search("z = Sub(x, x) [bad] y = Div(z, z)", None)
    assert not defects and 'Div "bad"' in note and "outside the model's domain" in note
    (defect,), _ = search("s = Sin(x) [bad] y = Mul(s, w)", None, w=np.array([1, np.nan, 2], np.float32))
    assert "whose weight 'w' holds it" in defect.cause


def test_tensors_past_the_disk_budget_are_followed_too(search):
    x = np.zeros((1024, 1024), np.float32)
    (defect,), _ = search("a = Neg(x) [bad] b = Div(a, x) c = Sin(b) d = Neg(c) y = Abs(d)", x, "1024,1024")
    assert defect.node == "bad"
