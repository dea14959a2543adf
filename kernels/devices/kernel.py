"""A CUDA kernel, as its launcher declares it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np

_C_TYPES = {"float32": "float", "float64": "double", "int8": "signed char", "uint8": "unsigned char", "int32": "int"}

# The template arguments of one instance of a kernel.
Variant = tuple[str | int, ...]


@dataclass(frozen=True)
class Kernel:
    """A function template in `cuda/`, and every instance of it that may be launched."""

    file: str
    name: str
    variants: tuple[Variant, ...]

    def instance(self, variant: Variant) -> str:
        """The C++ name of one instance. Raises NotImplementedError for one that is not declared."""
        if variant not in self.variants:
            raise NotImplementedError(f"the {self.name} kernel has no variant for {variant[0]}")
        return f"{self.name}<{', '.join(_C_TYPES.get(str(argument), str(argument)) for argument in variant)}>"

    @property
    def instances(self) -> list[str]:
        return [self.instance(variant) for variant in self.variants]


def read_source(file: str) -> str:
    """A file of `cuda/` with our headers pasted in, so that a compiler's cache notices when one of them changes."""
    text = (resources.files(__name__.rsplit(".", 2)[0]) / "cuda" / file).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda include: read_source(include[1]), text, flags=re.MULTILINE)


WORD_SIZES = (1, 2, 4, 8, 16)


def word(size: int) -> str:
    """The C++ type that moves an element of `size` bytes without looking at it."""
    return f"Word<{size}>"


def index_struct(fields: Sequence[int]) -> np.ndarray[Any, Any]:
    """A C++ struct of `Index` fields. CuPy passes a host array of one record by value."""
    return np.array([(fields,)], dtype=[("fields", np.int64, (len(fields),))])
