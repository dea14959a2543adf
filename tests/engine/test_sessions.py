"""A session's settings and its later runs, with real runtimes and workers."""

import subprocess

import numpy as np
import pytest
from support import CASES, build, case, chain, named, require, save

from onnx_debugger import BackendUnavailableError, DebuggerError
from onnx_debugger.runtimes.registry import parse_spec

BRANCHES = """
    m (float[n,4] x, bool c) => (float[n,4] y) {
        [choose] y = If(c) <
            then_branch = a () => (float[n,4] u) { [sine] s = Sin(x) [bad] e = Exp(s) [last] u = Neg(e) },
            else_branch = b () => (float[n,4] v) { [cosine] v = Cos(x) }>
    }
"""
# Prints in how many of 20 runs the bare runtime loses an update.
COUNT_RACES = """
import numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
feeds, right = dict(numpy.load("inputs.npz")), numpy.load("expected.npz")["y"]
print(sum(not numpy.allclose(session.run(None, feeds)[0], right, rtol=1e-4) for _ in range(20)))
"""


def compare_case(compare, name, keys=""):
    known = case(name)
    require(known["baseline"], known["candidate"])
    files = {"model": CASES / name / "model.onnx", "inputs": CASES / name / "inputs.npz"}
    return compare(**files, candidate=known["candidate"] + keys, baseline=known["baseline"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("threads=0", "whole number from 1"),
        ("threads=two", "whole number from 1"),
        ("thread=2", "Did you mean 'threads'"),
        ("mem_reuse=no", "Choose from: 0, 1"),
        ("disable=Pad_Fusion", "Write opt=all"),
        ("opt=all,disable=Pad_Fusion+", "Write disable=PassA"),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix(keys, words):
    with pytest.raises(DebuggerError, match=words):
        parse_spec(f"ort-cpu:{keys}")


def test_a_provider_keeps_its_own_option_for_threads():
    assert parse_spec("ort:provider=OpenVINO,num_of_threads=2,threads=1").provider_options == {"num_of_threads": "2"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [("opt=all,disable=PadFusion", "Did you mean 'Pad_Fusion'"), ("version=1.2.0,mem_reuse=0", "takes no `mem_reuse`")],
)
def test_what_a_release_would_ignore_is_refused(compare, keys, words):
    require("ort-cpu:version=1.2.0")
    with pytest.raises(BackendUnavailableError, match=words):
        compare(chain(2), f"ort-cpu:{keys}")


def test_an_entry_with_which_no_session_starts_is_refused_and_blames_no_node(compare):
    with pytest.raises(BackendUnavailableError, match="No session starts"):
        compare(chain(2), "ort-cpu:config.session.load_model_format=ORT")


def test_a_pass_of_other_releases_gets_a_note(compare):
    (note,) = compare(chain(2), "ort-cpu:opt=all,disable=GeluFusion+GeluFusionL1+ConvBNFusion").notes
    assert "lists no pass GeluFusion " in note


def test_disabling_the_faulty_pass_cures_a_real_bug(compare):
    assert compare_case(compare, "opt-pad-maxpool", ",disable=Pad_Fusion").verdict == "agree"


@pytest.mark.slow
def test_a_setting_that_turns_an_error_into_wrong_values_is_not_offered(compare):
    (finding,) = compare_case(compare, "ort-skipnorm-half-prepack").findings
    assert (finding.kind, finding.remedies) == ("error", ())
    (finding,) = compare_case(compare, "ort-skipnorm-half-prepack", ",config.session.disable_prepacking=1").findings
    assert finding.kind == "values"


def test_a_false_declared_shape_is_the_models_fault_and_needs_memory_reuse(compare):
    model = CASES.parent / "verdicts" / "false-declared-shape" / "model.onnx"
    (finding,) = compare(model, "ort-cpu", baseline="reference").findings
    assert (finding.pattern, finding.wrong_side) == ("false declared shape", "unknown")
    assert "options.enable_mem_reuse = False" in finding.workaround
    assert not compare(model, "ort-cpu:mem_reuse=0", baseline="reference").findings


def test_two_releases_at_the_default_opt_get_a_note_and_the_oldest_takes_settings(compare):
    require(old := "ort-cpu:version=1.2.0,threads=1,mem_pattern=0")
    model = build("m (float[3] x) => (float[3] y) { y = Sin(x) }", opset=11, ir_version=6)
    (note,) = compare(model, old).notes
    assert "not how they are deployed" in note
    assert f"{old},opt=all as the candidate" in note
    assert not compare(model, f"{old},opt=none", baseline="ort-cpu:opt=none").notes


def test_a_made_up_shape_that_the_model_refuses_leaves_no_trace_in_the_session(compare):
    require("openvino")
    model = """m (float[n,16] x) => (float[1,4,4] y) <int64[3] s = {1, 4, 4}> {
        t = Tanh(x) r = Reshape(t, s) y = Softmax(r) }"""
    result = compare(model, "openvino", inputs={"x": np.linspace(-1, 1, 16, dtype=np.float32)[None]})
    assert (result.findings, result.verdict) == ((), "agree")


def test_made_up_inputs_that_the_baseline_refuses_are_not_fed_to_another_runtime(compare):
    model = "m (int64[3] a, int64 by) => (int64[3] y) { y = Div(a, by) }"  # Its only other data has a divisor of 0.
    result = compare(model, "reference", inputs={"a": np.full(3, 6), "by": np.array(1)})
    assert (result.verdict, result.notes) == ("agree", ())


def test_an_axis_that_the_other_model_has_fixed_stays(compare, tmp_path):
    model = "m (float[n,4] x) => (float[n,4] y) { y = Exp(x) }"
    fixed = save(tmp_path, model.replace("[n,", "[2,"), "fixed.onnx")
    result = compare(model, "ort-cpu", other_model=fixed, inputs={"x": np.ones((2, 4), np.float32)})
    assert (result.verdict, result.notes) == ("agree", ())


def test_quick_runs_are_repeated_enough_for_a_late_run(with_faults):
    (finding,) = with_faults({"n1": "from_run:12"}, chain(3)).findings
    assert (finding.nodes, finding.diagnosis.parameters["run"]) == (("n1",), 12)


def test_a_rare_race_is_named_and_is_no_later_run(with_faults):
    (finding,) = with_faults({"n1": "by_chance:0.2"}, chain(3)).findings
    assert (finding.nodes, finding.kind, finding.wrong_side) == (("n1",), "nondeterministic", "candidate")


def test_a_fault_inside_a_branch_is_named_there(with_faults):
    inputs = {"x": np.ones((2, 4), np.float32), "c": np.array(True)}
    (finding,) = with_faults({"bad": "once_reshaped"}, BRANCHES, inputs=inputs).findings
    assert (finding.nodes, finding.scope, finding.pattern) == (("bad",), ("choose", "then_branch"), "later run")
    assert finding.reaches_outputs


@pytest.mark.slow
def test_a_crash_in_a_later_run_is_named(with_faults):
    (finding,) = with_faults({"n1": "crash_in_run:5"}, chain(3)).findings
    assert (finding.nodes, finding.kind, finding.diagnosis.parameters["run"]) == (("n1",), "crash", 5)


def test_a_real_race_is_named_wherever_the_bare_runtime_shows_it(compare):
    """Its threads must really run at once. On a busy machine they seldom do, and then nothing else may be blamed."""
    name = "ort-scatternd-race"
    require(spec := case(name)["candidate"])

    def races():
        line = [*parse_spec(spec).interpreter(), "-c", COUNT_RACES]
        return int(subprocess.run(line, cwd=CASES / name, capture_output=True, check=True).stdout)

    for _ in range(3):
        before, result = races(), compare_case(compare, name)
        assert result.findings or result.outputs["y"].error < 1e-3  # A lost update is never called rounding.
        assert all(each.wrong_side in ("candidate", "unknown") for each in result.findings)
        assert all("pool" in nodes or not nodes for nodes in named(result))
        assert all("threads=1" in each.cause for each in result.findings if each.remedies)
        if named(result) == [("pool",)] or min(before, races()) < 15:
            return
    pytest.fail(f"The race shows in most runs here, but the findings are {named(result)}.")
