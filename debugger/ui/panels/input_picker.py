"""Choose the inputs: a file, or generated ones with the sizes and the seed that the user gives."""

from dataclasses import replace
from pathlib import Path

import streamlit as st

from ...options import InputOptions
from ...store.inspection import Inspection
from .. import fields, markup, uploads
from ..markup import tag
from ..site import Site
from . import sizes


def _pick_file(site: Site) -> None:
    with st.popover("Give inputs", icon=":material/upload:"):
        key = f"inputs {st.session_state.get('uploads', 0)}"
        files = st.file_uploader(
            "An .npz, .npy, JSON or image file, or ONNX .pb test data", accept_multiple_files=True, key=key
        )
        path = st.text_input("Or their path on this machine", key=f"path of {key}") if site.local else ""
    if files or path:
        st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1
        if files:
            folder = uploads.store({file.name: file.getvalue() for file in files}, site.uploads)
            chosen = uploads.find_inputs(folder) or (folder / files[0].name if len(files) == 1 else folder)
        else:
            chosen = Path(path).expanduser()
        st.query_params["inputs"] = site.reference(chosen)
        st.rerun()


def _forget_file() -> None:
    st.query_params.pop("inputs", None)


def pick(inspection: Inspection, site: Site) -> InputOptions:
    """The sizes and the seed hold beside a file too, for the inputs that it lacks."""
    inputs = None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        sizes.offer(inspection)
        fields.text("seed", "Seed of generated inputs", "0")
        if reference := st.query_params.get("inputs"):
            with st.container(width="content", gap="xxsmall"):
                markup.show(tag("span.muted", "Inputs from ", markup.name(Path(reference).name)))
                st.button("Generate them instead", on_click=_forget_file)
            inputs = site.locate(reference)
        else:
            _pick_file(site)
    seed = fields.whole_number(st.query_params.get("seed"), "The seed") or 0
    return replace(sizes.read(inspection, st.query_params), inputs=inputs, seed=seed)
