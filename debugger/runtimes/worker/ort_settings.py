"""The settings of an ONNX Runtime session, under the keys of a spec."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

CONFIG = "config."
ATTRIBUTES = {"threads": "intra_op_num_threads", "mem_reuse": "enable_mem_reuse", "mem_pattern": "enable_mem_pattern"}
CURES = {"threads": "1", "mem_reuse": "0", "mem_pattern": "0", "config.session.disable_prepacking": "1"}
"""Each switches off a way of running that should change no result: in parallel, in shared buffers, or prepacked."""


def is_a_setting(key: str) -> bool:
    return key in ATTRIBUTES or key.startswith(CONFIG)


def attributes_of(settings: Mapping[str, str]) -> dict[str, int]:
    """Return what to assign to a `SessionOptions`."""
    given = {key: settings[key] for key in ATTRIBUTES if key in settings}
    return {ATTRIBUTES[key]: int(text) if key == "threads" else text == "1" for key, text in given.items()}


def configuration_of(settings: Mapping[str, str]) -> dict[str, str]:
    return {key[len(CONFIG) :]: value for key, value in settings.items() if key.startswith(CONFIG)}


def is_taken(ort: Any, key: str) -> bool:
    """Whether this release has the setting."""
    return hasattr(ort.SessionOptions, ATTRIBUTES.get(key, "add_session_config_entry"))


def options_for(ort: Any, level: str, settings: Mapping[str, str]) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    for name, value in attributes_of(settings).items():
        setattr(options, name, value)
    for entry in configuration_of(settings).items():
        options.add_session_config_entry(*entry)
    return options
