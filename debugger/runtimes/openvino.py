"""OpenVINO."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from .installable import InstallableSpec
from .outcome import Traits
from .releases import Release, Version
from .spec import Menu, Setting
from .worker.versions import series_of

_PRECISIONS = ("f32", "f16", "bf16")
_PYTHONS = {
    (2023, 1): range(8, 12),
    (2024, 1): range(9, 13),
    (2025, 0): range(9, 14),
    (2025, 4): range(10, 15),
    (2026, 5): range(11, 16),
}
_FIRST_WITH_NUMPY_2 = (2024, 4)
_SCRIPT = """\
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # No telemetry.
    import openvino as ov
{% if checks_release|default(false) %}
    _refuse_faulty(ov.__version__)
{% endif %}
    core, device = ov.Core(), {{ spec.device|py }}
{% if reports %}
    yield "OpenVINO %s on %s" % (ov.__version__, core.get_property(device, "FULL_DEVICE_NAME").strip())
{% endif %}
    model = core.compile_model({{ names.model }}, device, {"INFERENCE_PRECISION_HINT": {{ spec.precision|py }}})
{% if reports %}
    yield None
{% endif %}
    names = [name for port in model.inputs for name in sorted(port.get_names() & set({{ names.inputs }}))[:1]]
    # It refuses the int64 arrays that ONNX Runtime returns, which are of C's `long long`.
    typed = lambda each: each.astype(str) if each.dtype == object else each.view("i8") if each.dtype == "i8" else each
    {{ gives }} list(model([typed(feeds[name]) for name in names]).to_tuple())
"""


class OpenVinoSpec(InstallableSpec):
    adapter = "openvino"
    script = _SCRIPT
    pythons = _PYTHONS
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {"precision": _PRECISIONS}

    @property
    def keys(self) -> tuple[str, ...]:
        return ("device", "precision", "python", "version")

    @property
    def menus(self) -> Mapping[str, Menu]:
        return {"precision": Menu("Precision", _PRECISIONS)}

    @property
    def device(self) -> str:
        return self.options.get("device", "CPU").upper()

    @property
    def precision(self) -> str:
        return self.options.get("precision", "f32")

    def release(self, version: str) -> Release:
        parsed = Version.parse("OpenVINO", version, _PYTHONS)
        numpy = "numpy" if series_of(version) >= _FIRST_WITH_NUMPY_2 else "numpy<2"
        # Its other dependency is its telemetry, which is left out.
        requirements = (f"openvino=={parsed.text}", numpy)
        return Release(
            version=parsed, name="openvino", satisfied_by=("openvino",), requirements=requirements, megabytes=80
        )

    def arguments(self, new_path: Callable[[str], Path]) -> dict[str, Any]:
        return {"device": self.device, "precision": self.precision}

    def precision_settings(self) -> list[Setting]:
        return [] if self.precision == "f32" else [Setting("precision", "f32")]

    @property
    def narrow_type(self) -> str:
        return "bfloat16" if self.precision == "bf16" else "float16"

    def requirements(self, traits: Traits) -> list[str]:
        return [f"openvino=={traits.release}"]

    def title(self, traits: Traits) -> str:
        return f"OpenVINO {traits.release} on {self.device}, in {self.precision}"
