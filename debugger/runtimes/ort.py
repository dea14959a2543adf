"""ONNX Runtime, with any provider."""

import difflib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from ..errors import DebuggerError
from .installable import InstallableSpec
from .ort_probe import write_probe
from .ort_releases import PYTHONS, release_for
from .outcome import Traits
from .releases import Release
from .spec import NO_TF32, Menu, Setting, Spec
from .worker import ort_settings, tensorrt
from .worker.ort import CPU, CUDA, LEVELS, TENSORRT, WEBGPU, provider_list
from .worker.ort_build import gpu_requirements

PROVIDERS = {"ort-cpu": CPU, "ort-cuda": CUDA, "ort-tensorrt": TENSORRT, "ort-webgpu": WEBGPU}
DIRECTML, COREML = "DmlExecutionProvider", "CoreMLExecutionProvider"
_MOST_THREADS = 1024
_WITH_RELEASES = ("ort-cpu", "ort-cuda", "ort-tensorrt")
_LOW_PRECISION_SWITCHES = (
    "trt_fp16_enable",
    "trt_bf16_enable",
    "trt_int8_enable",
    "AllowLowPrecisionAccumulationOnGPU",
    "config.mlas.use_lut_gemm",  # It looks its activations up in a table of int8.
    "config.mlas.enable_gemm_fastmath_arm64_bfloat16",
)
_LOOKALIKES = ("num_of_threads", "num_threads", "intra_op_num_threads")  # Of OpenVINO, oneDNN and XNNPACK.
_MENUS = {CUDA: {"use_tf32": Menu("TF32", ("0", "1"))}, TENSORRT: {"trt_fp16_enable": Menu("FP16", ("0", "1"))}}
_SCRIPT = """\
    import onnxruntime as ort
{% if checks_release|default(false) %}
    _refuse_faulty(ort.__version__)
{% endif %}
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.{{ spec.level }}
{% if takes_turns|default(false) %}
    if hasattr(options, "add_session_config_entry"):  # Its idle threads must leave the CPU to the next part.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
{% endif %}
{% for name, value in spec.attributes.items() %}
    options.{{ name }} = {{ value|py }}
{% endfor %}
{% for key, value in spec.configuration.items() %}
    options.add_session_config_entry({{ key|py }}, {{ value|py }})
{% endfor %}
    provider = {{ spec.provider|py }}
{% set disabling = ", disabled_optimizers=" ~ spec.disabled|py if spec.disabled else "" %}
{% if spec.provider == "CPUExecutionProvider" %}
{% if reports %}
    yield "ONNX Runtime %s on the CPU" % ort.__version__
{% endif %}
    session = ort.InferenceSession({{ names.model }}, options, providers=[provider]{{ disabling }})
{% else %}
{% if spec.needs_cuda %}
    getattr(ort, "preload_dlls", lambda: None)()
{% endif %}
{% if spec.provider == "TensorrtExecutionProvider" %}
    try:
        import tensorrt_libs  # Loads libnvinfer, if it came from a wheel.
    except ImportError:
        pass
{% endif %}
{% if must_run == "every node" %}
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
{% endif %}
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    providers = {{ spec.providers|py }}
{% if spec.provider == "CUDAExecutionProvider" and spec.environment.get("NVIDIA_TF32_OVERRIDE") == "0" %}
    if [int(part) for part in ort.__version__.split(".")[:2]] >= [1, 18]:
        providers[0][1]["use_tf32"] = "0"  # The variable comes too late if CUDA has started already.
{% endif %}
{% if spec.provider == "WebGpuExecutionProvider" %}
    device = None
    if provider not in ort.get_available_providers() or "onnxruntime_ep_webgpu" in sys.modules:
        import onnxruntime_ep_webgpu as plugin
        if all(each.ep_name != provider for each in ort.get_ep_devices()):
            ort.register_execution_provider_library("webgpu", plugin.get_library_path())
        devices = [each for each in ort.get_ep_devices() if each.ep_name == provider]
        if not devices:
            raise RuntimeError("WebGPU finds no GPU")
        device = max(devices, key=lambda each: each.device.type == ort.OrtHardwareDeviceType.GPU)
        options.add_provider_for_devices([device], providers.pop()[1])
{% endif %}
{% if reports and spec.provider == "WebGpuExecutionProvider" %}
    kind = " (device type %s)" % device.device.type.name if device else ""
    yield "ONNX Runtime %s, asked for %s%s" % (ort.__version__, provider, kind)
{% elif reports and spec.needs_cuda %}
    yield "ONNX Runtime %s (CUDA %s), asked for %s" % (ort.__version__, getattr(ort, "cuda_version", "?"), provider)
{% elif reports %}
    yield "ONNX Runtime %s, asked for %s" % (ort.__version__, provider)
{% endif %}
{% set keywords = "providers=providers or None, enable_fallback=False" ~ disabling %}
    session = ort.InferenceSession({{ names.model }}, options, {{ keywords }})
    session.disable_fallback()
    used = session.get_providers()
{% if must_run %}
    if provider in used and [int(part) for part in ort.__version__.split(".")[:2]] >= [1, 31]:
        used = [part.ep_name for part in session.get_provider_graph_assignment_info()]
{% endif %}
    if provider not in used:
        raise NotImplementedError("%s runs no node: ONNX Runtime fell back to the CPU" % provider)
{% endif %}
{% if reports %}
    yield None
{% endif %}
    {{ gives }} session.run({{ names.outputs }}, feeds)
"""


