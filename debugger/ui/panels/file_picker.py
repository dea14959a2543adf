"""Take files by upload or by path, alike for a model and for its inputs, and name those that go unused."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from ...errors import DebuggerError
from ...inputs.formats import SUFFIXES
from ...text import listed
from .. import arrivals, markup, palette, uploads
from ..loading import stamp
from ..site import Site


def ask(
    label: str, path_label: str, site: Site, take: Callable[[Path], None], example: str | None = None, key: str = ""
) -> None:
    """`take` gets a file or a folder. It changes the URL, or else raises DebuggerError.

    `key` tells the pickers of one page apart.
    """
    # A new key empties a widget. A refused file that stayed would be part of the next upload.
    widget = f"upload {key} {st.session_state.setdefault('uploads', 0)}"
    files = st.file_uploader(label, accept_multiple_files=True, key=widget)
    typed = st.text_input(path_label, placeholder=example, key=f"path of {widget}").strip() if site.local else ""
    refusal = st.session_state.pop(f"refusal {key}", None)
    if files or typed:
        try:
            with st.spinner("Reading the files"):
                take(uploads.store(files, site.uploads) if files else arrivals.typed_path(typed, site))
        except DebuggerError as error:
            if not files:  # The path stays, to be corrected.
                markup.show_error("This path cannot be used.", error)
                return
            st.session_state[f"refusal {key}"] = str(error)
        st.session_state["uploads"] += 1
        st.rerun()
    if refusal:
        markup.show_error("This upload cannot be used.", refusal)


@st.cache_resource(max_entries=8, show_spinner=False)
def _unused(version: str, _model: Path, _inputs: Path | None, _site: Site, _given: dict[str, Path | None]) -> list[str]:
    return arrivals.unused_files(_model, _inputs, _site, **_given)


def show_unused(model: Path, inputs: Path | None, other: Path | None, expected: Path | None, site: Site) -> None:
    typed = site.locate(folder) if site.local and (folder := st.query_params.get("folder")) else None
    given = {"typed": typed, "other": other, "expected": expected}
    if unused := _unused(" ".join(map(stamp, (model, inputs, *given.values()))), model, inputs, site, given):
        title = f"{'Given' if typed else 'Uploaded'}, but not used: {listed(unused)}"
        hint = "Among several files, one is fed if it, or an array in it, is named after an input."
        may_be_inputs = any(name.lower().endswith(SUFFIXES) for name in unused)
        markup.show(markup.notice(title, hint if may_be_inputs else None, palette.ORANGE))
