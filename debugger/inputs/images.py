"""Turn a picture into a model's image input."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import DebuggerError
from ..graph.shapes import TensorType
from ..tensors.dtypes import is_float

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_CUT = ", cut from 16 bits to 8,"
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def takes_image(slot: TensorType) -> bool:
    return _channel_axis(slot) is not None


def read_image(path: Path, slots: Mapping[str, TensorType]) -> tuple[dict[str, np.ndarray], str]:
    """Fit the picture to the first slot that has an image's shape, and say what was done to it."""
    name = next((name for name, slot in slots.items() if takes_image(slot)), None)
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
    image, depth = _opened(path)
    size = (width if isinstance(width, int) else image.width, height if isinstance(height, int) else image.height)
    pixels, white = _pixels(image, mode, size)
    if slot.dtype == np.uint8 and pixels.max() > 255:
        pixels, white, depth = (pixels >> 8).astype(np.uint8), 255, _CUT
    if channels_first:
        pixels = pixels.transpose(2, 0, 1)
    if len(slot.shape) == 4:
        pixels = np.repeat(pixels[None], slot.shape[0] if isinstance(slot.shape[0], int) else 1, axis=0)
    scaled = slot.dtype is None or is_float(slot.dtype)
    origin = f"{path.name}{depth} as {mode}, {size[0]} by {size[1]}, from 0 to {1 if scaled else white}"
    return {name: (pixels / white).astype(slot.dtype) if scaled else pixels}, origin


def _opened(path: Path) -> tuple["Image", str]:
    """Return the upright picture, and words for the bits that were lost, if any were."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        # Of 16-bit colour, Pillow keeps the upper byte.
        is_cut = not file.mode.startswith("I") and any(";16" in str(tile.args) for tile in file.tile)
        image = ImageOps.exif_transpose(file)
    if is_cut and np.asarray(image.convert("RGB")).max() < 16:
        raise DebuggerError(
            f"'{path}' has 16-bit colour, of which only the upper 8 bits can be read, and those are almost black. "
            "Preprocess it yourself, and give the arrays as .npz."
        )
    return image, _CUT * is_cut


def _pixels(image: "Image", mode: str, size: tuple[int, int]) -> tuple[np.ndarray, int]:
    """Return rows, columns and channels, and the value of white."""
    from PIL.Image import Resampling

    if not image.mode.startswith("I"):
        return np.atleast_3d(np.asarray(image.convert(mode).resize(size, Resampling.BILINEAR))), 255
    # Pillow's own conversion would clip 16-bit grey to 8 bits.
    grey = np.asarray(image.convert("I").resize(size, Resampling.BILINEAR)).astype(np.uint16)
    return np.dstack([np.full_like(grey, 65535) if band == "A" else grey for band in mode]), 65535


def _channel_axis(slot: TensorType) -> int | None:
    if slot.shape is None or len(slot.shape) not in (3, 4):
        return None
    for axis in (-3, -1):
        if slot.shape[axis] in _MODES:
            return axis
    return -3 if len(slot.shape) == 4 and not isinstance(slot.shape[-3], int) else None
