"""Times many samples, and generated ones, beside one comparison with given inputs.

Run `python benchmarks/samples.py MODELS`, on the folder that get_models.py wrote.
Of 100 samples for ResNet-50, 3 meet a planted fault: a Relu that clips at a value which only they reach.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from measuring import DEBUGGER, measure
from speed import MODELS

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import planted

COUNT, FAULTY = 100, (17, 52, 88)
BRIGHT = 200
PLAIN_RUNS = """
import pathlib, sys, numpy, onnxruntime
for side in range(2):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
    for path in pathlib.Path(sys.argv[2]).iterdir():
        session.run(None, dict(numpy.load(path)))
"""


def many_samples(models: Path, repeats: int) -> None:
    model, rng = models / "resnet50.onnx", np.random.default_rng(0)
    ((name, like),) = np.load(models / "resnet50.inputs.npz").items()
    relu = next(node.name for node in onnx.load(model).graph.node if node.op_type == "Relu")
    env = planted.environment({relu: "steps:top = Constant<value = float {1000}>() wrong = Min(right, top)"})
    with tempfile.TemporaryDirectory() as folder:
        for index in range(COUNT):
            image = rng.standard_normal(like.shape, np.float32) * (BRIGHT if index in FAULTY else 1)
            np.savez(Path(folder, f"{index:03}.npz"), **{name: image})
        compare = (*DEBUGGER, "compare", model, "--candidate", planted.SPEC, "--json", "--inputs")
        rounds = [
            {
                "100 samples": measure(*compare, folder, expect=1, env=env),
                "one healthy sample": measure(*compare, Path(folder, "000.npz"), env=env),
                "one faulty sample": measure(*compare, Path(folder, f"{FAULTY[0]:03}.npz"), expect=1, env=env),
                "100 plain runs of both sides": measure(sys.executable, "-c", PLAIN_RUNS, model, folder),
            }
            for _ in range(repeats)
        ]
    seconds = {what: median(each[what].seconds for each in rounds) for what in rounds[0]}
    for what in seconds:
        print(f"{what:29} {seconds[what]:6.2f} s {median(each[what].megabytes for each in rounds):6.0f} MB")
    result = json.loads(rounds[0]["100 samples"].output)
    print("Named:", [each["name"] for each in result["samples"] if each["verdict"] != "agree"], f"of {FAULTY}")
    print("Blamed:", [each["nodes"] for each in result["findings"]], f"of {relu}")
    ratio = seconds["100 samples"] / (seconds["one healthy sample"] + seconds["100 plain runs of both sides"])
    print(f"Over one healthy comparison plus the plain runs: {ratio:.2f}", flush=True)


def generated_inputs(models: Path, repeats: int) -> None:
    for name in MODELS:
        compare = (*DEBUGGER, "compare", models / f"{name}.onnx", "--candidate", "ort-cpu:opt=all", "--json")
        rounds = [
            (measure(*compare, "--inputs", models / f"{name}.inputs.npz"), measure(*compare)) for _ in range(repeats)
        ]
        given, generated = (median(each.seconds for each in costs) for costs in zip(*rounds, strict=True))
        count = len(json.loads(rounds[0][1].output)["samples"])
        print(
            f"{name:11} given {given:5.2f} s, {count} generated {generated:5.2f} s: {generated / given:.2f}", flush=True
        )


def main() -> None:
    parts = {"many": many_samples, "generated": generated_inputs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.models, arguments.repeats)


if __name__ == "__main__":
    main()
