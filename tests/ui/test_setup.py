"""What the user sets up is what runs: after a reload, Back, a cancel and a failure, and never without a click."""

import re
import time
from pathlib import Path

import numpy as np
import planted
import psutil
import pytest
from bundle.bundles import NEG
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest
from support import build, command, save
from ui import held
from ui.driver import CHROMIUM, Visitor, browsing, serving

from onnx_debugger import api
from onnx_debugger.bundle.archive import read_bundle
from onnx_debugger.errors import DebuggerError
from onnx_debugger.options import Options
from onnx_debugger.store.run import open_run
from onnx_debugger.ui.command_line import command_line
from onnx_debugger.ui.panels import sizes

in_a_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
OPEN_SIZES = "g (float[?,3,?,n] x) => (y) { [cos] y = Cos(x) }"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("setup")
    with pytest.MonkeyPatch.context() as patch:
        planted.plant(patch, {"neg": "element"})
        patch.setenv("HOLD_FILE", str(folder / "hold"))
        with serving(folder) as server, browsing() as browser:
            yield folder, psutil.Process(server.pid), Visitor(browser, server.url)


def box(app, label):
    return app.page.get_by_label(label, exact=True)


def jobs_of(server):
    return [child for child in server.children() if any("job_process" in word for word in child.cmdline())]


def held_worker(hold):
    deadline = time.monotonic() + 60
    while not hold.read_text():
        assert time.monotonic() < deadline, "The worker did not start."
        time.sleep(0.05)
    return psutil.Process(int(hold.read_text()))


@in_a_browser
def test_the_first_sample_is_one_click_from_its_heatmaps_and_the_others_wait(served):
    _, server, app = served
    app.visit()
    app.button("Open").click()
    expect(app.plot("Heatmaps")).to_be_visible()
    app.button("Back to the model").click()
    expect(app.page.get_by_role("combobox", name="Baseline")).to_have_value("reference")

    app.button("ONNX Debugger").click()
    app.page.locator(".st-key-sample-trilinear button").click()
    expect(app.page.get_by_role("combobox", name="Candidate")).to_have_value("ort-cpu:version=1.2.0")
    assert jobs_of(server) == []


@in_a_browser
def test_a_sample_keeps_its_candidate_after_a_cancel(served):
    _, _, app = served
    app.button("ONNX Debugger").click()
    app.page.locator(".st-key-sample-transpose-race button").click()
    app.button("Compare").click()
    app.button("Cancel").click()
    app.button("Back to the model").click()
    expect(app.page.get_by_role("combobox", name="Candidate")).to_have_value(re.compile("transpose_race$"))


@in_a_browser
def test_the_setup_survives_a_reload_back_a_failure_and_a_cancel(served):
    folder, server, app = served
    (hold := folder / "hold").write_text("")
    app.visit(model=save(folder, build(OPEN_SIZES)), candidate="python:module=no_such_module", seed="x")
    expect(app.page.get_by_role("alert")).to_contain_text("The seed cannot be 'x'")
    expect(app.page.get_by_text("Compare will load the code or files named in")).to_be_visible()
    expect(app.button("Compare")).to_be_disabled()
    for label, text in (("Size of dimension 2", "4"), ("Seed of generated inputs", "5")):
        box(app, label).fill(text)
    box(app, "Size of dimension 1").click()
    expect(app.graph.locator(".edge-label").last).to_have_text("4x3x16x16")
    app.choose("Optimization", "basic")
    app.page.wait_for_url(re.compile("opt%3Dbasic"))
    app.settle()
    app.choose("Optimization", "all")
    app.page.wait_for_url(re.compile("opt%3Dall"))
    app.settle()

    def is_kept():
        expect(app.page.get_by_role("combobox", name="Optimization")).to_have_value("basic")
        expect(box(app, "Size of dimension 2")).to_have_value("4")
        expect(box(app, "Seed of generated inputs")).to_have_value("5")
        app.settle()

    app.page.go_back()
    is_kept()
    app.page.reload()
    is_kept()
    assert jobs_of(server) == []

    app.button("Compare").click()
    expect(app.page.get_by_role("alert")).to_contain_text("no_such_module")
    app.button("Back to the model").click()
    is_kept()

    app.choose("Candidate", held.SPEC)
    app.page.wait_for_url(re.compile("ui.held"))
    app.settle()
    app.button("Compare").dblclick(delay=30)
    worker, run = held_worker(hold), app.parameters()["run"]
    # Two clicks may reach the server as one. Back and another click never do.
    app.page.go_back()
    is_kept()
    app.button("Compare").click()
    expect(app.button("Cancel")).to_be_visible()
    assert (len(jobs_of(server)), app.parameters()["run"]) == (1, run)
    app.button("Cancel").click()
    app.button("Back to the model").click()
    assert jobs_of(server) == []
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    is_kept()

    hold.unlink()
    app.button("Limits").click()
    box(app, "Disk budget in GiB").fill("0")
    app.page.keyboard.press("Enter")
    box(app, "Size of dimension 1").fill("50")  # Not yet entered when Compare is clicked.
    app.button("Compare").click()
    expect(app.page.locator(".verdict")).to_contain_text("agree")
    result = open_run(folder / "runs" / app.parameters()["run"]).result
    assert (result.baseline.spec, result.candidate.spec) == ("ort-cpu:opt=basic", held.SPEC)
    assert result.inputs[0].shape == (4, 3, 16, 50)
    assert "seed 5" in result.inputs[0].origin
    expect(app.page.locator("code")).to_contain_text("--disk 0")
    assert app.problems == []


