"""A backend's spec, `NAME` or `NAME:key=value,key=value`. Each runtime has a subclass with all that is its own."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from ..errors import DebuggerError, suggest
from .outcome import Traits


@dataclass(frozen=True)
class Setting:
    """A key of a spec, or an environment variable, with a value."""

    name: str
    value: str
    is_variable: bool = False


NO_TF32 = Setting("NVIDIA_TF32_OVERRIDE", "0", is_variable=True)
_NAMING = re.compile(r"(path|file|dir|directory|folder|prefix|names?)$", re.IGNORECASE)


@dataclass(frozen=True)
class Menu:
    """A key that the app offers as a list."""

    label: str
    values: tuple[str, ...]
    default: str = "default"


@dataclass(frozen=True)
class Spec:
    name: str
    options: Mapping[str, str] = field(default_factory=dict, hash=False)
    environment: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The variables that settings have added. They are no part of the spec's text."""

    adapter: ClassVar[str]
    """The module in `worker/` that runs it."""
    script: ClassVar[str] = ""
    """The lines that load a model and run it on `feeds`, in a bundle's `repro.py` and a fix's `run.py`.

    It is a Jinja template. `names` has the variables with the model's path, inputs and outputs, and `gives` leads the
    last statement. If it `reports`, it yields the runtime's name, and then None once the model is loaded.
    A provider that can fall back `must_run` "every node", "a node", or "" for any number.
    A session `takes_turns` if the script has others. If it `checks_release`, it calls `_refuse_faulty(version)`.
    """
    choices: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The keys that take only certain values."""
    default_environment: ClassVar[Mapping[str, str]] = {}
    """Variables for its workers, unless the user has set them."""
    logs_why_unavailable: ClassVar[bool] = False
    """Whether its log says more than its exception when it does not start."""

    def __str__(self) -> str:
        options = ",".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}:{options}" if options else self.name

    @property
    def keys(self) -> tuple[str, ...]:
        return ()

    @property
    def menus(self) -> Mapping[str, Menu]:
        return {}

    def check(self) -> None:
        """Raises DebuggerError for a key or a value that the runtime does not take."""
        for key, value in self.options.items():
            if not self.takes(key):
                raise DebuggerError(f"The backend '{self.name}' has no key '{key}'. {suggest(key, self.keys)}")
            if value not in self.choices.get(key, (value,)):
                raise DebuggerError(f"`{key}` cannot be '{value}'. Choose from: {', '.join(self.choices[key])}.")

    def takes(self, key: str) -> bool:
        return key in self.keys

    def require(self, key: str) -> None:
        if key not in self.options:
            raise DebuggerError(f"The backend '{self.name}' needs a {key}. Write {self.name}:{key}=NAME.")

    @property
    def runs_user_code(self) -> bool:
        """Whether it runs or installs code, or could name a file."""
        return any(
            re.search(r"path|file|dir|lib|dump|cache", key) or _is_path(value) for key, value in self.options.items()
        )

    @property
    def download(self) -> str:
        """What its first start installs, if anything."""
        return ""

    def without_paths(self) -> Self:
        """Return the spec as it may be shown to others: with no option that names something on this machine."""
        return replace(self, options={key: value for key, value in self.options.items() if not _is_path(value)})

    def anonymous(self, names: Mapping[str, str]) -> Self:
        """Return the spec for a model under these new names, with no option that holds a name of the user's."""
        return replace(self, options={key: value for key, value in self.options.items() if not _NAMING.search(key)})

    @property
    def own_module(self) -> str:
        """The user's module that it runs, which pip cannot bring to the reader of a bundle."""
        return ""

    def interpreter(self) -> list[str]:
        """Return the command of the Python that its workers run under."""
        return [sys.executable]

    def arguments(self, new_path: Callable[[str], Path]) -> dict[str, Any]:
        """Return the arguments of the adapter's `start`. `new_path` gives a free path with some suffix."""
        return {}

    def for_a_cut(self, feeds: Mapping[str, Any]) -> Self:
        """Return the spec with the options that a worker gives a cut with these inputs."""
        return self

    def source_files(self) -> list[Path]:
        """Return the files that stand in for a version, where the backend has none."""
        return []

    def precision_settings(self) -> list[Setting]:
        """Return the settings that take it to full precision, the one that gains most first."""
        return []

    @property
    def narrow_type(self) -> str:
        """The dtype whose rounding it has without those settings. TF32 has that of float16."""
        return "float16"

    def with_settings(self, settings: Sequence[Setting]) -> Self:
        options, environment = dict(self.options), dict(self.environment)
        for setting in settings:
            (environment if setting.is_variable else options)[setting.name] = setting.value
        return replace(self, options=options, environment=environment)

    def at_full_precision(self) -> Self:
        return self.with_settings(self.precision_settings())

    def has_variable(self, setting: Setting) -> bool:
        """Whether its workers get this variable, from a setting or from the user."""
        return {**os.environ, **self.environment}.get(setting.name) == setting.value

    def workaround(self, disabled_optimizers: Sequence[str]) -> str:
        """Return the lines of Python that load "model.onnx" on this spec, without these optimizer passes."""
        return ""

    def note_beside(self, baseline: "Spec") -> str:
        """Return what a user should know who compares this spec with that baseline, in another release."""
        return ""

    def requirements(self, traits: Traits) -> list[str]:
        """Return what pip must install, beside NumPy, for this very release."""
        return ["onnx"]

    def title(self, traits: Traits) -> str:
        """Return its name in the title of a bug report."""
        return traits.description


def _is_path(value: str) -> bool:
    return "/" in value or "\\" in value
