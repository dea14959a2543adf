"""The run page agrees with itself. CI has little time, so each test walks through several cases."""

import json
import re
from dataclasses import asdict

import numpy as np
import onnx.parser
import planted
import pytest
from playwright.sync_api import expect
from support import CASES
from ui.driver import CHROMIUM, visiting

from onnx_debugger import api
from onnx_debugger.cli.render import show_comparison
from onnx_debugger.sample_models import SAMPLES
from onnx_debugger.ui.figures.heatmaps import colour_keys, heatmaps_figure
from onnx_debugger.ui.tensors.pairs import Pair
from onnx_debugger.ui.tensors.planes import first_slice, plane_of

needs_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

NUMBERS = ", ".join(map(str, range(1000, 1100)))
MIXED = f"""<ir_version: 10, opset_import: ["": 21]>
    g (float[1,3,40,40] image) => (spot, wide, after, near, joined, clipped, masked)
    <float ceiling = {{1}}, float zero = {{0}}, float far = {{-10000}}> {{
        [spot] spot = Neg(image)
        [wide] wide = Floor(image)
        [crash] sine = Sin(image)
        [after] after = Abs(sine)
        [near] near = Tanh(image)
        [join] joined = Concat<axis = 1>(near, near, image)
        [clip] clipped = Clip(near, , ceiling)
        [sign] positive = Greater(image, zero)
        [mask] masked = Where(positive, zero, far)
        [table] table = Constant<value_ints = [{NUMBERS}]>()
    }}"""
