"""The line between rounding and a fault, from both sides, where values are large, tiny or offset."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from method.fake import Fakes
from support import build, named, require

RNG = np.random.default_rng(0)
NOISE = RNG.standard_normal((6, 64))
SUM = RNG.standard_normal((64, 64)) / 8
# Each operator, at the values where its condition number is largest. `k` is a weight.
DELICATE = {
    "Sin(x)": 300 + 100 * NOISE,
    "Sub(x, k)": 120 + NOISE,
    "Sigmoid(x)": NOISE / 4 - 7,
    "Softmax(x)": 30 + NOISE,
    "Exp(x)": NOISE - 11,
    "Mul(x, x)": NOISE / 200,
    "LayerNormalization(x, ones)": 6 + NOISE,
    "ReduceMean<axes = [0]>(x)": NOISE - 0.9 * NOISE.mean(axis=0),
    "MatMul(x, centred)": 20 + NOISE,
}
WEIGHTS = {"k": np.array(120), "ones": np.ones(64), "centred": SUM - SUM.mean(axis=0)}


def lone(call, dtype):
    name = {np.float16: "float16", np.float32: "float"}[dtype]
    weights = {each: value.astype(dtype) for each, value in WEIGHTS.items() if each in call[call.index("(") :]}
    return build(f"m ({name}[6,64] x) => ({name}[a,b] y) {{ [node] y = {call} }}", **weights)


@pytest.mark.parametrize("call", DELICATE)
@pytest.mark.parametrize(("dtype", "factor"), [(np.float16, 1.05), (np.float16, 0), (np.float32, 1.0001)])
def test_a_wrong_scale_is_named_however_delicate_the_node(tmp_path, call, dtype, factor):
    faults = {"node": lambda step: step.value * dtype(factor)}
    result = Fakes(tmp_path).compare(lone(call, dtype), faults, inputs={"x": DELICATE[call].astype(dtype)})
    # A backend may flush float16's subnormal numbers, so zeros in their place prove nothing either way.
    if factor == 0 and call == "Exp(x)":
        assert result.verdict != "agree"
    # Float32 kernels give a Sigmoid to a few units of 1, and the node says how little that leaves.
    elif dtype == np.float32 and call == "Sigmoid(x)":
        assert result.nodes[0].smallest_fault > factor - 1
    else:
        assert named(result) == [("node",)]


@pytest.mark.parametrize("candidate", ["openvino", "reference", "ort-webgpu"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_same_nodes_are_healthy_on_real_backends(compare, candidate, dtype):
    require(candidate)
    name = {np.float16: "float16", np.float32: "float"}[dtype]
    numbered = list(enumerate(DELICATE))
    inputs, outputs = (", ".join(f"{name}[a{at}{end},b] {end}{at}" for at, _ in numbered) for end in "xy")
    nodes = " ".join(f"y{at} = {call.replace('(x', f'(x{at}').replace(' x)', f' x{at})')}" for at, call in numbered)
    model = build(f"m ({inputs}) => ({outputs}) {{ {nodes} }}", **{k: v.astype(dtype) for k, v in WEIGHTS.items()})
    result = compare(model, candidate, inputs={f"x{at}": DELICATE[call].astype(dtype) for at, call in numbered})
    assert (result.verdict, result.findings) == ("agree", ())


@pytest.mark.parametrize("opset", [7, 9, 13, 23])
def test_rounding_between_nodes_is_measured_in_every_opset(tmp_path, opset):
    def note_if_hidden(step):
        step.process["hidden"] = not step.is_exposed
        return step.value

    model = "m (float[4,8] x) => (float[4,8] y) <float c = {1000}> { [add] a = Add(x, c) [sub] y = Sub(a, c) }"
    x = RNG.random((4, 8), np.float32) / 100
    exact = {"add": note_if_hidden, "sub": lambda step: x if step.process.pop("hidden", False) else step.value}
    result = Fakes(tmp_path).compare(build(model, opset=opset, ir_version=10), exact, inputs={"x": x})
    assert (result.verdict, result.outputs["y"].error > 1e-4) == ("agree", True)


def test_one_large_channel_hides_no_fault_in_the_others(tmp_path):
    x = NOISE.astype(np.float16)
    x[:, 5] = 2000
    faults = {"node": lambda step: np.where(np.abs(step.value) < 0.3, 0, step.value)}
    model = build(
        "m (float16[6,64] x) => (float16[6,64] y) { [node] y = MatMul(x, w) }", w=np.eye(64, dtype=np.float16)
    )
    assert named(Fakes(tmp_path).compare(model, faults, inputs={"x": x})) == [("node",)]


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(call=st.sampled_from(sorted(DELICATE)), dtype=st.sampled_from([np.float16, np.float32]))
def test_the_smallest_fault_that_a_node_records_is_caught(tmp_path_factory, call, dtype):
    def compared(fault):
        fakes = Fakes(tmp_path_factory.mktemp("fake"))
        return fakes.compare(lone(call, dtype), {"node": fault}, inputs={"x": DELICATE[call].astype(dtype)})

    (node,) = compared(lambda step: np.nextafter(step.value, dtype(np.inf))).nodes
    assert (node.status, 0 < node.smallest_fault < 0.05) == ("rounding", True)
    assert named(compared(lambda step: step.value * dtype(1 + 2 * node.smallest_fault))) == [("node",)]


@pytest.mark.parametrize("nodes", ["t = Add(x, big) y = Sub(t, big)", "t = Cos(x) y = Sub(one, t)"])
@pytest.mark.parametrize("sides", [("ort-cpu", "reference"), ("reference", "ort-cpu")])
def test_values_that_all_round_to_zero_are_no_common_factor(compare, nodes, sides):
    model = build(
        f"m (float16[6,64] x) => (float16[6,64] y) {{ {nodes} }}",
        big=np.array(100, np.float16),
        one=np.array(1, np.float16),
    )
    assert compare(model, sides[1], baseline=sides[0], inputs={"x": (NOISE / 50).astype(np.float16)}).verdict == "agree"


@pytest.mark.parametrize(
    ("nodes", "x", "w"),
    [
        ("y = Mul(x, w)", [1e30, 2e30], [1e-39, 1]),
        ("e = Exp(x) y = Mul(e, w)", [0, -90], [1e30, 1e30]),
        ("more = Greater(x, w) y = Cast<to = 1>(more)", [1e-39, 1], [0, 0]),
    ],
    ids=["a weight", "a result", "a comparison"],
)
def test_flushing_a_subnormal_number_is_no_fault(compare, nodes, x, w):
    require("cupy:device=emulated")
    model = build(f"m (float[2] x) => (float[2] y) {{ {nodes} }}", w=np.float32(w))
    result = compare(model, "cupy:device=emulated", inputs={"x": np.float32(x)})
    assert result.outputs["y"].kind != "identical"
    assert not result.findings


@pytest.mark.parametrize(
    ("output", "call", "fault"),
    [
        ("float[3]", "Mul(x, x)", "scale:1.01"),
        ("bool[3]", "Cast<to = 9>(x)", "steps:wrong = Not(right)"),
        ("int64[1,n]", "NonZero(x)", "steps:wrong = Neg(right)"),
    ],
)
def test_a_subnormal_number_excuses_no_other_element(with_faults, output, call, fault):
    model = f"m (float[3] x) => ({output} y) {{ [node] y = {call} }}"
    assert named(with_faults({"node": fault}, model, inputs={"x": np.float32([1e-40, 1, 2])})) == [("node",)]
