"""A sweep on disk: `sweep.json`, `junit.xml`, and in `runs/` each model's run, with a record to resume from."""

import contextlib
import dataclasses
import hashlib
import json
import re
import secrets
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from ..errors import DebuggerError
from ..store.removal import delete_run, drop_abandoned, remove, was_run
from ..store.renaming import rename
from ..store.run import is_run
from ..store.writers import has_writer, signature
from .junit import junit_xml
from .results import ModelResult, Sweep

FORMAT_VERSION = 1
SWEEP_FILE, JUNIT_FILE, LOCK_FILE, RUNS = "sweep.json", "junit.xml", ".lock", "runs"
TOKENS = ".running-*"
_RUN_NAME = "*-" + "[0-9a-f]" * 12
_MARK = "onnx_debugger_sweep"


def is_sweep(folder: Path) -> bool:
    return _is_marked(folder / SWEEP_FILE)


def _is_marked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return f'"{_MARK}"'.encode() in file.read(100)
    except OSError:
        return False


def new_token(out: Path) -> Path:
    """Return the path of a file that exists while this process sweeps into the folder."""
    return out / TOKENS.replace("*", f"{signature()}.{secrets.token_hex(8)}")


def is_running(folder: Path) -> bool:
    return any(map(has_writer, folder.glob(TOKENS)))


def was_sweep(folder: Path) -> bool:
    """Whether a folder holds a sweep that is whole, damaged or only starting."""
    with contextlib.suppress(OSError):
        is_starting = (folder / LOCK_FILE).exists() and is_running(folder)
        return is_sweep(folder) or is_starting or bool(_records(folder))
    return False


def delete_sweep(out: Path) -> None:
    """A file that no sweep wrote stays, and so do the folders around it."""
    if is_running(out):
        raise DebuggerError(f"A sweep is still writing to '{out}'. Stop it first.")
    if not (runs := out / RUNS).is_symlink():
        drop_abandoned(runs)
        for path in runs.glob(_RUN_NAME):
            if was_run(path) and not path.is_symlink():
                delete_run(path)
        remove(_records(out), [runs])
    remove([*out.glob(TOKENS), out / JUNIT_FILE, out / LOCK_FILE, out / SWEEP_FILE], [out])


def _records(out: Path) -> list[Path]:
    return list(filter(_is_marked, (out / RUNS).glob(f"{_RUN_NAME}.json")))


def run_folder(out: Path, name: str) -> Path:
    words = re.sub(r"[^\w-]+", "-", str(PurePosixPath(name).parent / PurePosixPath(name).stem), flags=re.ASCII)
    digest = hashlib.sha256(json.dumps(name).encode()).hexdigest()
    return out / RUNS / f"{words[-50:].strip('-') or 'model'}-{digest[:12]}"


def located(model: ModelResult, folder: Path, out: Path) -> ModelResult:
    """Fill in the paths, which depend on where the folders are now."""
    run = None if model.run is None else str(run_folder(out, model.name))
    return dataclasses.replace(model, path=str(folder / model.name), run=run)


def open_sweep(out: Path) -> Sweep:
    """Raises DebuggerError if the folder holds no sweep, or one from a later release."""
    if not was_sweep(out):
        raise DebuggerError(f"'{out}' holds no sweep. Name the folder that a sweep wrote (--out).")
    try:
        document = json.loads((out / SWEEP_FILE).read_bytes())
        _check_version(out, document)
        sweep = msgspec.convert(document["result"], Sweep)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DebuggerError(f"The sweep '{out}' is damaged ({str(error)[:200]}). Run it again.") from error
    models = tuple(located(model, Path(sweep.folder), out) for model in sweep.models)
    return dataclasses.replace(sweep, out=str(out), models=models)


def check_usable(out: Path) -> None:
    """Raises DebuggerError unless a sweep may write to the folder."""
    if was_sweep(out):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # A damaged summary is written anew.
            _check_version(out, json.loads((out / SWEEP_FILE).read_bytes()))
    elif out.exists() and (not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())):
        raise DebuggerError(f"'{out}' exists and is not a sweep, so it is left alone. Choose another folder (--out).")


def write_sweep(out: Path, sweep: Sweep) -> None:
    _write_json(out / SWEEP_FILE, {"result": dataclasses.asdict(sweep)})
    _write(out / JUNIT_FILE, junit_xml(sweep))


def remember(out: Path, key: str, model: ModelResult) -> None:
    """`key` stands for all that the result depends on."""
    _write_json(_record(out, model.name), {"key": key, "result": dataclasses.asdict(model)})


def recall(out: Path, name: str, keys: Collection[str]) -> ModelResult | None:
    """Return the stored result, if it has one of these keys and its run is still there."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(_record(out, name).read_bytes())
        model = msgspec.convert(record["result"], ModelResult)
        if record["key"] in keys and (model.run is None or is_run(run_folder(out, name))):
            return dataclasses.replace(model, reused=True)
    return None


def forget(out: Path, name: str) -> None:
    """Drop the record before its run is replaced, so that the two never disagree."""
    _record(out, name).unlink(missing_ok=True)


def _record(out: Path, name: str) -> Path:
    return run_folder(out, name).with_suffix(".json")


def _check_version(out: Path, document: dict[str, Any]) -> None:
    if (version := document[_MARK]) > FORMAT_VERSION:
        raise DebuggerError(f"'{out}' has format {version}, from a later release. Upgrade onnx-debugger.")


def _write_json(path: Path, document: dict[str, Any]) -> None:
    _write(path, json.dumps({_MARK: FORMAT_VERSION, **document}, allow_nan=False).encode())


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(data)
    rename(draft, path)
