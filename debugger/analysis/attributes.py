"""The experiment that tries other attribute values, with the choices read from each operator's schema."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from ..model.graph import Node
from .bench import Trial, other
from .scene import Scene

_MOST_TRIES = 60
_Type = onnx.defs.OpSchema.AttrType
# A choice stands in quotes, in capitals, before "(default)", or in a list of words.
_CHOICE = re.compile(r"""["'`](\w+)["'`]|\b([A-Z][A-Z_]{2,})\b|(\w+) ?\(default\)|(?:, |, or | and )([a-z_]+)[.,]""")


def another_attribute(scene: Scene) -> str | None:
    """The right side gives the wrong output once one attribute is changed."""
    cut, trial = scene.judgement.cut, scene.judgement.trial
    changes = ((node, *change) for node in reversed(scene.nodes) for change in _changes(scene, node))
    for node, name, stated, value in itertools.islice(changes, _MOST_TRIES):
        nodes = tuple(node.with_attribute(name, value) if each is node else each for each in cut.nodes)
        changed = scene.bench.variant(trial, cut=replace(cut, nodes=nodes))
        if scene.is_reproduced_by(scene.output(other(scene.side), changed)) and _holds_again(scene, changed):
            owner = "the node" if len(nodes) == 1 else node.label
            acts = f"ignores {name}" if value is None else f"behaves as {name}={_text(value)}"
            return f"it {acts}, but {owner} {'leaves it unset' if stated is None else f'says {_text(stated)}'}"
    return None


def _holds_again(scene: Scene, changed: Trial) -> bool:
    """A few elements match by chance, so the change must give the wrong output for other data too."""
    wrong = scene.on_other_data[1]
    if wrong is None or not wrong.size:
        return True
    feeds = changed.feeds | scene.bench.workspace.put(scene.other_data)
    mistakes = scene.mistakes_in(scene.output(other(scene.side), replace(changed, feeds=feeds)), wrong)
    return mistakes is not None and not mistakes.any()


def _changes(scene: Scene, node: Node) -> Iterator[tuple[str, Any, Any]]:
    """Yield an attribute's name, its stated value, and another value or None to leave it out."""
    schema = scene.bench.graph.schema(node)
    rank = len(scene.bench.shape(node.input_at(0)) or ())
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


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
