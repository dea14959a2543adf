"""The built-in kernels, which load as a user's own module does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .outcome import Traits
from .python import MODULE_SCRIPT
from .spec import Spec


class CupySpec(Spec):
    adapter = "module"
    script = MODULE_SCRIPT
    module = "onnx_debugger.kernels"

    @property
    def keys(self) -> tuple[str, ...]:
        return ("device",)

    @property
    def module_options(self) -> dict[str, str]:
        return {"device": "0", **self.options}

    def arguments(self, new_path: Callable[[str], Path]) -> dict[str, Any]:
        options = self.module_options
        return {"name": self.module, "options": options, "uses_gpu": options["device"] != "emulated"}

    def requirements(self, traits: Traits) -> list[str]:
        return ["onnx-debugger"]
