"""Holds exports of ResNet-50 and DINOv2 against recordings of their modules: healthy ones, and ones with a fault.

usage: recordings.py FOLDER [resnet50 | dinov2]

It needs the debugger in the virtual environment of get_models.py, and keeps its exports in FOLDER.
It exits 1 if a healthy export does not agree, or a fault is not named with its submodule, once and alone.
"""

import copy
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import torch
import transformers

import onnx_debugger

Fault = tuple[str, str]
"""What is changed, and in which submodule."""

STAGES, LAYERS = "resnet.encoder.stages", "encoder.layer"
MODELS = {
    "resnet50": (transformers.AutoModelForImageClassification, "microsoft/resnet-50"),
    "dinov2": (transformers.AutoModel, "facebook/dinov2-small"),
}
FAULTS = {
    "resnet50": [
        ("epsilon", f"{STAGES}.1.layers.1.layer.2.normalization"),
        ("weight", f"{STAGES}.3.layers.1.layer.2.convolution"),
        ("shuffle", f"{STAGES}.2.layers.0.shortcut.convolution"),
    ],
    "dinov2": [
        ("epsilon", f"{LAYERS}.5.norm2"),
        ("weight", f"{LAYERS}.9.attention.attention.key"),
        ("shuffle", f"{LAYERS}.2.mlp.fc1"),
    ],
}


def with_faults(module: torch.nn.Module, faults: Sequence[Fault]) -> torch.nn.Module:
    module = copy.deepcopy(module)
    for change, name in faults:
        part = module.get_submodule(name)
        if change == "epsilon":
            # ResNet's variances are so large that ten times its epsilon is lost in float32's rounding.
            part.eps *= 100 if isinstance(part, torch.nn.BatchNorm2d) else 10
        else:
            part.weight.data = part.weight.data * 1.01 if change == "weight" else part.weight.data.roll(1, 1)
    return module


def exported(module: torch.nn.Module, image: torch.Tensor, path: Path, dynamo: bool) -> Path:
    if dynamo:
        options = {"dynamic_shapes": ({0: "batch"},), "external_data": False, "verbose": False}
    else:
        options = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}, "opset_version": 17}
    if not path.exists():
        torch.onnx.export(module, (image,), path, dynamo=dynamo, **options)
    return path


def is_solved(title: str, model: Path, recording: Path, faults: Sequence[Fault]) -> bool:
    started = time.perf_counter()
    result = onnx_debugger.compare(model, candidate="ort-cpu:opt=all", expected=recording, out=model.parent / "run")
    seconds, findings, match = time.perf_counter() - started, result.findings, result.recording
    are_named = all(any(name in each.submodules for each in findings) for _, name in faults)
    solved = are_named and len(findings) == len(faults) and (result.verdict == "agree") != bool(faults)
    matched = f"{len(match.tensors)} of {len(match.tensors) + len(match.unmatched)} matched"
    print(f"{'ok  ' if solved else 'FAIL'} {model.stem}, {title}: {result.verdict}, {matched}, {seconds:.0f} s")
    for each in findings:
        print(f"       {each.cause}")
    sys.stdout.flush()
    return solved


def checks(name: str, folder: Path) -> Iterator[bool]:
    kind, repository = MODELS[name]
    module, faults = kind.from_pretrained(repository).eval(), FAULTS[name]
    image = torch.randn(2, 3, 112, 112, generator=torch.Generator().manual_seed(0))
    healthy = onnx_debugger.record(module, (image,), folder / f"{name}.npz")
    exports = []
    for dynamo, exporter in ((False, "torchscript"), (True, "dynamo")):
        exports.append(exported(module, image, folder / f"{name}_{exporter}.onnx", dynamo))
        yield is_solved("healthy", exports[-1], healthy, [])
        faulty = exported(with_faults(module, faults), image, folder / f"{name}_{exporter}_faulty.onnx", dynamo)
        yield is_solved("all faults in the export", faulty, healthy, faults)
    for fault in faults:
        changed = onnx_debugger.record(with_faults(module, [fault]), (image,), folder / f"{name}_changed.npz")
        yield from (is_solved(f"{fault[0]} in the module", each, changed, [fault]) for each in exports)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    sys.exit(False in [solved for name in sys.argv[2:] or MODELS for solved in checks(name, Path(sys.argv[1]))])
