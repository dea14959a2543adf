"""Measures what a session's life costs on healthy models: `compare` as it is, and with two plain runs instead.

Run `python benchmarks/session_life.py MODELS`, on the folder that get_models.py and get_more_models.py wrote.
"""

import argparse
import os
import sys
from pathlib import Path
from statistics import median

from measuring import measure

AS_IT_IS = "from onnx_debugger.cli import main; main()"
TWO_RUNS = f"""
from onnx_debugger.method.stages import life, untouched
def live(comparator, trial):
    trials = dict.fromkeys(comparator.sides, trial)
    return [life.Run(trials, outcomes) for outcomes in untouched.run_twice(comparator, trial)]
untouched.live = live
{AS_IT_IS}
"""


def seconds_of(program: str, model: Path) -> tuple[float, float]:
    """Return the wall time and the CPU time. The command must exit 0."""
    job = ("compare", model, "--inputs", model.with_suffix(".inputs.npz"), "--candidate", "ort-cpu:opt=all")
    before, cost, after = os.times(), measure(sys.executable, "-c", program, *job), os.times()
    return cost.seconds, after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    parser.add_argument("--names", nargs="+", default=["resnet50", "minilm", "distilgpt2", "piper"])
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    for name in arguments.names:
        model = arguments.models / f"{name}.onnx"
        rounds = [[seconds_of(program, model) for program in (AS_IT_IS, TWO_RUNS)] for _ in range(arguments.repeats)]
        costs = [
            f"{median(wall for wall, _ in side):5.2f} s, {median(cpu for _, cpu in side):5.2f} s of CPU"
            for side in zip(*rounds, strict=True)
        ]
        print(f"{name:12} as it is: {costs[0]}   with two runs: {costs[1]}", flush=True)


if __name__ == "__main__":
    main()
