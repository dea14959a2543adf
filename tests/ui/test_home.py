"""The home page in Chromium: what it takes, and what it finds again."""

import dataclasses
import shutil

import pytest
from playwright.sync_api import expect
from ui.driver import CHROMIUM, Visitor, browsing, serving
from ui.test_shelf import STORED
from ui.test_uploads import PAIR, file, zipped

from onnx_debugger.sweep.store import new_token, open_sweep, write_sweep

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    shutil.copytree(STORED, folder / "runs")
    shutil.copytree(STORED / "run", folder / "runs/damaged")
    (folder / "runs/damaged/run.json").write_text("{")
    return folder


@pytest.fixture(scope="module")
def app(folder):
    with serving(folder) as server, browsing() as browser:
        yield (visitor := Visitor(browser, server.url, width=1024))
        assert visitor.problems == []


def upload(app, *files):
    app.settle()
    payloads = [
        {"name": each.name, "mimeType": "application/octet-stream", "buffer": each.getvalue()} for each in files
    ]
    app.upload(*payloads)


def row(app, path):
    return app.page.locator(".st-key-narrow [data-testid=stHorizontalBlock]").filter(
        has=app.page.get_by_text(path, exact=True)
    )


def test_stored_work_is_listed_and_deleted_by_name(app, folder):
    app.visit()
    expect(row(app, "runs/run")).to_contain_text('at Resize "upsample"')
    expect(row(app, "runs/sweep")).to_contain_text("2 bugs in a sweep")
    expect(row(app, "runs/damaged")).to_contain_text("is damaged")
    for path, kind in {"runs/damaged": "run", "runs/bundle.zip": "bundle"}.items():
        reopen, delete = (row(app, path).get_by_role("button", name=name) for name in ("Reopen", "Delete"))
        expect(delete).to_be_visible()
        assert reopen.bounding_box()["y"] == delete.bounding_box()["y"]
        delete.click()
        expect(app.page.get_by_text(f"Delete {path}?")).to_be_visible()
        app.page.get_by_role("button", name=f"Delete this {kind}").click()
        expect(app.page.get_by_text(f"Deleted the {kind} {path}.")).to_be_visible()
        assert not (folder / path).exists()
        app.settle()


def test_a_running_sweep_says_so_until_it_ends(app, folder):
    whole = open_sweep(out := folder / "runs/sweep")
    waiting = tuple(dataclasses.replace(model, reached=False, run=None, findings=()) for model in whole.models)
    write_sweep(out, dataclasses.replace(whole, models=waiting, bugs=()))
    (token := new_token(out)).touch()
    app.button("ONNX Debugger").click()
    # The row moves up, and its old self stays for a moment.
    expect(row(app, "runs/sweep").get_by_role("button", name="Delete", disabled=True)).to_have_count(1)
    expect(row(app, "runs/sweep")).to_have_count(1)
    row(app, "runs/sweep").get_by_role("button", name="Reopen").click()
    expect(app.page.locator(".verdict h1")).to_have_text("The sweep is still running: 0 of 3 models compared")
    write_sweep(out, whole)
    token.unlink()
    # A list, since the old heading stays for a moment beside the new one.
    expect(app.page.locator(".verdict h1")).to_have_text(["2 bugs in a sweep of 3 models"])


def test_a_refused_upload_is_forgotten_and_unused_files_are_named(app):
    app.button("ONNX Debugger").click()
    app.page.get_by_placeholder("models/unet.onnx").fill("~models/x.onnx")
    app.page.keyboard.press("Enter")
    expect(app.page.get_by_role("alert")).to_contain_text("'~models/x.onnx' does not exist")
    upload(app, file("damaged.zip"))
    expect(app.page.get_by_role("alert")).to_contain_text("'damaged.zip' is not a zip")
    upload(app, file("m.onnx", PAIR), file("a.npy"), file("b.npy"), file("notes.txt"))
    expect(app.page.locator(".notice").filter(has_text="not used")).to_have_text("Uploaded, but not used: notes.txt")
    expect(app.page.get_by_role("cell", name="b.npy")).to_be_visible()

    app.button("Generate them instead").click()
    app.button("Give inputs").click()
    upload(app, zipped(file("input_0.pb"), file("input_1.pb")))
    expect(app.page.get_by_role("cell", name="input_1.pb")).to_be_visible()
