"""Retake the pictures of two samples' verdicts, and of a fix. It needs Chromium: python docs/images/retake.py"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from ui.driver import Visitor, browsing, serving

VERDICTS = {"diff-view.png": ("nearest-resize", 815, 1.5), "two-models.png": ("float16-overflow", 1270, 1)}


def open_sample(app: Visitor, sample: str) -> Visitor:
    app.visit()
    app.page.locator(f".st-key-sample-{sample} button").click()
    app.wait_for_node(app.page.locator("h2.node .name").text_content())
    app.page.frame_locator("iframe.graph >> nth=-1").locator("g.select").first.wait_for()
    return app


def take(app: Visitor, file: str) -> None:
    app.page.mouse.move(0, 0)
    app.page.screenshot(path=Path(__file__).with_name(file), animations="disabled")
    with Image.open(Path(__file__).with_name(file)) as picture:
        smaller = picture.quantize(method=Image.Quantize.FASTOCTREE)
    smaller.save(Path(__file__).with_name(file), optimize=True)


with tempfile.TemporaryDirectory() as folder, serving(folder) as server, browsing() as browser:
    for file, (sample, height, scale) in VERDICTS.items():
        take(open_sample(Visitor(browser, server.url, height=height, device_scale_factor=scale), sample), file)
    app = open_sample(Visitor(browser, server.url, height=1400), "nearest-resize")
    app.button("Fix it").click()
    app.button("Find a remedy").click()
    app.plot("Heatmaps after").wait_for()
    app.settle()
    take(app, "fix.png")
