"""A run on disk: `run.json` with the result, `tensors.json` with the place of each tensor, and `data/`."""

import contextlib
import copy
import glob
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from ..errors import DebuggerError
from ..tensors import packs
from ..tensors.workspace import Values, Workspace
from .renaming import keeping, swap
from .results import Comparison, Finding, NodeResult
from .writers import signature

FORMAT_VERSION = 2
RUNS_FOLDER = Path("runs")
MODEL_FILES = {"model.onnx": "weights.bin", "other_model.onnx": "other_weights.bin"}
"""The baseline's model, then the candidate's if it has its own, each with the file of its large weights."""
_FOLLOW_UP = re.compile(r"(fix|bisect-\d+)\.json|\.(fix|bisect-\d+)\.\w{8}\.tmp")

View = Literal["accumulated", "own", "untouched", "expected", "pooled", "default", "fed"] | int
"""How a tensor was measured. An integer is the index of a finding, for the values that show it.

`expected` has each side's values that were held against the expected ones.
`pooled` has, under "candidate", a small picture of the accumulated difference of each tensor past the disk budget.
`default` has, under the first sample, the initializers of each model that a sample overrode.
`fed` has the inputs of a given sample that diverges and is not stored otherwise.
"""
Source = Literal["baseline", "candidate", "expected", "session"]
"""Under a finding, `session` has the feeds of each run that the fault needs, as `RUN/INPUT`."""
SampleTensors = Mapping[tuple[View, Source], Values]


class Run:
    """A stored comparison."""

    def __init__(self, folder: Path, result: Comparison, references: dict[str, Any]) -> None:
        self.folder = folder
        self.result = result
        self._references = references
        self._place: Finding | NodeResult | None = None

    def at(self, place: Finding | NodeResult) -> "Run":
        """Return the run with the sample, the body and the iteration of a node or a finding as its `tensor`'s own."""
        run = copy.copy(self)
        run._place = place
        return run

    @property
    def model_path(self) -> Path:
        """The baseline's graph as it was analysed, with its large weights in a file beside it."""
        return self.folder / "data" / next(iter(MODEL_FILES))

    @property
    def other_model_path(self) -> Path:
        """The same for the candidate's graph, if it had its own."""
        return self.model_path.with_name([*MODEL_FILES][-1])

    def tensor(self, name: str, side: Source, view: View = "accumulated", sample: str | None = None) -> Any:
        """Return the very values that were judged: an array, a list for a sequence, or None if there are none.

        `sample` is the name of one of the result's samples, by default the first.
        """
        place = self._place
        sample = sample or (place and place.sample) or self.result.samples[0].name
        if place and isinstance(view, str):
            name = tensor_key(name, place.scope, place.iterations)
        reference = self._references.get(f"{view}/{side}/{sample}", {}).get(name, {})
        try:
            return packs.read(self.folder / "data", reference)
        except (OSError, ValueError) as error:
            raise _damaged(self.folder, error) from error


def tensor_key(name: str, scope: Sequence[str], iterations: Sequence[int]) -> str:
    """Return the name that a tensor is stored under. Bodies share names, and a loop makes each tensor many times."""
    return json.dumps([scope, iterations, name]) if scope else name


def new_run_name(model: Path) -> str:
    stem = re.sub(r"[^\w-]+", "_", model.stem, flags=re.ASCII)[:40]
    return f"{stem}-{secrets.token_hex(3)}"


