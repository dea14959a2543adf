"""Many samples, varied ones and a hunt, on backends whose faults are Python functions."""

from dataclasses import replace

import numpy as np
import pytest
from method.fake import FakeRunner, Fakes, failing, only_if, scaled
from support import named, save, statuses

from onnx_debugger.comparison.alignment import align
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.given import given_samples
from onnx_debugger.method import hunt
from onnx_debugger.method.examiner import Examiner
from onnx_debugger.method.ledger import Ledger
from onnx_debugger.method.merge import merged
from onnx_debugger.method.sampling import try_samples
from onnx_debugger.options import Options
from onnx_debugger.progress import no_progress
from onnx_debugger.tensors.workspace import Workspace

CHAIN = "m (float[1,8] x) => (float[1,8] y) { [a] p = Neg(x) [b] q = Abs(p) [c] y = Sqrt(q) }"
ANY_BATCH = CHAIN.replace("[1,", "[batch,")


@pytest.fixture
def compare(tmp_path):
    def run(model, faults=None, *, candidate=None, progress=no_progress, **keywords):
        fakes, options = Fakes(tmp_path), Options(**keywords)
        graph = load_graph(save(tmp_path, model))
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        fakes.workspace = Workspace(scratch)
        sides = {"baseline": fakes.side(graph), "candidate": fakes.side(graph, faults, **(candidate or {}))}
        examiner = Examiner(sides, align(graph), fakes.side(graph, is_truth=True), options, progress)
        with given_samples(graph, options, options.expected) as given:
            try_samples(examiner, given, ledger := Ledger())
        return merged(ledger, options, "", given.notes, is_complete=True)

    return run


def stack(count, **marks):
    """Return samples from 1 to 2, but for one element in each of the marked ones: `at7=100`."""
    x = np.random.default_rng(0).uniform(1, 2, (count, 8)).astype(np.float32)
    for mark, value in marks.items():
        x[int(mark.removeprefix("at")), 0] = value
    return {"x": x}


def holding(value, fault=scaled):
    return only_if(lambda step: (np.abs(step.value) == value).any(), fault)


def having(result, **fields):
    return [index for index, each in enumerate(result.samples) if fields.items() <= vars(each).items()]


def test_healthy_samples_agree_and_only_the_first_is_examined(compare):
    result = compare(CHAIN, inputs=stack(40))
    assert (result.verdict, having(result, examined=True)) == ("agree", [0])
    assert [(each.name, each.verdict, each.error) for each in result.samples] == [
        (f"given[{index}]", "agree", 0) for index in range(40)
    ]


def test_just_the_failing_samples_are_named_and_their_fault_is_examined_once(compare):
    result = compare(CHAIN, {"b": holding(100)}, inputs=stack(60, at7=100, at8=100, at59=100))
    assert [(each.nodes, each.sample) for each in result.findings] == [(("b",), "given[7]")]
    assert having(result, verdict="diverges") == having(result, findings=(0,)) == [7, 8, 59]
    assert having(result, examined=True) == having(result, stored=True) == [0, 7]
    assert (result.sample, result.outputs["y"].error) == ("given[7]", result.samples[7].error)
    assert statuses(result) == {"a": "identical", "b": "culprit", "c": "inherited"}


def test_a_second_fault_is_found_behind_one_that_every_sample_shows(compare):
    result = compare(CHAIN, {"a": scaled, "c": holding(10)}, inputs=stack(70, at66=100))
    assert [(each.nodes, each.sample) for each in result.findings] == [(("a",), "given[0]"), (("c",), "given[66]")]
    assert (having(result, examined=True), having(result, findings=(0, 1))) == ([0, 66], [66])
    assert statuses(result)["a"] == statuses(result)["c"] == "culprit"


def test_a_fusion_beside_a_known_culprit_is_not_taken_for_it(compare):
    fused = only_if(lambda step: "a" in step.together and (step.value == 200).any())
    result = compare(CHAIN, {"a": holding(100), "b": fused}, inputs=stack(6, at2=100, at4=200))
    assert having(result, verdict="diverges", examined=True) == [2, 4]
    assert named(result) == [("a",), ("a", "b")]


