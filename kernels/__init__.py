"""The `cupy` backend: ONNX operators on an NVIDIA GPU, or on a strict emulation of one."""

import os

import onnx

from .devices import open_device
from .prepared_model import PreparedModel

__all__ = ["describe", "prepare"]


def prepare(
    model: onnx.ModelProto, device: int | str = 0, base_dir: str | os.PathLike[str] | None = None
) -> PreparedModel:
    """Loads a model onto a device: a GPU's number, or "emulated". `base_dir` is the folder of any external weights.

    Raises NotImplementedError, naming it, for an operator, attribute or type that is not supported, and RuntimeError
    if the device cannot start.
    """
    return PreparedModel(model, open_device(str(device)), os.fspath(base_dir or ""))


def describe(device: int | str = 0) -> str:
    """Starts a device and says in one line what it is. Raises RuntimeError, with the cause and the fix, if it fails."""
    return open_device(str(device)).description
