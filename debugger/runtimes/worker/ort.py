"""ONNX Runtime, from 1.2.0 on, with any provider. A session or a node that falls back never passes unseen."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from . import nvidia, ort_build, ort_settings, ort_values, tensorrt
from .adapter import Adapter, Load, MissingOperatorError, Session, UnavailableError
from .advice import install_command
from .ort_optimizers import OPTIMIZERS, check_names
from .versions import series_of

CPU, CUDA, TENSORRT, WEBGPU = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt", "WebGpu"))
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
TOO_NEW = "the model is too new for this release"
_MISSING = re.compile(
    r"Could not find an implementation for.*|\S+ is not a registered function/op|No Op registered for.*"
    r"|Failed to find kernel for.*|Kernel not found"
)
_TOO_NEW = re.compile(r"(Unsupported|Unknown) model (file format|IR) version.*|Opset \d+ is under development")
_WRAPPER = re.compile(
    r"(?s)^.*(Status Message: |Exception during initialization: |\[ONNXRuntimeError\] : \d+ : \w+ : )"
)
# As in `resize.h:91 void onnxruntime::Check(int) const [with T = float] rank == 2 was false. `
_SOURCE_LINE = re.compile(
    r"\S+\.(cc|h|cu|cpp):\d+ (.*? was false\. (?=\S)|.*?::\S*\(.*?\)( const)?( \[with .*?\])? |\w+ )"
)
# These have a kernel for each node. Other providers compile a part of the graph into an engine.
_WITH_KERNELS = (CPU, CUDA, WEBGPU, *(f"{name}ExecutionProvider" for name in ("ROCM", "Xnnpack", "ACL", "Azure")))
_SPINNING = "config.session.intra_op.allow_spinning"  # Both sides run at once, so neither may spin.
_WEBGPU_FIX = "Install the GPU's Vulkan, Metal or Direct3D 12 driver."


class _ProfileError(NotImplementedError):
    """TensorRT's profile does not name each input of an engine."""


# What a runtime says when it will not load a model, though it has done nothing wrong.
_REFUSALS = (
    (_TOO_NEW, NotImplementedError, TOO_NEW + ": {}"),
    (_MISSING, MissingOperatorError, "{}"),
    (tensorrt.LACKS_PROFILE, _ProfileError, "{}. Add them to each of the trt_profile options"),
    (tensorrt.LACKS_SHAPE, NotImplementedError, "{} first"),
)


class OrtSession(Session):
    def __init__(self, ort: Any, session: Any, provider: str) -> None:
        self._ort, self._session, self._provider = ort, session, provider
        self._placed: list[tuple[str, str]] | None = None

    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
        if ort_values.are_needed(self._session):
            return ort_values.run(self._ort, self._session, feeds, outputs)
        try:
            return list(self._session.run(outputs, feeds))
        except RuntimeError as error:
            if re.search("No corresponding Numpy type|can't be converted to MLDataType", str(error)):
                raise NotImplementedError("Python cannot exchange this dtype with ONNX Runtime") from error
            raise

    def placement(self) -> list[tuple[str, str]] | None:
        if self._provider == CPU:
            return None
        if self._placed is None:
            # Layout changes rename a node by adding `_token_N`.
            self._placed = [
                (re.sub(r"(_token_\d+)+$", "", name), "" if provider == self._provider else provider)
                for name, op_type, provider in self._executed_nodes()
                if not op_type.startswith("Memcpy")
            ]
        return self._placed

    def _executed_nodes(self) -> list[tuple[str, str, str]]:
        if _records_placement(self._ort, self._provider):
            groups = self._session.get_provider_graph_assignment_info()
            return [(node.name, node.op_type, group.ep_name) for group in groups for node in group.get_nodes()]
        events = json.loads(Path(self._session.end_profiling()).read_text(encoding="utf-8"))
        return [
            (event["name"][: -len("_kernel_time")], event["args"]["op_name"], event["args"]["provider"])
            for event in events
            if event.get("cat") == "Node" and event["name"].endswith("_kernel_time")
        ]