def test_a_crash_and_wrong_values_at_one_node_are_two_findings(compare):
    def fault(step):
        return holding(200, failing("crash"))(step) if (step.value == 200).any() else holding(100)(step)

    result = compare(CHAIN, {"b": fault}, inputs=stack(9, at2=100, at4=200, at6=200))
    assert [(each.kind, each.nodes) for each in result.findings] == [("values", ("b",)), ("crash", ("b",))]
    assert [each.findings for each in result.samples if each.findings] == [(0,), (1,), (1,)]


def test_a_finding_goes_by_the_sample_that_carries_it_to_an_output(compare):
    model = "m (float[1,8] x) => (float[1,8] y) <float low = {50}> { [a] p = Abs(x) [b] y = Max(p, low) }"
    (finding,) = compare(model, {"a": scaled}, inputs=stack(5, at3=100)).findings
    assert (finding.sample, finding.reaches_outputs) == ("given[3]", True)


def test_a_fault_of_a_sessions_later_runs_is_found_among_samples(compare):
    def stale(step):
        before, step.process["last"] = not step.is_first_run and step.process["last"], (step.value == 100).any()
        return scaled(step) if before else step.value

    result = compare(CHAIN, {"b": stale}, inputs=stack(12, at8=100))
    assert (named(result), having(result, verdict="diverges")) == ([("b",)], [9])


@pytest.mark.parametrize(("nearness", "fault"), [(1e-4, 1e-3), (1e-3, 8e-5)])
def test_a_sample_that_magnifies_rounding_hides_no_fault_in_the_next(compare, nearness, fault):
    def nudged(step):
        return np.nextafter(step.value, np.float32(np.inf))

    def uneven(step):
        return step.value * np.float32([1 + fault, 1 - fault] * 4)

    model = (
        "m (float[1,8] x) => (float[1,8] y) <float one = {1}> { [a] p = Sqrt(x) [b] q = Sub(p, one) [c] y = Abs(q) }"
    )
    inputs = stack(4, at2=4)
    inputs["x"][0] = 1 + inputs["x"][0] * nearness
    result = compare(model, {"a": nudged, "c": only_if(lambda step: step.value.max() > 0.9, uneven)}, inputs=inputs)
    assert result.samples[0].error > result.samples[2].error / 2
    assert (named(result), having(result, verdict="diverges")) == ([("c",)], [2])


def test_a_given_sample_that_does_not_run_is_never_said_to_agree(compare):
    result = compare(CHAIN, {"b": holding(100, failing("declined"))}, inputs=stack(5, at3=100))
    assert (result.verdict, having(result, verdict="inconclusive")) == ("inconclusive", [3])
    assert "'given[3]'" in result.summary


def test_the_sample_whose_outputs_are_nan_on_both_sides_shows_the_defect(compare):
    model = "m (float[1,8] x) => (float[1,8] y) { [root] y = Sqrt(x) }"
    with np.errstate(invalid="ignore"):
        result = compare(model, inputs=stack(6, at2=-1, at4=-1))
    assert [(each.node, each.sample) for each in result.defects] == [("root", "given[2]")]
    assert any(note.endswith("2 samples: given[2], given[4].") for note in result.notes)


def test_each_sample_is_held_against_its_own_expected_values(compare):
    inputs = stack(6)
    right = np.sqrt(inputs["x"])
    assert compare(CHAIN, inputs=inputs, expected={"y": right}).verdict == "agree"
    right[4] *= 2
    result = compare(CHAIN, inputs=inputs, expected={"y": right})
    assert (having(result, verdict="diverges"), result.findings[0].wrong_side) == ([4], "both")


def test_a_cost_of_a_setting_counts_only_in_the_samples_where_it_is_too_high(compare):
    def rough(step):
        off = 1.2 if (step.value == 100).any() else 1.0002
        return step.value * np.float32(off) if step.options.get("fast") == "1" else step.value

    result = compare(CHAIN, {"b": rough}, candidate={"options": {"fast": "1"}}, inputs=stack(8, at5=100))
    assert (having(result, verdict="diverges"), having(result, examined=True)) == ([5], [0, 5])


