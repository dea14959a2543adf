"""The method, on a fake runner. Every fault here is simulated."""

import itertools

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from method.fake import Fakes, failing, only_if, scaled
from support import build, chain, named, statuses

from onnx_debugger.comparison.alignment import Alignment, Block
from onnx_debugger.method.stages.diagnose import MOST_EXPLAINED

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
hidden = only_if(lambda step: not step.is_exposed)
if_corrupted = only_if(lambda step: step.process.get("corrupted"))


@pytest.fixture
def fakes(tmp_path):
    return Fakes(tmp_path)


def corrupting(step):
    step.process["corrupted"] = True
    return scaled(step)


@st.composite
def graphs(draw):
    """Each node reads one or two earlier tensors, and stays near 1 so that no fault is lost in a sum."""
    nodes = []
    for index in range(draw(st.integers(2, 9))):
        first, second = (f"t{draw(st.integers(0, index))}" for _ in range(2))
        call = draw(st.sampled_from([f"Cos({first})", f"Max({first}, {second})", f"Sigmoid({first})"]))
        nodes.append(f"[n{index}] t{index + 1} = {call}")
    return build(f"g (float[3,5] t0) => (float[3,5] t{len(nodes)}) {{ {' '.join(nodes)} }}")


@seeded
@given(data=st.data(), model=graphs(), memory=st.sampled_from([1, 600, None]))
def test_exactly_the_faulty_nodes_are_named_whatever_the_budget(tmp_path_factory, data, model, memory):
    names = [node.name for node in model.graph.node]
    faults = data.draw(st.dictionaries(st.sampled_from(names), st.sampled_from([scaled, failing("crash")])))
    result = Fakes(tmp_path_factory.mktemp("fake")).compare(model, faults, memory=memory)

    assert named(result) == [(name,) for name in names if name in faults]
    assert result.verdict == ("diverges" if faults else "agree")
    assert result.unchecked == 0


@pytest.mark.parametrize(("culprit", "victim"), list(itertools.permutations(["n0", "n1", "n3"], 2)))
def test_no_node_is_blamed_for_a_worker_that_another_corrupted(fakes, culprit, victim):
    # n0 and n3 have the same operator.
    assert named(fakes.compare(chain(5), {culprit: corrupting, victim: if_corrupted})) == [(culprit,)]


def test_a_fault_that_hides_when_watched_is_named_with_its_reader_beside_an_ordinary_one(fakes):
    result = fakes.compare(chain(8), {"n1": scaled, "n4": hidden})
    assert [(each.nodes, each.needs_context) for each in result.findings] == [(("n1",), False), (("n4", "n5"), True)]
    assert (statuses(result)["n0"], statuses(result)["n2"]) == ("identical", "inherited")


def test_the_search_grows_with_the_logarithm_of_the_model(tmp_path_factory):
    loads = []
    for length in (12, 192):
        fakes, middle = Fakes(tmp_path_factory.mktemp("fake")), length // 2 + 1
        assert named(fakes.compare(chain(length), {f"n{middle}": hidden})) == [(f"n{middle}", f"n{middle + 1}")]
        loads.append(sum(runner.loads for runner in fakes.runners))
    assert loads[1] < 2 * loads[0]


def test_the_remedy_has_only_the_passes_that_it_needs(fakes):
    fused = only_if(lambda step: "n1" in step.together and "Fuse" not in step.disabled_optimizers)
    (finding,) = fakes.compare(chain(4), {"n2": fused}).findings
    (remedy,) = finding.remedies
    assert (finding.nodes, finding.optimizers) == (("n1", "n2"), ("Fuse",))
    assert (remedy.id, remedy.side, remedy.parameters) == ("disable optimizers", "candidate", {"optimizers": ["Fuse"]})


@pytest.mark.parametrize("role", ["baseline", "candidate"])
@pytest.mark.parametrize(("lossy", "needed"), [("fast", ["fast"]), ("rough", ["fast", "rough"])])
def test_a_fault_that_needs_a_setting_is_named_beside_an_ordinary_one(fakes, role, lossy, needed):
    faults = {"n0": only_if(lambda step: step.options[lossy] == "1"), "n2": scaled}
    side = {"options": {"fast": "1", "rough": "1"}}
    if role == "baseline":
        result = fakes.compare(chain(4), baseline={"faults": faults, **side})
    else:
        result = fakes.compare(chain(4), faults, candidate=side)

    fault, of_setting = result.findings
    assert (fault.nodes, of_setting.nodes, of_setting.kind, of_setting.wrong_side) == (("n2",), ("n0",), "values", role)
    (remedy,) = of_setting.cut_remedies
    assert (remedy.side, [each["name"] for each in remedy.parameters["settings"]]) == (role, needed)


