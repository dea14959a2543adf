"""`sweep` against `compare` in a shell loop, on many small models.

python benchmarks/sweep_speed.py [--models 200] [--candidate ort-cpu:opt=all]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

COMMAND = shutil.which("onnx-debugger", path=sysconfig.get_path("scripts")) or "onnx-debugger"
ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "Softplus")


def write_model(path: Path, seed: int) -> None:
    """Write a perceptron of 2 to 6 layers, each of 3 nodes."""
    rng = np.random.default_rng(seed)
    layers, width = int(rng.integers(2, 7)), int(rng.integers(8, 65))
    nodes = " ".join(
        f"m{n} = MatMul(x{n}, w{n}) a{n} = Add(m{n}, b{n}) x{n + 1} = {rng.choice(ACTIVATIONS)}(a{n})"
        for n in range(layers)
    )
    signature = f"(float[4,{width}] x0) => (float[4,{width}] x{layers})"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> perceptron {signature} {{ {nodes} }}')
    for n in range(layers):
        for name, shape in ((f"w{n}", (width, width)), (f"b{n}", (width,))):
            weight = rng.normal(scale=width**-0.5, size=shape).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, path)


def timed(*arguments: object) -> tuple[dict, np.ndarray]:
    """Return the command's JSON, and its seconds: on the clock, and of CPU in all its processes."""
    started, cpu = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run([COMMAND, *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode not in (0, 1, 3):
        sys.exit(done.stderr)
    return json.loads(done.stdout), np.array([time.perf_counter() - started, sum(os.times()[2:4]) - cpu])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--candidate", default="ort-cpu:opt=all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "models")
        folder.mkdir()
        models = [folder / f"{seed:04}.onnx" for seed in range(options.models)]
        for seed, model in enumerate(models):
            write_model(model, seed)

        def loop(part: list[Path]) -> list[tuple[dict, np.ndarray]]:
            candidate = ("--candidate", options.candidate)
            return [timed("compare", model, *candidate, "--out", Path(scratch, model.stem)) for model in part]

        # The sweep runs between the loop's two halves, so that a drift in the machine's load favours neither.
        command = ("sweep", folder, "--candidate", options.candidate, "--out", Path(scratch, "sweep"))
        alone = loop(models[::2])
        swept, sweep_seconds = timed(*command)
        alone += loop(models[1::2])
        again, again_seconds = timed(*command)

    verdicts = {model["name"]: model["verdict"] for model in swept["models"]}
    if verdicts != {result["model"]: result["verdict"] for result, _ in alone}:
        sys.exit("The sweep and the loop gave different verdicts.")
    loop_seconds = np.sum([seconds for _, seconds in alone], axis=0)
    print(f"{len(models)} models, {os.cpu_count()} cores, {swept['candidate']['description']}")
    for label, (clock, cpu) in (("Loop", loop_seconds), ("Sweep", sweep_seconds), ("Second sweep", again_seconds)):
        print(f"{label:14}{clock:8.1f} s{cpu:8.1f} s of CPU")
    print(f"The sweep is {loop_seconds[0] / sweep_seconds[0]:.1f} times as fast.")
    print(f"The second sweep compared {sum(not model['reused'] for model in again['models'])} models.")


if __name__ == "__main__":
    main()