@in_a_browser
def test_a_build_survives_a_tick_of_anonymize_and_a_reload(served):
    folder, server, app = served
    api.compare(save(folder, build(NEG)), baseline=held.SPEC, candidate=planted.SPEC, out=folder / "runs" / "neg")
    (hold := folder / "hold").write_text("")
    app.visit(report="neg")
    app.button("Build the bundle").click()
    worker = held_worker(hold)
    app.page.get_by_text("Anonymize:").click()
    app.page.wait_for_url(re.compile("anonymize"))
    app.page.reload()
    expect(app.page.get_by_role("checkbox")).to_be_checked()
    expect(app.page.get_by_text("with real names, weights and inputs is being built")).to_be_visible()
    assert worker.is_running()

    app.button("Build the bundle").click()
    app.page.locator(".st-key-cancel-True button").click()
    expect(app.page.get_by_text("The anonymous bundle was cancelled.")).to_be_visible()
    assert len(jobs_of(server)) == 1
    hold.unlink()
    # The box is ticked, so this bundle does not open by itself.
    app.button("Open the bundle").click()
    expect(app.button("Download the bundle")).to_be_visible()
    [bundle] = (folder / "runs" / "bundles").iterdir()
    assert not read_bundle(bundle).manifest.anonymized
    assert app.problems == []


@pytest.mark.parametrize("local", [True, False])
def test_a_spec_in_a_url_is_held_to_the_sites_rule(local):
    def page(local):
        import streamlit as st

        from onnx_debugger.ui.backend_list import BackendList
        from onnx_debugger.ui.panels.backend_pickers import pick
        from onnx_debugger.ui.site import Site

        st.session_state["picked"] = pick("candidate", "ort-cpu", BackendList([], None, ""), Site(local=local))

    shown = AppTest.from_function(page, args=(local,), default_timeout=60)
    shown.query_params["candidate"] = held.SPEC
    assert shown.run().session_state["picked"] == (held.SPEC if local else None)


def test_every_size_in_a_url_is_used_or_refused(tmp_path):
    model = build("g (float[?,3,n] x, float[] z) => (y, w) { y = Cos(x) w = Cos(z) }")
    inspection = api.inspect(path := save(tmp_path, model))
    options = sizes.read(inspection, {"axis.0.x": "4", "shape.z": "2x5"})
    assert [each.shape for each in api.inspect(path, **vars(options)).fed] == [(4, 3, 16), (2, 5)]
    for parameters, cause in (({"dim.batch": "2"}, "no size 'dim.batch'"), ({"dim.n": "-1"}, "cannot be '-1'")):
        with pytest.raises(DebuggerError, match=cause):
            sizes.read(inspection, parameters)

    assert "x=4x?x?" in command_line([Path("m.onnx")], Options(candidate="ort-cpu", **vars(options)))
    assert "4x3x16" in command("inspect", path, "--shape", "x=4x?x?", "--shape", "z=2", cwd=tmp_path).stdout
    with pytest.raises(DebuggerError, match="must have the shape 4 x 3"):
        api.inspect(path, shapes=options.shapes, inputs={"x": np.ones((2, 3, 1), "f4")})
