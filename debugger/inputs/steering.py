"""The inputs that choose a branch of an If, and values for them that choose each branch."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ..graph.bodies import all_graphs, bodies
from ..graph.graph import Graph
from ..graph.operators import names
from ..graph.shapes import TensorType
from ..tensors.dtypes import is_float
from .domains import Domain, Exactly, Numbers
from .readers import Reader, Site, readers

COMPARISONS = names("Equal Greater GreaterOrEqual Less LessOrEqual")
_LOGIC = names("And Not Or Xor")
_SUMMARIES = names("Abs ReduceL1 ReduceL2 ReduceMean ReduceSum")
_MOST_COMBINATIONS = 8


class Setting(NamedTuple):
    label: str
    """It follows the input's name: "=true", or " above 0"."""
    domain: Domain


Settings = Mapping[str, Setting]


def switches(graph: Graph, inputs: Collection[str]) -> dict[str, list[Setting]]:
    """Return the settings of each of these inputs that steers an If, in a body too."""
    if not any(node.op_type == "If" for each in all_graphs(graph) for node in each.controls):
        return {}
    site = Site(graph)
    return {name: settings for name in inputs if (settings := list(dict.fromkeys(_settings(site, name))))}


def is_flag(slot: TensorType) -> bool:
    """Whether a switch is no more than that, as opposed to data that an If also looks at."""
    return slot.dtype == bool or _is_single(slot)


def _is_single(slot: TensorType) -> bool:
    return slot.shape is not None and all(size == 1 for size in slot.shape)


def combinations(choices: Mapping[str, list[Setting]]) -> Iterator[Settings]:
    """Yield a few settings of all switches. The first use each setting once; the rest reach nested branches."""
    if not choices:
        return
    turns = range(max(map(len, choices.values())))
    together = [tuple(each[turn % len(each)] for each in choices.values()) for turn in turns]
    crossed = itertools.islice(itertools.product(*choices.values()), _MOST_COMBINATIONS)
    for picks in list(dict.fromkeys([*together, *crossed]))[: max(_MOST_COMBINATIONS, len(together))]:
        yield dict(zip(choices, picks, strict=True))


def described(settings: Settings) -> tuple[str, str]:
    """Return a name for a sample with these settings, and the same in words."""
    labels = [f"{name}{setting.label}" for name, setting in settings.items()]
    return re.sub(r"[^\w=.,-]+", "-", ",".join(labels)), " and ".join(labels)


def branch_reads(graph: Graph, switch: str, is_on: bool, tensors: Collection[str]) -> bool | None:
    """Whether the branch that a flag chooses reads one of the tensors. None unless the other branch differs in that."""
    for reader in readers(Site(graph), switch):
        if reader.node.op_type == "If":
            branches = bodies(reader.flow.site.graph, reader.node)
            then, otherwise = (
                any(name in branches[f"{each}_branch"].inputs for name in tensors) for each in ("then", "else")
            )
            if then != otherwise:
                return then == is_on
    return None


def _settings(site: Site, name: str) -> Iterator[Setting]:
    slot = TensorType.of(site.graph.inputs[name])
    if slot.dtype is None or slot.dtype.kind == "O":
        return
    if slot.dtype.kind == "b":
        if _steers(site, name, COMPARISONS):
            yield from (Setting(f"={label}", Exactly((value,), label)) for value, label in ((1, "true"), (0, "false")))
        return
    if _steers(site, name):
        yield from map(_at, (1, 0))
    for reader in readers(site, name, _SUMMARIES):
        if reader.node.op_type in COMPARISONS and _steers(reader.flow.site, reader.node.outputs[0]):
            yield from _around(reader, _is_single(slot), step=0.5 if is_float(slot.dtype) else 1)


def _around(comparison: Reader, is_single: bool, step: float) -> Iterator[Setting]:
    other = comparison.call.number(1 - comparison.position)
    threshold = comparison.flow.source_of(other or 0.0)
    if abs(threshold) > 1e9:
        return
    if comparison.node.op_type == "Equal":
        yield from map(_at, (threshold, threshold + 1))
    elif is_single:
        step = step if other is not None else 8  # The other operand is some ordinary value.
        yield from map(_at, (threshold + step, threshold - step))
    else:
        # A sum, a mean and a norm all lie on the side of the threshold that these elements do.
        high = max(threshold, 0) + step
        yield Setting(f" above {threshold:g}", Numbers(usual=(high, high + 2)))
        low = min(threshold, 0) - step
        below = Numbers(usual=(low - 2, low)) if threshold <= 0 else Numbers(usual=(-threshold / 1000, 0))
        yield Setting(f" below {threshold:g}", below)


def _at(value: float) -> Setting:
    return Setting(f"={value:g}", Exactly((value,), f"{value:g}"))


def _steers(site: Site, tensor: str, through: Collection[str] = ()) -> bool:
    return any(reader.node.op_type == "If" for reader in readers(site, tensor, {*_LOGIC, *through}))
