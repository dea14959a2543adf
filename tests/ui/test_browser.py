"""The app in Chromium, with real runtimes. Every test fails on an outside request, a console error or a traceback."""

import io
import re
import shutil
import time
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import onnx.parser
import planted
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect
from ui import held
from ui.driver import CHROMIUM, Visitor, browsing, serving

from onnx_debugger import api
from onnx_debugger.sample_models import SAMPLES
from onnx_debugger.store.results import ROLES
from onnx_debugger.store.run import draft_run, open_run, publish_run
from onnx_debugger.tensors.difference import Difference

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

HOSTILE = "<img src=x onerror=alert(1)> **b** $x$"
FAULTS = {
    **dict.fromkeys(["first", "second"], "element:1000"),
    HOSTILE: "element",
    "nan": "steps:zero = Sub(right, right) wrong = Div(right, zero)",
    "shape": "steps:wrong = Concat<axis = 1>(right, right)",
    "sin": "abort",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    with pytest.MonkeyPatch.context() as patch:
        planted.plant(patch, FAULTS)
        patch.setenv("HOLD_FILE", str(folder / "hold"))
        yield folder
    shutil.rmtree(folder / "runs", ignore_errors=True)  # half a gigabyte


@pytest.fixture(scope="module")
def served(folder):
    with serving(folder) as server, browsing() as browser:
        yield browser, server.url


@pytest.fixture
def app(served):
    visitor = Visitor(*served)
    yield visitor
    faults = visitor.page.get_by_text(re.compile("Traceback|The debugger itself")).all_inner_texts()
    faults += visitor.page.get_by_test_id("stException").all_inner_texts()
    visitor.page.close()
    assert visitor.problems + faults == []


def save(path, graph, rename=(), **options):
    """Write a model in ONNX's text syntax. `rename` swaps words for names that the syntax cannot hold."""
    for word, name in dict(rename).items():
        graph = graph.replace(word, f'"{name}"')
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}'), path, **options)
    return path


def stored_run(folder, name, graph, rename=(), candidate=planted.SPEC, **options):
    api.compare(
        save(folder / f"{name}.onnx", graph, rename), candidate=candidate, out=folder / "runs" / name, **options
    )
    return name


def click_table_row(app, row):
    app.page.locator(".nodes td:first-child").nth(row).click()


def open_node(app, run, node):
    app.visit(run=run, node=node)
    app.wait_for_node(node)


def shows(app, text):
    expect(app.page.get_by_text(text).filter(visible=True).first).to_be_visible()


def test_from_upload_to_the_culprits_heatmap_and_back_to_the_run(app, folder, tmp_path):
    app.visit()
    app.upload(*next(iter(SAMPLES.values())).write(tmp_path))
    expect(app.graph.locator(".edge-label").first).to_contain_text("x")
    app.choose("Baseline", "reference")
    app.button("Command line").click()
    expect(app.page.locator("code")).to_contain_text(
        re.compile(r"onnx-debugger compare .* --baseline reference .* --inputs")
    )
    app.button("Compare").click()

    expect(app.page.locator(".verdict")).to_contain_text("diverges")
    culprit = app.graph.locator("g.select[data-status=culprit]")
    expect(culprit).to_contain_text("✖ Resize")
    expect(culprit).to_be_in_viewport()
    app.wait_for_node(culprit.get_attribute("data-node"))
    (_, baseline), (_, candidate), (_, difference) = app.traces()
    assert np.any(difference)
    np.testing.assert_allclose(difference, np.abs(np.subtract(baseline, candidate)), rtol=1e-6)

    run = folder / "runs" / app.parameters()["run"]
    app.button("ONNX Debugger").click()
    app.button("Reopen").click()
    expect(app.plot("Heatmaps")).to_be_visible()
    app.page.go_back()
    app.button("Delete").click()
    app.button("Delete this run and its tensors").click()
    expect(app.page.locator(f"[class*='{run.name}']")).to_have_count(0)
    assert not run.exists()


