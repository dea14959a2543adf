"""`bisect` on real releases, from an index that each test sets up."""

import json
import os
import socket
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
import users
from support import CASES, build, case, chain, command, save

import onnx_debugger
from onnx_debugger import DebuggerError
from onnx_debugger.bisection.releases import nearest_good, releases_of
from onnx_debugger.bisection.subject import planned_download
from onnx_debugger.bundle.archive import read_bundle
from onnx_debugger.runtimes.interpreter import python_in
from onnx_debugger.runtimes.registry import parse_spec
from onnx_debugger.store.fixes import AppliedRemedy, Fix
from onnx_debugger.store.follow_ups import load_bisection, save_fix
from onnx_debugger.store.removal import delete_run

slow = pytest.mark.slow
HOSTILE = "<script>secret_block_7</script>|`"


def compared(folder, name, model=None, other=None, **sides):
    sides = {role: case(name)[role] for role in ("baseline", "candidate")} | sides
    inputs = CASES / name / "inputs.npz"
    return onnx_debugger.compare(
        model or CASES / name / "model.onnx", other, inputs=inputs, out=folder / "run", **sides
    )


def results(bisection):
    return {each.version: each.result for each in bisection.tried}


def test_the_command_names_both_releases_and_a_bundle_carries_them(machine, tmp_path):
    machine.start("1.2.0", "1.17.1", "1.20.0", "1.20.1", "1.32.0")
    machine.offer("1.19.2")
    machine.offer("1.21.0", yanked=True)
    machine.offer("1.22.0rc1")
    machine.offer("1.23.0", tag="cp311-cp311-solaris_2_sun4u")
    run = compared(tmp_path, "opt-pad-maxpool").run

    done = command("bisect", run, "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["broken_in"], found["fixed_in"], found["confirmed"]) == ("1.20.0", "1.32.0", True)
    tried = {each["version"]: each["result"] for each in found["tried"]}
    assert tried == {"1.17.1": "good", "1.19.2": "skipped", "1.20.0": "bad", "1.20.1": "bad", "1.32.0": "good"}
    assert found["tried"][1]["reason"].startswith("Cannot install ONNX Runtime 1.19.2")
    assert "in 1.20.0, or in 1.19.2, which could not be judged" in found["summary"]
    assert done.stderr.index("will download up to about 45 MB") < done.stderr.index("Installing")
    assert str(tmp_path) not in done.stdout

    ours = AppliedRemedy(kind="precision", description=f"Bar {HOSTILE}.", nodes=(HOSTILE,), findings=(0,))
    foreign = AppliedRemedy(kind="setting", description="Of another finding.", findings=(1,))
    fix = Fix(cured=True, summary="", folder=str(tmp_path), side="candidate", spec="", remedies=(ours, foreign))
    save_fix(onnx_debugger.open_run(run), fix)
    assert str(tmp_path) not in (tmp_path / "run" / "fix.json").read_text()
    for anonymize in (False, True):
        path = onnx_debugger.write_bundle(run, tmp_path / "bug.zip", anonymize=anonymize, seconds=0)
        manifest = read_bundle(path).manifest
        assert (manifest.bisection.fixed_in, [each.kind for each in manifest.remedies]) == ("1.32.0", ["precision"])
        with zipfile.ZipFile(path) as bundle:
            texts = {name: bundle.read(name).decode() for name in ("report.md", "report.html", "bundle.json")}
        for name, text in texts.items():
            assert "1.32.0 fixed it" in text
            assert "may still be off by up to 1%" in text
            assert ("secret_block_7" in text, "could not be installed" in text) == (not anonymize, True)
            assert "Cannot install" not in text
            assert name == "bundle.json" or "<script>" not in text

    compared(tmp_path, "opt-pad-maxpool", candidate="ort-cpu:version=1.20.1")
    assert load_bisection(onnx_debugger.open_run(run), 0) is None


def test_a_release_is_installed_from_where_pip_is_set_to(machine):
    machine.start()
    machine.add_wheel("onnxruntime", "1.99.0")
    machine.add_wheel("numpy", "9.0")
    script = "import numpy, onnxruntime; print(numpy.__version__, onnxruntime.__version__)"
    line = [*parse_spec("ort-cpu:version=1.99.0").interpreter(), "-c", script]
    assert subprocess.check_output(line, text=True) == "9.0 of this test 1.99.0 of this test\n"


@pytest.mark.parametrize("how", ["variable", *(pytest.param(each, marks=slow) for each in ("file", "both", "no pip"))])
def test_a_release_is_installed_from_where_uv_is_set_to(machine, tmp_path, monkeypatch, how):
    machine.start()
    machine.wheels = tmp_path / "for-uv"
    machine.wheels.mkdir()
    machine.add_wheel("onnxruntime", "1.99.0")
    machine.add_wheel("numpy", "9.0")
    empty_index, wheels = (tmp_path / "index").as_uri(), machine.wheels.as_uri()
    monkeypatch.setenv("UV_OFFLINE", "1")
    if how == "file":
        monkeypatch.delenv("UV_NO_CONFIG")
        monkeypatch.setenv("UV_CONFIG_FILE", str(settings := tmp_path / "uv.toml"))
        settings.write_text(f"find-links = ['{wheels}']\n[[index]]\nurl = '{empty_index}'\ndefault = true\n")
    else:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"ours={empty_index}")
        monkeypatch.setenv("UV_FIND_LINKS", wheels)
    if how != "both":
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    if how == "no pip":
        monkeypatch.setitem(sys.modules, "pip", None)
    subprocess.run([*parse_spec("ort-cpu:version=1.99.0").interpreter(), "-c", "import onnxruntime"], check=True)
    if how == "file":
        machine.add_wheel("onnxruntime", "1.98.0")
        assert releases_of(parse_spec("ort-cpu")).usable == ("1.98.0", "1.99.0")
    if how == "no pip":
        assert "pip, which lists the releases, is not installed" in releases_of(parse_spec("ort-cpu")).notes[0]


