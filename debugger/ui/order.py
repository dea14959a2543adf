"""What the user asked to compare."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from ..wording import quoted


@dataclass(frozen=True, kw_only=True)
class Feed:
    """Where the inputs come from. The fields are keywords of `api.inspect` and `api.compare`."""

    inputs: Path | None = None
    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Order:
    model: Path
    baseline: str
    candidate: str
    feed: Feed

    @classmethod
    def from_json(cls, text: str) -> "Order":
        return msgspec.convert(json.loads(text), cls, dec_hook=lambda _, path: Path(path))

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    def command_line(self) -> str:
        """Return the command that does the same, in the folder where the app was started."""
        feed = self.feed
        words = [
            "onnx-debugger",
            "compare",
            str(self.model),
            "--baseline",
            self.baseline,
            "--candidate",
            self.candidate,
        ]
        if feed.inputs:
            words += ["--inputs", str(feed.inputs)]
        for name, size in feed.dims.items():
            words += ["--dim", f"{name}={size}"]
        for name, shape in feed.shapes.items():
            words += ["--shape", f"{name}={'x'.join(map(str, shape))}"]
        if feed.seed:
            words += ["--seed", str(feed.seed)]
        return quoted(*words)
