"""The options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..errors import DebuggerError

EXIT_STATUS = {"agree": 0, "diverges": 1, "inconclusive": 3}
PATH = click.Path(path_type=Path, readable=False)  # The engine says what is wrong with a file, and the fix.

json = click.option("--json", is_flag=True, help="Print one JSON document, and nothing else.")
finding = click.option(
    "--finding", type=click.IntRange(1), default=1, metavar="N", help="Which finding, counted from 1."
)


def inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Add the input options, which the command gets as the API takes them."""
    files = "An .npz, .npy, .pb, JSON, PNG or JPEG file, or a folder or a zip of them. It may hold many samples."
    shape, size = "An input's shape, such as images=1x3x224x224.", "A dynamic dimension's size."
    for option in (
        click.option("--seed", metavar="N", default=0, help="The seed of generated inputs. By default, 0."),
        click.option("--dim", "dims", multiple=True, metavar="NAME=2", callback=_dims, help=size),
        click.option("--shape", "shapes", multiple=True, metavar="NAME=SHAPE", callback=_shapes, help=shape),
        click.option("--sample", metavar="NAME", help="Take only this one of the samples in --inputs."),
        click.option("--inputs", type=PATH, help=files),
    ):
        command = option(command)
    return command


def comparison(command: Callable[..., None]) -> Callable[..., None]:
    """Add a flag for each field of `Options`, which the command gets under that field's name."""
    for option in (
        click.option(
            "--disk", type=size_in_bytes, metavar="SIZE", help="The disk space for whole tensors. By default, 4GiB."
        ),
        click.option("--memory", type=size_in_bytes, metavar="SIZE", help="The memory for tensors. By default, 1GiB."),
        click.option(
            "--timeout", type=float, metavar="SECONDS", help="The limit for one run of a model. By default, 120."
        ),
        click.option("--hunt", type=float, metavar="SECONDS", help="Search this long for an input that breaks it."),
        click.option(
            "--tolerance", type=float, metavar="SHARE", help="Accept this share of a tensor's scale. Never needed."
        ),
        click.option(
            "--expected", type=PATH, help="Trusted tensors, matched by name or else by value, such as a recording."
        ),
        inputs,
        click.option(
            "--candidate", metavar="SPEC", help="The backend in doubt. By default, the best GPU backend here."
        ),
        click.option(
            "--baseline", metavar="SPEC", default="ort-cpu", help="The backend to compare with. By default, ort-cpu."
        ),
    ):
        command = option(command)
    return command


def size_in_bytes(text: str) -> int:
    size = re.fullmatch(r"\s*(\d{0,20}\.?\d{1,20})\s*(?:([kmgtpe])(i?))?b?\s*", text.lower())
    if size is None:
        raise DebuggerError(f"Cannot read the size '{text}'. Write it as 500MB or 2GiB.")
    number, prefix, binary = size.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgtpe".index(prefix or " "))


def _shapes(context: Any, option: Any, arguments: tuple[str, ...]) -> dict[str, tuple[int | None, ...]]:
    sizes = _pairs(arguments, r"((\d+|\?)([x,](\d+|\?))*)?", "--shape", "images=1x3x224x224")
    return {
        name: tuple(None if size == "?" else int(size) for size in re.findall(r"\d+|\?", text))
        for name, text in sizes.items()
    }


def _dims(context: Any, option: Any, arguments: tuple[str, ...]) -> dict[str, int]:
    return {name: int(text) for name, text in _pairs(arguments, r"\d+", "--dim", "batch=2").items()}


def _pairs(arguments: tuple[str, ...], pattern: str, option: str, example: str) -> dict[str, str]:
    pairs = {}
    for argument in arguments:
        name, _, value = argument.rpartition("=")
        value = value.replace(" ", "").strip("[]()").lower()
        if not name or not re.fullmatch(pattern, value):
            raise DebuggerError(f"Cannot read {option} '{argument}'. Write it as {option} {example}.")
        pairs[name] = value
    return pairs
