"""Copy a node's inputs in ways that an optimiser does not see through, so that it fuses and shares nothing."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ..graph.operands import Use, operands
from .builder import Builder, formal_at
from .idioms import sliced
from .rule import Rule, rule
from .tensor import Tensor, require


def barrier_after(made_by: Collection[str]) -> Rule:
    """Return the rule that parts a node from those of its inputs that these nodes make."""

    def write(b: Builder, *inputs: Tensor | None, **_: Any) -> list[Tensor]:
        makers = b.site.graph.producer
        inner = {name for name in _computed(b) if name in makers and makers[name].name in made_by}
        require(inner)
        return b.again(*(_copy(x) if x and x.name in inner else x for x in inputs))

    return rule("", "Put a barrier against fusion before {}")(write)


@rule("", "Put barriers against fusion around {}")
def barriers_around(b: Builder, *inputs: Tensor | None, **_: Any) -> list[Tensor]:
    require(computed := _computed(b))
    first, *others = b.again(*(_copy(x) if x and x.name in computed else x for x in inputs))
    return [first if first.inferred.dtype is None else _copy(first), *others]


@rule("", "Give {} copies of the inputs and weights at run time, which cannot be fused, shared or packed")
def opaque_inputs(b: Builder, *inputs: Tensor | None, **_: Any) -> list[Tensor]:
    """Each is one of two equal copies, picked by an index that seems to depend on the data."""
    computed = [x for x in map(b.existing, _computed(b)) if x.inferred.dtype is not None and x.dtype.kind in "fiub"]
    data = {each.name for each in operands(b.site.graph, b.node) if each.use in (Use.DATA, Use.COEFFICIENT)}
    probe = b.ReduceSum(sliced(b.Reshape(computed[0], [-1]), 0, 0, 1).cast(np.float32), keepdims=0)
    # Each input gets a zero of its own, or equal copies would be merged again.
    zeros = ((probe + position < probe).cast(np.int64) for position in range(1, len(inputs) + 1))
    return b.again(*(_copy(x, next(zeros)) if x and x.name in data and _is_tensor(b, x.name) else x for x in inputs))


def _copy(x: Tensor, index: Tensor | None = None) -> Tensor:
    """It only moves bits, so it suits every type and shape. Optimisers remove an Identity, a Reshape or a Mul by 1."""
    b = x.builder
    stacked = b.Unsqueeze(x, axes=[0])
    return stacked[0] if index is None else b.Concat(stacked, stacked, axis=0)[index]


def _computed(b: Builder) -> list[str]:
    """Return the node's inputs that are tensors, and no weights."""
    given = filter(None, b.node.proto.input)
    return [name for name in given if not b.site.graph.is_weight(name) and _is_tensor(b, name)]


def _is_tensor(b: Builder, name: str) -> bool:
    """Whether it is known to be no sequence, map or optional."""
    if b.site.type_of(name).dtype is not None or (schema := b.site.graph.schema(b.node)) is None:
        return True
    formal = formal_at(schema.inputs, list(b.node.proto.input).index(name))
    return all(each.startswith("tensor") for each in formal.types)
