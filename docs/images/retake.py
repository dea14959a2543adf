"""Retake the pictures of two samples' verdict pages. It needs Chromium: python docs/images/retake.py"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from ui.driver import Visitor, browsing, serving

PICTURES = {"diff-view.png": ("nearest-resize", 815, 1.5), "two-models.png": ("float16-overflow", 1270, 1)}

with tempfile.TemporaryDirectory() as folder, serving(folder) as server, browsing() as browser:
    for file, (sample, height, scale) in PICTURES.items():
        app = Visitor(browser, server.url, width=1280, height=height, device_scale_factor=scale)
        app.visit()
        app.page.locator(f".st-key-sample-{sample} button").click()
        app.wait_for_node(app.page.locator("h2.node .name").text_content())
        app.page.frame_locator("iframe.graph >> nth=-1").locator("g.select").first.wait_for()
        app.page.mouse.move(0, 0)
        app.page.screenshot(path=Path(__file__).with_name(file), animations="disabled")
        with Image.open(Path(__file__).with_name(file)) as picture:
            smaller = picture.quantize(method=Image.Quantize.FASTOCTREE)
        smaller.save(Path(__file__).with_name(file), optimize=True)
