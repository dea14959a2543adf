"""Finding, grouping, sizing and storing, with no cluster."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_debugger import BackendInfo, DebuggerError
from onnx_debugger.options import Options
from onnx_debugger.sweep import store
from onnx_debugger.sweep.cluster import workers_for
from onnx_debugger.sweep.folder import contents_of, find_models
from onnx_debugger.sweep.grouping import group_findings, overall_verdict
from onnx_debugger.sweep.model_options import inputs_beside
from onnx_debugger.sweep.results import WORST_FIRST, ModelFinding, ModelResult, Sweep

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
GIB = 2**30
texts = st.text(st.characters() | st.sampled_from("<>&\"'\x00\x1b\udcff\uffff"), min_size=1, max_size=12)
findings = st.builds(
    ModelFinding,
    operators=st.sampled_from([(), ("Resize",), ("Add", "MatMul")]),
    kind=st.sampled_from(["values", "crash"]),
    pattern=st.sampled_from(["", "broken tie"]),
    optimizers=st.sampled_from([(), ("MatMulAddFusion",)]),
    wrong_side=st.sampled_from(["candidate", "unknown"]),
    nodes=st.tuples(texts),
    cause=texts,
)
results = st.builds(
    ModelResult,
    name=texts,
    summary=texts,
    verdict=st.sampled_from(WORST_FIRST),
    findings=st.lists(findings, max_size=3).map(tuple),
)
folders = st.lists(results, min_size=1, max_size=8, unique_by=lambda model: model.name)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_several_sets_of_test_data_are_all_a_models_samples(tmp_path):
    for number in range(2):
        (tmp_path / f"test_data_set_{number}").mkdir()
    before = contents_of(model := tmp_path / "net.onnx", Options())
    (tmp_path / "other.onnx").touch()
    assert (inputs_beside(model), contents_of(model, Options())) == (tmp_path, before)
    (tmp_path / "test_data_set_1" / "input_0.pb").touch()
    assert contents_of(model, Options()) != before


def test_the_search_follows_links_and_skips_hidden_folders_and_stored_results(tmp_path):
    touch(tmp_path, "far/linked.onnx", "m/a.onnx", "m/b.onnx/c.ONNX", "m/.venv/d.onnx", "m/._a.onnx", "m/a.onnx.data")
    touch(tmp_path, "m/run/data/model.onnx", "m/out/runs/x/data/model.onnx")
    (tmp_path / "m/run/run.json").write_text('{"onnx_debugger_run": 1}')
    (tmp_path / "m/out/sweep.json").write_text('{"onnx_debugger_sweep": 1}')
    (tmp_path / "m/near").symlink_to(tmp_path / "far", target_is_directory=True)
    (tmp_path / "m/loop").symlink_to(tmp_path / "m", target_is_directory=True)
    assert find_models(tmp_path / "m") == ["a.onnx", "b.onnx/c.ONNX", "near/linked.onnx"]


def test_the_most_specific_inputs_win_and_count_towards_the_contents(tmp_path):
    model = tmp_path / "net.v2.onnx"
    touch(tmp_path, model.name)
    assert inputs_beside(model) is None
    seen = {contents_of(model, Options())}
    for name in ("test_data_set_0/input_0.pb", "inputs.npz", "net.v2.inputs.npz"):
        touch(tmp_path, name)
        assert inputs_beside(model) == tmp_path / Path(name).parts[0]
        seen.add(contents_of(model, Options()))
        (tmp_path / name).write_text("other values")
        seen.add(contents_of(model, Options()))
    assert len(seen) == 7


@quick
@given(folders)
def test_each_finding_is_in_the_one_bug_with_its_operators_kind_and_cause(models):
    def key(each):
        return each.operators, each.kind, each.pattern, each.optimizers

    bugs = group_findings(models)
    assert len(set(map(key, bugs))) == len(bugs)
    grouped = [(key(bug), name) for bug in bugs for name in bug.models]
    assert sorted(grouped) == sorted({(key(finding), model.name) for model in models for finding in model.findings})
    assert list(bugs) == sorted(bugs, key=lambda bug: -len(bug.models))


def test_faults_of_opposite_sides_are_two_bugs():
    def model(name, side):
        finding = ModelFinding(operators=("Resize",), kind="values", nodes=("n",), cause="", wrong_side=side)
        return ModelResult(name=name, verdict="diverges", summary="", findings=(finding,))

    bugs = group_findings([model("a", "baseline"), model("b", "candidate"), model("c", "candidate")])
    assert [bug.models for bug in bugs] == [("b", "c"), ("a",)]


@quick
@given(st.lists(results, max_size=4))
def test_a_sweep_agrees_only_if_every_model_does(models):
    verdicts = [model.verdict for model in models]
    assert (overall_verdict(models) == "agree") == (bool(models) and verdicts.count("agree") == len(models))
    assert (overall_verdict(models) == "diverges") == ("diverges" in verdicts)


@quick
@given(models=folders)
def test_any_text_survives_the_store_and_gives_valid_xml(tmp_path_factory, models):
    out, side = tmp_path_factory.mktemp("out"), BackendInfo(spec="ort-cpu")
    sweep = Sweep(
        verdict=overall_verdict(models),
        folder="models",
        out=str(out),
        created="",
        baseline=side,
        candidate=side,
        bugs=group_findings(models),
        models=tuple(store.located(model, Path("models"), out) for model in models),
    )
    store.write_sweep(out, sweep)
    assert store.open_sweep(out) == sweep
    passed = [case.find("system-out") is not None for case in ElementTree.parse(out / "junit.xml").iter("testcase")]
    assert passed == [model.verdict == "agree" for model in models]
    runs = {store.run_folder(out, model.name) for model in models}
    assert len({run.name.lower() for run in runs}) == len(models)
    assert {run.parent for run in runs} == {out / "runs"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("{}", "holds no sweep"), ('{"onnx_debugger_sweep": 1, "res', "damaged"), ('{"onnx_debugger_sweep": 9}', "later")],
)
def test_a_sweep_that_cannot_be_opened_says_why(tmp_path, text, message):
    (tmp_path / "sweep.json").write_text(text)
    with pytest.raises(DebuggerError, match=message):
        store.open_sweep(tmp_path)


@pytest.mark.parametrize(
    ("sizes", "cores", "memory", "workers"),
    [
        ([0] * 99, 8, 64, 8),
        ([0] * 99, 8, 3, 3),
        ([0] * 2, 8, 64, 2),
        ([2 * GIB] * 99, 8, 32, 2),
        ([0] * 99 + [2 * GIB], 8, 32, 8),
        ([9 * GIB], 8, 4, 1),
    ],
)
def test_the_cluster_fits_the_cores_and_the_memory(sizes, cores, memory, workers):
    assert workers_for(sizes, cores, memory * GIB) == workers
