"""Counts false alarms on healthy real models, and misses among faults that are planted in them.

Run `python benchmarks/accuracy.py MODELS [healthy] [planted] [kinds]`, on the folder that get_models.py wrote.
The faults are simulated. The exit status is 1 after any false alarm, or if more than one fault in 100 is missed.
"""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import onnx_debugger
from onnx_debugger import Comparison

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import planted

FLOAT32_MODELS = ("resnet50", "minilm", "distilgpt2")
ALL_MODELS = (*FLOAT32_MODELS, "minilm_fp16", "minilm_int8", "piper")
FAULTS, FAULTS_A_RUN = 100, 12
KINDS = {
    "unless_exposed": "values",
    "with_producer": "values",
    "raise": "error",
    "abort": "crash",
    "hang": "hang",
    "noise": "nondeterministic",
}


class Models:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self._run = folder, scratch / "run"

    def compare(self, name: str, candidate: str, *, generated: bool = False, **options: Any) -> Comparison:
        inputs = None if generated else self.folder / f"{name}.inputs.npz"
        model = self.folder / f"{name}.onnx"
        return onnx_debugger.compare(model, candidate=candidate, inputs=inputs, out=self._run, **options)

    def with_faults(self, name: str, faults: dict[str, str], **options: Any) -> Comparison:
        os.environ.update(planted.environment(faults))
        return self.compare(name, planted.SPEC, **options)


def healthy(models: Models) -> bool:
    pairs = [(name, "ort-cpu:opt=all", False) for name in ALL_MODELS]
    pairs += [(name, "openvino", generated) for name in FLOAT32_MODELS for generated in (False, True)]
    good = True
    for name, candidate, generated in pairs:
        result = models.compare(name, candidate, generated=generated)
        print(f"{name:12} {candidate:16} {'generated' if generated else 'real':9} {result.summary}", flush=True)
        good &= result.verdict == "agree"
    for name in ALL_MODELS:
        found = onnx_debugger.inspect(models.folder / f"{name}.onnx", inputs=models.folder / f"{name}.inputs.npz")
        shapes = [output.shape for node in found.nodes for output in node.outputs]
        known = sum(shape is not None and all(isinstance(size, int) for size in shape) for shape in shapes)
        print(f"{name:12} inspect: {known} of {len(shapes)} shapes, {len(found.defects)} defects", flush=True)
        good &= known == len(shapes) and not found.defects
    return good


def random_faults(models: Models) -> bool:
    """Plant several faults in each run: every other node of that run must then stay innocent."""
    rng, named, blamed = random.Random(0), 0, 0
    for index, name in enumerate(FLOAT32_MODELS):
        run = onnx_debugger.open_run(models.compare(name, "ort-cpu").run)
        outputs = {node.name: run.tensor(node.outputs[0].name, "baseline") for node in run.result.nodes}
        sizes = {node: value.size for node, value in outputs.items() if _can_be_spoilt(value)}
        chosen = rng.sample(sorted(sizes), len(range(index, FAULTS, len(FLOAT32_MODELS))))
        faults = {node: rng.choice(["scale:1.0001", f"element:{rng.randrange(sizes[node])}"]) for node in chosen}
        for start in range(0, len(chosen), FAULTS_A_RUN):
            some = {node: faults[node] for node in chosen[start : start + FAULTS_A_RUN]}
            found = [finding.nodes for finding in models.with_faults(name, some).findings]
            missed = {node: fault for node, fault in some.items() if (node,) not in found}
            named += len(some) - len(missed)
            blamed += len(found) - len(some) + len(missed)
            print(f"{name:12} {len(some)} planted, {len(found)} findings, missed: {missed or 'none'}", flush=True)
    print(f"{named} of {FAULTS} planted faults named, and {blamed} other findings")
    return named >= FAULTS - 1 and not blamed


def kinds(models: Models) -> bool:
    trials = [
        (name, op_type, fault) for name, op_type in (("resnet50", "Conv"), ("minilm", "Softmax")) for fault in KINDS
    ]
    good = True
    for name, op_type, fault in [*trials, ("minilm_int8", "Softmax", "unless_exposed")]:
        nodes = [
            node.name for node in onnx_debugger.inspect(models.folder / f"{name}.onnx").nodes if node.op_type == op_type
        ]
        node = nodes[len(nodes) // 2]
        findings = models.with_faults(name, {node: fault}, timeout=3 if fault == "hang" else None).findings
        right = [(node in each.nodes, len(each.nodes) <= 2, each.kind) for each in findings] == [
            (True, True, KINDS[fault])
        ]
        print(f"{name:12} {fault:15} {'named' if right else findings}", flush=True)
        good &= right
    return good


def _can_be_spoilt(value: Any) -> bool:
    """Scaling changes nothing in a tensor of zeros and infinities."""
    return getattr(value, "dtype", None) == np.float32 and bool((np.isfinite(value) & (value != 0)).any())


def main() -> int:
    checks = {"healthy": healthy, "planted": random_faults, "kinds": kinds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("checks", nargs="*", help=", ".join(checks))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        models = Models(arguments.models, Path(scratch))
        results = [checks[name](models) for name in arguments.checks or checks]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
