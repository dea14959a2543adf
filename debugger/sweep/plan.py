"""What a sweep's workers are told, and what they answer."""

import hashlib
import importlib.metadata
import json
from dataclasses import dataclass, field
from pathlib import Path

from ..options import Options
from .folder import Contents
from .results import ModelResult
from .runtimes import Runtimes


@dataclass(frozen=True, kw_only=True)
class Plan:
    folder: Path
    out: Path
    token: Path
    """A file in `out` that exists while this sweep runs. A worker that sees it shares the folder."""
    options: Options
    model_timeout: float
    release: str = field(default_factory=lambda: importlib.metadata.version("onnx-debugger"))

    def key(self, contents: Contents, runtimes: Runtimes) -> str:
        """Return a digest of all that a model's result depends on."""
        sides = [(side.spec, side.description) for side in (runtimes.baseline, runtimes.candidate)]
        options = self.options
        facts = [self.release, contents.digest, sides, runtimes.versions, options.tolerance or None, options.timeout]
        # The others count only where they are set, so that a sweep from before they existed still resumes.
        counted_above = ("baseline", "candidate", "tolerance", "timeout")
        others = [(name, value) for name, value in options.changed.items() if name not in counted_above]
        return hashlib.sha256(json.dumps([*facts, *others], default=str, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Answer:
    result: ModelResult
    key: str | None = None
    """None if another try may end otherwise, so that the result is not reused."""

    @classmethod
    def unfinished(cls, name: str, reason: str) -> "Answer":
        return cls(ModelResult(name=name, verdict="inconclusive", summary=reason))
