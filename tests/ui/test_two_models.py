"""Two models, or a model and a recording, in Chromium."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from conversions import renamed
from engine.test_recordings import WEIGHTS, export, recorded
from playwright.sync_api import expect
from support import build, save
from ui.driver import CHROMIUM, visiting

from onnx_debugger import api
from onnx_debugger.graph.load import load_graph
from onnx_debugger.store.results import Cost
from onnx_debugger.ui.ranges import Range, range_of_cost
from onnx_debugger.ui.tensors.spread import edges_for, spread_of

in_a_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
PAIRS = Path(__file__).parents[1] / "pairs"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("two")


@pytest.fixture(scope="module")
def app(folder):
    with visiting(folder) as visitor:
        yield visitor


def graph_of(app, whose):
    return app.page.frame_locator(f"iframe[title*={whose}]")


def expect_selected(app, whose, *operators):
    expect(graph_of(app, whose).locator("g.graph-node.select")).to_contain_text(list(operators))
    expect(graph_of(app, whose).locator("g.graph-node.select")).to_have_count(len(operators))


def upload_to(app, button, *paths):
    app.settle()
    app.button(button).click()
    app.page.locator("[data-testid=stPopoverBody] input[type=file]").set_input_files(paths)


@in_a_browser
def test_an_uploaded_copy_is_compared_and_a_click_in_either_graph_selects_the_region_in_both(app, tmp_path):
    copy = renamed(onnx.load(PAIRS / "slim-reflect-pad/converted.onnx"))
    onnx.save(copy, tmp_path / "copy.onnx", save_as_external_data=True, location="copy.bin", size_threshold=0)
    (tmp_path / "notes.txt").touch()
    app.visit(model=PAIRS / "slim-reflect-pad/original.onnx")
    upload_to(app, "Add a second model", tmp_path / "copy.onnx")
    expect(app.page.get_by_role("alert")).to_contain_text("copy.bin', which is missing")
    app.upload(*tmp_path.iterdir())
    expect(app.page.locator(".notice").filter(has_text="not used")).to_have_text("Uploaded, but not used: notes.txt")
    app.button("Command line").click()
    command = r"original.onnx \S+copy.onnx --baseline ort-cpu --candidate ort-cpu$"
    expect(app.page.locator("code").filter(has_text="compare")).to_contain_text(re.compile(command))
    app.button("Compare").click()

    expect(app.page.locator(".verdict")).to_contain_text("Matched: 4 of the original's 5 tensors")
    expect_selected(app, "original", "✖ Pad", "✖ Conv")
    expect_selected(app, "copy", "✖ Conv")
    graph_of(app, "copy").locator("g.graph-node").filter(has_text="Relu").click()
    app.wait_for_node("act2")
    expect_selected(app, "original", "↓ Relu")
    expect_selected(app, "copy", "↓ Relu")
    graph_of(app, "original").locator("g[data-node=pad]").click()
    app.wait_for_node("pad")
    expect_selected(app, "copy", "✖ Conv")
    expect(app.page.get_by_text("Compared at conv_o")).to_be_visible()
    assert [name for name, _ in app.traces()] == ["Original", "Copy", "Absolute difference"]
    expect(app.button("Report it")).to_be_visible()


@in_a_browser
def test_the_float16_sample_takes_one_click_and_shows_what_the_cpu_hides(app):
    app.visit()
    app.page.locator(".st-key-sample-float16-overflow button").click()
    expect(app.page.locator(".hidden-loss")).to_contain_text("The CPU hides this overflow")
    app.wait_for_node("square")
    expect(app.page.locator(".ranking .current")).to_contain_text(re.compile("squares.*overflow"))
    expect(app.page.locator(".range")).to_contain_text(re.compile(r"65504. Overflow in \d+ of 1,536 values"))
    expect(graph_of(app, "copy").locator("g[data-node=normalise]")).to_have_attribute("data-status", "downstream")
    app.button("Back to the model").click()
    expect(app.page.get_by_role("combobox", name="Backend of the copy")).to_be_visible()


@in_a_browser
def test_the_ranking_leads_to_each_tensor_and_weight_with_its_histogram(app, folder):
    pair = PAIRS / "quant-scores-beside-boxes"
    api.compare(pair / "original.onnx", pair / "converted.onnx", inputs=pair / "inputs.npz", out=folder / "runs/int8")
    app.visit(run="int8")
    app.wait_for_node("join")
    expect(app.page.locator(".ranking .current")).to_contain_text("shared scale")
    expect(app.page.get_by_text("Slice [0, 4, :, :]")).to_be_visible()
    app.page.locator(".ranking button[value=wb]").click()
    app.wait_for_node("box_head")
    expect(app.page.locator(".range h3")).to_have_text(
        ["The original's wb against int8", "The original's box_head_o against int8"]
    )
    script = "plot => plot._fullData.flatMap(bars => Array.from(bars.y)).reduce((a, b) => a + b)"
    assert app.plot("Histogram against").first.evaluate(script) == load_graph(pair / "original.onnx").weight("wb").size


@in_a_browser
@pytest.mark.slow
def test_a_finding_against_a_recording_shows_its_submodule(app, tmp_path):
    app.visit(model=save(tmp_path, export(w1=WEIGHTS["w1"] * 1.1)), candidate="ort-cpu")
    upload_to(app, "Add a recording", recorded(tmp_path / "recording.npz"))
    expect(app.page.get_by_text("It has its own inputs")).to_be_visible()
    app.settle()
    app.button("Compare").click()
    expect(app.page.locator(".submodules .name")).to_have_text("mix")
    app.wait_for_node("mix")
    assert app.traces()[0][0] == "Expected"


def test_a_histogram_counts_what_a_type_cannot_hold():
    values = np.array([0, 1e-7, -1, 65504, -7e4, 1e30, np.inf, np.nan], np.float32)
    half, steps = Range.of_float(np.dtype(np.float16)), Range("int8", (-2.56, 2.54), 0.02)
    spread = spread_of(values, half, edges_for(values, half))
    assert (spread.held.sum(), spread.beyond.sum(), spread.tiny) == (3, 2, 1)
    spread = spread_of(values, steps, edges_for(values, steps))
    assert (spread.held.sum(), spread.beyond.sum(), spread.zeros) == (3, 3, 1)


def test_a_weight_with_a_scale_for_each_channel_has_the_range_of_them_all(tmp_path):
    graph = """g (float[1,2] x) => (y) <int8[2,2] q = {1, 2, 3, 4}, float[2] scale = {0.5, 2}> {
        [unpack] w = DequantizeLinear(q, scale) [dense] y = MatMul(x, w) }"""
    cost = Cost(tensor="w", is_weight=True, node="dense", error=0.1, dtype="int8", reason="rounding")
    held = range_of_cost(cost, load_graph(save(tmp_path, build(graph))), ["unpack", "dense"])
    assert (held.limits, held.step, held.scales) == ((-256, 254), 2, 2)
