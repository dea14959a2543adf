"""Times the whole `compare` process beside Polygraphy, and beside the floor: two plain runs of the model.

Run `python benchmarks/speed.py MODELS`, on the folder that get_models.py wrote. It needs `pip install polygraphy`.
With `--release PYTHON`, it is timed beside the release of onnx-debugger that this other interpreter has installed.
"""

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean, median

from measuring import DEBUGGER, measure

MODELS = ("resnet50", "minilm", "distilgpt2", "piper")
POLYGRAPHY = Path(__file__).with_name("polygraphy_baseline.py").resolve()
FLOOR = """
import sys, numpy, onnxruntime
for level in (onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
    session.run(None, dict(numpy.load(sys.argv[2])))
"""


def commands(model: Path, inputs: Path, release: Path | None) -> dict[str, tuple[object, ...]]:
    compare = (*DEBUGGER, "compare", model, "--inputs", inputs, "--candidate", "ort-cpu:opt=all")
    if release:
        return {"compare": compare, "other release": (release, *compare[1:])}
    return {
        "compare": compare,
        "Polygraphy": (sys.executable, POLYGRAPHY, model, inputs, "default"),
        "Polygraphy, cosine": (sys.executable, POLYGRAPHY, model, inputs, "cosine"),
        "floor": (sys.executable, "-c", FLOOR, model, inputs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    parser.add_argument("--repeats", type=int, default=3)
    # Not resolved: a virtual environment's interpreter is a link.
    parser.add_argument("--release", type=lambda text: Path(text).absolute(), metavar="PYTHON")
    arguments = parser.parse_args()
    ratios: dict[str, list[float]] = {}
    for name in MODELS:
        lines = commands(arguments.models / f"{name}.onnx", arguments.models / f"{name}.inputs.npz", arguments.release)
        rounds = [
            {tool: measure(*line, env={"ORT_DISABLE_TELEMETRY": "1"}) for tool, line in lines.items()}
            for _ in range(arguments.repeats)
        ]
        seconds = {tool: median(each[tool].seconds for each in rounds) for tool in lines}
        for tool in lines:
            megabytes = median(each[tool].megabytes for each in rounds)
            print(f"{name:11} {tool:19} {seconds[tool]:6.2f} s {megabytes:6.0f} MB", flush=True)
            ratios.setdefault(tool, []).append(seconds[tool] / seconds["compare"])
    for tool, each in ratios.items():
        print(f"Geometric mean, {tool} over compare: {geometric_mean(each):.2f}")


if __name__ == "__main__":
    main()