def test_inspecting_a_zip_with_external_weights(app, tmp_path):
    graph = (
        "g (float[a_long_batch_name, 4] x) => (y) { [product] p = MatMul(x, w) [total] y = ReduceSum<keepdims=0>(p) }"
    )
    model = onnx.load(save(tmp_path / "net.onnx", graph))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, 500), np.float32), "w"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.data")
    with zipfile.ZipFile(tmp_path / "net.zip", "w") as archive:
        for name in ("net.onnx", "net.data"):
            archive.write(tmp_path / name, name)

    app.visit()
    app.upload(tmp_path / "net.zip")
    edges = app.graph.locator(".edge-label")
    expect(edges).to_have_text(["a_long_batch_name x 4", "a_long_batch_name x 500", "scalar"])
    app.settle()
    app.page.get_by_label("Size of dimension 1").fill("7")
    app.page.keyboard.press("Enter")
    expect(edges).to_have_text(["7x4", "7x500", "scalar"])

    app.graph_node("product").click()
    app.wait_for_node("product")
    shows(app, "float32 4x500")
    app.page.get_by_placeholder("Search nodes").fill("reduce")
    expect(app.page.locator(".nodes td:first-child")).to_have_count(1)
    click_table_row(app, 0)
    app.wait_for_node("total")

    np.save(tmp_path / "narrow.npy", np.ones((2, 3), np.float32))
    app.button("Give inputs").click()
    app.upload(tmp_path / "narrow.npy")
    expect(app.page.get_by_role("alert")).to_contain_text("2x3")
    expect(app.button("Compare")).to_be_disabled()
    app.button("Generate them instead").click()
    expect(app.button("Compare")).to_be_enabled()

    app.choose("Candidate", "ort-cdua")
    shows(app, "Did you mean 'ort-cuda'?")
    expect(app.button("Compare")).to_be_disabled()


def test_a_corrupt_upload_and_a_dead_link_say_why(app, tmp_path):
    (tmp_path / "broken.onnx").write_bytes(b"\x08\x07 this is no model")
    app.visit()
    app.upload(tmp_path / "broken.onnx")
    expect(app.page.get_by_role("alert")).to_contain_text("is not an ONNX model")
    app.visit(run="gone")
    expect(app.page.get_by_role("alert")).to_contain_text("There is no run")


def start_held_run(app, folder):
    """Start a run whose worker waits while a file exists, and return that file and the worker."""
    hold = folder / "hold"
    hold.write_text("")
    app.visit(model=save(folder / "held.onnx", "g (float[4] x) => (y) { [cos] y = Cos(x) }"))
    app.choose("Candidate", held.SPEC)
    expect(app.page.get_by_role("combobox", name="Optimization")).to_have_count(1)
    app.button("Compare").click()
    deadline = time.monotonic() + 60
    while not hold.read_text():
        assert time.monotonic() < deadline, "The worker did not start."
        time.sleep(0.05)
    return hold, psutil.Process(int(hold.read_text()))


def test_a_run_survives_a_reload(app, folder):
    hold, worker = start_held_run(app, folder)
    app.page.reload()
    expect(app.page.get_by_role("progressbar")).to_be_visible()
    assert worker.is_running()
    hold.unlink()
    expect(app.page.locator(".verdict")).to_contain_text("agree")


def test_cancel_ends_the_workers_and_keeps_nothing(app, folder):
    _, worker = start_held_run(app, folder)
    app.button("Cancel").click()
    shows(app, "The run was cancelled.")
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    assert not list((folder / "runs").glob(f"*{app.parameters()['run']}*"))


