"""Counts the engines that a comparison builds, on a SIMULATED TensorRT provider. It times nothing.

Run `python benchmarks/tensorrt_builds.py MODELS`, on the folder that get_models.py wrote.
"""

import argparse
import itertools
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import onnx_debugger

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted
from mock_gpu import MockGpu, profile

FAULTY_OPERATORS = {"resnet50": "Conv", "minilm": "Softmax", "piper": "Tanh"}
RELEASES = ("1.23.0", "1.32.0")
MOST_BUILDS = 10


def compare(
    model: Path, release: str, with_profile: bool, faults: dict[str, str]
) -> tuple[onnx_debugger.Comparison, int]:
    """Return the result and the number of builds, those of the probe included."""
    inputs = model.with_suffix(".inputs.npz")
    shapes = {name: ["x".join(map(str, value.shape))] * 3 for name, value in np.load(inputs).items()}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, planted.environment(faults)):
        gpu = MockGpu(folder, release=release)
        spec = gpu.spec(**profile(**shapes) if with_profile else {})
        result = onnx_debugger.compare(model, candidate=spec, inputs=inputs, out=Path(folder, "run"))
        return result, len(gpu.events("build"))


def faults_in(result: onnx_debugger.Comparison) -> list[tuple[str, ...]]:
    """The simulation has TF32, which rightly is a finding where it costs an output over 1%."""
    return [finding.nodes for finding in result.findings if finding.kind != "precision"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    folder, all_hold = parser.parse_args().models, True
    for name, release, with_profile in itertools.product(FAULTY_OPERATORS, RELEASES, (False, True)):
        model = folder / f"{name}.onnx"
        healthy, builds = compare(model, release, with_profile, {})
        alike = [node.name for node in healthy.nodes if node.op_type == FAULTY_OPERATORS[name]]
        culprit = alike[len(alike) // 2]
        faulty, more = compare(model, release, with_profile, {culprit: "scale:1.01"})
        is_named = faults_in(faulty) == [(culprit,)]
        all_hold &= is_named and healthy.verdict != "inconclusive" and not faults_in(healthy) and builds <= MOST_BUILDS
        print(
            f"{name:9}{release:8}{'profile' * with_profile:9}{builds:3} builds. {healthy.summary} "
            f"A planted fault: {more} builds, {'named' if is_named else 'NOT NAMED'}.",
            flush=True,
        )
    return int(not all_hold)


if __name__ == "__main__":
    sys.exit(main())
