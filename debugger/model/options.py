"""What the user says about a model's inputs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Tensors = str | os.PathLike[str] | Mapping[str, Any]
"""A file or a folder of tensors, or arrays by name."""


@dataclass(frozen=True)
class InputOptions:
    inputs: Tensors | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0

    @property
    def given(self) -> bool:
        return self.inputs is not None or bool(self.shapes or self.dims)