def test_the_graph_the_chart_the_table_and_the_buttons_open_nodes(app, folder):
    graph = """g (float[1,3,20,20] x) => (y, z) {
        [relu] a = Relu(x)  [first] b = Neg(a)  [tanh] y = Tanh(b)  [second] z = Neg(x)
    }"""
    app.visit(run=stored_run(folder, "two", graph))
    app.wait_for_node("first")
    shows(app, 'The same at 1 more place: "second". It reaches the model\'s outputs.')

    app.graph_node("tanh").click()
    app.wait_for_node("tanh")
    shows(app, "Each side was fed its own earlier values. 1 element beyond rounding")
    app.page.get_by_role("radio", name="Own").click()
    shows(app, "Both sides were fed the same values.")
    app.click_point("along the model", 1)
    app.wait_for_node("relu")
    shows(app, "Its check would have caught any fault.")
    click_table_row(app, 1)
    app.wait_for_node("first")
    app.button("Next place").click()
    app.wait_for_node("second")
    assert app.parameters() == {"run": "two", "node": "second", "finding": "2"}

    app.page.reload()
    app.wait_for_node("second")
    shows(app, "Slice [0, 2, :, :]")
    app.click_point("along axis 1", 0)
    shows(app, "Slice [0, 0, :, :]")
    app.choose("Axes of the heatmaps", "Axis 1 down, 3 across")
    shows(app, "Slice [0, :, 0, :]")
    app.page.get_by_role("radio", name="Relative").click()
    expect(app.plot("Heatmaps")).to_contain_text("Relative difference")


@pytest.mark.slow
def test_one_wrong_element_in_67_million_is_in_the_first_heatmap(app, folder):
    # The page is under test, not the engine, so the large tensors are put into a small model's run.
    small = open_run(folder / "runs" / stored_run(folder, "large", "g (float[1] x) => (y) { [neg] y = Neg(x) }"))
    baseline, candidate = np.zeros((2, 1, 64, 1024, 1024), np.float32)
    candidate[0, 42, 682, 682] = 1
    own = Difference(kind="values", absolute=1, score=1e6, count=1)
    [node] = small.result.nodes
    node = replace(node, outputs=(replace(node.outputs[0], shape=baseline.shape, own=own),))
    with draft_run(small.folder) as draft:
        shutil.copy(small.model_path, draft.folder)
        values = {("own", side): draft.put({"y": y}) for side, y in zip(ROLES, (baseline, candidate), strict=True)}
        publish_run(draft, replace(small.result, nodes=(node,), findings=()), {small.result.samples[0].name: values})
    app.visit(run="large")
    app.wait_for_node("neg")

    shows(app, "Slice [0, 42, :, :]")
    panel = app.plot("Heatmaps").locator(".nsewdrag").last
    pixels = np.asarray(Image.open(io.BytesIO(panel.screenshot())).convert("RGB")).astype(int)
    red = np.argwhere(pixels[..., 0] - pixels[..., 1] > 90)
    assert len(red) >= 2
    np.testing.assert_allclose(red.mean(axis=0) / pixels.shape[:2], 2 / 3, atol=0.02)

    # A zoom in one heatmap is a zoom in all three, and brings finer cells.
    box = panel.bounding_box()
    for share, press in ((0.61, app.page.mouse.down), (0.72, app.page.mouse.up)):
        app.page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"], steps=3)
        press()
    shows(app, "Double-click to zoom out.")
    app.settle()
    assert [np.count_nonzero(values) for _, values in app.traces()] == [0, 1, 1]
    expect(app.page.get_by_text("Each cell shows the worst of")).to_have_count(0)
    panel.dblclick(force=True)
    shows(app, "Each cell shows the worst of 8x8 elements.")


