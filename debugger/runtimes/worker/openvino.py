"""OpenVINO."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ...tensors import packs
from .adapter import Adapter, MissingOperatorError, Session, UnavailableError, exchanging
from .advice import install_command

_MISSING = re.compile(r"No conversion rule found for operations?: [^\n]*|Unsupported operation of type: [^\n]*")
_WRAPPER = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:?$|While validating |FrontEnd API failed with ")
_EXTRA_DTYPES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}


class OpenVinoSession(Session):
    def __init__(self, openvino: Any, compiled: Any) -> None:
        self._openvino, self._compiled = openvino, compiled
        self._request = compiled.create_infer_request()

    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
        if any(not isinstance(value, np.ndarray) for value in feeds.values()):
            raise NotImplementedError("OpenVINO takes no sequences or optionals as inputs")
        for position, port in enumerate(self._compiled.inputs):
            names = [name for name in (*port.get_names(), port.get_node().get_friendly_name()) if name in feeds]
            value = feeds[names[0]] if names else list(feeds.values())[position]
            with exchanging():
                tensor = self._tensor(value, port.get_element_type())
            self._request.set_tensor(port, tensor)
        self._request.infer()
        ports = {name: port for port in self._compiled.outputs for name in port.get_names()}
        # Where OpenVINO removes a node that changes nothing, its output may lose its name, but not its place.
        in_place = len(self._compiled.outputs) == len(outputs)
        with exchanging():
            chosen = self._compiled.outputs if in_place else [ports[name] for name in outputs]
            return [_array(self._request.get_tensor(port)) for port in chosen]

    def _tensor(self, value: np.ndarray, element_type: Any) -> Any:
        if value.dtype == object:
            return self._openvino.Tensor(value.astype(str))
        _check_whole_bytes(element_type)
        tensor = self._openvino.Tensor(element_type, list(value.shape))
        if value.size:
            tensor.data.reshape(-1).view(np.uint8)[:] = packs.raw_bytes(value)
        return tensor


def _check_whole_bytes(element_type: Any) -> None:
    if element_type.bitwidth < 8:
        raise NotImplementedError(f"tensors of {element_type.get_type_name()} are not exchanged with OpenVINO")


def _array(tensor: Any) -> np.ndarray:
    name = tensor.element_type.get_type_name()
    if name == "string":
        return np.asarray(tensor.str_data)
    _check_whole_bytes(tensor.element_type)
    array = np.array(tensor.data)
    return array.view(packs.dtype_named(_EXTRA_DTYPES[name])) if name in _EXTRA_DTYPES else array


class OpenVinoAdapter(Adapter):
    def __init__(self, openvino: Any, device: str, precision: str) -> None:
        self._openvino, self._core, self._device = openvino, openvino.Core(), device
        # Without the hint, OpenVINO computes in bfloat16 on some CPUs.
        self._config = {"INFERENCE_PRECISION_HINT": precision}
        devices = self._core.available_devices
        if not any(device in (known, known.split(".")[0]) for known in devices):
            raise UnavailableError(f"OpenVINO finds no device '{device}'. Choose from: {', '.join(devices)}.")
        capabilities = self._core.get_property(device, "OPTIMIZATION_CAPABILITIES")
        if {"f16": "FP16", "bf16": "BF16"}.get(precision, "FP32") not in capabilities:
            raise UnavailableError(
                f"This {device} has no {precision}, and would use another silently. Use precision=f32."
            )
        hardware = self._core.get_property(device, "FULL_DEVICE_NAME").strip()
        self.release = openvino.__version__.split("-")[0]
        self.description = f"OpenVINO {self.release} on {device} ({hardware}), in {precision}"
        self.uses_gpu = device.startswith("GPU")

    def reason_in(self, message: str) -> str:
        return " ".join(line for line in message.splitlines() if line.strip() and not _WRAPPER.match(line))

    def load(self, path: Path, disabled_optimizers: list[str]) -> Session:
        try:
            compiled = self._core.compile_model(self._core.read_model(path), self._device, self._config)
        except RuntimeError as error:
            missing = _MISSING.search(str(error))
            if missing:
                raise MissingOperatorError(missing.group()) from error
            raise
        return OpenVinoSession(self._openvino, compiled)


def start(device: str, precision: str) -> Adapter:
    # Importing OpenVINO's converter sends a telemetry event, and nothing here needs either.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    except ImportError as error:
        raise UnavailableError(f"OpenVINO is not installed. Run `{install_command('openvino')}`.") from error
    return OpenVinoAdapter(openvino, device, precision)
