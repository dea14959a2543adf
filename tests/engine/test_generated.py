"""Generated inputs are valid and varied, a hunt's find whole kinds of bugs, and an invalid one is known as such."""

import contextlib
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from node_tests import arrays, node_tests
from support import CASES, build, case, named, require, save

from onnx_debugger import DebuggerError
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.given import given_samples
from onnx_debugger.inputs.hunting import hunted_samples
from onnx_debugger.inputs.sample import make_sample, with_overrides
from onnx_debugger.inputs.validity import violation
from onnx_debugger.inputs.variety import varied_samples
from onnx_debugger.options import InputOptions

LSTM = build(
    """m (float[t,b,4] x, int64[b] n) => (y) {
        lengths = Cast<to = 6>(n) y = LSTM<hidden_size = 3>(x, w, r, , lengths)
    }""",
    w=(1, 12, 4),
    r=(1, 12, 3),
)
DECODER = build(
    """m (int64[batch,new] tokens, float[batch,past_length,4] cache, bool[1] flag) => (y) {
        y = If(flag) <
            then_branch = cached () => (a) {
                one = Constant<value_ints = [1]>()
                e = Gather(table, tokens) s = Squeeze(e, one) u = Unsqueeze(s, one) a = Concat<axis = 1>(cache, u)
            },
            else_branch = first () => (b) { b = Gather(table, tokens) }
        >
    }""",
    table=(3, 4),
)
GROUPED = build(
    """m (float[b,s,16] q, float[b,s,8] k, float[b,1,p,8] pk, float[b,1,p,8] pv, int32[b] a, int32 c) => (y) {
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(q, k, k, pk, pv, a, c)
    }"""
)
PICKY = {
    "lstm": LSTM,
    "merged decoder": DECODER,
    "grouped attention": GROUPED,
    "slice": "m (float[6,5,4] x, int64[n] s, int64[n] e, int64[n] a, int64[n] t) => (y) { y = Slice(x, s, e, a, t) }",
    "axes behind a cast": "m (float[2,3,4] x, int32[3] n) => (y) { a = Cast<to = 7>(n) y = ReduceSum(x, a) }",
    "reshape": "m (float[n,6,2] x, int64[2] p) => (y) { y = Reshape(x, p) }",
    "split": "m (float[7] x, int64[3] p) => (a, b, c) { a, b, c = Split(x, p) }",
    "top k": "m (float[n,2] x, int64[1] p) => (y, i) { y, i = TopK(x, p) }",
    "shifted ids": "m (float[3,2] x, int64[n] p) => (y) <int64 two = {2}> { i = Add(p, two) y = Gather(x, i) }",
    "coordinates": "m (float[9,2] x, int64[n,2] p) => (y) { y = GatherND(x, p) }",
    "resize": "m (float[1,2,4,4] x, float[n] p) => (y) { y = Resize(x, , p) }",
    "width of a weight": build("m (float[a,b] x) => (y) { y = MatMul(x, w) }", w=(5, 3)),
    "channels last": build(
        "m (float[1,4,4,c] x) => (y) { t = Transpose<perm = [0, 3, 1, 2]>(x) y = Conv(t, w) }", w=(2, 5, 3, 3)
    ),
    "width of a bias": build("m (float[a,b] x) => (y) { y = Sub(x, w) }", w=(5,)),
    "labels": "m (float[n,5] x, int64[m] p) => (y) { y = SoftmaxCrossEntropyLoss(x, p) }",
    "one for each row": "m (float[?,4] x, float[?] p) => (y) <int64[1] a = {1}> { u = Unsqueeze(p, a) y = Mul(x, u) }",
    "columns of ids": "m (float[4] x, int64[n,2] p) => (y) <int64[2] o = {0, 2}> { i = Add(p, o) y = Gather(x, i) }",
    "ids in a loop": build(
        """m (int64 n, int64[5] p, float[5,2] x) => (y) {
            y = Loop(n, , x) <body = step (int64 i, bool go, float[5,2] v) => (bool on, float[5,2] w) {
                on = Identity(go) e = Gather(table, p) w = Add(v, e)
            }>
        }""",
        table=(1, 2),
    ),
    "categories": onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]>
        m (string[n,1] p) => (float[n,1,2] y) {
            y = ai.onnx.ml.OneHotEncoder<cats_strings = ["red", "teal"], zeros = 0>(p)
        }"""),
}


@pytest.fixture
def samples(tmp_path):
    """Return the first sample and the varied ones by name, with the first few of a hunt if asked."""

    def make(model, hunted=0, **keywords):
        graph, options = load_graph(save(tmp_path, model)), InputOptions(**keywords)
        first = make_sample(graph, options)
        hunt = itertools.islice(hunted_samples(graph, options, first), hunted)
        found = [first, *varied_samples(graph, options, first), *hunt]
        assert len({each.name for each in found}) == len(found)
        return {each.name: each for each in found}

    return make


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(
        (build(model) if isinstance(model, str) else model).SerializeToString(), options
    )


@pytest.mark.parametrize("name", PICKY)
def test_a_runtime_takes_every_default_sample_although_no_name_helps(samples, name):
    session = session_of(PICKY[name])
    for seed in range(3):
        for sample in samples(PICKY[name], seed=seed).values():
            assert session.run(None, sample.values)[0].size, sample.name


def test_lengths_are_ragged_even_in_a_fixed_batch_of_one(samples):
    longest, other = samples(LSTM)["generated"].values["n"]
    assert 0 < other < longest == 16
    assert 0 < samples(LSTM, dims={"b": 1})["padded"].values["n"].item() < 16


def test_a_length_that_makes_a_mask_is_known_by_its_range(samples):
    model = """m (int64[4] n) => (y) <int64[1] last = {1}, int64 zero = {0}, int64 one = {1}, int64 all = {40}> {
        steps = Range(zero, all, one) column = Unsqueeze(n, last) y = Less(steps, column)
    }"""
    lengths = samples(model)["generated"].values["n"]
    assert 0 < lengths.min() < lengths.max() == 40


def test_each_branch_of_a_merged_decoder_gets_the_sizes_of_its_step(samples):
    found = samples(DECODER)
    assert found["generated"].symbols == {"batch": 2, "new": 1, "past_length": 4}
    assert found["flag=false"].symbols == {"batch": 2, "new": 3, "past_length": 0}


@pytest.mark.parametrize(
    ("declared", "condition"),
    [
        ("int64 p", "k = Constant<value_int = 7>() c = Equal(p, k)"),
        ("float p", "k = Constant<value_float = 50.0>() g = Greater(p, k) c = Not(g)"),
        ("float[4,8] p", "k = Constant<value_float = 20.0>() s = ReduceSum(p) c = Less(s, k)"),
        ("bool p, bool q", "n = Not(q) c = And(p, n)"),
    ],
)
def test_both_branches_of_a_steered_if_are_taken(samples, declared, condition):
    model = f"""m ({declared}) => (y) {{ {condition} y = If(c) <
        then_branch = t () => (a) {{ a = Constant<value_int = 1>() }},
        else_branch = e () => (b) {{ b = Constant<value_int = 2>() }}
    > }}"""
    session = session_of(model)
    assert {session.run(None, each.values)[0].item() for each in samples(model).values()} == {1, 2}


def test_data_and_masks_that_an_if_looks_at_stay_data_and_masks(samples):
    model = """m (float[2,8] x, int64[2,8] mask) => (y) <float zero = {0}, int64 none = {0}> {
        s = ReduceSum(x) is_silent = Equal(s, zero) m = ReduceMin(mask) is_padded = Equal(m, none)
        c = Or(is_silent, is_padded)
        y = If(c) <then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Abs(x) }>
    }"""
    found = samples(model)
    assert found["generated"].values["x"].std() > 0.5
    assert any(not each.values["x"].any() for each in found.values())
    assert all(each.values["mask"].any(axis=1).all() for each in found.values())
    assert {each.values["mask"].min() for each in found.values()} == {0, 1}


def test_a_probability_varies_within_both_of_its_limits(samples):
    model = "m (float[64] p) => (a, b) <float one = {1}> { a = Log(p) q = Sub(one, p) b = Log(q) }"
    values = samples(model)["generated"].values["p"]
    assert 0 < values.min() < 0.3 < 0.7 < values.max() < 1


def test_a_mask_covers_the_past_and_the_new_tokens(samples):
    model = """m (float[b,new,4] x, float[b,past,4] cache, int64[b,total] mask) => (y) {
        y = Concat<axis = 1>(cache, x)
    }"""
    assert all(
        each.symbols["total"] == each.symbols["past"] + each.symbols["new"] for each in samples(model, 30).values()
    )
    assert samples(model)["empty-past"].values["cache"].shape == (2, 0, 4)
    assert samples(model, dims={"new": 2, "total": 9})["generated"].symbols["past"] == 7


def test_what_the_user_gave_never_varies_by_default(samples):
    x = np.ones((5, 3, 4), np.float32)
    assert list(samples(LSTM, inputs={"x": x, "n": [5, 4, 3]})) == ["given"]
    assert all(each.values["x"] is x for each in samples(LSTM, inputs={"x": x}).values())
    assert {each.values["x"].shape[0] for each in samples(LSTM, hunted=30, dims={"t": 5}).values()} == {5}


@pytest.mark.parametrize(("name", "is_positive"), [("noiseScale", True), ("grayscale", False), ("variant", False)])
def test_a_name_is_a_hint_by_whole_words_only(samples, name, is_positive):
    values = samples(f"m (float[32] {name}) => (y) {{ y = Neg({name}) }}")["generated"].values[name]
    assert (values > 0).all() == is_positive


def test_an_input_with_an_initializer_takes_the_given_value_from_a_folder(compare, tmp_path):
    (folder := tmp_path / "inputs").mkdir()
    np.save(folder / "x.npy", np.float32([1, 2]))
    np.save(folder / "w.npy", np.float32([3, 3]))
    model = build("m (float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }", w=np.float32([1, 1]))
    assert compare(model, inputs=folder, expected={"y": np.float32([3, 6])}).verdict == "agree"


@pytest.mark.parametrize("overriding", range(2))
def test_a_sample_that_omits_an_input_takes_its_initializer_whatever_the_others_give(tmp_path, overriding):
    (folder := tmp_path / "inputs").mkdir()
    for index in range(2):
        np.savez(folder / f"{index}.npz", x=np.float32([1]), **{"w": np.float32([3])} if index == overriding else {})
    model = build("m (float[1] x, float[1] w) => (float[1] y) { y = Mul(x, w) }", w=np.float32([7]))
    options = InputOptions(inputs=folder)
    with given_samples(with_overrides(load_graph(save(tmp_path, model)), options), options) as found:
        fed = [each.sample.values["w"].item() for each in (found.first, *found.others)]
    assert (fed[overriding], fed[1 - overriding]) == (3, 7)


def test_a_hunt_is_seeded_and_says_that_it_starts_from_the_given_inputs(samples):
    model, x = "m (float[n,3] x) => (y) { y = Relu(x) }", np.arange(6, dtype=np.float32).reshape(2, 3)
    _, *hunted = samples(model, hunted=40, inputs={"x": x}).values()
    _, *again = samples(model, hunted=40, inputs={"x": x}).values()
    assert [each.values["x"].tobytes() for each in hunted] == [each.values["x"].tobytes() for each in again]
    assert all(each.is_made_up and each.tried for each in hunted)
    odd = next(each for each in hunted if "odd-sizes" in each.name)
    assert odd.tried == "odd sizes, starting from the given inputs"
    np.testing.assert_array_equal(odd.values["x"][:2], x)
    assert any(np.isnan(each.values["x"]).any() for each in hunted)
    assert any(each.values["x"].size == 0 for each in hunted)


def test_a_hunt_finds_a_threshold_behind_arithmetic(samples):
    model = """m (float[64] x) => (y) <float a = {4}, float b = {3}, float c = {1003}> {
        p = Mul(x, a) q = Add(p, b) y = Less(q, c)
    }"""
    assert 250 in samples(model, hunted=1)["hunt-1-thresholds"].values["x"]


def test_a_hunt_keeps_small_what_sets_a_size(samples):
    model = "m (int64[2] n) => (y) { square = Mul(n, n) y = ConstantOfShape(square) }"
    assert max(each.values["n"].max() for each in samples(model, hunted=50).values()) <= 4


@pytest.mark.parametrize(("axis", "longest"), [(0, 4099), (1, 60_000)])
def test_a_hunt_makes_no_sum_so_long_that_any_would_drift(samples, axis, longest):
    model = f"m (float[n,2] x) => (y) {{ y = ReduceMean<axes = [{axis}]>(x) }}"
    assert max(len(each.values["x"]) for each in samples(model, hunted=12).values()) == longest


def test_a_hunt_spares_a_divisor_with_two_readers(samples):
    model = "m (int64[8] a, int64[8] b) => (y, z) { y = Div(a, b) z = Mod(a, b) }"
    assert all(each.values["b"].all() for each in samples(model, hunted=12).values())


def test_a_hunt_ends_if_nothing_can_vary(samples):
    assert list(samples("m () => (y) { y = Constant<value_int = 1>() }", hunted=5)) == ["generated"]


@pytest.mark.parametrize("name", ["ort-layernorm-large-mean", "ort-matmul-empty-crash", "ov-nms-iou-boundary"])
def test_a_hunt_finds_a_real_bug_with_no_inputs_given(compare, name):
    known = case(name)
    require(known["baseline"], known["candidate"])
    result = compare(CASES / name / "model.onnx", known["candidate"], baseline=known["baseline"], hunt=300)
    assert named(result) == [tuple(known["culprit_nodes"])]
    assert result.findings[0].sample.startswith("hunt-")


def objection(folder, call, **values):
    """Return the violation of the first node, whose inputs are these arrays."""
    values = {name: np.asarray(value, np.float32 if name in "xz" else None) for name, value in values.items()}
    model = build(f"m () => (y) {{ {call} }}", **values)
    graph = load_graph(save(folder, model))
    return violation(graph, graph.operators[0], graph.weight)


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "values", "says"),
    [
        ("y = ReduceSum(x, a)", {"x": X, "a": [1, -1]}, "twice"),
        ("y = ReduceSum(x, a)", {"x": X, "a": [2]}, "holds 2, outside -2 to 1"),
        ("y = Slice(x, a, a, a, t)", {"x": X, "a": [0], "t": [0]}, "'steps' holds 0"),
        ("y = Gather(x, a)", {"x": X, "a": [-3]}, "holds -3"),
        ("y = ScatterElements(x, a, x)", {"x": X, "a": [[0, 1, 0], [1, 1, 1]]}, "twice"),
        ("y = ScatterElements(x, a, x)", {"x": X, "a": [[0, 1, 0], [1, 0, 1]]}, None),
        ("y = ReverseSequence(x, a)", {"x": X, "a": [1, 2, 3]}, "holds 3, outside 0 to 2"),
        ("y = Div(a, b)", {"a": [4], "b": [0]}, "holds 0"),
        ("y = Div(a, b) guard = Equal(b, a)", {"a": [4], "b": [0]}, None),
        ("y = Mul(a, a)", {"a": [2**40]}, "does not fit int64"),
        ("y = Add(x, z)", {"x": X, "z": np.ones(2)}, "do not fit together"),
        ("y = Reshape(x, a)", {"x": X, "a": [4]}, "do not f"),
        ("y = MaxPool<kernel_shape = [3]>(x)", {"x": np.ones((1, 1, 2))}, "window is larger"),
        ("y = ReduceMean(x)", {"x": np.ones((0, 2))}, "empty"),
        ("y = MatMul(x, z)", {"x": np.ones((0, 2)), "z": X}, None),
        ("y = ArgMax(x)", {"x": [np.nan, 1]}, "NaN"),
        ("y = ReduceMax(x)", {"x": [np.nan, 1]}, "NaN"),
        ("y = Softmax(x)", {"x": [np.inf, 1]}, "an infinity"),
        ("y = Softmax(x)", {"x": [-np.inf, 1]}, None),
        ("y, b = Split(x)", {"x": [1]}, "nothing for the last"),
        ("y, b = Split(x)", {"x": [1, 2]}, None),
        ("y = Relu(x)", {"x": [np.nan, 1]}, None),
        ("y = Cast<to = 6>(x)", {"x": [3e9]}, "int32 cannot hold"),
    ],
)
def test_what_the_specification_forbids_or_leaves_open_is_named(tmp_path, call, values, says):
    found = objection(tmp_path, call, **values)
    assert says in found if says else found is None


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    operator=st.sampled_from(["Gather(x, p)", "ReduceSum(x, p)", "Unsqueeze(x, p)", "Slice(x, p, p, p)"]),
    seed=st.integers(0, 99),
)
def test_no_generated_or_hunted_parameter_is_a_violation(tmp_path_factory, shape, operator, seed):
    model = f"m (float{shape} x, int64[{len(shape)}] p) => (y) {{ y = {operator} }}"
    graph, options = load_graph(save(tmp_path_factory.mktemp("model"), model)), InputOptions(seed=seed)
    first = make_sample(graph, options)
    for sample in (first, *itertools.islice(hunted_samples(graph, options, first), 3)):
        assert violation(graph, graph.operators[0], sample.values.get) is None


@pytest.mark.slow
def test_onnx_runtime_refuses_hardly_any_sample_of_a_node_test_that_passes_for_valid(tmp_path):
    tried, unexplained = 0, set()
    for name, test in node_tests().items():
        own = arrays(test.model.graph.input, test.data_sets[0][0])
        if len(test.model.graph.node) > 1 or not all(isinstance(each, np.ndarray) for each in own.values()):
            continue
        try:
            (session := session_of(test.model)).run(None, own)
        except Exception:  # It has no kernel for this test.
            continue
        graph, options = load_graph(save(tmp_path, test.model)), InputOptions()
        with contextlib.suppress(DebuggerError):  # An input has no declared shape.
            first, tried = make_sample(graph, options), tried + 1
            for sample in (first, *itertools.islice(hunted_samples(graph, options, first), 18)):
                try:
                    session.run(None, sample.values)
                except Exception:
                    if not violation(graph, graph.nodes[0], sample.values.get):
                        unexplained.add(graph.nodes[0].op_type)
            assert not graph.operators or violation(graph, graph.nodes[0], own.get) is None, name
    assert tried > 1000
    assert unexplained <= {"Col2Im"}