def test_odd_tensors_have_a_sensible_view(app, folder):
    graph = """g (float[4,5] x, int64[2] k) => (s, b, t, e, n, f, q, h1, h2) <int64[1] zero = {0}> {
        [scalar] s = ReduceMax<keepdims=0>(x)
        [boolean] b = Greater(x, s)
        [strings] t = Cast<to=8>(k)
        [empty] e = Slice(x, zero, zero)
        [nan] n = Abs(x)
        [shape] f = Floor(x)
        [sequence] q = SequenceConstruct(x, x)
        [split] h1, h2 = Split<num_outputs=2>(x)
    }"""
    open_node(
        app, stored_run(folder, "odd", graph, inputs={"x": np.ones((4, 5), "f4"), "k": np.array([41, 42])}), "scalar"
    )
    assert [values for _, values in app.traces()] == [[[1]], [[1]], [[0]]]
    texts = [
        "bool 4x5",
        "'42'",
        "The tensor is empty.",
        "NaN or ∞ unmatched",
        "The baseline is 4x5 and the candidate 4x10.",
    ]
    for position, text in enumerate(texts, start=2):
        app.click_point("along the model", position)
        shows(app, text)
        app.settle()
    for position, picker in ((7, "Item of the sequence"), (8, "Output")):
        app.click_point("along the model", position)
        expect(app.page.get_by_role("combobox", name=picker)).to_be_visible()
        expect(app.plot("Heatmaps")).to_be_visible()


def test_a_healthy_model_raises_no_alarm_on_the_page(app, folder):
    graph = "g (float[64,64] x) => (y) { [tanh] t = Tanh(x)  [relu] y = Relu(t) }"
    open_node(app, stored_run(folder, "healthy", graph, candidate="reference"), "relu")
    shows(app, "They differ only by rounding")
    assert max(app.plot("along the model").evaluate("plot => plot.data[0].y")) <= 1


def test_a_tensor_past_the_disk_budget_shows_its_pooled_picture(app, folder):
    graph = "g (float[256,256] x) => (y) { [first] a = Neg(x) b = Neg(a) [later] c = Neg(b) y = Neg(c) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), folder / "pooled.onnx")
    api.compare(folder / "pooled.onnx", candidate=planted.SPEC, disk=0, out=folder / "runs" / "pooled")
    app.visit(run="pooled", node="later")
    shows(app, "This tensor was past the disk budget.")
    expect(app.plot("Pooled difference").locator(".hm image")).to_be_visible()


def test_a_crash_shows_its_message_and_its_node(app, folder):
    app.visit(run=stored_run(folder, "crash", "g (float[4] x) => (y) { [relu] a = Relu(x)  [sin] y = Sin(a) }"))
    app.wait_for_node("sin")
    expect(app.page.locator(".message")).not_to_be_empty()
    expect(app.page.locator(".st-key-evidence").get_by_role("button", name="sin")).to_be_visible()


def test_a_fault_that_needs_context_opens_on_the_values_that_show_it(app, folder):
    sample = SAMPLES["constant-resize"]
    model, inputs = sample.write(folder)
    api.compare(model, inputs=inputs, candidate=sample.candidate, out=folder / "runs" / "context")
    app.visit(run="context")
    expect(app.page.locator(".verdict .badge").last).to_contain_text("simulated")
    shows(app, "It fails only with these nodes together")
    shows(app, "These values come from the experiment that showed the fault.")
    app.settle()
    assert np.any(app.traces()[2][1])


def test_a_hostile_name_stays_text(app, folder):
    graph = "g (float[DIM, 4] IN) => (y) { [NODE] MID = Neg(IN)  [relu] y = Relu(MID) }"
    names = {"NODE": HOSTILE, "MID": f"{HOSTILE} out", "IN": f"{HOSTILE} in", "DIM": f"{HOSTILE} n"}
    run = stored_run(folder, "hostile", graph, names)

    for page in ({"model": folder / "hostile.onnx", "node": HOSTILE}, {"run": run}):
        app.visit(**page)
        app.wait_for_node(HOSTILE)
        assert app.graph_node(HOSTILE).locator("title").first.text_content() == HOSTILE
        expect(app.page.locator(".nodes").get_by_text(HOSTILE, exact=True)).to_have_count(1)
        text = app.page.get_by_test_id("stMain").text_content()
        assert text.count("onerror") == text.count(HOSTILE) > 3
        assert app.page.locator("img, .katex").count() == app.graph.locator("img").count() == 0
    expect(app.page.locator(".verdict")).to_contain_text(HOSTILE)
    app.click_point("along the model", 1)
    expect(app.page.locator(".hovertext")).to_contain_text(HOSTILE)