FAULTS = {"spot": "element:4500", "wide": "steps:wrong = Concat<axis = 1>(right, right)", "crash": "abort"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run_page")


@pytest.fixture(scope="module")
def app(folder):
    with visiting(folder) as visitor:
        yield visitor


def shows(app, text):
    expect(app.page.get_by_text(text).filter(visible=True).first).to_be_visible()


def open_node(app, name):
    app.page.locator(".nodes").get_by_role("button", name=name, exact=True).click()
    app.wait_for_node(name)


def badge(app):
    return app.page.locator("h2.node + .badge")


def chart(app):
    return dict(app.plot("along the model").evaluate("plot => plot.data.map(trace => [trace.name, trace.y])"))


def zoom(app):
    box = app.plot("Heatmaps").locator(".nsewdrag").first.bounding_box()
    for share, press in ((0.1, app.page.mouse.down), (0.4, app.page.mouse.up)):
        app.page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"], steps=3)
        press()
    shows(app, "Double-click to zoom out.")
    app.settle()


@needs_browser
def test_a_fusions_fault_shows_in_the_chart_and_at_the_last_node(app, folder):
    case = CASES / "opt-layernorm-keepdims"
    api.compare(case / "model.onnx", candidate="ort-cpu:opt=all", inputs=case / "inputs.npz", out=folder / "runs/fused")
    app.visit(run="fused", node="n20")
    app.wait_for_node("n20")
    shows(app, "36 elements beyond rounding")
    shows(app, "Watching the nodes turns off the fusion")
    expect(badge(app)).to_contain_text("inherited")
    expect(app.graph_node("n19")).to_have_attribute("data-status", "downstream")
    heights = chart(app)
    assert min(heights["untouched"]) > 1 and min(heights["culprit"]) > 1
    assert heights["accumulated"][-1] is None


@needs_browser
def test_the_models_own_defect_is_in_the_result_the_terminal_and_the_page(app, folder, capsys):
    model, inputs = SAMPLES["frozen-scales"].write(folder)
    works = api.compare(model, inputs=inputs, candidate="ort-cpu", out=folder / "runs/works")
    fails = api.compare(model, shapes={"image": (1, 3, 9, 9)}, candidate="ort-cpu", out=folder / "runs/fails")
    assert (works.verdict, fails.verdict) == ("agree", "inconclusive")
    for result in (works, fails):
        assert [defect["node"] for defect in asdict(result)["defects"]] == ["up"]
        show_comparison(result)
        printed = capsys.readouterr().out
        assert "DEFECT" in printed and "No fault found" not in printed
    app.visit(run="works")
    app.wait_for_node("up")
    expect(app.page.locator(".verdict")).to_contain_text("But the model itself has a defect.")
    shows(app, "frozen at export")


@needs_browser
def test_the_diff_view_the_node_panel_and_the_search(app, folder, monkeypatch):
    onnx.save(onnx.parser.parse_model(MIXED), folder / "mixed.onnx")
    image = np.random.default_rng(0).normal(size=(1, 3, 40, 40)).astype(np.float32)
    given = {"inputs": {"image": image}, "expected": {"near": np.tanh(image.astype(np.float64)).astype(np.float32)}}
    api.compare(folder / "mixed.onnx", candidate=planted.plant(monkeypatch, FAULTS), out=folder / "runs/mixed", **given)
    app.visit(run="mixed")
    app.wait_for_node("spot")
    expect(app.page.locator(".table", has_text="argest differences").locator("td").first).to_have_text("[0, 2, 32, 20]")

    zoom(app)
    app.click_point("along axis 1", 2)
    shows(app, "The ring marks the worst element. Drag to zoom.")
    app.choose("Axes of the heatmaps", "Axis 3 down, 2 across")
    app.settle()
    app.click_point("along axis 1", 0)
    shows(app, "Slice [0, 0, :, :]")
    app.settle()
    zoom(app)
    app.page.get_by_role("radio", name="Accumulated").click()
    shows(app, "Each side was fed its own earlier values.")
    app.page.get_by_role("radio", name="Relative").click()
    expect(app.plot("Heatmaps")).to_contain_text("Relative difference")
    shows(app, re.compile(r"Slice \[0, 0, :, :\].*Double-click to zoom out"))
    expect(app.page.get_by_role("combobox", name="Axes of the heatmaps")).to_have_value("Axis 3 down, 2 across")
    app.button("Go to the worst element").click()
    shows(app, "The ring marks the worst element.")

    open_node(app, "wide")
    shows(app, "on one side only")
    open_node(app, "after")
    expect(badge(app)).to_contain_text("downstream")
    shows(app, 'The candidate gave no values for Sin "crash"')
    open_node(app, "near")
    app.page.get_by_role("radio", name="Expected, candidate").click()
    shows(app, "They differ only by rounding")

    facts = app.page.locator(".st-key-facts")
    open_node(app, "join")
    expect(facts.locator("table").first.locator(".name")).to_have_text(["near", "near", "image"])
    open_node(app, "clip")
    expect(facts.locator("tr").nth(1)).to_have_text("minomitted")
    open_node(app, "table")
    facts.locator("summary").last.click()
    expect(facts.locator("details[open] .message")).to_have_text(f"[{NUMBERS}]")
    for text, found in (("ceiling", 1), ("image", 6)):
        app.page.get_by_placeholder("Search nodes").fill(text)
        expect(app.page.locator(".nodes button")).to_have_count(found)


def drawn(left, right):
    pair = Pair.of(left, right)
    where = first_slice(pair, pair.worst)
    plane = plane_of(pair, where)
    return plane, json.loads(heatmaps_figure(plane, where, ("left", "right", "error"), None))["layout"]


def test_one_channel_too_many_is_in_the_first_picture():
    plane, _ = drawn(np.ones((300, 9, 9)), np.ones((301, 9, 9)))
    assert "on one side only" in colour_keys(plane, with_error=True)


def test_a_nan_on_both_sides_is_no_error_in_the_picture():
    plane, layout = drawn(np.array([1, np.nan]), np.array([1, np.nan]))
    assert not plane.error.any() and not layout["coloraxis2"]["showscale"]


def test_a_mask_constant_stays_off_both_scales():
    plane, layout = drawn(np.array([0, 1, -10000]), np.array([0, 1.25, -10008]))
    assert "off the scale" in colour_keys(plane, with_error=True)
    assert [(layout[axis]["cmin"], layout[axis]["cmax"]) for axis in ("coloraxis", "coloraxis2")] == [
        (0, 1.25),
        (0, 0.25),
    ]


@pytest.mark.parametrize("page", [(255, 255, 255), (18, 22, 29)])
def test_larger_errors_stand_out_more_in_both_themes(page):
    _, layout = drawn(np.zeros(2), np.ones(2))
    colours = np.array([re.findall(r"[\d.]+", colour) for _, colour in layout["coloraxis2"]["colorscale"]], float)
    contrast = np.abs((colours[:, :3] - page) @ [0.21, 0.72, 0.07]) * colours[:, 3]
    assert (np.diff(contrast) > 0).all()
