"""Read a model file, and say what is wrong with one that is no model."""

import contextlib
import mmap
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.serialization
from google.protobuf.message import Message

from ..errors import DebuggerError
from .wire import parse_lightly

_SIGNATURES = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`",
    rb"PK\x03\x04": "is a zip archive, such as a PyTorch checkpoint. Unpack it, or export it with `torch.onnx.export`",
    rb"\x80[\x02-\x05]": "is a pickle, such as a PyTorch checkpoint. Export the model with `torch.onnx.export`",
    rb"\x1f\x8b": "is compressed with gzip. Unpack it first",
    rb"[^\x08].{256}ustar|BZh|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!": "is an archive. Unpack it first",
    rb"(?i:\s*<(!DOCTYPE|html))": "is a web page. Download the raw file instead",
    rb"[^\x08]...ORTM": "is in ONNX Runtime's own format. Give the .onnx file that it was converted from",
    rb"[^\x08]...TFL3|\x89HDF|GGUF|.{4}\0{4}\{": "is a model of another framework. Convert it to ONNX",
    rb"\x93NUMPY": "is a NumPy array. Give a model, and this file as its input",
}
"""An ONNX file starts with byte 8, the key of its IR version."""


def format_of(path: Path) -> str:
    return onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def read_model(path: Path) -> onnx.ModelProto:
    """Parse a binary or text model, and leave its large weights on disk."""
    if path.is_dir():
        raise DebuggerError(f"'{path}' is a folder. Name the .onnx file in it.")
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except OSError as error:
        raise DebuggerError(f"Cannot read the model '{path}': {error.strerror}. Check the path.") from error
    if not start:
        raise DebuggerError(f"'{path}' is empty. Export or download the model again.")
    for signature, explanation in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            raise DebuggerError(f"'{path}' {explanation}.")
    try:
        if format_of(path) == "protobuf":
            model = parse_lightly(path)
        else:
            text = path.read_text(encoding="utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            with warnings.catch_warnings(action="ignore"):  # ONNX calls its own text form experimental.
                model = onnx.load_model_from_string(text, format=format_of(path))
    except Exception as error:  # Each format's parser raises its own kinds.
        may_be_cut = start.startswith(b"\x08") or format_of(path) != "protobuf"
        fix = ", or is cut short. Export or download it again" if may_be_cut else ". Give an .onnx file"
        raise DebuggerError(f"'{path}' is not an ONNX model{fix}. ({str(error)[:200]})") from error
    if not model.graph.output or not model.opset_import:
        raise DebuggerError(f"'{path}' has no outputs or no opset, so it is no whole ONNX model. Export it again.")
    return model


def weight_files(model: Path) -> list[str]:
    """Return where a model says that its external weights lie. A file that is no model has none."""
    with contextlib.suppress(OSError, ValueError, DebuggerError):
        if model.is_file():
            with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                if data.find(b"location") < 0:  # Spares parsing a large model that holds its own weights.
                    return []
            return sorted(set(_locations(read_model(model))))
    return []


def _locations(message: Message) -> Iterator[str]:
    if isinstance(message, onnx.TensorProto):
        yield from (str(entry.value) for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _locations(part)
