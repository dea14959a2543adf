"""A runtime that may also run in another environment: the user's with `python=`, or a cached one with `version=`."""

import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from ..errors import BackendUnavailableError, DebuggerError
from .releases import Release
from .spec import Spec


class InstallableSpec(Spec):
    pythons: ClassVar[Mapping[tuple[int, int], range]]
    """The minor versions of Python 3 that it has wheels for, from each release on."""

    def release(self, version: str) -> Release:
        """Raises BackendUnavailableError if that version cannot work."""
        raise NotImplementedError

    def at_release(self, version: str) -> Self:
        """Return the spec with the same settings, on another release."""
        options = {key: value for key, value in self.options.items() if key != "python"}
        return replace(self, options={**options, "version": version})

    def check(self) -> None:
        super().check()
        if {"python", "version"} <= self.options.keys():
            raise DebuggerError(f"'{self}' names both an interpreter and a release. Keep `python` or `version`.")

    @property
    def runs_user_code(self) -> bool:
        return super().runs_user_code or "python" in self.options or "version" in self.options

    @property
    def download(self) -> str:
        return self.release(version).download if (version := self.options.get("version")) else ""

    def without_paths(self) -> Self:
        options = super().without_paths().options
        return replace(self, options={key: value for key, value in options.items() if key != "python"})

    def interpreter(self) -> list[str]:
        if version := self.options.get("version"):
            return self.release(version).interpreter()
        if not (given := self.options.get("python")):
            return super().interpreter()
        if not (found := shutil.which(os.path.expanduser(given))):  # noqa: PTH111 (Path raises for an unknown user)
            raise BackendUnavailableError(f"'{given}' is no Python interpreter. Name one that has the runtime.")
        return [found] if found == sys.executable else [found, "-B"]  # Not even bytecode is written there.
