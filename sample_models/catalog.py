"""The list of samples. Most retell a public bug thread."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from . import models

_SIMULATED = "python:module=onnx_debugger.sample_models.simulated."


@dataclass(frozen=True)
class SampleModel:
    name: str
    headline: str
    description: str
    build: Callable[[], models.Built]
    candidate: str | None
    """None where the defect is the model's own, which `inspect` shows."""
    baseline: str = "ort-cpu"
    build_other: Callable[[], onnx.ModelProto] | None = None
    """Builds the converted copy that the candidate runs, if the sample compares two models."""

    @property
    def simulated(self) -> bool:
        return self.candidate is not None and self.candidate.startswith(_SIMULATED)

    @property
    def title(self) -> str:
        return self.headline + " (simulated)" * self.simulated

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Write the model and its inputs, and return their paths."""
        model, inputs = self.build()
        folder.mkdir(parents=True, exist_ok=True)
        paths = folder / f"{self.name}.onnx", folder / f"{self.name}.inputs.npz"
        onnx.save(model, paths[0])
        np.savez(paths[1], allow_pickle=False, **inputs)
        return paths

    def write_other(self, folder: Path) -> Path | None:
        """Write the converted copy and return its path, or None if the sample has only one model."""
        if self.build_other is None:
            return None
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.build_other(), path := folder / f"{self.name}.converted.onnx")
        return path


_SAMPLES = (
    SampleModel(
        "nearest-resize",
        "Nearest Resize reads the wrong pixel",
        "A real bug in ONNX Runtime's CPU provider: from 26 to 64 pixels, one row and one column come from next door.",
        models.nearest_resize,
        candidate="ort-cpu",
        baseline="reference",
    ),
    SampleModel(
        "constant-resize",
        "Resize gives 0.5 everywhere",
        "As in ONNX Runtime 1.11 on CUDA: the output is constant, but only while another node feeds the Resize.",
        models.constant_resize,
        candidate=_SIMULATED + "constant_resize",
    ),
    SampleModel(
        "align-corners",
        "Resize ignores align_corners",
        "As in onnx-tensorrt: a bilinear Resize from 224 to 448 runs with another coordinate mode.",
        models.aligned_resize,
        candidate=_SIMULATED + "ignored_align_corners",
    ),
    SampleModel(
        "frozen-batch",
        "Resize freezes the batch at 1",
        "As in onnx-tensorrt: the dynamic batch stops following the input.",
        models.aligned_resize,
        candidate=_SIMULATED + "frozen_batch",
    ),
    SampleModel(
        "trilinear",
        "Trilinear Resize is refused",
        "A real bug in ONNX Runtime 1.2.0, which this installs and which needs Python 3.7. The run takes 700 MB.",
        models.trilinear_resize,
        candidate="ort-cpu:version=1.2.0",
    ),
    SampleModel(
        "frozen-scales",
        "An exporter froze a Resize's scales",
        "A real defect of the model, as PyTorch once exported it: every backend fails at any other input size.",
        models.frozen_scales,
        candidate=None,
    ),
    SampleModel(
        "transpose-launch",
        "A 5-D Transpose fails to launch",
        "As in ONNX Runtime 1.7 on CUDA, with EfficientDet: cudaErrorInvalidConfiguration.",
        models.detector_head,
        candidate=_SIMULATED + "transpose_launch",
    ),
    SampleModel(
        "transpose-race",
        "The same Transpose varies from run to run",
        "As after that bug's first fix. NonMaxSuppression looks guilty, but only inherits the error.",
        models.detector_head,
        candidate=_SIMULATED + "transpose_race",
    ),
    SampleModel(
        "float16-overflow",
        "A float16 copy overflows, and the CPU hides it",
        "A real copy, as ONNX Runtime's converter writes it: the squares in a T5-style norm pass 65504.",
        models.rms_norm,
        candidate="ort-cpu",
        build_other=models.rms_norm_halved,
    ),
    SampleModel(
        "folded-pad",
        "An optimiser turns a mirrored border into zeros",
        "A real bug in onnxslim 0.1.34: it folds a Pad into the next Conv, whatever its mode.",
        models.padded_conv,
        candidate="ort-cpu",
        build_other=models.padded_conv_slimmed,
    ),
)
SAMPLES = {sample.name: sample for sample in _SAMPLES}
