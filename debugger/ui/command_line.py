"""The command that does what the app was asked to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..options import Options
from ..text import format_shape, quoted


def command_line(models: Sequence[Path], options: Options) -> str:
    """It works in the folder where the app was started."""
    words = ["onnx-debugger", "compare", *map(str, models)]
    shown: dict[str, Any] = {"baseline": options.baseline, "candidate": options.candidate, **options.changed}
    for name, value in shown.items():
        if name == "dims":
            words += [word for dim, size in value.items() for word in ("--dim", f"{dim}={size}")]
        elif name == "shapes":
            sizes = {tensor: format_shape(shape) if shape else "" for tensor, shape in value.items()}
            words += [word for tensor, shape in sizes.items() for word in ("--shape", f"{tensor}={shape}")]
        else:
            words += [f"--{name}", str(value)]
    return quoted(*words)
