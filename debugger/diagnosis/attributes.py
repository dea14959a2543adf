"""The experiments that change a node's attributes or leave an input out, as far as its operator's schema allows."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from ..comparison.trial import Trial
from ..graph.graph import Graph
from ..graph.node import Node
from .causes import AnotherAttribute, IgnoredInput
from .mismatch import Mismatch

MOST_TRIES = 60
_Type = onnx.defs.OpSchema.AttrType
# A choice stands in quotes, in capitals, before "(default)", or in a list of words.
_CHOICE = re.compile(r"""["'`](\w+)["'`]|\b([A-Z][A-Z_]{2,})\b|(\w+) ?\(default\)|(?:, |, or | and )([a-z_]+)[.,]""")


def another_attribute(mismatch: Mismatch) -> AnotherAttribute | None:
    """The right side gives the wrong output once one attribute is changed."""
    ranks = {
        node: len(mismatch.comparator.reference.shape(node.input_at(0)) or ()) for node in reversed(mismatch.nodes)
    }
    changes = ((node, *change) for node, rank in ranks.items() for change in other_values(mismatch.graph, node, rank))
    for node, name, stated, value in itertools.islice(changes, MOST_TRIES):
        if _acts_as(mismatch, node, node.with_attribute(name, value)):
            return AnotherAttribute(node.name, node.op_type, name, stated, value)
    return None


def ignored_input(mismatch: Mismatch) -> IgnoredInput | None:
    """The right side gives the wrong output once one optional input is left out."""
    optional = (
        (node, position, formal.name)
        for node in reversed(mismatch.nodes)
        if not node.has_body  # Without its trip count or its condition, a Loop may never end.
        for position, formal in enumerate(getattr(mismatch.graph.schema(node), "inputs", ()))
        if node.input_at(position) and formal.option == onnx.defs.OpSchema.FormalParameterOption.Optional
    )
    for node, position, name in itertools.islice(optional, MOST_TRIES):
        if _acts_as(mismatch, node, node.without_input(position)):
            return IgnoredInput(node.name, node.op_type, name)
    return None


def _acts_as(mismatch: Mismatch, node: Node, other: Node) -> bool:
    """Whether the right side gives the wrong output with the other node in this one's place."""
    trial = mismatch.judgement.trial
    changed = replace(trial, region=trial.region.with_node(node, other))
    return mismatch.is_reproduced_by(mismatch.right_output(changed)) and _holds_again(mismatch, changed)


def _holds_again(mismatch: Mismatch, changed: Trial) -> bool:
    """A few elements match by chance, so the change must give the wrong output for other data too."""
    wrong = mismatch.on_other_data[1]
    if wrong is None or not wrong.size:
        return True
    again = replace(mismatch.fed(mismatch.other_data), region=changed.region)
    mistakes = mismatch.mistakes_in(mismatch.right_output(again), wrong)
    return mistakes is not None and not mistakes.any()


def other_values(graph: Graph, node: Node, rank: int) -> Iterator[tuple[str, Any, Any]]:
    """Yield an attribute's name, its stated value, and another value or None to leave it out."""
    schema = graph.schema(node)
    for name, attribute in sorted(schema.attributes.items()) if schema else ():
        default = helper.get_attribute_value(attribute.default_value) if attribute.default_value.name else None
        default = default.decode() if isinstance(default, bytes) else default
        stated = node.attribute(name, default)
        choices: list[Any] = []
        if attribute.type == _Type.STRING:
            choices = [next(filter(None, groups)) for groups in _CHOICE.findall(attribute.description)]
            # Descriptions quote other attributes and the terms of formulas too.
            choices = [each for each in choices if each not in schema.attributes and not _is_term(each)]  # type: ignore[union-attr]
        elif attribute.type == _Type.INT and name == "axis":
            choices = [axis for axis in range(rank) if stated is None or axis != stated % rank]
        elif attribute.type == _Type.INT and stated in (0, 1, None):
            choices = [0, 1]
        elif attribute.type == _Type.FLOAT:
            choices = [float(number) for number in re.findall(r"-?\d+\.\d+", attribute.description)]
        if not attribute.required and attribute.type in (_Type.STRING, _Type.INT, _Type.FLOAT, _Type.INTS):
            choices.append(default)
        tried = [stated]
        for value in choices:
            if value not in tried:
                tried.append(value)
                yield name, stated, value


def _is_term(word: str) -> bool:
    return word.startswith(("x_", "length_", "output_", "start_", "end_")) or word in (
        "scale",
        "scales",
        "sizes",
        "roi",
    )
