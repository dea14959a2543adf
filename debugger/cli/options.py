"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import DebuggerError

EXIT_STATUS = {"agree": 0, "diverges": 1, "inconclusive": 3}

Baseline = Annotated[str, typer.Option(metavar="SPEC", help="The backend to compare with.")]
Candidate = Annotated[
    str | None, typer.Option(metavar="SPEC", help="The backend in doubt. By default, the best GPU backend here.")
]
Tolerance = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Accept this share of a tensor's scale. Never needed.")
]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="The limit for one run of a model. By default, 120.")
]
_INPUTS = "Inputs"
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX model.", readable=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]
Inputs = Annotated[
    Path | None,
    typer.Option(help="An .npz, .npy, JSON, PNG or JPEG file, or a folder of .pb test data.", rich_help_panel=_INPUTS),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=1x3x224x224", help="An input's shape.", rich_help_panel=_INPUTS),
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=2", help="A dynamic dimension's size.", rich_help_panel=_INPUTS),
]
_BUDGETS = "Budgets"
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="The memory for tensors. By default, 1GiB.", rich_help_panel=_BUDGETS)
]
Disk = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="The disk space for whole tensors. By default, 4GiB.", rich_help_panel=_BUDGETS),
]
Seed = Annotated[int, typer.Option(help="The seed of generated inputs.", rich_help_panel=_INPUTS)]


def input_options(inputs: Path | None, shapes: list[str] | None, dims: list[str] | None, seed: int) -> dict[str, Any]:
    """Return the input options as the API takes them."""
    sizes = _pairs(shapes, r"(\d+([x,]\d+)*)?", "--shape", "images=1x3x224x224")
    return {
        "inputs": inputs,
        "shapes": {name: tuple(map(int, re.findall(r"\d+", text))) for name, text in sizes.items()},
        "dims": {name: int(text) for name, text in _pairs(dims, r"\d+", "--dim", "batch=2").items()},
        "seed": seed,
    }


def size_in_bytes(text: str | None) -> int | None:
    if text is None:
        return None
    from pydantic import ByteSize, TypeAdapter

    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValueError as error:
        raise DebuggerError(f"Cannot read the size '{text}'. Write it as 500MB or 2GiB.") from error


def _pairs(arguments: list[str] | None, pattern: str, option: str, example: str) -> dict[str, str]:
    pairs = {}
    for argument in arguments or []:
        name, _, value = argument.rpartition("=")
        value = value.replace(" ", "").strip("[]()").lower()
        if not name or not re.fullmatch(pattern, value):
            raise DebuggerError(f"Cannot read {option} '{argument}'. Write it as {option} {example}.")
        pairs[name] = value
    return pairs
