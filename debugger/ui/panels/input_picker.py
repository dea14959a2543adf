"""Choose the inputs: files of one sample or many, or generated ones with the sizes and the seed that the user gives."""

from dataclasses import replace
from pathlib import Path

import streamlit as st

from ...options import InputOptions
from ...store.inspection import Inspection
from .. import arrivals, fields, markup
from ..markup import tag
from ..navigation import edit
from ..site import Site
from . import file_picker, sizes


def _pick_file(model: Path, site: Site) -> None:
    def take(path: Path) -> None:
        st.query_params["inputs"] = site.reference(arrivals.inputs_in(path, model, site))

    with st.popover("Give inputs", icon=":material/upload:"):
        label = "Files of inputs (.npz, .npy, JSON, pictures or ONNX .pb test data), or a zip of them"
        label += ". Several .npz files or pictures are one sample each"
        file_picker.ask(label, "Or the path of a file, a folder or a zip on this machine", site, take)


def _forget_file() -> None:
    st.query_params.pop("inputs", None)
    edit("only", None)


def pick(model: Path, inspection: Inspection, site: Site) -> InputOptions:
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
            _pick_file(model, site)
        only = st.query_params.get("only") or None
        if only or (inputs and inputs.is_dir()):
            fields.text("only", "Only the sample named", "all of them")
    seed = fields.whole_number(st.query_params.get("seed"), "The seed") or 0
    return replace(sizes.read(inspection, st.query_params), inputs=inputs, sample=only, seed=seed)
