"""What an answer says of the outputs, and that there always is one."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import planted
import pytest
from support import chain, command, named, network, require, save

from onnx_debugger import open_run

DEAD = """
    m (float[4,8] x) => (float[4,8] y) <bool no = {0}> { [dead] d = Sin(x) [live] l = Cos(x) y = Where(no, d, l) }
"""
COMPARE = ("compare", "model.onnx", "--candidate", planted.SPEC, "--out", "run")


@pytest.mark.parametrize(("node", "status"), [("dead", 0), ("live", 1)])
def test_fail_on_outputs_passes_only_a_finding_that_reaches_none(tmp_path, node, status):
    save(tmp_path, DEAD)
    done = command(*COMPARE, "--fail-on", "outputs", "--json", cwd=tmp_path, env=planted.environment({node: "scale:2"}))
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["findings"][0]["reaches_outputs"]) == (
        status,
        "diverges",
        status,
    )
    assert (result["outputs"]["y"]["name"], result["outputs"]["y"]["error"]) == ("y", pytest.approx(status))


def test_findings_of_one_operator_and_cause_read_as_one(tmp_path):
    save(tmp_path, chain(48))
    done = command(*COMPARE, cwd=tmp_path, env=planted.environment({"*Sin": "scale:1.01"}))
    assert len(open_run(tmp_path / "run").result.findings) == 16
    assert (done.stdout.count("The candidate is wrong"), "The same at 15 more places" in done.stdout) == (1, True)
    assert "Output:     t48  error " in done.stdout


def test_values_are_labelled_by_side_with_enough_digits_to_differ(with_faults):
    model = "m (double[1] x) => (double[1] y) { [copy] y = Identity(x) }"
    nudge = "steps:k = Constant<value = double {1.0000000001}>() wrong = Mul(right, k)"
    (finding,) = with_faults({"copy": nudge}, model, inputs={"x": np.ones(1)}).findings
    assert finding.difference.detail == "candidate 1.0000000001, baseline 1"


@pytest.mark.parametrize(("candidate", "reason"), [("ort-cpu", "indices element out of data"), ("openvino", "")])
def test_a_runtimes_message_starts_with_its_reason(compare, candidate, reason):
    require(candidate)
    model = "m (float[n] x, int64[1] at) => (float[1] y) { y = Gather(x, at) }"
    if candidate == "openvino":
        model = "m (float[n] x, int64[1] at) => (float[m] y) { y = Reshape(x, at) }"
    result = compare(model, candidate, baseline=candidate, inputs={"x": np.ones(3, np.float32), "at": np.array([7])})
    said = result.nodes[0].reason.partition("cannot run it alone: ")[2]
    assert said.startswith(reason)
    assert not said.startswith(("RuntimeError", "Exception from", "Check "))


def test_weights_behind_links_are_no_finding(compare, tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshot").mkdir()
    save(blobs, network(), save_as_external_data=True, location="model.data")
    for name in ("model.onnx", "model.data"):
        (snapshot / name).symlink_to(blobs / name)
    assert compare(snapshot / "model.onnx", "reference").verdict == "agree"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_full_standard_output_is_a_clear_error(tmp_path, flags):
    line = [
        sys.executable,
        "-m",
        "onnx_debugger",
        "compare",
        save(tmp_path, chain(1)),
        "--candidate",
        "ort-cpu",
        *flags,
    ]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(line, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "No space left" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("has_earlier", [False, True])
def test_ctrl_c_keeps_what_is_known_and_replaces_no_finished_run(compare, tmp_path, has_earlier):
    earlier = compare(chain(4)) if has_earlier else save(tmp_path, chain(4))
    stalled = tmp_path / "log.stalled"
    faults = {"n0": "scale:2", "n2": "scale:2", "*Sinh": "stall_in_isolation"}
    env = os.environ | planted.environment(faults) | {"PLANTED_LOG": str(tmp_path / "log")}
    line = [sys.executable, "-m", "onnx_debugger", *COMPARE, "--json"]
    with subprocess.Popen(line, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as process:
        while not stalled.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        printed = json.loads(process.communicate(timeout=60)[0])

    result = open_run(tmp_path / printed["run"]).result
    assert (process.returncode, result.incomplete, "incomplete" in result.summary) == (130, True, True)
    assert (named(result), result.nodes[2].status) == ([("n0",)], "unchecked")
    assert (printed["run"] == "run") != has_earlier
    assert not has_earlier or open_run(tmp_path / "run").result == earlier


def test_faults_that_reach_an_output_only_together_both_reach_it(with_faults):
    model = "m (float[4] x) => (float[4] y) { [a] b = Sub(x, x) [c] d = Sub(x, x) y = Mul(b, d) }"
    ones = "steps:wrong = Cos(right)"
    assert [each.reaches_outputs for each in with_faults({"a": ones, "c": ones}, model).findings] == [True, True]


@pytest.mark.parametrize(("faults", "verdict"), [({}, "agree"), ({"sum": "with_producer"}, "diverges")])
def test_an_unsorted_topk_excuses_only_its_own_order(with_faults, faults, verdict):
    model = """
        m (float[2,64] x) => (float[2,8] v, float[1,1] y) <int64[1] k = {8}>
        { v, i = TopK<sorted = 0>(x, k) [sum] y = ReduceSum(v) }
    """
    result = with_faults(faults, model, baseline="reference")
    assert (result.verdict, "another order" in result.notes[0]) == (verdict, True)
