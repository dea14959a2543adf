"""Serve the app and drive it in Chromium, for the tests, the benchmark and the README's picture."""

import contextlib
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
APP = [shutil.which("onnx-debugger", path=sysconfig.get_path("scripts")), "app", "--no-browser", "--port"]
STREAMLIT_RUN = [sys.executable, "-m", "streamlit", "run", Path(__file__).parents[2] / "app.py", "--server.port"]
PATIENCE_MS = 60_000


@contextlib.contextmanager
def serving(folder, command=APP):
    """Start the app in a folder, and yield its process, with the address that it printed as `url`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*command, str(port)], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(filter(None, (re.search(r"http://\S+", line) for line in server.stdout)), None)
            assert address, "The app ended before it printed its address."
            server.url = address[0]
            yield server
        finally:
            server.terminate()


@contextlib.contextmanager
def browsing():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@contextlib.contextmanager
def visiting(folder):
    """Serve the app, and yield one tall tab that must meet no problem."""
    with serving(folder) as server, browsing() as browser:
        visitor = Visitor(browser, server.url, height=1400)
        yield visitor
        assert visitor.problems == []


class Visitor:
    """One tab. It notes every outside request, console error and dialog in `problems`."""

    def __init__(self, browser, url, width=1280, height=900, **options):
        self.url = url
        self.problems = []
        self.page = page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.graph = page.frame_locator("iframe.graph")
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", self._note_request)
        page.on("websocket", self._note_request)
        # A request that the page's own policy blocks shows as a console error.
        page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("dialog", lambda dialog: (self.problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))

    def _note_request(self, request):
        address = urlsplit(request.url)
        if address.scheme not in ("data", "blob") and address.netloc != urlsplit(self.url).netloc:
            self.problems.append(f"outside request: {request.url}")

    def visit(self, **parameters):
        self.page.goto(f"{self.url}/?{urlencode(parameters)}")

    def parameters(self):
        return dict(parse_qsl(self.page.evaluate("location.search.slice(1)")))

    def button(self, name):
        return self.page.get_by_role("button", name=re.compile(f"(^| ){re.escape(name)}$")).first

    def settle(self):
        """Wait until the page's script has ended and every figure is drawn."""
        self.page.wait_for_function("document.querySelector('[data-test-script-state=notRunning] .st-key-masthead')")
        self.page.evaluate("async () => { for (const plot of document.querySelectorAll('.plot')) await plot.queue; }")

    def upload(self, *paths):
        self.page.locator("input[type=file]").first.set_input_files(paths)

    def choose(self, label, option):
        """Pick an option of a select box, or type a new one."""
        box = self.page.get_by_role("combobox", name=label).first
        box.click()
        box.fill(option)
        self.page.get_by_role("option").filter(has_text=option).first.click()

    def graph_node(self, name):
        return self.graph.locator(f"g.graph-node[data-node={_quoted(name)}]")

    def wait_for_node(self, name):
        """Wait until a node is open in its panel and in the graph."""
        script = """name => document.querySelector('h2.node .name')?.textContent === name
            && document.querySelector('iframe.graph')?.contentDocument.documentElement?.dataset.shown === name"""
        self.page.wait_for_function(script, arg=name)
        self.settle()

    def plot(self, label):
        return self.page.get_by_role("figure", name=label)

    def click_point(self, label, x):
        """Click a figure at a value of its x axis."""
        plot = self.plot(label)
        plot.scroll_into_view_if_needed()
        self.page.wait_for_function("plot => plot.shown === plot.wanted", arg=plot.element_handle())
        pixel = plot.evaluate("(plot, x) => plot._fullLayout.xaxis._offset + plot._fullLayout.xaxis.d2p(x)", x)
        plot.click(position={"x": pixel, "y": plot.bounding_box()["height"] / 2})

    def traces(self, label="Heatmaps"):
        """Return the name and the values of each heatmap, as Plotly drew them."""
        script = "plot => plot._fullData.filter(t => t.z).map(t => [t.name, Array.from(t.z, row => Array.from(row))])"
        return self.plot(label).evaluate(script)


def _quoted(text):
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))
