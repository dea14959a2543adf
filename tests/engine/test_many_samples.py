"""Folders and stacks of samples, with real runtimes."""

import shutil
import tracemalloc

import numpy as np
import onnx
import planted
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import command, named, require, save

import onnx_debugger
from onnx_debugger import DebuggerError, open_run
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.given import Unreadable, given_samples
from onnx_debugger.options import InputOptions

ROW = "m (float[1,8] x) => (float[1,8] y) { [neg] p = Neg(x) [abs] y = Abs(p) }"
MASKED = "m (float[1,3,2,2] x, float[2] mask) => (float[1,3,2,2] y) { y = Mul(x, mask) }"
ONE_CHOICE = """m (float[1,8] x) => (float[1,8] y) <float limit = {50}> {
    [top] m = ReduceMax<keepdims = 0>(x)
    [test] big = Greater(m, limit)
    [choose] y = If(big) <
        then_branch = t () => (float[1,8] u) { [rare] u = Sin(x) },
        else_branch = e () => (float[1,8] v) { [usual] v = Cos(x) }>
}"""

CLIPPED = "steps:top = Constant<value = float {50}>() wrong = Min(right, top)"


def row(value):
    return np.full((1, 8), value, np.float32)


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "data").mkdir()
    return path


@pytest.fixture
def read(tmp_path):
    """Return the samples by name, and the notes."""

    def run(model, inputs, expected=None, **options):
        graph = load_graph(save(tmp_path, model))
        with given_samples(graph, InputOptions(inputs=inputs, **options), expected) as given:
            found = [given.first, *given.others]
        return {each.name if isinstance(each, Unreadable) else each.sample.name: each for each in found}, given.notes

    return run


def firsts(samples, name="x"):
    return {key: each.sample.values[name].flat[0] for key, each in samples.items()}


def write_test_data(folder, number, x, y):
    (place := folder / f"test_data_set_{number}").mkdir()
    for name, value in {"input_0": x, "output_0": y}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(value), place / f"{name}.pb")


def test_each_npz_is_a_sample_in_natural_order_and_other_files_are_named(read, folder, tmp_path):
    for number in (10, 2, 1):
        np.savez(folder / f"s{number}.npz", x=row(number))
    np.savez(folder / "labels.npz", names=np.arange(3))
    (folder / "more").mkdir()
    np.savez(folder / "more" / "s3.npz", x=row(3))
    for inputs in (folder, shutil.make_archive(tmp_path / "data", "zip", tmp_path, "data")):
        samples, (note,) = read(ROW, inputs)
        assert list(firsts(samples).items()) == [("s1", 1), ("s2", 2), ("s10", 10)]
        assert "labels.npz, more" in note


def test_numbered_arrays_are_samples_and_a_stack_is_not_expected_of_one_of_them(read, folder):
    for number in range(3):
        np.save(folder / f"input_{number}.npy", row(number))
        np.save(folder / f"output_{number}.npy", row(number))
    samples, _ = read(ROW, folder, folder)
    assert firsts(samples) == {"input_0": 0, "input_1": 1, "input_2": 2}
    assert [each.expected["y"].flat[0] for each in samples.values()] == [0, 1, 2]
    with pytest.raises(DebuggerError, match="a stack of 3 samples"):
        read(ROW, folder, {"y": np.zeros((3, 8), np.float32)})


def test_pictures_are_samples_that_share_a_named_file(read, folder):
    for name, red in {"cat.png": 255, "cat.jpg": 0, "dog.png": 0}.items():
        Image.new("RGB", (2, 2), (red, 0, 0)).save(folder / name)
    np.save(folder / "mask.npy", np.float32([7, 8]))
    samples, notes = read(MASKED, folder)
    assert (firsts(samples), notes) == ({"cat.jpg": 0, "cat.png": 1, "dog": 0}, [])
    assert set(firsts(samples, "mask").values()) == {7}


def test_files_that_give_different_inputs_are_still_one_sample(read, folder):
    np.savez(folder / "a.npz", x=np.ones((1, 3, 2, 2), np.float32))
    np.savez(folder / "b.npz", mask=np.float32([7, 8]))
    assert firsts(read(MASKED, folder)[0], "mask") == {"data": 7}


def test_a_list_of_names_beside_a_picture_is_only_unused(read, folder):
    Image.new("RGB", (2, 2)).save(folder / "cat.png")
    (folder / "input_names.json").write_text('["x"]')
    (sample,) = (each.sample for each in read("m (float[1,3,2,2] x) => (y) { y = Neg(x) }", folder)[0].values())
    assert (sample.origins["x"].split()[0], "input_names.json" in sample.notes[0]) == ("cat.png", True)


