"""Choose the inputs: a file, or generated ones with the sizes and the seed that the user gives."""

from pathlib import Path

import streamlit as st

from ...options import InputOptions
from ...store.inspection import Inspection
from .. import markup, uploads
from ..markup import tag
from ..site import Site


def _size(label: str, key: str, number: int) -> int | None:
    with st.container(width=150, gap="xxsmall"):
        # The widget's own label is Markdown, even when it is hidden.
        markup.show(tag("span.muted", markup.name(label)))
        return st.number_input(
            f"Size of dimension {number}", 1, value=None, key=key, placeholder="dynamic", label_visibility="collapsed"
        )


def _pick_sizes(model: Path, inspection: Inspection) -> tuple[dict[str, int], dict[str, tuple[int, ...]]]:
    sizes = {name: _size(name, f"dim {model} {name}", number) for number, name in enumerate(inspection.dims, start=1)}
    dims = {name: size for name, size in sizes.items() if size}
    shapes = {}
    # An axis with no name can be set only as part of its input's whole shape.
    for tensor in inspection.inputs:
        if tensor.shape and None in tensor.shape:
            shape = [
                _size(f"{tensor.name}[{axis}]", f"axis {model} {tensor.name} {axis}", axis)
                if size is None
                else (dims.get(size) if isinstance(size, str) else size)
                for axis, size in enumerate(tensor.shape)
            ]
            if all(shape):
                shapes[tensor.name] = tuple(filter(None, shape))
    return dims, shapes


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


def pick(model: Path, inspection: Inspection, site: Site) -> InputOptions:
    reference = st.query_params.get("inputs")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if reference:
            inputs = site.locate(reference)
            with st.container(width="content", gap="xxsmall"):
                markup.show(tag("span.muted", "Inputs from ", markup.name(inputs.name)))
                st.button("Generate them instead", on_click=_forget_file)
            return InputOptions(inputs=inputs)
        dims, shapes = _pick_sizes(model, inspection)
        seed = st.number_input("Seed of generated inputs", min_value=0, value=0, width=170)
        _pick_file(site)
    return InputOptions(dims=dims, shapes=shapes, seed=seed)
