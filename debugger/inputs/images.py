"""Turn a picture into a model's image input."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..errors import DebuggerError
from ..graph.shapes import TensorType
from ..tensors.dtypes import is_float

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read_image(path: Path, slots: Mapping[str, TensorType]) -> tuple[dict[str, np.ndarray], str]:
    """Fit the picture to the first slot that has an image's shape, and say what was done to it."""
    from PIL import Image, ImageOps

    name = next((name for name, slot in slots.items() if _channel_axis(slot) is not None), None)
    if name is None:
        raise DebuggerError(
            f"'{path}' is a picture, but no input has an image's shape (NCHW or NHWC, with 1, 3 or 4 channels). "
            "Preprocess it yourself, and give the arrays as .npz."
        )
    slot = slots[name]
    assert slot.shape is not None
    channels_first = _channel_axis(slot) == -3
    channels, height, width = slot.shape[-3:] if channels_first else (slot.shape[-1], *slot.shape[-3:-1])
    mode = _MODES[channels if isinstance(channels, int) else 3]
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to 8 bits, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    size = (width if isinstance(width, int) else image.width, height if isinstance(height, int) else image.height)
    pixels = np.atleast_3d(np.asarray(image.convert(mode).resize(size, Image.Resampling.BILINEAR)))
    if channels_first:
        pixels = pixels.transpose(2, 0, 1)
    if len(slot.shape) == 4:
        pixels = np.repeat(pixels[None], slot.shape[0] if isinstance(slot.shape[0], int) else 1, axis=0)
    scaled = slot.dtype is None or is_float(slot.dtype)
    origin = f"{path.name} as {mode}, {size[0]} by {size[1]}, from 0 to {1 if scaled else 255}"
    return {name: (pixels / 255).astype(slot.dtype) if scaled else pixels}, origin


def _channel_axis(slot: TensorType) -> int | None:
    if slot.shape is None or len(slot.shape) not in (3, 4):
        return None
    for axis in (-3, -1):
        if slot.shape[axis] in _MODES:
            return axis
    return -3 if len(slot.shape) == 4 and not isinstance(slot.shape[-3], int) else None
