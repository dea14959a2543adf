"""Writes optimised copies of ResNet-50 and MiniLM beside the models, for `conversions.py`.

Run `python benchmarks/get_copies.py MODELS` in the environment of get_more_models.py, after `pip install onnxslim`.
"""

import argparse
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
import onnxslim
from onnxruntime.transformers import optimizer

LEVELS = {"basic": "ORT_ENABLE_BASIC", "extended": "ORT_ENABLE_EXTENDED", "all": "ORT_ENABLE_ALL"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    models = parser.parse_args().models
    for name in ("resnet50", "minilm"):
        original = models / f"{name}.onnx"
        for level, constant in LEVELS.items():
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, constant)
            options.optimized_model_filepath, options.log_severity_level = str(models / f"{name}_{level}.onnx"), 3
            onnxruntime.InferenceSession(original, options, ["CPUExecutionProvider"])
        onnx.save(onnxslim.slim(onnx.load(original)), models / f"{name}_slim.onnx")
    fused = optimizer.optimize_model(str(models / "minilm.onnx"), "bert", num_heads=12, hidden_size=384)
    fused.save_model_to_file(str(models / "minilm_fused.onnx"))


if __name__ == "__main__":
    main()
