"""Read a model file, and say what is wrong with one that is no model."""

import warnings
from pathlib import Path

import onnx
import onnx.serialization

from ..errors import DebuggerError
from .wire import parse_lightly

_SIGNATURES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`",
    b"PK\x03\x04": "is a zip archive, such as a PyTorch checkpoint. Unpack it, or export it with `torch.onnx.export`",
    b"\x80\x02": "is a pickle, such as a PyTorch checkpoint. Export the model with `torch.onnx.export`",
    b"\x80\x04": "is a pickle, such as a PyTorch checkpoint. Export the model with `torch.onnx.export`",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"<!DOCTYPE": "is a web page. Download the raw file instead",
}


def format_of(path: Path) -> str:
    return onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"


def read_model(path: Path) -> onnx.ModelProto:
    """Parse a binary or text model, and leave its large weights on disk."""
    if path.is_dir():
        raise DebuggerError(f"'{path}' is a folder. Name the .onnx file in it.")
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise DebuggerError(f"Cannot read the model '{path}': {error.strerror}. Check the path.") from error
    if not start:
        raise DebuggerError(f"'{path}' is empty. Export or download the model again.")
    for signature, explanation in _SIGNATURES.items():
        if start.startswith(signature):
            raise DebuggerError(f"'{path}' {explanation}.")
    try:
        if format_of(path) == "protobuf":
            model = parse_lightly(path)
        else:
            text = path.read_text(encoding="utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            with warnings.catch_warnings(action="ignore"):  # ONNX calls its own text form experimental.
                model = onnx.load_model_from_string(text, format=format_of(path))
    except Exception as error:  # Each format's parser raises its own kinds.
        raise DebuggerError(
            f"'{path}' is not an ONNX model, or is cut short. Export or download it again. ({str(error)[:200]})"
        ) from error
    if not model.graph.output or not model.opset_import:
        raise DebuggerError(f"'{path}' has no outputs or no opset, so it is no whole ONNX model. Export it again.")
    return model
