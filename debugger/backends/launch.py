"""How a spec's worker is started, and which of its settings trade precision for speed."""

import os
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import BackendUnavailableError
from .releases import interpreter_for
from .spec import Spec

_NO_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}
_LOW_PRECISION_SWITCHES = ("trt_fp16_enable", "trt_bf16_enable", "trt_int8_enable")
_PROBE = """
    <ir_version: 6, opset_import: ["" : 11]>
    probe (float[1,1,4,4] x) => (float[1,1,3,3] y) <float[1,1,2,2] w = {1, 2, 3, 4}> { y = Conv(x, w) }
"""


@dataclass(frozen=True)
class Launch:
    spec: Spec
    environment: dict[str, str] = field(default_factory=dict)

    def interpreter(self) -> list[str]:
        if version := self.spec.options.get("version"):
            return interpreter_for(version)
        if given := self.spec.options.get("python"):
            if found := shutil.which(Path(given).expanduser()):
                return [found]
            raise BackendUnavailableError(f"'{given}' is no Python interpreter. Name one that has onnxruntime.")
        return [sys.executable]

    def setup(self, probe: Path) -> dict[str, Any]:
        """Return the first message to the worker. `probe` is a free path, for a model that proves a provider."""
        spec, options = self.spec, self.spec.options
        adapter = spec.name
        arguments: dict[str, Any] = {}
        if spec.is_ort:
            if spec.provider != "CPUExecutionProvider":
                from onnx.parser import parse_model

                probe.write_bytes(parse_model(_PROBE).SerializeToString())
            adapter = "ort"
            arguments = {"provider": spec.provider, "opt": spec.opt, "options": spec.provider_options}
            arguments["probe"] = str(probe)
        elif spec.name == "openvino":
            arguments = {"device": options.get("device", "CPU").upper(), "precision": options.get("precision", "f32")}
        elif spec.name == "python":
            adapter, arguments = "module", {"name": options["module"], "options": {}}
        elif spec.name == "cupy":
            adapter, arguments = "module", {"name": "onnx_debugger.kernels", "options": {"device": "0"} | options}
        return {"adapter": adapter, "arguments": arguments}

    def precision_cures(self) -> list[tuple[str, "Launch"]]:
        """Return ever more precise launches, each with the setting that it adds. The last is full precision."""
        cures: list[tuple[str, Launch]] = []
        launch, spec = self, self.spec
        if spec.name == "openvino" and spec.options.get("precision", "f32") != "f32":
            cures.append(("precision=f32", replace(launch, spec=spec.replacing(precision="f32"))))
        for key in _LOW_PRECISION_SWITCHES:
            if spec.options.get(key, "0").lower() not in ("0", "false"):
                launch = replace(launch, spec=launch.spec.replacing(**{key: "0"}))
                cures.append((f"{key}=0", launch))
        on_nvidia = spec.is_ort and spec.provider.startswith(("CUDA", "Tensorrt", "NvTensorRT"))
        switched_off = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0" or spec.options.get("use_tf32") == "0"
        if (on_nvidia or spec.name == "python") and not switched_off:
            cures.append(("NVIDIA_TF32_OVERRIDE=0 (no TF32)", replace(launch, environment=_NO_TF32)))
        return cures


ARBITER = Launch(Spec("arbiter"))
"""The float64 arbiter. It is no backend that a user can name."""


def optimizer_workaround(spec: Spec, optimizers: tuple[str, ...]) -> str:
    """Return the lines of Python that run a model without these passes."""
    return (
        "session = onnxruntime.InferenceSession(\n"
        f'    "model.onnx", providers=["{spec.provider}"],\n'
        f"    disabled_optimizers={list(optimizers)!r},\n"
        ")"
    ).replace("'", '"')
