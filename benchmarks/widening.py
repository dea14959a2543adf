"""Measures the `precision` remedy on real copies, and what the converter makes of its list.

Run `python benchmarks/widening.py MODELS [COPY ...]`, on the folder that get_more_models.py wrote.
Each error is measured here, with nothing of the debugger: float16 in onnx.reference, and the rest in ONNX Runtime.
"""

import argparse
import contextlib
import json
import os
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from measuring import DEBUGGER, measure
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import CalibrationDataReader

COPIES = {
    "t5_encoder_fp16": ("t5_encoder", 0.01),
    "dinov2_qdq": ("dinov2_op18", 0.1),
    "minilm_int8": ("minilm", 0.1),
    "t5_encoder_q4": ("t5_encoder", 0.1),
}
"""Each with its original, and a tolerance."""
Arrays = dict[str, np.ndarray]


class Calibration(CalibrationDataReader):
    def __init__(self, inputs: Arrays) -> None:
        self._rest = iter([inputs])

    def get_next(self) -> Arrays | None:
        return next(self._rest, None)


def outputs_of(model: onnx.ModelProto, inputs: Arrays) -> list[np.ndarray]:
    if any(each.data_type == onnx.TensorProto.FLOAT16 for each in model.graph.initializer):
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(model).run(None, inputs)
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, inputs)


def described(model: onnx.ModelProto, inputs: Arrays, right: list[np.ndarray]) -> str:
    pairs = zip(right, outputs_of(model, inputs), strict=True)
    error = max(np.linalg.norm(given - each) / np.linalg.norm(each) for each, given in pairs)
    dequantised = sum(node.op_type == "DequantizeLinear" for node in model.graph.node)
    return f"error {error:.4f}, {model.ByteSize() / 1e6:.0f} MB" + f", {dequantised} dequantised" * bool(dequantised)


def show(models: Path, name: str) -> None:
    original, tolerance = COPIES[name]
    paths, sample = [models / f"{each}.onnx" for each in (original, name)], models / f"{original}.inputs.npz"
    inputs, run, fixed = dict(np.load(sample)), Path("run").resolve(), Path("fixed").resolve()
    measure(*DEBUGGER, "compare", *paths, "--inputs", sample, "--out", run, expect=1)
    before = os.times()
    cost = measure(*DEBUGGER, "fix", run, "--output", fixed, "--tolerance", tolerance, "--json")
    busy, widening = sum(os.times()[2:4]) - sum(before[2:4]), json.loads(cost.output)["widening"]
    print(f"{name}, tolerance {tolerance}: {len(widening['names'])} of {widening['total']} {widening['unit']}s widened")
    print(
        f"  {cost.seconds:.0f} s, {busy:.0f} s of CPU;",
        {each["widened"]: round(each["error"], 4) for each in widening["trade_offs"]},
    )
    names = {"model": onnx.load(paths[0]), "calibration": Calibration(inputs)}
    right = outputs_of(names["model"], inputs)
    exec(widening["converter_lines"], names)
    for label, model in (
        ("copy", onnx.load(paths[1])),
        ("fix", onnx.load(fixed / "model.onnx")),
        ("converter", names["model"]),
    ):
        print(f"  {label}: {described(model, inputs, right)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    parser.add_argument("copies", nargs="*", default=list(COPIES))
    arguments = parser.parse_args()
    for name in arguments.copies:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            show(arguments.models, name)


if __name__ == "__main__":
    main()
