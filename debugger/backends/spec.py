"""Backend specs: `NAME` or `NAME:key=value,key=value`."""

import difflib
import re
from dataclasses import dataclass, field

from ..errors import DebuggerError, suggest

ORT_PROVIDERS = {"ort-cpu": "CPU", "ort-cuda": "CUDA", "ort-tensorrt": "Tensorrt", "ort-webgpu": "WebGpu"}
_KEYS = {
    "ort-cpu": ("opt", "python", "version"),
    "ort-cuda": ("opt", "python"),
    "ort-tensorrt": ("opt", "python"),
    "ort-webgpu": ("opt", "python"),
    "ort": ("opt", "python", "provider"),
    "cupy": ("device",),
    "openvino": ("device", "precision"),
    "reference": (),
    "python": ("module",),
}
_REQUIRED = {"ort": "provider", "python": "module"}
_CHOICES = {"opt": ("none", "basic", "extended", "all"), "precision": ("f32", "f16", "bf16")}


@dataclass(frozen=True)
class Spec:
    name: str
    options: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        options = ",".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}:{options}" if options else self.name

    @property
    def is_ort(self) -> bool:
        return self.name == "ort" or self.name in ORT_PROVIDERS

    @property
    def provider(self) -> str:
        """ONNX Runtime's name for the provider."""
        short = ORT_PROVIDERS.get(self.name) or self.options["provider"].removesuffix("ExecutionProvider")
        return {name.lower(): name for name in ORT_PROVIDERS.values()}.get(short.lower(), short) + "ExecutionProvider"

    @property
    def opt(self) -> str:
        return self.options.get("opt", "none" if self.name == "ort-cpu" else "all")

    @property
    def provider_options(self) -> dict[str, str]:
        return {key: value for key, value in self.options.items() if key not in _KEYS[self.name]}

    @property
    def runs_user_code(self) -> bool:
        """Whether it runs or installs code, or could name a file."""
        names_file = any(
            re.search(r"path|file|dir|lib|dump|cache", key) or re.search(r"[/\\]", value)
            for key, value in self.options.items()
        )
        return self.name == "python" or names_file or not self.options.keys().isdisjoint(("python", "version"))

    def replacing(self, **options: str) -> "Spec":
        return Spec(self.name, self.options | options)


def parse_spec(text: str) -> Spec:
    """Raises DebuggerError for an unknown name, key or value."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    if name not in _KEYS:
        raise DebuggerError(f"There is no backend '{name}'. {suggest(name, _KEYS)}")
    options: dict[str, str] = {}
    # A comma ends a value only before the next key, so that a path or a list of shapes may hold one.
    for pair in re.split(r",\s*(?=[\w.]+\s*=)", rest.rstrip(",")) if rest else []:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value or key in options:
            raise DebuggerError(f"Cannot read '{pair}' in '{text}'. Write NAME:key=value,key=value, each key once.")
        _check_option(name, key, value)
        options[key] = value
    if (required := _REQUIRED.get(name)) and required not in options:
        raise DebuggerError(f"The backend '{name}' needs a {required}. Write {name}:{required}=NAME.")
    if "python" in options and "version" in options:
        raise DebuggerError(f"'{text}' names both an interpreter and a release. Keep `python` or `version`.")
    return Spec(name, options)


def _check_option(name: str, key: str, value: str) -> None:
    takes_provider_options = name.startswith("ort") and name != "ort-cpu"
    if key == "version" and takes_provider_options:
        raise DebuggerError(f"Only ort-cpu takes `version`. Install that release, and write {name}:python=PATH.")
    misspelt = difflib.get_close_matches(key, _KEYS[name], cutoff=0.65)
    if key not in _KEYS[name] and (misspelt or not takes_provider_options):
        raise DebuggerError(f"The backend '{name}' has no key '{key}'. {suggest(key, _KEYS[name])}")
    if key in _KEYS[name] and value not in _CHOICES.get(key, (value,)):
        raise DebuggerError(f"`{key}` cannot be '{value}'. Choose from: {', '.join(_CHOICES[key])}.")