@slow
def test_a_release_is_not_judged_by_another_that_runs_in_its_place(machine, tmp_path):
    machine.start("1.17.1", "1.20.1")
    machine.offer("1.21.0")
    (machine.cache / "onnxruntime-1.21.0").symlink_to(machine.cache / "onnxruntime-1.17.1")
    found = onnx_debugger.bisect(compared(tmp_path, "opt-pad-maxpool").run)
    assert (found.fixed_in, results(found)["1.21.0"]) == (None, "skipped")
    assert "is really 1.17.1" in found.tried[-1].reason


@slow
def test_the_libraries_of_a_gpu_release_come_from_there_too(machine, tmp_path, monkeypatch):
    machine.start()
    users.add_tool(monkeypatch, tmp_path, "nvidia-smi", "GPU 0: a simulated card")
    extras = "Provides-Extra: cuda\nProvides-Extra: cudnn\nRequires-Dist: library; extra == 'cuda'\n"
    machine.add_wheel("onnxruntime_gpu", "1.99.0", extras)
    for package in ("numpy", "library"):
        machine.add_wheel(package, "9.0")
    subprocess.run([*parse_spec("ort-cuda:version=1.99.0").interpreter(), "-c", "import library"], check=True)


def test_what_has_no_releases_to_search_is_refused(tmp_path):
    run = compared(tmp_path, "ref-logsoftmax-opset11").run
    with pytest.raises(DebuggerError, match="The wrong side is reference, which has no releases"):
        onnx_debugger.bisect(run)
    with pytest.raises(DebuggerError, match="only 1 finding"):
        onnx_debugger.bisect(run, finding=1)
    with pytest.raises(DebuggerError, match="holds no run"):
        onnx_debugger.bisect(tmp_path)

    fix = Fix(cured=False, summary="", folder="", side="baseline", spec="reference", remedies=())
    opened = onnx_debugger.open_run(run)
    assert save_fix(opened, fix).notes == ()
    delete_run(opened.folder)
    assert not opened.folder.exists()
    assert "cannot be stored in the run" in save_fix(opened, fix).notes[0]


@slow
def test_a_changed_model_is_no_fault_of_a_release(tmp_path):
    other = chain(3)
    other.graph.node[1].op_type = "Abs"
    run = onnx_debugger.compare(save(tmp_path, chain(3)), save(tmp_path, other, "other.onnx"), out=tmp_path / "run").run
    with pytest.raises(DebuggerError, match="lies in the model"):
        onnx_debugger.bisect(run)


