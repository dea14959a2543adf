"""From a finding to a model that works, and to the release that broke it."""

import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import onnx
import planted
import psutil
import pytest
from onnx.reference import ReferenceEvaluator
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest
from support import CASES, build, case, require, save
from ui import held
from ui.driver import CHROMIUM, visiting

from onnx_debugger import api
from onnx_debugger.sample_models import SAMPLES
from onnx_debugger.store.bisections import Bisection, TriedRelease
from onnx_debugger.store.fixes import AppliedRemedy, Attempt, Fix
from onnx_debugger.store.follow_ups import save_bisection, save_fix
from onnx_debugger.store.run import open_run
from onnx_debugger.ui import jobs

needs_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

HOSTILE = "<img src=x onerror=alert(1)>"
LONG_MS = 900_000
USE_IT = """
import sys, numpy
sys.modules["onnx"] = sys.modules["onnx_debugger"] = None  # It must need neither.
import run
numpy.savez("outputs.npz", **run.run(dict(numpy.load(sys.argv[1]))))
"""


def start_sample(app, name):
    app.visit()
    app.page.locator(f".st-key-sample-{name} button").click()
    app.button("Fix it").click()
    app.button("Find a remedy").wait_for()


@needs_browser
def test_from_a_sample_to_a_downloaded_model_that_works(tmp_path):
    with visiting(tmp_path) as app:
        start_sample(app, "nearest-resize")
        app.button("Find a remedy").click()
        app.button("Cancel").wait_for()
        app.page.reload()
        with app.page.expect_download() as download:
            app.button("Download the model").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            archive.extractall(folder := tmp_path / "fixed")
        app.settle()
        before, after = (np.max(app.traces(f"Heatmaps {when}")[2][1]) for when in ("before", "after"))
        assert before > 100 * after

        app.button("Back to the run").click()
        expect(app.page.locator(".notice.fix .badge")).to_have_text("✔ cured")
        app.button("ONNX Debugger").click()
        app.button("Delete").click()
        app.button("Delete this run and its tensors").click()
        expect(app.page.get_by_text("Deleted the run")).to_be_visible()
    assert not list((tmp_path / "runs" / "fixes").iterdir())

    model, inputs = SAMPLES["nearest-resize"].write(tmp_path)
    subprocess.run([sys.executable, "-c", USE_IT, inputs], cwd=folder, check=True)
    reference = ReferenceEvaluator(onnx.load(model))
    for name, right in zip(reference.output_names, reference.run(None, dict(np.load(inputs))), strict=True):
        np.testing.assert_allclose(np.load(folder / "outputs.npz")[name], right, rtol=1e-4, atol=1e-5)


@pytest.fixture
def run(tmp_path):
    return open_run(shutil.copytree(Path(__file__).parents[1] / "bundle" / "fixtures" / "run-1", tmp_path / "run"))


def opened(run, *, local=True, **parameters):
    def page(local, runs):
        from onnx_debugger.ui.pages import shell
        from onnx_debugger.ui.site import Site

        shell.show(Site(local=local, runs=runs))

    shown = AppTest.from_function(page, args=(local, run.folder.parent), default_timeout=60)
    shown.query_params.update(parameters)
    assert not shown.run().exception
    return shown


def html_of(shown):
    return "".join(element.proto.body for element in shown.get("html"))


@pytest.mark.parametrize("local", [True, False])
def test_a_strangers_fix_installs_nothing(run, local, monkeypatch):
    started = []
    monkeypatch.setattr(jobs, "start_fix", lambda *arguments, installs: started.append(installs))
    shown = opened(run, local=local, fix="run")
    assert started == []  # A link starts nothing.
    shown.button("start").click().run()
    assert started == [local]


def test_a_stranger_reads_stored_results_as_text_and_cannot_bisect(run):
    tried = (TriedRelease(version="1.2.0", result="skipped", reason=HOSTILE),)
    answer = {"broken_in": None, "fixed_in": None, "tried": tried}
    save_bisection(run, Bisection(summary=HOSTILE, runtime=HOSTILE, side="candidate", finding=0, **answer))
    remedy = {"kind": "rewrite", "description": HOSTILE}
    remedies = {"remedies": (AppliedRemedy(**remedy),), "tried": (Attempt(**remedy, outcome=HOSTILE),)}
    save_fix(run, Fix(cured=True, summary=HOSTILE, folder="", side="candidate", spec="ort-cpu", **remedies))

    bisecting, fixing = (opened(run, local=False, **{page: "run"}) for page in ("bisect", "fix"))
    assert "installs releases, which is turned off" in html_of(bisecting)
    assert "start" not in [each.key for each in bisecting.button]
    assert "does not hold this model" in html_of(fixing)
    assert [html_of(each).count("&lt;img") for each in (bisecting, fixing)] == [3, 4]


