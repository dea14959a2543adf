"""Retake diff-view.png, the first sample's verdict page. It needs Chromium: python docs/images/retake.py"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from ui.driver import Visitor, browsing, serving

with tempfile.TemporaryDirectory() as folder, serving(folder) as server, browsing() as browser:
    app = Visitor(browser, server.url, width=1280, height=815, device_scale_factor=1.5)
    app.visit()
    app.button("Open").click()
    app.wait_for_node(app.page.locator("h2.node .name").text_content())
    app.page.mouse.move(0, 0)
    app.page.screenshot(path=Path(__file__).with_name("diff-view.png"), animations="disabled")
