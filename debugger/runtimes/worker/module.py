"""A backend in ONNX's own convention: a user's module, or the built-in kernels."""

from __future__ import annotations

import copy
import importlib
import sys
from pathlib import Path
from typing import Any

import onnx

from .adapter import Adapter, Session, UnavailableError

_PROTOBUF_LIMIT = 2**31 - 2**20


class ModuleSession(Session):
    def __init__(self, prepared: Any, inputs: list[str], outputs: list[str]) -> None:
        self._prepared, self._inputs, self._outputs = prepared, inputs, outputs

    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
        results = self._prepared.run([copy.deepcopy(feeds[name]) for name in self._inputs])  # Ours are read-only.
        if not isinstance(results, (list, tuple)) or len(results) != len(self._outputs):
            raise TypeError(f"run() must return a list of the graph's {len(self._outputs)} outputs.")
        by_name = dict(zip(self._outputs, results))
        return [by_name[name] for name in outputs]


class ModuleAdapter(Adapter):
    takes_any_shape = True

    def __init__(self, module: Any, options: dict[str, str], uses_gpu: bool) -> None:
        self._module, self._options = module, options
        self.description = f"the Python module {module.__name__}"
        self.uses_gpu = uses_gpu
        if hasattr(module, "describe"):
            try:
                self.description = str(module.describe(**options))
            except RuntimeError as error:
                raise UnavailableError(str(error)) from error

    def load(self, path: Path, disabled_optimizers: list[str]) -> Session:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        options = dict(self._options)
        if path.stat().st_size + _external_bytes(model, path.parent) < _PROTOBUF_LIMIT:
            onnx.load_external_data_for_model(model, str(path.parent))
        else:
            options["base_dir"] = str(path.parent)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [value.name for value in model.graph.input if value.name not in weights]
        outputs = [value.name for value in model.graph.output]
        return ModuleSession(self._module.prepare(model, **options), inputs, outputs)


def _external_bytes(model: onnx.ModelProto, folder: Path) -> int:
    places = [{entry.key: entry.value for entry in tensor.external_data} for tensor in model.graph.initializer]
    return sum(int(place.get("length") or (folder / place["location"]).stat().st_size) for place in places if place)


def start(name: str, options: dict[str, str], uses_gpu: bool) -> Adapter:
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        fix = "Put it in the working folder or on PYTHONPATH, and name it without `.py`." if absent else "Mend it."
        raise UnavailableError(f"Importing '{name}' raised {type(error).__name__}: {error}. {fix}") from error
    if not callable(getattr(module, "prepare", None)):
        raise UnavailableError(f"The module '{name}' has no `prepare`. Define `prepare(model)`, as ONNX backends do.")
    return ModuleAdapter(module, options, uses_gpu)
