"""What `fix` and `bisect` found out about a run, kept in its folder for the app and for bundles."""

import contextlib
import json
import secrets
from dataclasses import replace
from typing import TypeVar

import msgspec

from .bisections import Bisection
from .fixes import Fix
from .renaming import rename
from .run import Run

FORMAT_VERSION = 1

Result = TypeVar("Result", Fix, Bisection)


def save_fix(run: Run, fix: Fix) -> Fix:
    """Return the result, with a note if the run could not take it. Its `folder` is a local path, and is not stored."""
    notes = _save(run, "fix", replace(fix, folder=""))
    return replace(fix, notes=(*fix.notes, *notes))


def load_fix(run: Run) -> Fix | None:
    return _load(run, "fix", Fix)


def save_bisection(run: Run, bisection: Bisection) -> Bisection:
    """Return the result, with a note if the run could not take it."""
    notes = _save(run, f"bisect-{bisection.finding}", bisection)
    return replace(bisection, notes=(*bisection.notes, *notes))


def load_bisection(run: Run, finding: int) -> Bisection | None:
    return _load(run, f"bisect-{finding}", Bisection)


def _save(run: Run, name: str, result: Fix | Bisection) -> list[str]:
    document = {"onnx_debugger_follow_up": FORMAT_VERSION, "run_created": run.result.created, "result": result}
    draft = run.folder / f".{name}.{secrets.token_hex(4)}.tmp"
    try:
        # A number that is not finite has no JSON, but Python reads its own spelling of it.
        draft.write_text(json.dumps(document, default=vars), encoding="utf-8")
        rename(draft, run.folder / f"{name}.json")
    except OSError as error:
        return [f"This result cannot be stored in the run ({error.strerror}), so a bundle will not carry it."]
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    return []


def _load(run: Run, name: str, kind: type[Result]) -> Result | None:
    """A result counts as none if it is damaged, from a later release, or of a run that this one has replaced."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        document = json.loads((run.folder / f"{name}.json").read_bytes())
        if document["onnx_debugger_follow_up"] <= FORMAT_VERSION and document["run_created"] == run.result.created:
            return msgspec.convert(document["result"], kind)
    return None
