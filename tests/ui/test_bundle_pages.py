"""Export a bundle in Chromium and open it again. The fault is simulated."""

import re
import zipfile

import planted
import pytest
from bundle.bundles import HOSTILE, stored_run
from playwright.sync_api import expect
from support import build
from ui.driver import CHROMIUM, Visitor, browsing, serving

from onnx_debugger.templating import visible

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


def test_a_bundle_is_built_downloaded_and_opened_again(tmp_path, monkeypatch):
    model = build("g (float[3,5] x) => (float[3,5] y) { s = Sin(x) y = Neg(s) }")
    model.graph.node[1].name = HOSTILE
    (tmp_path / "runs").mkdir()
    stored_run(tmp_path / "runs", model, candidate=planted.plant(monkeypatch, {"*Neg": "with_producer"}))
    with serving(tmp_path) as server, browsing() as browser:
        app = Visitor(browser, server.url)
        app.visit(run="run")
        app.button("Report it").click()
        app.button("Build the bundle").click()
        expect(app.page.get_by_role("cell", name="repro.py")).to_be_visible(timeout=120_000)
        with app.page.expect_download() as download:
            app.button("Download the bundle").click()
        download.value.save_as(bundle := tmp_path / "downloaded.zip")

        # A bundle's own files are never run or shown.
        with zipfile.ZipFile(bundle) as old, zipfile.ZipFile(forged := tmp_path / "forged.zip", "w") as new:
            old.extractall(tmp_path / "unpacked")
            swapped = {"repro.py": "open('ran', 'w')", "report.html": "<script>alert(1)</script>", "../../out": "x"}
            for name, content in ({name: old.read(name) for name in old.namelist()} | swapped).items():
                new.writestr(name, content)
        app.visit()
        app.upload(forged)
        expect(app.page.get_by_role("heading", name=re.compile(r"Sin \+ Neg gives wrong values"))).to_be_visible()
        expect(app.page.get_by_alt_text("Heatmap: difference")).to_be_visible()
        assert HOSTILE.split("\n")[-1] in app.page.locator(".notice .text").text_content()
        assert not [path for name in ("ran", "out") for path in tmp_path.rglob(name)]

        (cut_short := tmp_path / "cut.zip").write_bytes(bundle.read_bytes()[:2000])
        app.visit(bundle=str(cut_short))
        expect(app.page.get_by_role("alert")).to_contain_text("is damaged")
        assert app.problems == []

        report = Visitor(browser, (tmp_path / "unpacked" / "report.html").as_uri())
        report.page.goto(report.url)
        assert visible(HOSTILE) in report.page.locator("p").first.text_content()
        assert report.page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 3
        assert report.problems == []