class OrtAdapter(Adapter):
    def __init__(
        self, ort: Any, provider: str, opt: str, options: dict[str, str], settings: dict[str, str], folder: Path
    ) -> None:
        self._ort, self._provider, self._opt, self._options, self._folder = ort, provider, opt, options, folder
        self._version = series_of(ort.__version__)
        for key in settings:
            if not ort_settings.is_taken(ort, key):
                keys = f"`{key}`" if key in ort_settings.ATTRIBUTES else "`config.` keys"
                raise UnavailableError(f"ONNX Runtime {ort.__version__} takes no {keys}. Use a later release.")
        self._settings = {_SPINNING: "0", **settings} if ort_settings.is_taken(ort, _SPINNING) else settings
        self._disabled: list[str] = []
        cures = ort_settings.CURES.items()
        self.cures = tuple(
            (key, to) for key, to in cures if ort_settings.is_taken(ort, key) and settings.get(key) != to
        )
        self._plugin_device = None
        self._probe: Session | None = None
        self.release, self.package = ort.__version__, ort_build.package_of(ort)
        self.cuda_major = ort_build.cuda_major_of(ort) if provider in (CUDA, TENSORRT) else 0
        self.uses_gpu = provider != CPU  # Providers do not say, and most of them run on one.
        self.needs_shapes = self.builds_at_first_run = provider == TENSORRT
        self.builds_engines = provider not in _WITH_KERNELS
        self.takes_any_shape = self.survives_errors = provider == CPU
        self.optimizers = OPTIMIZERS if opt != "none" and self._version >= (1, 8) else ()
        self.description = f"ONNX Runtime {ort.__version__} on {self._find_device()}, opt={opt}"
        if tensorrt.has_profile(options):
            self.description += ", with the profile wherever it names the inputs"

    def _find_device(self) -> str:
        if self._provider == WEBGPU and WEBGPU not in self._ort.get_available_providers():
            return self._find_webgpu_device()
        available = self._ort.get_available_providers()
        if self._provider not in available:
            fix = ort_build.how_to_get(self._provider)
            raise UnavailableError(f"This ONNX Runtime has no {self._provider}, only {', '.join(available)}. {fix}")
        if self._provider not in (CUDA, TENSORRT):
            return "the CPU" if self._provider == CPU else self._provider
        gpu = nvidia.find_gpu(int(self._options.get("device_id", 0)), self.cuda_major)
        nvidia.preload(self._ort, tensorrt=self._provider == TENSORRT)
        return f"{gpu} through {'CUDA' if self._provider == CUDA else 'TensorRT'}"

    def _find_webgpu_device(self) -> str:
        try:
            import onnxruntime_ep_webgpu as plugin
        except ImportError as error:
            command = install_command("onnxruntime-ep-webgpu")
            raise UnavailableError(f"The WebGPU plugin is missing. Run `{command}`.") from error
        if not hasattr(self._ort, "register_execution_provider_library"):
            raise UnavailableError(f"ONNX Runtime {self.release} takes no plugin. WebGPU needs 1.24.4 or later.")
        self._ort.register_execution_provider_library("webgpu", plugin.get_library_path())
        devices = [device for device in self._ort.get_ep_devices() if device.ep_name == WEBGPU]
        if not devices:
            raise UnavailableError(
                f"WebGPU finds no GPU. {_WEBGPU_FIX} To run on a software adapter, such as Mesa's lavapipe, "
                "set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1."
            )
        gpus = [device for device in devices if device.device.type == self._ort.OrtHardwareDeviceType.GPU]
        self._plugin_device, self.uses_gpu = (gpus or devices)[0], bool(gpus)
        return f"a {gpus[0].device.vendor} GPU through WebGPU" if gpus else "WebGPU's software adapter (no GPU)"

    def check_configuration(self, probe: Path) -> None:
        """An entry with which no session starts would otherwise be blamed on every node."""
        try:
            self._load(Load(probe, False, [], {}), self._options)
        except Exception as error:
            reason = self.reason_in(str(error)).strip().rstrip(".")
            raise UnavailableError(f"No session starts with these `config.` keys ({reason}). Correct them.") from error

    def disable(self, names: list[str], probe: Path) -> None:
        """Turn these passes off in every session."""
        if self._version < (1, 8):
            raise UnavailableError(
                f"ONNX Runtime {self.release} cannot disable a pass. Use 1.8 or later, or lower `opt`."
            )
        options = ort_settings.options_for(self._ort, LEVELS[self._opt], self._settings)
        self._disabled, self.notes = names, tuple(check_names(self._ort, options, probe, names))
        self.optimizers = tuple(name for name in self.optimizers if name not in names)

    def prove(self, model: Path) -> None:
        """Run the probe: a provider is listed even where its libraries, its kernels or its device are missing."""
        fed = np.array([[[[3, -2], [5, 7]]]], np.float32)
        # A calibration table has no ranges for the probe's tensors.
        options = {key: value for key, value in self._options.items() if not key.startswith("trt_int8")}
        try:
            # It stays loaded: TensorRT unloads its kernel library with its last builder, and takes seconds to load it.
            self._probe = self._load(Load(model, False, [], {}), tensorrt.without_profile(options))
            rectified, doubled, *_ = self._probe.run({"probe": fed}, ["rectified", "doubled", "conv", "product"])
        except Exception as error:
            fix = _WEBGPU_FIX if self._provider == WEBGPU else "Install the libraries that it needs."
            if self._provider in (CUDA, TENSORRT):
                fix = nvidia.libraries_fix(self.release, self.cuda_major, tensorrt=self._provider == TENSORRT)
            also = " Check the provider options too." if self._options else ""
            raise UnavailableError(f"{str(error).strip().rstrip('.')}. {fix}{also}") from error
        # One wrong operator is a fault for a comparison to name.
        if not (np.allclose(rectified, fed.clip(0), atol=1) or np.allclose(doubled, 2 * fed, atol=1)):
            raise UnavailableError(
                "Its kernels do not run: both Relu and Add give nonsense. Check that this build supports the GPU."
            )

    def reason_in(self, message: str) -> str:
        return _SOURCE_LINE.sub("", _WRAPPER.sub("", message))

    def load(self, path: Path, disabled_optimizers: list[str]) -> Session:
        return self._load(Load(path, True, disabled_optimizers, {}), self._options)

    def load_for(self, feeds: dict[str, Any], load: Load) -> Session:
        tensorrt.check_profile(self._options, feeds)
        if load.is_whole or not tensorrt.has_profile(self._options):
            return self._load(load, self._options)
        try:
            return self._load(load, tensorrt.for_a_cut(self._options, feeds))
        except _ProfileError:  # Its engines begin at other tensors than those of the whole model.
            return self._load(load, tensorrt.without_profile(self._options))

    def _load(self, load: Load, options: dict[str, str]) -> Session:
        try:
            session = self._create_session(load, options)
        except Exception as error:
            for pattern, kind, words in _REFUSALS:
                refusal = pattern.search(str(error))
                if refusal:
                    raise kind(words.format(refusal.group())) from error
            raise
        if self._provider not in session.get_providers():
            raise UnavailableError(f"{self._provider} did not start, and ONNX Runtime fell back to the CPU.")
        session.disable_fallback()  # Otherwise a failed run is tried again on the CPU.
        return OrtSession(self._ort, session, self._provider)

    def _create_session(self, load: Load, options: dict[str, str]) -> Any:
        path, disabled_optimizers = str(load.path), [*self._disabled, *load.disabled_optimizers]
        settings = ort_settings.options_for(self._ort, LEVELS[self._opt], {**self._settings, **load.settings})
        settings.log_severity_level = 3
        settings.enable_cpu_mem_arena = False  # An arena would keep each run's memory.
        if self._provider != CPU and _records_placement(self._ort, self._provider):
            settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        elif self._provider != CPU:
            settings.enable_profiling = True
            settings.profile_file_prefix = str(self._folder / "profile")
        if self._version < (1, 8):
            return self._ort.InferenceSession(path, settings, providers=[self._provider])
        keywords: dict[str, Any] = {"enable_fallback": False, "disabled_optimizers": disabled_optimizers}
        if self._plugin_device is None:
            keywords["providers"] = self._providers(options)
        else:
            settings.add_provider_for_devices([self._plugin_device], options)
        return self._ort.InferenceSession(path, settings, **keywords)

    def _providers(self, options: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
        if self._provider == CUDA and self._version >= (1, 18) and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
            options = {**options, "use_tf32": "0"}  # So that cuDNN is not even offered TF32 engines.
        if self._provider == TENSORRT:
            options = tensorrt.with_timing_cache(options, self._folder)
        return provider_list(self._provider, options)


def provider_list(provider: str, options: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    """Return a session's `providers`. TensorRT needs CUDA after it."""
    if provider != TENSORRT:
        return [(provider, options)]
    switches = {"0": "False", "1": "True"}  # Older releases take no digits for a switch.
    options = {key: switches.get(text, text) if key.endswith("_enable") else text for key, text in options.items()}
    return [(TENSORRT, options), (CUDA, {"device_id": options.get("device_id", "0")})]


def _records_placement(ort: Any, provider: str) -> bool:
    """Before 1.31 the record leaves out the nodes of a provider that prefers another layout, such as WebGPU."""
    is_whole = provider == TENSORRT or series_of(ort.__version__) >= (1, 31)
    return is_whole and hasattr(ort.InferenceSession, "get_provider_graph_assignment_info")


def start(
    provider: str, opt: str, options: dict[str, str], settings: dict[str, str], disabled: list[str], probe: str
) -> Adapter:
    try:
        import onnxruntime
    except ImportError as error:
        raise UnavailableError(f"This Python cannot import onnxruntime ({error}). Install it there.") from error
    if hasattr(onnxruntime, "disable_telemetry_events"):
        onnxruntime.disable_telemetry_events()
    known = {name.lower(): name for name in (*onnxruntime.get_all_providers(), WEBGPU)}
    provider = known.get(provider.lower()) or known.get(f"{provider.lower()}executionprovider", provider)
    adapter = OrtAdapter(onnxruntime, provider, opt, options, settings, Path(probe).parent)
    if provider == CPU and ort_settings.configuration_of(settings):  # Other providers are proved below.
        adapter.check_configuration(Path(probe))
    if disabled:
        adapter.disable(disabled, Path(probe))
    if provider != CPU:
        adapter.prove(Path(probe))
    return adapter