class OrtSpec(InstallableSpec):
    adapter = "ort"
    script = _SCRIPT
    pythons = PYTHONS
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "opt": tuple(LEVELS),
        "mem_reuse": ("0", "1"),
        "mem_pattern": ("0", "1"),
    }
    # NumPy starts a pool of spinning threads on import, which only a backend that computes with NumPy needs.
    default_environment: ClassVar[Mapping[str, str]] = {"OPENBLAS_NUM_THREADS": "1"}
    logs_why_unavailable = True

    @property
    def keys(self) -> tuple[str, ...]:
        optional = (*["version"] * (self.name in _WITH_RELEASES), *["provider"] * (self.name == "ort"))
        return ("opt", "python", *optional, "disable", *ort_settings.ATTRIBUTES)

    @property
    def menus(self) -> Mapping[str, Menu]:
        if self.name not in PROVIDERS:
            return {}
        return {"opt": Menu("Optimization", tuple(LEVELS), self._default_opt), **_MENUS.get(self.provider, {})}

    @property
    def provider(self) -> str:
        """ONNX Runtime's name for the provider."""
        name = PROVIDERS.get(self.name) or self.options["provider"]
        name = name.removesuffix("ExecutionProvider") + "ExecutionProvider"
        return {known.lower(): known for known in (*PROVIDERS.values(), DIRECTML, COREML)}.get(name.lower(), name)

    @property
    def provider_options(self) -> dict[str, str]:
        return {key: value for key, value in self.options.items() if not self._is_ours(key)}

    @property
    def configuration(self) -> dict[str, str]:
        """The session's configuration entries."""
        return ort_settings.configuration_of(self.options)

    @property
    def attributes(self) -> dict[str, int]:
        """What is assigned to the session's options."""
        return ort_settings.attributes_of(self.options)

    @property
    def disabled(self) -> list[str]:
        """The optimizer passes that are turned off."""
        return [name.strip() for name in self.options["disable"].split("+")] if "disable" in self.options else []

    @property
    def providers(self) -> list[tuple[str, dict[str, str]]]:
        return provider_list(self.provider, self.provider_options)

    @property
    def needs_cuda(self) -> bool:
        return self.provider in (CUDA, TENSORRT)

    @property
    def opt(self) -> str:
        return self.options.get("opt", self._default_opt)

    @property
    def level(self) -> str:
        return LEVELS[self.opt]

    @property
    def _default_opt(self) -> str:
        return "none" if self.name == "ort-cpu" else "all"

    def _is_ours(self, key: str) -> bool:
        return key in self.keys or key.startswith(ort_settings.CONFIG)

    def takes(self, key: str) -> bool:
        """Any other key is an option of the provider, unless it looks like one of ours, misspelt."""
        misspelt = difflib.get_close_matches(key, self.keys, cutoff=0.65) and key not in _LOOKALIKES
        return self._is_ours(key) or (self.name != "ort-cpu" and not misspelt)

    def check(self) -> None:
        if "version" in self.provider_options:
            raise DebuggerError(
                f"Only {', '.join(_WITH_RELEASES)} and openvino take `version`. "
                f"Install that release in an environment of its own, and write {self.name}:python=PATH."
            )
        super().check()
        if self.name == "ort":
            self.require("provider")
        threads = self.options.get("threads", "1")
        if not (re.fullmatch("[0-9]{1,4}", threads) and 1 <= int(threads) <= _MOST_THREADS):
            raise DebuggerError(f"`threads` cannot be '{threads}'. Give a whole number from 1 to {_MOST_THREADS}.")
        if not all(re.fullmatch(r"\w+", name) for name in self.disabled):
            raise DebuggerError(f"Cannot read the passes '{self.options['disable']}'. Write disable=PassA+PassB.")
        if self.disabled and self.opt == "none":
            raise DebuggerError(f"'{self}' has opt=none, which runs no pass for `disable` to turn off. Write opt=all.")

    def release(self, version: str) -> Release:
        return release_for(self.provider, version)

    def arguments(self, new_path: Callable[[str], Path]) -> dict[str, Any]:
        probe = new_path(".onnx")
        if self.provider != CPU or self.disabled or self.configuration:
            write_probe(probe)
        return {
            "provider": self.provider,
            "opt": self.opt,
            "options": self.provider_options,
            "settings": {key: value for key, value in self.options.items() if ort_settings.is_a_setting(key)},
            "disabled": self.disabled,
            "probe": str(probe),
        }

    def for_a_cut(self, feeds: Mapping[str, Any]) -> Self:
        return replace(self, options=tensorrt.for_a_cut(self.options, feeds))

    def anonymous(self, names: Mapping[str, str]) -> Self:
        return replace(self, options=tensorrt.renamed(super().anonymous(names).options, names))

    def precision_settings(self) -> list[Setting]:
        switches = [key for key in _LOW_PRECISION_SWITCHES if self.options.get(key, "0").lower() not in ("0", "false")]
        has_tf32 = self.needs_cuda or self.provider.startswith("NvTensorRT")
        uses_tf32 = has_tf32 and self.options.get("use_tf32") != "0" and not self.has_variable(NO_TF32)
        typed = _coreml_float32(self.options) if self.provider == COREML else []
        return typed + [Setting(key, "0") for key in switches] + [NO_TF32] * uses_tf32

    @property
    def narrow_type(self) -> str:
        switches = [setting.name for setting in self.precision_settings()]
        if "trt_int8_enable" in switches:
            return "float8_e4m3fn"  # The nearest that a float comes to it.
        is_bfloat16 = any(name == "trt_bf16_enable" or name.startswith("config.mlas.") for name in switches)
        return "bfloat16" if is_bfloat16 else "float16"

    def workaround(self, disabled_optimizers: Sequence[str]) -> str:
        lines = [
            "options = onnxruntime.SessionOptions()",
            f"options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{self.level}",
            *(f"options.{name} = {value}" for name, value in self.attributes.items()),
            *(f"options.add_session_config_entry({json.dumps(each)[1:-1]})" for each in self.configuration.items()),
        ]
        arguments = ['"model.onnx", options']
        if self.provider == WEBGPU:
            lines += [
                "import onnxruntime_ep_webgpu as plugin",
                'onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())',
                f'devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == "{WEBGPU}"]',
                f"options.add_provider_for_devices(devices[:1], {json.dumps(self.provider_options)})",
            ]
        else:
            pairs = (f"({json.dumps(name)}, {json.dumps(options)})" for name, options in self.providers)
            arguments.append(f"providers=[{', '.join(pairs)}]")
        if disabled := [*self.disabled, *disabled_optimizers]:
            arguments.append(f"disabled_optimizers={json.dumps(disabled)}")
        return "\n".join([*lines, "session = onnxruntime.InferenceSession(", *(f"    {a}," for a in arguments), ")"])

    def note_beside(self, baseline: Spec) -> str:
        if not isinstance(baseline, OrtSpec) or {baseline.opt, self.opt} != {"none"}:
            return ""
        if "opt" in baseline.options and "opt" in self.options:
            return ""
        first, second = (each.with_settings([Setting("opt", "all")]) for each in (baseline, self))
        return (
            "Both releases ran at opt=none, the default of ort-cpu. That is not how they are deployed: no optimizer "
            f"ran. To compare that, give both opt=all: {first} as the baseline (--baseline), and {second} as the "
            "candidate (--candidate)."
        )

    def requirements(self, traits: Traits) -> list[str]:
        if self.needs_cuda:
            return gpu_requirements(traits.release, traits.cuda_major, tensorrt=self.provider == TENSORRT)
        package = traits.package or ("onnxruntime-directml" if self.provider == DIRECTML else "onnxruntime")
        if package == "onnxruntime-gpu":  # With no use of CUDA, the plain build does the same, and installs anywhere.
            package = "onnxruntime"
        plugin = self.provider == WEBGPU and package != "onnxruntime-webgpu"
        return [f"{package}=={traits.release}", *["onnxruntime-ep-webgpu"] * plugin]


def spec_for(provider: str, **options: str) -> OrtSpec:
    """Return the shortest spec of a provider, given ONNX Runtime's name for it."""
    if name := {known: name for name, known in PROVIDERS.items()}.get(provider):
        return OrtSpec(name, options)
    return OrtSpec("ort", {"provider": provider.removesuffix("ExecutionProvider"), **options})


def _coreml_float32(options: Mapping[str, str]) -> list[Setting]:
    """CoreML's default format is untyped, and so float16 off the CPU. An ML Program keeps float32, on the GPU too."""
    flags = options.get("flags", "")  # The older way to write the options. With it, ONNX Runtime reads no other.
    chosen = flags or f"{options.get('ModelFormat')} {options.get('MLComputeUnits')}"
    # The Neural Engine has no float32, so an ML Program that may not use the GPU would run on the CPU unseen.
    if re.search("MLProgram|CPU_?Only|NeuralEngine|WITH_ANE", chosen, re.IGNORECASE):
        return []
    return [Setting("flags", f"{flags}|COREML_FLAG_CREATE_MLPROGRAM") if flags else Setting("ModelFormat", "MLProgram")]
