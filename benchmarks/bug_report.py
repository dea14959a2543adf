"""Shrinks faults that are planted in real models, and times one of them against Polygraphy's reducer.

Run `python benchmarks/bug_report.py MODELS`. The folder holds minilm.onnx and resnet50.onnx, each with NAME.inputs.npz.
The faults are simulated. The timing needs `pip install polygraphy onnx-graphsurgeon`.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from onnx_debugger.bundle.archive import read_bundle

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted

Tool = Callable[[Path, Path, dict[str, str]], np.ndarray]

FAULT = "scale:1.01"
TARGETS = {"minilm": "Softmax", "resnet50": "Conv"}

# Polygraphy has no runner for a Python backend, so its check is a script that it calls for each reduced model.
# The script does no more than it must: one run of the candidate, against the stored golden values.
CHECK = """
import sys, numpy as np, onnx, planted
from polygraphy.json import load_json
model = onnx.load("polygraphy_debug.onnx")
known = load_json("layerwise.json")[0]
outputs = planted.prepare(model).run([np.asarray(known[each.name]) for each in model.graph.input])
pairs = zip(outputs, (known[each.name] for each in model.graph.output))
sys.exit(not all(np.allclose(actual, golden, rtol=1e-4, atol=1e-4) for actual, golden in pairs))
"""
POLYGRAPHY = "import sys; from polygraphy.tools import main; sys.exit(main())"


def clocks() -> np.ndarray:
    """Return the wall time, and the CPU time of ended children, which a busy machine bends less."""
    return np.array([time.perf_counter(), os.times().children_user + os.times().children_system])


def timed(folder: Path, environment: dict[str, str], label: str, command: list[object]) -> np.ndarray:
    line, started = [sys.executable, *map(str, command)], clocks()
    done = subprocess.run(line, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode != (label == "compare"):  # `compare` exits 1 when the backends diverge.
        sys.exit(f"{label} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    seconds = clocks() - started
    print(f"  {label:28}{seconds[0]:6.1f} s, {seconds[1]:6.1f} s of CPU", flush=True)
    return seconds


def with_debugger(model: Path, folder: Path, environment: dict[str, str]) -> np.ndarray:
    tool = ["-m", "onnx_debugger"]
    options = ["--inputs", model.with_suffix(".inputs.npz"), "--candidate", planted.SPEC, "--out", "run"]
    comparing = timed(folder, environment, "compare", [*tool, "compare", model, *options])
    bundling = timed(folder, environment, "bundle", [*tool, "bundle", "run", "--output", "bug.zip"])
    bundle = read_bundle(folder / "bug.zip")
    size = bundle.sizes["model.onnx"] + bundle.sizes["inputs.npz"]
    print(f"  nodes: {bundle.manifest.nodes}; model and inputs: {size:,} bytes")
    return comparing + bundling


def with_polygraphy(model: Path, folder: Path, environment: dict[str, str]) -> np.ndarray:
    """Follow Polygraphy's recipe: fix the shapes, store golden values for every tensor, then reduce."""
    from polygraphy.json import save_json

    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    save_json([inputs], str(folder / "inputs.json"))
    (folder / "check.py").write_text(CHECK)
    tool, shapes = ["-c", POLYGRAPHY], [f"{name}:{list(value.shape)}" for name, value in inputs.items()]
    fixing = [*tool, "surgeon", "sanitize", model, "--fold-constants", "-o", "fixed.onnx", "--override-input-shapes"]
    golden = [*tool, "run", "fixed.onnx", "--onnxrt", "--onnx-outputs", "mark", "all", "--load-inputs", "inputs.json"]
    reducing = [*tool, "debug", "reduce", "fixed.onnx", "-o", "reduced.onnx", "--load-inputs", "layerwise.json"]
    merging = [*tool, "data", "merge", "inputs.json", "golden.json", "-o", "layerwise.json"]
    timed(folder, environment, "polygraphy surgeon sanitize", [*fixing, *shapes])
    running = timed(folder, environment, "polygraphy run", [*golden, "--save-outputs", "golden.json"])
    timed(folder, environment, "polygraphy data merge", merging)
    reduction = timed(
        folder, environment, "polygraphy debug reduce", [*reducing, "--check", sys.executable, "check.py"]
    )
    reduced, written = onnx.load(folder / "reduced.onnx"), sum(path.stat().st_size for path in folder.iterdir())
    print(f"  nodes: {len(reduced.graph.node)}; left on disk: {written / 1e6:.0f} MB")
    return running + reduction


def in_scratch(tool: Tool, model: Path, environment: dict[str, str]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        return tool(model, Path(folder), environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--no-polygraphy", action="store_true", help="Only shrink the faults.")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    models = {name: (arguments.models / f"{name}.onnx").resolve() for name in TARGETS}
    if missing := [str(path) for path in models.values() if not path.is_file()]:
        parser.error(f"missing: {', '.join(missing)}")
    if not arguments.no_polygraphy and not importlib.util.find_spec("polygraphy"):
        parser.error("Polygraphy is missing. Install it, or add --no-polygraphy.")
    for name, op_type in TARGETS.items():
        nodes = [node.name for node in onnx.load(models[name]).graph.node if node.op_type == op_type]
        culprit = nodes[len(nodes) // 2]
        environment = planted.environment({culprit: FAULT}) | {"ORT_DISABLE_TELEMETRY": "1"}
        print(f"{name}: a simulated fault ({FAULT}) in {culprit}", flush=True)
        tools = [with_debugger] + [with_polygraphy] * (op_type == "Softmax" and not arguments.no_polygraphy)
        rounds = [[in_scratch(tool, models[name], environment) for tool in tools] for _ in range(arguments.repeats)]
        ours, *theirs = np.median(rounds, axis=0)
        print(f"  Median of compare and bundle: {ours[0]:.1f} s")
        for reducer in theirs:
            wall, cpu = ours / reducer
            print(f"  Median of run and debug reduce: {reducer[0]:.1f} s")
            print(f"  The first over the second: {wall:.3f} of the time, {cpu:.3f} of the CPU")
            print("  In each round:", *(f"{first[0] / second[0]:.3f}" for first, second in rounds))


if __name__ == "__main__":
    main()