def is_run(folder: Path) -> bool:
    try:
        return "onnx_debugger_run" in json.loads((folder / "run.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def follow_up_files(folder: Path) -> list[Path]:
    """Return what `follow_ups.py` has added to a run. It is replaced and deleted with the run."""
    return [path for path in folder.glob("*") if _FOLLOW_UP.fullmatch(path.name) and path.is_file()]


def open_run(folder: str | os.PathLike[str]) -> Run:
    """Open a stored run. Raises DebuggerError if the folder holds none, or one from a later release."""
    folder = Path(folder)
    if not is_run(folder) and not os.path.isfile(folder / "tensors.json"):  # noqa: PTH113 - Path's may raise.
        raise DebuggerError(f"'{folder}' holds no run. Name a folder that `onnx-debugger compare` wrote.")
    try:
        document = json.loads((folder / "run.json").read_bytes())
        if (version := document["onnx_debugger_run"]) > FORMAT_VERSION:
            raise DebuggerError(f"'{folder}' has format {version}, from a later release. Upgrade onnx-debugger.")
        result, references = document["result"], json.loads((folder / "tensors.json").read_bytes())
        if version == 1:
            result, references = _from_format_1(result, references)
        return Run(folder, msgspec.convert({**result, "run": str(folder)}, Comparison), references)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, error) from error


def _from_format_1(result: dict[str, Any], references: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format 1 had one sample, with no name."""
    name = "inputs"
    findings = [{**finding, "sample": name, "other_nodes": finding["nodes"]} for finding in result["findings"]]
    samples = [{"name": name, "verdict": result["verdict"]}]
    keyed = {f"{key}/{name}": group for key, group in dict(references).items()}
    outputs = {name: {**difference, "name": name} for name, difference in result["outputs"].items()}
    return {**result, "findings": findings, "samples": samples, "outputs": outputs}, keyed


@contextlib.contextmanager
def draft_run(out: Path) -> Iterator[Workspace]:
    """Give a workspace in a hidden folder beside `out`, so that no half-written run passes for a whole one."""
    _check_replaceable(out)
    target = out.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=f".{target.name}.{signature()}.", suffix=".partial", dir=target.parent))
    except OSError as error:
        raise DebuggerError(
            f"Cannot write the run '{out}': {error.strerror}. Choose another folder (--out)."
        ) from error
    try:
        (draft / "run" / "data").mkdir(parents=True)
        yield Workspace(draft / "run" / "data")
    finally:
        _drop_unless_finished(draft)


def drop_drafts(folder: Path, name: str | None = None) -> None:
    """Delete what killed comparisons left half written in a folder of runs: of the run with this name, or of all."""
    for draft in folder.glob(f".{glob.escape(name) if name else '*'}.*.partial"):
        _drop_unless_finished(draft)


def _drop_unless_finished(draft: Path) -> None:
    if not is_run(draft / "run"):
        shutil.rmtree(draft, ignore_errors=True)


def publish_run(workspace: Workspace, result: Comparison, samples: Mapping[str, SampleTensors]) -> None:
    """Drop the scratch files, and move the draft to its place."""
    references = {
        f"{view}/{side}/{sample}": {name: stored.reference for name, stored in values.items() if not stored.is_dropped}
        for sample, tensors in samples.items()
        for (view, side), values in tensors.items()
    }
    kept = {file for group in references.values() for reference in group.values() for file in packs.files_of(reference)}
    kept.update(MODEL_FILES, MODEL_FILES.values())
    for path in workspace.folder.iterdir():
        if path.name not in kept:
            with contextlib.suppress(OSError):  # Windows cannot delete a file that is still mapped.
                path.unlink()
    workspace.keep_files()
    draft = workspace.folder.parent
    # The run's own path is not stored: the folder may be moved or passed on.
    document = {"onnx_debugger_run": FORMAT_VERSION, "result": {**vars(result), "run": ""}}
    (draft / "tensors.json").write_text(json.dumps(references), encoding="utf-8")
    (draft / "run.json").write_text(json.dumps(document, default=vars, allow_nan=False), encoding="utf-8")
    out = Path(result.run).resolve()
    with keeping("new run", draft, out):
        _check_replaceable(out)
        swap(draft, out, "older run")


def place_for_incomplete(out: Path) -> Path:
    """Return `out`, unless that would replace a run that was finished."""
    if is_run(out) and not json.loads((out / "run.json").read_bytes()).get("result", {}).get("incomplete"):
        return out.resolve().with_name(f"{out.resolve().name}-incomplete-{secrets.token_hex(3)}")
    return out


def _check_replaceable(out: Path) -> None:
    if not out.exists():
        return
    ours = {"run.json", "tensors.json", "data", *(path.name for path in follow_up_files(out))} if is_run(out) else set()
    if not out.is_dir() or any(path.name not in ours for path in out.iterdir()) or out.resolve() == Path.cwd():
        raise DebuggerError(
            f"'{out}' exists and is not just a run, so it is left alone. Choose another folder (--out)."
        )


def _damaged(folder: Path, error: Exception) -> DebuggerError:
    return DebuggerError(f"The run '{folder}' is damaged ({str(error)[:200]}). Compare the model again.")