def test_a_node_that_fell_back_or_is_unsupported_never_counts_as_checked(fakes):
    result = fakes.compare(chain(3), candidate={"fallbacks": ["n1"]})
    assert (result.verdict, result.checked, statuses(result)["n1"]) == ("agree", 2, "unchecked")
    assert fakes.compare(chain(3), candidate={"fallbacks": ["n0", "n1", "n2"]}).verdict == "inconclusive"
    result = fakes.compare(chain(3), {"n1": failing("declined")})
    assert (result.verdict, result.checked, result.findings) == ("inconclusive", 2, ())


def test_a_mistake_of_both_sides_is_found_against_recorded_values(fakes):
    x = np.linspace(-1, 1, 64, dtype=np.float32).reshape(4, 16)
    both = {"n1": scaled}
    result = fakes.compare(
        chain(3), both, baseline={"faults": both}, inputs={"t0": x}, expected={"t3": np.sinh(-np.sin(x))}
    )
    (finding,) = result.findings
    assert (finding.nodes, finding.wrong_side, finding.diagnosis.id) == (("n1",), "both", "shared mistake")


def test_a_late_finding_gets_only_the_experiments_that_held_for_its_operator(fakes):
    faults = {f"n{index}": scaled for index in range(MOST_EXPLAINED + 1)} | {
        f"n{MOST_EXPLAINED + 1}": lambda step: 0 * step.value
    }
    result = fakes.compare(chain(MOST_EXPLAINED + 2), faults)
    assert [each.pattern for each in result.findings] == ["scaled output"] * (MOST_EXPLAINED + 1) + [""]


def test_a_random_node_that_is_an_output_is_fed_its_one_draw(fakes):
    model = "m (float[4] x) => (float[4] r, float[4] y) { [draw] r = RandomUniformLike(x) [add] y = Add(x, r) }"
    result = fakes.compare(model)
    assert (result.verdict, statuses(result)) == ("agree", {"draw": "unchecked", "add": "identical"})


@pytest.mark.parametrize(("factor", "culprits"), [(6, []), (7, [(("double", "triple"), ("fused",))])])
def test_the_stages_take_blocks_of_several_nodes(fakes, factor, culprits):
    start, end = "m (float[4,4] x) => (float[4,4] y)", "[last] y = Sin(t) }"
    model = f"{start} <float a = {{2}}, float b = {{3}}> {{ [double] d = Mul(x, a) [triple] t = Mul(d, b) {end}"
    other = f"{start} <float c = {{{factor}}}> {{ [fused] t = Mul(x, c) {end}"

    def align(first, second):
        fused = Block(0, {first: tuple(first.nodes[:2]), second: tuple(second.nodes[:1])}, ("x",), ("t",))
        last = Block(1, {first: (first.nodes[2],), second: (second.nodes[1],)}, ("t",), ("y",))
        return Alignment(first, [fused, last])

    result = fakes.compare(model, other=other, align=align)
    assert [(each.nodes, each.other_nodes) for each in result.findings] == culprits
    assert result.checked == 3


def test_a_fault_in_only_the_first_run_of_a_session_is_found(fakes):
    model = (
        "m (float[4,8] x) => (int64[4,1] y) { [a] t = Tanh(x) n = Neg(t) [b] s = Sigmoid(n) y = ArgMax<axis = 1>(s) }"
    )
    faults = {"a": lambda step: np.nextafter(step.value, 1), "b": only_if(lambda step: step.is_first_run)}
    assert [(each.nodes, each.kind) for each in fakes.compare(model, faults).findings] == [(("b",), "nondeterministic")]


def test_data_that_also_picks_an_index_has_its_rounding_measured(fakes):
    model = """
        m (float[8] x) => (float[8] y, float z) <float k = {3000}>
        { [a] h = Tanh(x) b = Mul(h, k) y = Sin(b) i = ArgMax<keepdims = 0>(x) z = Gather(x, i) }
    """
    assert fakes.compare(model, {"a": lambda step: np.nextafter(step.value, 1)}).verdict == "agree"


def test_a_race_is_not_excused_as_its_own_noise(fakes):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 64, dtype=np.float32).reshape(4, 16)
    racing = {"n1": lambda step: rng.permutation(step.value)}
    result = fakes.compare(chain(3), racing, inputs={"t0": x}, expected={"t3": 1.01 * np.sinh(-np.sin(x))})
    assert [(each.nodes, each.wrong_side) for each in result.findings] == [(("n1",), "candidate")]