def test_a_gpu_holds_one_session_at_a_time_and_a_lossy_setting_buries_no_fault(compare, monkeypatch):
    monkeypatch.setattr(FakeRunner, "traits", replace(FakeRunner.traits, uses_gpu=True))
    processes, run, held, stages = {}, FakeRunner.run, [], []

    def counting(self, *arguments, **keywords):
        outcome = run(self, *arguments, **keywords)
        if "fast" in self.spec.options:
            processes[self.spec] = self
            is_among_samples = stages[-1].startswith("Running each sample")
            held.append(is_among_samples * sum(bool(each.process) for each in processes.values()))
        return outcome

    def rough(step):
        small_fault = 1.001 if (step.value == 100).any() else 1
        return step.value * np.float32(small_fault * (1.0002 if step.options.get("fast") == "1" else 1))

    monkeypatch.setattr(FakeRunner, "run", counting)
    lossy, inputs = {"options": {"fast": "1"}}, stack(8, at3=100, at5=100)
    result = compare(CHAIN, {"b": rough}, candidate=lossy, inputs=inputs, progress=lambda each, *_: stages.append(each))
    assert (named(result), having(result, verdict="diverges")) == ([("b",)], [3, 5])
    assert (len(processes), max(held)) == (2, 1)
    assert result.samples[1].error > 0  # It is the error with the user's own settings.
    assert sum("was split" in note for note in result.notes) == 1


def test_a_hunt_also_runs_at_full_precision(compare, monkeypatch):
    monkeypatch.setattr(hunt, "_MOST_UNTOUCHED", 20)

    def rough(step):
        small_fault = 1.001 if step.value.max() > 500 else 1
        return step.value * np.float32(small_fault * (1.0002 if step.options.get("fast") == "1" else 1))

    assert named(compare(CHAIN, {"b": rough}, candidate={"options": {"fast": "1"}}, hunt=600)) == [("b",)]


def test_the_disk_does_not_grow_with_the_number_of_samples(compare, tmp_path):
    def most_files(count):
        counts = []

        def progress(stage, done, total):
            counts.append(len(list((tmp_path / "scratch").iterdir())))

        compare(CHAIN, {"a": scaled}, inputs=stack(count), progress=progress)
        return max(counts)

    assert most_files(100) <= 1.2 * most_files(66)


def test_generated_inputs_try_a_batch_of_one(compare):
    result = compare(ANY_BATCH, {"b": only_if(lambda step: len(step.value) == 1)})
    assert [(each.nodes, each.sample) for each in result.findings] == [(("b",), "batch-of-1")]
    assert [each.verdict for each in result.samples] == ["agree", "diverges"]


def test_a_made_up_sample_does_not_replace_a_given_one_of_its_name(compare, tmp_path):
    np.savez(path := tmp_path / "batch-of-1.npz", **stack(1))
    result = compare("m (float[1,8] x, float[batch,8] z) => (float[batch,8] y) { y = Add(x, z) }", inputs=path)
    assert [(each.name, each.origin) for each in result.samples] == [
        ("batch-of-1", "given"),
        ("batch-of-1 (made up)", "generated"),
    ]


def test_a_hunt_finds_a_fault_that_needs_odd_values_and_says_that_it_made_them_up(compare):
    result = compare(CHAIN, {"b": only_if(lambda step: step.value.max() > 500)}, hunt=60)
    (found,) = (each for each in result.samples if each.name == result.sample)
    assert (named(result), found.origin, found.findings) == ([("b",)], "hunted", (0,))
    assert any("The hunt made up" in note and found.tried in note for note in result.notes)


def test_a_hunt_finds_a_fault_that_moves_no_output(compare, monkeypatch):
    monkeypatch.setattr(hunt, "_MOST_UNTOUCHED", 20)
    model = "m (float[1,8] x) => (float[1,8] y) { [a] p = Abs(x) [b] y = Sign(p) }"
    (finding,) = compare(model, {"a": only_if(lambda step: step.value.max() > 500)}, hunt=600).findings
    assert (finding.nodes, finding.reaches_outputs) == (("a",), False)


def test_a_hunt_that_finds_nothing_leaves_the_verdict_alone(compare):
    result = compare(CHAIN, inputs={"x": stack(1)["x"]}, hunt=0.3)
    assert (result.verdict, result.defects, result.sample) == ("agree", (), "given")
    assert all(each.origin == "hunted" for each in result.samples[1:])
    assert "hunt" in result.notes[-1]
