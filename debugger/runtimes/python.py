"""A backend of the user's own: a Python module in ONNX's backend convention."""

import importlib.util
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from .machine import has_gpu
from .outcome import Traits
from .spec import NO_TF32, Setting, Spec

MODULE_SCRIPT = """\
    import importlib, onnx
    sys.path.append(os.getcwd())
    name, options = {{ spec.module|py }}, {{ spec.module_options|py }}  # Put it on PYTHONPATH.
    module = importlib.import_module(name)
{% if reports %}
    yield str(module.describe(**options)) if hasattr(module, "describe") else name
{% endif %}
    prepared = module.prepare(onnx.load({{ names.model }}), **options)
{% if reports %}
    yield None
{% endif %}
    {{ gives }} prepared.run([feeds[name] for name in {{ names.inputs }}])
"""


class PythonSpec(Spec):
    adapter = "module"
    script = MODULE_SCRIPT

    @property
    def keys(self) -> tuple[str, ...]:
        return ("module",)

    @property
    def module(self) -> str:
        return self.options["module"]

    @property
    def own_module(self) -> str:
        return self.module

    @property
    def module_options(self) -> dict[str, str]:
        return {}

    def check(self) -> None:
        super().check()
        self.require("module")

    @property
    def runs_user_code(self) -> bool:
        return True

    def arguments(self, new_path: Callable[[str], Path]) -> dict[str, Any]:
        # A module does not say where it runs, so it is taken to use a GPU if there is one.
        return {"name": self.module, "options": self.module_options, "uses_gpu": has_gpu()}

    def source_files(self) -> list[Path]:
        """They are found as the worker finds them, and not imported."""
        top = self.module.partition(".")[0]
        local = PathFinder.find_spec(top, [str(Path.cwd())])
        found = local if local and local.origin else importlib.util.find_spec(top) or local
        if found is None:
            return []
        if not found.submodule_search_locations:
            return [Path(found.origin or "")]
        files = (path for folder in found.submodule_search_locations for path in sorted(Path(folder).rglob("*")))
        return [path for path in files if "__pycache__" not in path.parts]

    def precision_settings(self) -> list[Setting]:
        return [] if self.has_variable(NO_TF32) else [NO_TF32]

    def title(self, traits: Traits) -> str:
        return self.module + " (simulated)" * ("simulated" in traits.description.lower())
