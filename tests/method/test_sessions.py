"""A session's later runs, on a fake runner. Every fault here is simulated."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from method.fake import Fakes, failing, only_if, scaled
from support import build, chain, named, save

from onnx_debugger.comparison.variation import free_inputs, other_data, other_shapes
from onnx_debugger.graph.load import load_graph

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=8)
DYNAMIC = "m (float[n,4] x) => (float[n,4] y) { [n0] a = Sin(x) [n1] b = Neg(a) [n2] y = Sinh(b) }"


def is_reshaped(step):
    return bool(step.earlier) and step.earlier[0].shape != step.value.shape


def previous(step):
    return step.earlier[-1] if step.earlier else step.value


def first(step):
    return step.earlier[0] if step.earlier else step.value


third_run = only_if(lambda step: len(step.earlier) >= 2)
FAULTS = {
    previous: {"run": 2, "after": "other data", "returns": "previous"},
    first: {"run": 2, "after": "other data", "returns": "first"},
    third_run: {"run": 3, "after": "the same inputs", "returns": None},
    only_if(is_reshaped): {"run": 2, "after": "another shape", "returns": None},
}


@pytest.fixture
def fakes(tmp_path):
    return Fakes(tmp_path)


@seeded
@given(fault=st.sampled_from(list(FAULTS)), node=st.sampled_from(["n0", "n1", "n2"]), on_baseline=st.booleans())
def test_the_node_the_side_and_the_run_are_named(tmp_path_factory, fault, node, on_baseline):
    role = "baseline" if on_baseline else "candidate"
    faults = {"baseline": {"faults": {node: fault}}} if on_baseline else {"faults": {node: fault}}
    (finding,) = Fakes(tmp_path_factory.mktemp("fake")).compare(DYNAMIC, **faults).findings
    assert (finding.nodes, finding.wrong_side, finding.pattern) == ((node,), role, "later run")
    assert (finding.diagnosis.parameters, finding.reaches_outputs) == (FAULTS[fault], True)


def test_a_convolution_does_not_pass_its_later_runs_off_as_noise(fakes):
    model = build("m (float[1,2,4,4] x) => (float[1,2,2,2] y) { [conv] c = Conv(x, w) y = Neg(c) }", w=(2, 2, 3, 3))
    assert named(fakes.compare(model, {"conv": third_run})) == [("conv",)]


def test_a_fault_that_both_sides_share_is_found(fakes):
    (finding,) = fakes.compare(chain(3), {"n1": first}, baseline={"faults": {"n1": first}}).findings
    assert (finding.nodes, finding.wrong_side) == (("n1",), "both")


def test_it_is_named_beside_an_ordinary_fault_and_another_of_its_kind(fakes):
    result = fakes.compare(chain(6), {"n0": previous, "n2": scaled, "n4": third_run})
    patterns = [(each.nodes, each.pattern) for each in result.findings]
    assert patterns == [(("n0",), "later run"), (("n2",), "scaled output"), (("n4",), "later run")]


@pytest.mark.parametrize("kind", ["error", "crash"])
def test_a_failure_once_the_shape_has_changed_is_named(fakes, kind):
    (finding,) = fakes.compare(DYNAMIC, {"n1": only_if(is_reshaped, failing(kind))}).findings
    assert (finding.nodes, finding.kind, finding.wrong_side) == (("n1",), kind, "candidate")
    assert "in run 2 of a session, after 1 run with another shape" in finding.cause


def test_a_fault_that_needs_a_reader_is_named_with_it(fakes):
    (finding,) = fakes.compare(chain(5), {"n2": only_if(lambda step: not step.is_exposed, previous)}).findings
    assert (finding.nodes, finding.needs_context, finding.pattern) == (("n2", "n3"), True, "later run")


def test_a_long_healthy_model_gets_no_fresh_session_and_a_faulty_one_does(tmp_path_factory):
    fakes = Fakes(tmp_path_factory.mktemp("fake"))
    assert fakes.compare(chain(70)).verdict == "agree"
    assert [runner.loads for runner in fakes.runners] == [4, 4]  # The sample, other data, the sample, and the trace.
    assert named(Fakes(tmp_path_factory.mktemp("fake")).compare(chain(70), {"n40": first})) == [("n40",)]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_large_model_gets_other_data_and_another_shape_in_one_run(fakes, fault):
    model = "m (int64[n] ids) => (float[n,4] y) { [rows] r = Gather(table, ids) [bad] b = Neg(r) y = Sinh(b) }"
    table = np.linspace(0, 1, 2**22, dtype=np.float32).reshape(-1, 4)
    inputs = {"ids": np.array([900_000, 5, 400_000, 70_000])}
    assert named(fakes.compare(build(model, table=table), {"bad": fault}, inputs=inputs)) == [("bad",)]


def test_a_fault_behind_a_random_node_is_named(fakes):
    model = """m (float[n,4] like, float[n,4] x) => (float[n,4] y) {
        r = RandomNormalLike(like) a = Add(r, x) [bad] y = Tanh(a) }"""
    assert named(fakes.compare(model, {"bad": previous})) == [("bad",)]


def test_a_decoders_one_token_changes_too(fakes):
    model = (
        "m (int64[1] token, float[1,4] state) => (float[1,4] y) { [bad] e = Gather(table, token) y = Add(e, state) }"
    )
    inputs = {"token": np.array([5]), "state": np.ones((1, 4), np.float32)}
    assert named(fakes.compare(build(model, table=(7, 4)), {"bad": first}, inputs=inputs)) == [("bad",)]


def test_a_shape_that_both_sides_refuse_is_no_finding(fakes):
    model = "m (float[n,4] x) => (float[8] y) <int64[1] s = {8}> { [a] t = Tanh(x) [flat] y = Reshape(t, s) }"
    result = fakes.compare(model, inputs={"x": np.ones((2, 4), np.float32)})
    assert (result.verdict, result.notes) == ("agree", ())


def test_a_fault_that_only_the_made_up_shape_has_is_told_but_is_no_part_of_the_verdict(fakes):
    odd = only_if(lambda step: len(step.value) == 3)
    result = fakes.compare(DYNAMIC, {"n1": odd}, inputs={"x": np.ones((2, 4), np.float32)})
    assert result.verdict == "agree"
    assert "'x' of 3x4" in result.notes[0]


@settings(seeded, max_examples=25)
@given(batch=st.integers(1, 3), length=st.integers(1, 5), seed=st.integers(0, 9))
def test_other_feeds_keep_indices_masks_axes_and_shared_sizes_valid(tmp_path_factory, batch, length, seed):
    model = """m (int64[b,s] ids, int64[b,s] mask, float[b,s] x, int64[1] axes) => (float y, float l, int64 u) {
        y = Gather(table, ids) l = Log(x) u = Unsqueeze(mask, axes) }"""
    graph, rng = load_graph(save(tmp_path_factory.mktemp("m"), build(model, table=(7, 2)))), np.random.default_rng(seed)
    feeds = {
        "ids": rng.integers(0, 7, (batch, length)),
        "mask": (np.arange(length) <= rng.integers(0, length, (batch, 1))).astype(np.int64),
        "x": rng.uniform(0.1, 1, (batch, length)).astype(np.float32),
        "axes": np.array([2]),
    }
    free = free_inputs(graph, feeds)
    data, shapes = next(other_data(graph, free)), list(other_shapes([graph.inputs], free))
    assert not np.array_equal(data["x"], feeds["x"])
    assert shapes[0]["x"].shape == (batch + 1, length + 1)
    for fed in ({**feeds, **changed} for changed in (data, *shapes)):
        assert fed["ids"].shape == fed["mask"].shape == fed["x"].shape
        assert (fed["axes"].tolist(), fed["x"].min() > 0) == ([2], True)
        assert set(fed["ids"].flat) <= set(range(7))
        assert (np.diff(fed["mask"]) <= 0).all()
