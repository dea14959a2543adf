"""Nodes inside If and Loop, many samples and the hunt, in Chromium. CI has little time, so each test walks far."""

import re
import zipfile

import numpy as np
import planted
import pytest
from playwright.sync_api import expect
from support import save
from ui.driver import CHROMIUM, visiting

from onnx_debugger import api

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

# Both branches have a node called "step" and a tensor called "p".
NESTED = """m (float[2,6] x) => (float[2,6] y) <int64 n = {4}, int64 two = {2}, bool on = {1}> {
    [step] s = Abs(x)
    [loop] y = Loop<body = b (int64 i, bool go, float[2,6] h) => (bool again, float[2,6] next) {
        [keep] again = Identity(go)
        [late] late = GreaterOrEqual(i, two)
        [choose] next = If(late) <
            then_branch = t () => (float[2,6] a) { [step] p = Neg(h) [join] a = Add(p, s) },
            else_branch = e () => (float[2,6] b) { [step] p = ReduceMax<axes = [1]>(h) [join] b = Sub(h, p) }>
    }>(n, on, s)
}"""
FLAT = "m (float[2,6] x) => (float[2,6] y) { [clip] c = Relu(x) [last] y = Abs(c) }"
ABOVE_50 = "steps:limit = Constant<value = float {50}>() wrong = Min(right, limit)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        planted.plant(patch, {"*Neg": "element", "clip": ABOVE_50})
        patch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        yield tmp_path_factory.mktemp("reach")


@pytest.fixture(scope="module")
def app(folder):
    with visiting(folder) as visitor:
        yield visitor


def follow(app, within, name):
    app.page.locator(within).get_by_role("button", name=name, exact=True).first.click()


def test_into_the_bodies_and_out_again(app, folder):
    model, x = save(folder, NESTED, "nested.onnx"), np.arange(12, dtype=np.float32).reshape(2, 6)
    api.compare(model, candidate=planted.SPEC, inputs={"x": x}, out=folder / "runs/nested")
    heading = app.page.locator(".row:has(> h2.node)")
    app.visit(run="nested")
    app.wait_for_node("step")
    expect(heading).to_contain_text('in the then_branch of "choose", in iteration 2 of "loop"')
    expect(app.graph.locator("g.select[data-status=culprit]")).to_contain_text("Neg")
    (_, baseline), _, (_, difference) = app.traces()
    assert (baseline, np.count_nonzero(difference)) == ([[5, 4, 3, 2, 1, 0]] * 2, 1)

    follow(app, ".st-key-bodies", "else_branch")
    expect(app.graph.locator("g.select[data-status=identical]")).to_contain_text("ReduceMax")
    app.page.reload()
    app.wait_for_node("step")
    assert app.parameters()["scope"] == "loop/body/choose/else_branch"
    assert app.traces()[0][1] == [[5, 11]]

    follow(app, ".st-key-bodies", "loop")
    app.wait_for_node("loop")
    expect(app.graph_node("loop")).to_have_attribute("data-status", "enclosing")
    follow(app, ".st-key-bodies", "body")
    app.wait_for_node("choose")
    follow(app, ".st-key-facts", "s")
    expect(heading).to_contain_text("Abs")

    app.visit(model=model)
    app.page.get_by_placeholder("Search nodes").fill("reducemax")
    expect(app.page.locator(".nodes tr")).to_have_text(
        [re.compile("Operator"), re.compile("else_branch"), re.compile("2x1")]
    )
    follow(app, ".nodes", "step")
    app.wait_for_node("step")
    expect(app.graph.locator(".edge-label").filter(has_text="2x1")).to_have_count(1)
    app.graph_node("join").click()
    expect(heading).to_contain_text("Sub")


def test_from_a_zip_of_samples_to_one_of_them(app, folder):
    with zipfile.ZipFile(folder / "samples.zip", "w") as archive:
        for number in range(1, 9):
            with archive.open(f"s{number}.npz", "w") as member:
                np.savez(member, x=np.full((2, 6), {3: 60, 6: 500}.get(number, number), np.float32))
    app.visit(model=save(folder, FLAT), candidate=planted.SPEC)
    app.button("Give inputs").click()
    app.upload(folder / "samples.zip")
    expect(app.page.get_by_text("8 samples")).to_be_visible()
    app.settle()
    app.button("Compare").click()
    app.wait_for_node("clip")
    chart, card = app.plot("each sample"), app.page.get_by_test_id("stExpanderDetails")
    assert dict(chart.evaluate("plot => plot.data.map(t => [t.name, t.x])")) == {
        "agree": [1, 2, 4, 5, 7, 8],
        "diverges": [3, 6],
    }

    expect(card).to_contain_text("error 17%")
    chart.locator(".point").last.click(force=True)
    expect(card).to_contain_text("error 90%")
    expect(app.page).to_have_url(re.compile("sample=s6"))
    app.choose("Sample", "s8")
    expect(card).to_contain_text("not compared node by node")
    app.button("Compare it alone").click()
    expect(app.page.locator(".verdict .word")).to_contain_text("agree")
    app.wait_for_node("last")
    assert app.traces()[0][1] == [[8] * 6] * 2

    app.button("Hunt").click()
    expect(app.page.locator(".verdict")).to_contain_text("made up by the hunt, with")
    app.wait_for_node("clip")
    assert "--" not in app.page.locator(".verdict").inner_text()
    with app.page.expect_download() as saved:
        app.button("Save it").click()
    with np.load(saved.value.path()) as sample:
        assert np.nanmax(sample["x"]) > 50 or np.isnan(sample["x"]).any()
