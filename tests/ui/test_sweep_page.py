"""A real sweep in the app, in Chromium."""

import os
import sys

import onnx
import planted
import pytest
from playwright.sync_api import expect
from sweep import sweeps
from ui.driver import APP, CHROMIUM, Visitor, browsing, serving

from onnx_debugger import DebuggerError
from onnx_debugger.ui.site import Site

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

HOSTILE = "<img src=x onerror=alert(1)> **b** $x$"


def test_the_app_opens_a_sweep_and_each_row_leads_to_its_run(tmp_path):
    model = onnx.load(path := sweeps.save(tmp_path / "models/__bold__ & co.onnx", HOSTILE))
    model.graph.node[0].name = "tanh"
    onnx.save(model, path)
    sweeps.save(tmp_path / "models/healthy.onnx")
    # Only Linux lets a file's name be no valid text.
    (tmp_path / "models" / (os.fsdecode(b"caf\xe9.onnx") if sys.platform == "linux" else "caf.onnx")).touch()
    faults = {"tanh": "scale:1.5", HOSTILE: "scale:1.5"}
    assert sweeps.run(tmp_path, "--candidate", planted.SPEC, faults=faults).returncode == 1
    (tmp_path / "out").rename(tmp_path / "moved")

    with serving(tmp_path, [*APP[:2], "moved", *APP[2:]]) as server, browsing() as browser:
        app = Visitor(browser, server.url)
        app.visit()
        expect(app.page.get_by_role("heading", name="2 bugs in a sweep of 3 models")).to_be_visible()
        expect(app.page.get_by_role("row", name="caf")).to_contain_text("is empty")
        expect(app.page.get_by_role("row", name="scaled output")).to_have_count(2)
        expect(app.page.get_by_role("row", name="& co.onnx")).to_contain_text("tanh")

        app.button("Exp").click()
        expect(app.button("healthy.onnx")).to_be_hidden()
        app.page.get_by_placeholder("Search models").fill("bold")
        app.button("__bold__ & co.onnx").click()
        app.wait_for_node(HOSTILE)
        app.page.reload()
        app.button("Back to the sweep").click()
        expect(app.page.get_by_placeholder("Search models")).to_have_value("bold")
        app.button("Show all bugs and models").click()
        app.button("healthy.onnx").click()
        expect(app.page.get_by_role("heading", name="The backends agree")).to_be_visible()
        assert app.problems == []


def test_a_stranger_reaches_the_runs_of_the_named_sweep_and_no_more(tmp_path):
    (tmp_path / "sweep.json").write_text('{"onnx_debugger_sweep": 1}')
    site = Site(local=False, target=tmp_path)
    assert site.locate(site.reference(tmp_path / "runs/a")) == tmp_path / "runs/a"
    for outside in ("runs/..", "../other", "runs/a/../../..", "runs/a/data"):
        with pytest.raises(DebuggerError, match="turned off"):
            site.locate(str(tmp_path / outside))