def test_expected_values_go_by_name_and_what_has_no_partner_is_told(read, folder, tmp_path):
    (answers := tmp_path / "answers").mkdir()
    for number in range(3):
        np.savez(folder / f"s{number}.npz", x=row(number))
        np.savez(answers / f"s{number + 1}.npz", y=row(number + 1))
    samples, notes = read(ROW, folder, answers)
    assert [each.expected["y"].flat[0] for each in samples.values() if each.expected] == [1, 2]
    assert [note.rpartition(": ")[2] for note in notes] == ["s0.", "s3."]


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.integers(1, 3), st.integers(2, 4), st.booleans(), st.sampled_from("CF"), st.booleans())
def test_a_stack_is_split_into_the_batches_that_it_was_made_of(tmp_path_factory, batch, count, joined, order, packed):
    folder = tmp_path_factory.mktemp("stack")
    graph = load_graph(save(folder, f"m (float[{batch},5] x, float[5] bias) => (y) {{ y = Add(x, bias) }}"))
    parts = np.arange(count * batch * 5, dtype=np.float32).reshape(count, batch, 5)
    x = np.asarray(np.concatenate(parts) if joined else parts, order=order)
    (np.savez_compressed if packed else np.savez)(path := folder / "all.npz", x=x, bias=np.ones(5, np.float32))
    with given_samples(graph, InputOptions(inputs=path)) as found:
        samples = [each.sample for each in (found.first, *found.others)]
    assert [each.name for each in samples] == [f"all[{index}]" for index in range(count)]
    np.testing.assert_array_equal([each.values["x"] for each in samples], parts)


def test_a_stack_is_never_held_whole(tmp_path):
    graph = load_graph(save(tmp_path, "m (float[1,10000] x) => (y) { y = Neg(x) }"))
    np.savez(path := tmp_path / "all.npz", x=(x := np.zeros((200, 10000), np.float32)))
    tracemalloc.start()
    with given_samples(graph, InputOptions(inputs=path)) as found:
        count = sum(1 for _ in found.others)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 199
    assert peak < x.nbytes / 4


def test_one_sample_can_be_picked_and_a_wrong_choice_or_stack_is_refused(read):
    inputs = {"x": np.concatenate([row(1), row(2), row(3)])}
    assert firsts(read(ROW, inputs, sample="given[1]")[0]) == {"given[1]": 2}
    with pytest.raises(DebuggerError, match=r"no sample 'given\[3\]'"):
        read(ROW, inputs, sample="given[3]")
    with pytest.raises(DebuggerError, match="no part for each"):
        read(ROW, inputs, {"y": row(1)})
    with pytest.raises(DebuggerError, match="different numbers of samples"):
        read(MASKED, {"x": np.ones((2, 3, 2, 2)), "mask": np.ones((3, 2))})


def test_the_command_names_the_failing_samples_and_the_run_holds_their_fault(folder, tmp_path):
    for number in range(6):
        np.savez(folder / f"s{number}.npz", x=row(100 * number if number in (2, 4) else 1))
    line = ["compare", save(tmp_path, ROW), "--inputs", folder, "--candidate", planted.SPEC, "--out", "run"]
    done = command(*line, cwd=tmp_path, env=planted.environment({"abs": CLIPPED}))
    assert done.returncode == 1
    assert "  Seen in the sample s2, and in s4." in done.stdout
    assert "2 diverge, 4 agree. 2 compared node by node, and 4 by the outputs alone." in done.stdout

    run = open_run(tmp_path / "run")
    assert run.tensor("y", "candidate").flat[0] == 1
    assert run.at(run.result.findings[0]).tensor("y", "candidate", 0).flat[0] == 50


def test_test_data_has_its_own_outputs_and_a_damaged_set_is_inconclusive(compare, folder):
    for number in range(3):
        write_test_data(folder, number, row(number), row(number))
    (folder / "test_data_set_1" / "input_0.pb").write_bytes(b"\xff")
    result = compare(ROW, inputs=folder, expected=folder)
    assert [each.verdict for each in result.samples] == ["agree", "inconclusive", "agree"]
    assert (result.verdict, "input_0.pb" in result.summary) == ("inconclusive", True)


def test_a_sample_that_takes_a_new_branch_is_examined_although_it_agrees(compare):
    result = compare(ONE_CHOICE, inputs={"x": np.concatenate([row(each) for each in (1, 2, 100, 200)])})
    assert (result.verdict, result.unchecked) == ("agree", 0)
    assert [each.examined for each in result.samples] == [True, False, True, False]
    assert {node.name: node.sample for node in result.nodes if node.scope} == {"rare": "given[2]", "usual": "given[0]"}


def test_a_made_up_sample_that_the_model_cannot_take_is_set_aside(compare):
    result = compare("m (float[batch,8] x) => (y) <int64 second = {1}> { y = Gather(x, second) }")
    assert (result.verdict, [each.name for each in result.samples if each.set_aside]) == ("agree", ["batch-of-1"])
    assert any("'batch-of-1' was set aside" in note for note in result.notes)


def test_no_side_is_blamed_for_a_generated_index_that_is_out_of_range(compare):
    require("openvino")
    model = """m (float[4,4] x, float[2] f) => (y) <float k = {9}> {
        a = Abs(f) b = Add(a, k) c = Exp(b) i = Cast<to = 7>(c) [pick] y = Gather(x, i)
    }"""
    result = compare(model, "openvino")
    assert (result.verdict, result.findings) == ("inconclusive", ())
    assert "the made-up inputs are not valid" in result.summary


def test_ctrl_c_among_the_samples_stores_what_they_have_shown(tmp_path):
    def progress(stage, done, total):
        if stage == "Running each sample" and done == 3:
            raise KeyboardInterrupt

    inputs, out = {"x": np.concatenate([row(1)] * 6)}, tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        onnx_debugger.compare(save(tmp_path, ROW), candidate="ort-cpu", inputs=inputs, out=out, progress=progress)
    result = open_run(out).result
    assert (result.incomplete, result.verdict, len(result.samples), named(result)) == (True, "inconclusive", 3, [])