def test_an_error_is_bad_only_where_it_is_the_same_error(machine, tmp_path):
    machine.start("1.2.0", "1.16.3", "1.26.0", "1.21.1")
    found = onnx_debugger.bisect(compared(tmp_path, "opt-layernorm-broadcast-scale").run)
    assert results(found) == {"1.2.0": "skipped", "1.16.3": "bad", "1.21.1": "skipped", "1.26.0": "good"}
    assert (found.broken_in, found.fixed_in) == (None, "1.26.0")


@slow
@pytest.mark.parametrize(
    ("name", "side", "expected"),
    [
        (
            "ort-avgpool-ceil-divisor",
            "baseline",
            {"1.2.0": "skipped", "1.16.3": "bad", "1.26.0": "bad", "1.32.0": "good"},
        ),
        ("ort-div-zero-crash", "candidate", {"1.16.3": "bad", "1.21.1": "bad", "1.26.0": "skipped"}),
        ("ort-attention-causal-in-if", "candidate", {"1.21.1": "skipped", "1.26.0": "bad", "1.32.0": "good"}),
    ],
)
def test_each_kind_of_finding(machine, tmp_path, name, side, expected):
    machine.start(*expected)
    found = onnx_debugger.bisect(compared(tmp_path, name).run)
    assert (found.side, results(found)) == (side, expected)


@slow
def test_a_release_with_a_race_is_not_good_for_one_right_run(machine, tmp_path):
    machine.start("1.21.1", "1.32.0")
    if not (run := compared(tmp_path, "ort-scatternd-race", candidate="ort-cpu:version=1.21.1,threads=8")).findings:
        pytest.skip("the race needs two threads that run at once")
    assert results(onnx_debugger.bisect(run.run)) == {"1.21.1": "bad", "1.32.0": "bad"}


@slow
def test_a_mistake_of_both_sides_is_held_against_the_right_values(machine, tmp_path):
    machine.start("1.20.1", "1.21.1", "1.32.0")
    name, sides = (
        "ort-avgpool-ceil-divisor",
        {"baseline": "ort-cpu:version=1.20.1", "candidate": "ort-cpu:version=1.21.1"},
    )
    found = onnx_debugger.bisect(compared(tmp_path, name, expected=CASES / name / "expected.npz", **sides).run)
    assert (results(found), found.confirmed) == ({"1.20.1": "bad", "1.21.1": "bad", "1.32.0": "good"}, False)


@slow
def test_a_release_that_loads_only_the_shrunk_model_is_skipped(machine, tmp_path):
    machine.start("1.16.3", "1.20.1")
    model = onnx.load(CASES / "opt-pad-maxpool" / "model.onnx")
    model.graph.MergeFrom(build("g () => (float[2] z) <float[2] a = {1, 2}> { z = ai.onnx.ml.Binarizer(a) }").graph)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 4))
    found = onnx_debugger.bisect(compared(tmp_path, "opt-pad-maxpool", save(tmp_path, model)).run)
    assert (results(found), found.broken_in) == ({"1.16.3": "skipped", "1.20.1": "bad"}, None)


@slow
@pytest.mark.parametrize("is_hidden", [False, True])
def test_each_of_two_faults_gets_its_own_releases(machine, tmp_path, is_hidden):
    machine.start("1.16.3", "1.17.1", "1.20.1", "1.26.0", "1.32.0")
    names, parts, inputs = ("ort-avgpool-ceil-divisor", "ort-min-scalar-nan"), [], {}
    for prefix, name in zip("ab", names, strict=True):
        parts.append(onnx.compose.add_prefix(onnx.load(CASES / name / "model.onnx"), prefix))
        inputs |= {prefix + key: value for key, value in np.load(CASES / name / "inputs.npz").items()}
    if is_hidden:  # The first fault then reaches no output.
        output = parts[0].graph.output[0]
        parts[0].graph.node.append(onnx.helper.make_node("Sub", [output.name] * 2, ["zero"], "hide"))
        output.name = "zero"
    parts[0].graph.MergeFrom(parts[1].graph)
    sides = {"baseline": "ort-cpu:version=1.32.0", "candidate": "ort-cpu:version=1.17.1"}
    run = onnx_debugger.compare(save(tmp_path, parts[0]), inputs=inputs, out=tmp_path / "run", **sides)
    found = {each.nodes[0][0]: onnx_debugger.bisect(run.run, finding=at) for at, each in enumerate(run.findings)}
    assert (found["a"].fixed_in, found["a"].confirmed and is_hidden) == ("1.32.0", False)
    assert found["b"].fixed_in == "1.20.1"
    assert any("leaves the whole model wrong" in note for note in found["b"].notes) != is_hidden


