"""The runtimes by name. To add one, write its `Spec` in a module here, and its adapter in `worker/`."""

import re

from ..errors import DebuggerError, suggest
from .cupy import CupySpec
from .openvino import OpenVinoSpec
from .ort import PROVIDERS, OrtSpec
from .python import PythonSpec
from .reference import ReferenceSpec
from .spec import Spec

_RUNTIMES: dict[str, type[Spec]] = {
    **dict.fromkeys((*PROVIDERS, "ort"), OrtSpec),
    "cupy": CupySpec,
    "openvino": OpenVinoSpec,
    "reference": ReferenceSpec,
    "python": PythonSpec,
}
BUILT_IN = (*PROVIDERS, "cupy", "cupy:device=emulated", "openvino", "reference")
"""The specs that `backends` and the app list."""


def parse_spec(text: str) -> Spec:
    """Raises DebuggerError for an unknown name, key or value."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    if name not in _RUNTIMES:
        raise DebuggerError(f"There is no backend '{name}'. {suggest(name, _RUNTIMES)}")
    options: dict[str, str] = {}
    # A comma ends a value only before the next key, so that a path or a list of shapes may hold one.
    for pair in re.split(r",\s*(?=[\w.]+\s*=)", rest.rstrip(",")) if rest else []:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value or key in options:
            raise DebuggerError(f"Cannot read '{pair}' in '{text}'. Write NAME:key=value,key=value, each key once.")
        options[key] = value
    spec = _RUNTIMES[name](name, options)
    spec.check()
    return spec
