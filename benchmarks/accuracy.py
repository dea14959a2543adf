"""Counts false alarms on healthy real models, and misses among faults that are planted in them.

Run `python benchmarks/accuracy.py MODELS [CHECK ...]`, on the folder that get_models.py and get_more_models.py wrote.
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
MORE_MODELS = ("t5_encoder", "dinov2_op18", "dinov2_op23")
FLOAT16_MODELS = ("minilm_fp16", "dinov2_op18_fp16")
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
    pairs += [(name, candidate, False) for name in MORE_MODELS for candidate in ("ort-cpu:opt=all", "openvino")]
    pairs += [("piper", "openvino", False), ("dinov2_qdq", "ort-cpu:opt=all", False)]
    pairs += [("minilm_fp16", candidate, False) for candidate in ("reference", "ort-webgpu", "cupy:device=emulated")]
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
    rng, named, blamed = random.Random(0), 0, 0
    for index, name in enumerate(FLOAT32_MODELS):
        values = _outputs(models, name, np.float32)
        chosen = rng.sample(sorted(values), len(range(index, FAULTS, len(FLOAT32_MODELS))))
        faults = {node: rng.choice(["scale:1.0001", f"element:{rng.randrange(values[node].size)}"]) for node in chosen}
        hits, others = _plant(models, name, faults, FAULTS_A_RUN)
        named, blamed = named + hits, blamed + others
    print(f"{named} of {FAULTS} planted faults named, and {blamed} other findings")
    return named >= FAULTS - 1 and not blamed


def faults_in_branches(models: Models) -> bool:
    """T5's merged decoder is one If. Its inputs are generated, so that both branches run."""
    name = "t5_decoder_merged"
    healthy = models.compare(name, "ort-cpu:opt=all", generated=True)
    print(f"{name:12} {healthy.summary}", flush=True)
    run = onnx_debugger.open_run(healthy.run)
    scalable = [
        node
        for node in healthy.nodes
        if node.scope
        and node.op_type != "Constant"
        and _is_scalable(run.at(node).tensor(node.outputs[0].name, "baseline"), np.float32)
    ]
    chosen = random.Random(0).sample(sorted({node.name for node in scalable}), FAULTS // 2)
    named, blamed = _plant(models, name, dict.fromkeys(chosen, "scale:1.0001"), FAULTS_A_RUN + 1, generated=True)
    print(f"{named} of {len(chosen)} planted faults named, and {blamed} other findings")
    return (
        healthy.verdict == "agree" and healthy.checked > 9 * healthy.unchecked and named == len(chosen) and not blamed
    )


def float16_faults(models: Models) -> bool:
    good = True
    for name in FLOAT16_MODELS:
        values = _outputs(models, name, np.float16)
        for seed, kind in enumerate(("scale16:1.05", "scale16:0", "next_channel")):
            faults = {node: _if_it_changes(kind, values[node]) for node in sorted(values)}
            changing = [node for node, fault in faults.items() if fault]
            chosen = random.Random(seed).sample(changing, FAULTS)
            named, blamed = _plant(models, name, {node: faults[node] for node in chosen}, FAULTS // 4)
            print(f"{name}, {kind}: {named} of {FAULTS} planted faults named, and {blamed} other findings")
            good &= named >= FAULTS - 1 and not blamed
    return good


def tf32(models: Models) -> bool:
    good, rounding = True, {f"*{op_type}": "tf32" for op_type in ("Conv", "Gemm", "MatMul")}
    for name, op_type in (("resnet50", "Conv"), ("minilm", "MatMul")):
        result, node = models.with_faults(name, rounding), _middle(models, name, op_type)
        findings = models.with_faults(name, rounding | {node: "tf32?scale:1.05"}).findings
        print(f"{name:12} {result.summary} {' '.join(result.notes)}\n{'':12} {[each.cause for each in findings]}")
        good &= result.verdict == "agree" and len(result.notes) == 1 and [each.nodes for each in findings] == [(node,)]
    return good


def kinds(models: Models) -> bool:
    trials = [
        (name, op_type, fault) for name, op_type in (("resnet50", "Conv"), ("minilm", "Softmax")) for fault in KINDS
    ]
    good = True
    for name, op_type, fault in [
        *trials,
        *((name, "Softmax", "unless_exposed") for name in ("minilm_int8", "dinov2_qdq")),
    ]:
        node = _middle(models, name, op_type)
        findings = models.with_faults(name, {node: fault}, timeout=3 if fault == "hang" else None).findings
        right = [(node in each.nodes, len(each.nodes) <= 2, each.kind) for each in findings] == [
            (True, True, KINDS[fault])
        ]
        print(f"{name:12} {fault:15} {'named' if right else findings}", flush=True)
        good &= right
    return good


def _plant(models: Models, name: str, faults: dict[str, str], in_each_run: int, **options: Any) -> tuple[int, int]:
    """Return how many faults are named, and how many other findings there are. Each run has several faults."""
    named = blamed = 0
    for start in range(0, len(faults), in_each_run):
        some = dict(list(faults.items())[start : start + in_each_run])
        found = [finding.nodes for finding in models.with_faults(name, some, **options).findings]
        missed = {node: fault for node, fault in some.items() if (node,) not in found}
        others = [nodes for nodes in found if len(nodes) != 1 or nodes[0] not in some]
        named, blamed = named + len(some) - len(missed), blamed + len(others)
        print(f"{name:12} {len(some)} planted, missed: {missed or 'none'}, others: {others or 'none'}", flush=True)
    return named, blamed


def _outputs(models: Models, name: str, dtype: type) -> dict[str, np.ndarray]:
    run = onnx_debugger.open_run(models.compare(name, "ort-cpu").run)
    outputs = {node.name: run.tensor(node.outputs[0].name, "baseline") for node in run.result.nodes}
    return {node: value for node, value in outputs.items() if _is_scalable(value, dtype)}


def _is_scalable(value: Any, dtype: type) -> bool:
    """No scale changes zeros and infinities."""
    return getattr(value, "dtype", None) == dtype and bool((np.isfinite(value) & (value != 0)).any())


def _if_it_changes(kind: str, value: np.ndarray) -> str:
    """The channels are the last axis that has more than one."""
    if kind != "next_channel":
        return kind
    axes = [axis for axis, length in enumerate(value.shape) if length > 1]
    return f"{kind}:{axes[-1]}" if axes and (np.roll(value, 1, axes[-1]) != value).any() else ""


def _middle(models: Models, name: str, op_type: str) -> str:
    nodes = onnx_debugger.inspect(models.folder / f"{name}.onnx").nodes
    names = [node.name for node in nodes if node.op_type == op_type]
    return names[len(names) // 2]


def main() -> int:
    checks = {
        "healthy": healthy,
        "planted": random_faults,
        "branches": faults_in_branches,
        "float16": float16_faults,
        "kinds": kinds,
        "tf32": tf32,
    }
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