@needs_browser
@pytest.mark.slow
def test_a_fix_is_cancelled_and_then_says_what_it_tried(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLD_FILE", str(hold := tmp_path / "hold"))
    planted.plant(monkeypatch, {})
    model = save(tmp_path, build("g (float[4] x) => (float[4] y) { [cos] y = Cos(x) }"))
    unrelated = {"inputs": {"x": np.ones(4, "f4")}, "expected": {"y": np.arange(4, dtype="f4")}}
    api.compare(model, candidate=held.SPEC, out=tmp_path / "runs" / "run", **unrelated)
    hold.write_text("")
    with visiting(tmp_path) as app:
        app.visit(fix="run")
        app.button("Find a remedy").click()
        deadline = time.monotonic() + 60
        while not hold.read_text():
            assert time.monotonic() < deadline, "The worker did not start."
            time.sleep(0.05)
        worker = psutil.Process(int(hold.read_text()))
        app.page.reload()
        app.button("Cancel").click()
        expect(app.page.get_by_text("was cancelled")).to_be_visible()
        assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
        assert not list((tmp_path / "runs").glob("fixes/*"))

        hold.unlink()
        app.button("Find a remedy").click()
        expect(app.page.locator(".notice.fix .badge")).to_have_text("✖ not cured", timeout=LONG_MS)
        expect(app.page.locator(".attempts td").first).to_be_visible()
        expect(app.button("Download the model")).to_have_count(0)


@needs_browser
@pytest.mark.slow
def test_a_precision_remedy_follows_the_tolerance_and_shows_its_trade(tmp_path):
    with visiting(tmp_path) as app:
        start_sample(app, "float16-overflow")
        field = app.page.get_by_label("Tolerance, in %")
        field.fill("much")
        field.press("Enter")
        expect(app.page.get_by_role("alert")).to_contain_text("The tolerance cannot be 'much'")
        field.fill("0.5")
        field.press("Enter")
        app.button("Find a remedy").click()
        expect(app.plot("Error against precision")).to_contain_text("tolerance 0.5%", timeout=LONG_MS)
        errors = app.plot("Error against precision").evaluate("plot => plot.data[0].y")
        assert min(errors) < 0.005 < errors[0]
        expect(app.page.locator("code")).to_contain_text("node_block_list")


@needs_browser
@pytest.mark.slow
def test_the_releases_are_searched_and_a_bundle_carries_the_result_and_the_remedy(tmp_path):
    known = case(name := "opt-qdq-maxpool-negative-scale")
    require(known["baseline"], known["candidate"])
    sides, run = {role: known[role] for role in ("baseline", "candidate")}, tmp_path / "runs" / "run"
    api.compare(CASES / name / "model.onnx", inputs=CASES / name / "inputs.npz", out=run, **sides)
    api.fix(run, tmp_path / "fixed")
    with visiting(tmp_path) as app:
        app.visit(run="run")
        app.button("Which release?").click()
        expect(app.page.locator(".notice", has_text="Before a search starts")).to_contain_text("download")
        app.button("Search the releases").click()
        app.button("Cancel").wait_for()
        app.page.reload()
        expect(app.page.get_by_role("row").filter(has_text="good again.")).to_contain_text("good", timeout=LONG_MS)
        expect(app.page.get_by_role("row").filter(has_text="1.16.3")).to_contain_text("bad")

        app.button("Back to the run").click()
        expect(app.page.locator(".notice.bisection")).to_be_visible()
        app.button("Report it").click()
        app.button("Build the bundle").click()
        expect(app.page.get_by_role("row").filter(has_text="good again.")).to_be_visible(timeout=LONG_MS)
        expect(app.page.get_by_role("row").filter(has_text="setting")).to_contain_text("QDQSelectorAction")
