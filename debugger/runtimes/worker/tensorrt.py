"""The options that ONNX Runtime's TensorRT provider gets for each model."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

PROFILE_KEYS = ("trt_profile_min_shapes", "trt_profile_opt_shapes", "trt_profile_max_shapes")
LACKS_PROFILE = re.compile(r"Following input\(s\) has no associated shape profiles provided: .*")
LACKS_SHAPE = re.compile(r"TensorRT input: .* has no shape specified\. Please run shape inference on the onnx model")


def with_timing_cache(options: Mapping[str, str], folder: Path) -> dict[str, str]:
    """The engine cache would confuse similar cuts, so only the timing cache is on."""
    timing = {"trt_timing_cache_enable": "True", "trt_timing_cache_path": str(folder)}
    return {**timing, **options, "trt_engine_cache_enable": "False"}


def has_profile(options: Mapping[str, str]) -> bool:
    return any(key in options for key in PROFILE_KEYS)


def without_profile(options: Mapping[str, str]) -> dict[str, str]:
    """ONNX Runtime then builds for the very shapes that it is fed."""
    return {key: value for key, value in options.items() if key not in PROFILE_KEYS}


def for_a_cut(options: Mapping[str, str], feeds: Mapping[str, Any]) -> dict[str, str]:
    """Return the options for a model with other inputs than the user's, since a profile must name every input.

    TensorRT picks its kernels by the profile, so the cut keeps it if it can: its new inputs get their own shapes.
    """
    named = _shapes_in(options.get(PROFILE_KEYS[0], ""))
    others = {name: value for name, value in feeds.items() if name not in named}
    if len(others) == len(feeds) or not all(_has_a_plain_shape(*each) for each in others.items()):
        return without_profile(options)
    profiles = max(map(len, named.values()))
    added = [f"{name}:{_spelt(value.shape)}" for name, value in others.items()] * profiles
    return {key: ",".join([value, *added]) if key in PROFILE_KEYS else value for key, value in options.items()}


def renamed(options: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    """Return the options with the profile's inputs under other names."""

    def profile(text: str) -> str:
        return ",".join(f"{names[name]}:{_spelt(each)}" for name, shapes in _shapes_in(text).items() for each in shapes)

    return {key: profile(value) if key in PROFILE_KEYS else value for key, value in options.items()}


def check_profile(options: Mapping[str, str], feeds: Mapping[str, Any]) -> None:
    """Raise NotImplementedError for an input outside the first profile, which is the one that ONNX Runtime runs."""
    lowest, _, highest = (_shapes_in(options.get(key, "")) for key in PROFILE_KEYS)
    for name in (name for name in feeds if name in lowest and name in highest):
        value, low, high = feeds[name], lowest[name][0], highest[name][0]
        if not isinstance(value, np.ndarray) or _may_be_a_shape(value):  # Its profile then bounds its values.
            continue
        if value.ndim != len(low) or not all(a <= size <= b for a, size, b in zip(low, value.shape, high)):
            raise NotImplementedError(
                f"'{name}' is {_spelt(value.shape)}, outside the profile of {_spelt(low)} to {_spelt(high)}. "
                "Give sizes or inputs within it (--shape or --inputs)"
            )


def _shapes_in(text: str) -> dict[str, list[tuple[int, ...]]]:
    """Read `a:1x3,b:1x2,a:8x3`. A name comes once for each profile, and may hold colons."""
    shapes: dict[str, list[tuple[int, ...]]] = {}
    for name, dims in re.findall(r"([^,]+):(\d+(?:x\d+)*)(?:,|$)", text):
        shapes.setdefault(name, []).append(tuple(map(int, dims.split("x"))))
    return shapes


def _spelt(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _may_be_a_shape(value: np.ndarray) -> bool:
    return value.ndim < 2


def _has_a_plain_shape(name: str, value: Any) -> bool:
    return isinstance(value, np.ndarray) and not _may_be_a_shape(value) and "," not in name
