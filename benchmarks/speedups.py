"""Measures what each speed-up is worth: `compare` as it is, and with that one switched off.

Run `python benchmarks/speedups.py MODELS`, on the folder that get_models.py and get_more_models.py wrote.
The planted fault is simulated.
"""

import argparse
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measuring import measure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted


class Speedup(NamedTuple):
    label: str
    model: str
    module: str
    name: str
    without: str
    """What replaces that name in the module, as an expression over `module` and the `original`."""
    with_fault: bool = False


NEVER = "2**62"
FAULT = planted.environment({"/encoder/layer.2/attention/self/Softmax": "scale:1.01"})
SPEEDUPS = (
    Speedup(
        "Trace as measurement", "distilgpt2", "method.stages.screen", "has_same_inputs", "lambda traces, block: False"
    ),
    Speedup(
        "Nodes apart in one model",
        "piper",
        "method.stages.screen",
        "_run_apart",
        "lambda *given: dict(pair for each in given[2] for pair in original(*given[:2], [each]).items())",
    ),
    Speedup(
        "Plain shapes", "minilm", "comparison.trial_model", "_types", "lambda graph, *_: module.symbolic_types(graph)"
    ),
    Speedup("Mapped weights", "distilgpt2", "comparison.trial_model", "_MAPPED_FROM_BYTES", NEVER),
    Speedup("Small windows", "resnet50", "comparison.tracing", "_REUSED_BYTES", NEVER),
    Speedup(
        "Known outputs",
        "dinov2_qdq",
        "runtimes.backend",
        "Backend.run",
        "lambda *arguments, known, **keywords: original(*arguments, **keywords)",
    ),
    Speedup("Early workers", "minilm", "runtimes.backend", "Backend.start", "lambda self: None"),
    Speedup("Noise of the tail first", "piper", "comparison.noise", "_TAILS", ()),
    Speedup(
        "No noise after a culprit",
        "minilm",
        "method.pipeline",
        "judge_untouched",
        "lambda comparator, untouched, _, progress: original(comparator, untouched, False, progress)",
        with_fault=True,
    ),
)
PROGRAM = """
import onnx_debugger.{module} as module
original = module.{name}
module.{name} = {value}
from onnx_debugger.cli import main
main()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    for each in SPEEDUPS:
        model = arguments.models / f"{each.model}.onnx"
        candidate = planted.SPEC if each.with_fault else "ort-cpu:opt=all"
        job = ("compare", model, "--inputs", model.with_suffix(".inputs.npz"), "--candidate", candidate)
        programs = [PROGRAM.format(**each._asdict(), value=value) for value in ("original", each.without)]
        rounds = [
            [measure(sys.executable, "-c", program, *job, expect=each.with_fault, env=FAULT) for program in programs]
            for _ in range(arguments.repeats)
        ]
        costs = [
            f"{median(cost.seconds for cost in side):5.2f} s {median(cost.megabytes for cost in side):5.0f} MB"
            for side in zip(*rounds, strict=True)
        ]
        print(f"{each.label:28} {each.model:12} with: {costs[0]}   without: {costs[1]}", flush=True)


if __name__ == "__main__":
    main()
