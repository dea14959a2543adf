"""Where uv is set to take packages from, for a user who has set up uv and not pip."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path


def uv_sources() -> dict[str, str]:
    """Return uv's indexes and folders of wheels as pip's variables. It is empty if uv is set to none."""
    found = list(_in_variables())
    for path in _settings_files():
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # uv itself says what is wrong with it.
            found += _in_file(path)
    sources: dict[str, list[str]] = {}
    for name, value in found:
        sources.setdefault(f"PIP_{name.upper().replace('-', '_')}", []).append(value)
    return {name: values[0] if name == "PIP_INDEX_URL" else " ".join(values) for name, values in sources.items()}


def _in_variables() -> Iterator[tuple[str, str]]:
    for name, variables in (
        ("index-url", ("UV_DEFAULT_INDEX", "UV_INDEX_URL")),
        ("extra-index-url", ("UV_INDEX", "UV_EXTRA_INDEX_URL")),
    ):
        for url in " ".join(os.environ.get(each, "") for each in variables).split():
            yield name, re.sub(r"^[\w.-]+=", "", url)  # An index may be given as NAME=URL.
    yield from (("find-links", each) for each in os.environ.get("UV_FIND_LINKS", "").split(",") if each)


def _settings_files() -> list[Path]:
    if given := os.environ.get("UV_CONFIG_FILE"):
        return [Path(given)]
    user = os.environ.get("APPDATA") or os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    system = [*os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep), os.environ.get("PROGRAMDATA", "/etc")]
    return [] if os.environ.get("UV_NO_CONFIG") else [Path(each) / "uv" / "uv.toml" for each in (user, *system)]


def _in_file(path: Path) -> Iterator[tuple[str, str]]:
    whole = tomllib.loads(path.read_text(encoding="utf-8"))
    for index in whole.get("index", []):
        name = "index-url" if index.get("default") else "extra-index-url"
        yield "find-links" if index.get("format") == "flat" else name, index["url"]
    settings = whole | whole.get("pip", {})
    for name in ("index-url", "extra-index-url", "find-links"):
        values = settings.get(name, [])
        yield from ((name, each) for each in ([values] if isinstance(values, str) else values))
    if settings.get("no-index"):
        yield "no-index", "1"