def test_nodes_that_noise_clears_do_not_pass_the_disk_budget(fakes):
    sums = " ".join(f"[n{i}] t{i + 1} = MatMul(t{i}, w)" for i in range(4))
    # Each sum is of terms near 1000 that cancel.
    model = build(f"m (float[512,64] t0) => (float[512,64] y) {{ {sums} y = Neg(t4) }}", w=(64, 64))
    offsets = np.full((512, 64), 1000, np.float32) + np.random.default_rng(0).random((512, 64), np.float32)
    weight = onnx.numpy_helper.to_array(model.graph.initializer[0])
    model.graph.initializer[0].raw_data = (weight - weight.mean(axis=0)).tobytes()
    result = fakes.compare(model, {"n0": lambda step: step.value + np.float32(1e-4)}, inputs={"t0": offsets}, disk=1)
    assert result.verdict == "agree"
    assert "4 tensors" in result.notes[0]


def test_a_shared_fault_that_hides_when_watched_is_not_pinned_on_the_last_node(fakes):
    x = np.linspace(-1, 1, 64, dtype=np.float32).reshape(4, 16)
    both, expected = {"n1": hidden}, {"t1": np.sin(x), "t2": -np.sin(x), "t3": np.sinh(-np.sin(x))}
    result = fakes.compare(chain(3), both, baseline={"faults": both}, inputs={"t0": x}, expected=expected)
    assert [(each.nodes, each.wrong_side) for each in result.findings] == [(("n0", "n1", "n2"), "both")]


def test_the_losses_of_two_sides_are_never_one_finding(fakes):
    def narrow(step):
        return step.value.astype(np.float16).astype(np.float32)

    result = fakes.compare(chain(6), {"n0": narrow, "n2": narrow}, baseline={"faults": {"n3": narrow}}, tolerance=1e-6)
    assert [(set(each.nodes), each.wrong_side) for each in result.findings] == [
        ({"n0", "n2"}, "candidate"),
        ({"n3"}, "baseline"),
    ]


def test_each_finding_says_whether_it_reaches_an_output(fakes):
    model = """
        m (float[4,8] x) => (float[4,8] y) <float zero = {0}>
        { [dead] d = Sin(x) none = Mul(d, zero) [live] l = Cos(x) y = Add(none, l) }
    """
    result = fakes.compare(model, {"dead": scaled, "live": scaled})
    assert [(each.nodes, each.reaches_outputs) for each in result.findings] == [(("dead",), False), (("live",), True)]
    assert result.outputs["y"].error == pytest.approx(0.25)


def test_a_check_that_cannot_tell_the_output_from_zeros_leaves_the_node_unchecked(fakes):
    model = "m (float[4,8] x) => (float[4,8] y) { [neg] n = Neg(x) [tiny] y = Sigmoid(n) }"
    result = fakes.compare(model, {"tiny": lambda step: 0 * step.value}, inputs={"x": np.full((4, 8), 25, np.float32)})
    assert (result.checked, statuses(result)["tiny"], result.nodes[1].smallest_fault) == (1, "unchecked", None)


def test_a_shape_that_rounding_changes_is_never_agreement(fakes):
    model = "m (float[8] x) => (int64[1,n] y) { [sine] s = Sin(x) c = Cos(x) g = Greater(s, c) y = NonZero(g) }"
    x = np.full(8, np.pi / 4, np.float32)
    result = fakes.compare(model, {"sine": lambda step: np.nextafter(np.nextafter(np.cos(x), 1), 1)}, inputs={"x": x})
    assert (result.verdict, result.findings, result.outputs["y"].kind) == ("inconclusive", (), "shape")


def test_expected_values_that_rounding_could_not_reach_are_no_agreement(fakes):
    steps = " ".join(f"a{i} = Sub(one, t{i}) b{i} = Mul(t{i}, a{i}) t{i + 1} = Mul(b{i}, r)" for i in range(50))
    model = f"m (float[64] t0) => (float[64] t50) <float one = {{1}}, float r = {{3.9}}> {{ {steps} }}"
    x = np.linspace(0.1, 0.9, 64, dtype=np.float32)
    assert fakes.compare(model, inputs={"t0": x}, expected={"t50": x}).verdict == "inconclusive"


@pytest.mark.slow
def test_a_search_that_reaches_its_bound_says_so(fakes):
    result = fakes.compare(chain(80), {f"n{index}": hidden for index in range(0, 78, 3)})
    assert (len(result.findings), "reached its bound" in result.notes[0]) == (24, True)