@slow
def test_a_backends_fault_in_a_run_of_two_models(machine, tmp_path):
    machine.start("1.17.1", "1.20.1", "1.32.0")
    copy = onnx.compose.add_prefix(
        onnx.load(CASES / "opt-pad-maxpool" / "model.onnx"), "copy_", rename_inputs=False, rename_outputs=False
    )
    found = onnx_debugger.bisect(compared(tmp_path, "opt-pad-maxpool", other=save(tmp_path, copy)).run)
    assert (found.broken_in, found.fixed_in, found.confirmed) == ("1.20.1", "1.32.0", True)


@slow
def test_the_users_own_environment_is_where_the_search_starts(machine, tmp_path):
    theirs = users.make_environment(tmp_path / "theirs", "onnxruntime==1.20.1")
    machine.start("1.17.1", "1.20.1", "1.32.0")
    found = onnx_debugger.bisect(
        compared(tmp_path, "opt-pad-maxpool", candidate=f"ort-cpu:opt=all,python={python_in(theirs)}").run
    )
    assert results(found) == {"1.17.1": "good", "1.20.1": "bad", "1.32.0": "good"}

    # A simulated build of their own, whose every result is doubled.
    (users.site_packages(theirs) / "sitecustomize.py").write_text(
        "import onnxruntime as ort\nrun = ort.InferenceSession.run\n"
        "ort.InferenceSession.run = lambda *arguments: [2 * each for each in run(*arguments)]"
    )
    run = onnx_debugger.compare(
        save(tmp_path, chain(1)), candidate=f"ort-cpu:python={python_in(theirs)}", out=tmp_path / "run"
    )
    found = onnx_debugger.bisect(run.run)
    assert (found.broken_in, found.fixed_in, results(found)) == (None, None, {"1.20.1": "good"})
    assert "lies in the build" in found.summary


@slow
def test_without_a_network_the_installed_releases_are_searched(machine, tmp_path, monkeypatch):
    machine.start("1.17.1", "1.20.1")
    run = compared(tmp_path, "opt-pad-maxpool")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/simple")
        assert planned_download(run, 0).startswith("Nothing will be downloaded")
        found = onnx_debugger.bisect(run.run)
        assert (found.broken_in, found.installs) == ("1.20.1", 0)
        assert "does not answer" in found.notes[-1]
        assert found.summary.startswith("Of the releases at hand")

        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
        run = compared(tmp_path, "ort-maxpool-valid-ceil", candidate="ort-cpu")
        with pytest.raises(DebuggerError, match=r"no other release .* does not answer"):
            onnx_debugger.bisect(run.run)


@slow
def test_a_release_whose_python_is_missing_is_skipped_without_a_download(machine, tmp_path, monkeypatch):
    machine.start("1.20.1", "1.32.0")
    machine.offer("1.3.0")
    for name in ("PATH", "HOME", "PYENV_ROOT", "MAMBA_ROOT_PREFIX", "CONDA_PREFIX"):
        monkeypatch.setenv(name, str(tmp_path))
    run = compared(tmp_path, "opt-pad-maxpool").run
    done = subprocess.run([sys.executable, "-m", "onnx_debugger", "bisect", run], capture_output=True, text=True)
    assert "1.3.0   skipped  ONNX Runtime 1.3.0 needs Python 3.7" in done.stdout
    assert "Nothing will be downloaded" in done.stderr


@slow
def test_the_nearest_good_release_is_a_newer_one_if_there_is_one(machine):
    machine.start()
    for minor in range(20, 30):
        machine.offer(f"1.{minor}.0")
    releases = releases_of(parse_spec("ort-cpu:opt=all,python=theirs"))

    def nearest(first_bad, last_bad):
        def test(spec):
            return "bad" if first_bad <= spec.options["version"] <= last_bad else "good"

        return str(nearest_good(releases, "1.24.0", test))

    assert nearest("1.23.0", "1.27.0") == "ort-cpu:opt=all,version=1.28.0"
    assert nearest("1.23.0", "1.29.0") == "ort-cpu:opt=all,version=1.22.0"
    assert nearest("1.20.0", "1.29.0") == "None"
