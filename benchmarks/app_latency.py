"""How soon the verdict page is usable after a run on Piper, and how long another node takes to open.

python benchmarks/app_latency.py MODELS_FOLDER
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil
from ui.driver import Visitor, browsing, serving

from onnx_debugger.store.run import open_run

NODES_OPENED = 20


def measure(app: Visitor, folder: Path, model: Path) -> None:
    app.visit(model=model, inputs=model.with_suffix(".inputs.npz"))
    app.button("Compare").click(timeout=300_000)
    app.button("Cancel").wait_for()
    run = folder / "runs" / app.parameters()["run"]
    while not run.exists():
        if app.page.get_by_role("alert").count():
            sys.exit(app.page.get_by_role("alert").inner_text())
        time.sleep(0.05)
    ended = (run / "run.json").stat().st_mtime
    app.wait_for_node(app.page.locator("h2.node .name").text_content())
    app.plot("Heatmaps").wait_for()
    print(f"Verdict, graph, chart and heatmaps: {time.time() - ended:.1f} s after the run's end")

    nodes = open_run(run).result.nodes
    operators = [(position, node) for position, node in enumerate(nodes, start=1) if node.op_type != "Constant"]
    seconds = []
    for position, node in random.Random(0).sample(operators, NODES_OPENED):
        time.sleep(1)
        start = time.perf_counter()
        # What a click on the chart sends. A pixel there holds several nodes, so a real click cannot aim at one.
        app.page.evaluate("position => document.querySelector('.plot').report('pick', position)", position)
        app.wait_for_node(node.name)
        seconds.append(time.perf_counter() - start)
    print(f"Another of {len(nodes):,} nodes: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that holds piper.onnx and piper.inputs.npz")
    model = parser.parse_args().models.resolve() / "piper.onnx"
    if not model.is_file():
        parser.error(f"{model} does not exist")
    with tempfile.TemporaryDirectory() as folder, serving(folder) as server, browsing() as browser:
        measure(Visitor(browser, server.url), Path(folder), model)
    print(f"Load average {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
