"""Choose what else a model is held against: a converted copy of it, or a recording of its tensors."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from ...errors import DebuggerError
from ...text import counted
from .. import arrivals, markup
from ..loading import load_copy
from ..markup import tag
from ..site import Site
from . import file_picker


def _offer(parameter: str, noun: str, label: str, site: Site, find: Callable[[Path], Path]) -> None:
    def take(path: Path) -> None:
        st.query_params[parameter] = site.reference(find(path))

    with st.popover(f"Add a {noun}", icon=":material/add:"):
        file_picker.ask(label, f"Or the path of the {noun} on this machine", site, take, key=parameter)


def _pick(parameter: str, noun: str, site: Site, describe: Callable[[Path], str]) -> Path:
    """Show the URL's file beside a button that removes it. Raises DebuggerError if it is of no use."""
    line = st.container(width="content")
    st.button(f"Remove the {noun}", type="tertiary", icon=":material/close:", on_click=_forget, args=[parameter])
    path = site.locate(st.query_params[parameter])
    with line:
        markup.show(tag("div", markup.name(path.name), " ", tag("span.muted", describe(path))))
    return path


def _forget(parameter: str) -> None:
    kept = {name: value for name, value in st.query_params.items() if name not in (parameter, "sample")}
    st.query_params.from_dict(kept)


def _of_copy(path: Path) -> str:
    return f"is the copy, with {counted(len(load_copy(path).nodes), 'node')}. The model below is the original."


def _of_recording(path: Path) -> str:
    if not path.exists():
        raise DebuggerError(f"'{path}' does not exist. Remove the recording, and add it again.")
    if arrivals.is_recording(path):
        return "is the recording. It has its own inputs, so leave the sizes empty."
    return "has the expected values. Give the inputs that they came from."


def pick(model: Path, site: Site) -> tuple[Path | None, Path | None]:
    """Return the second model and the recording. Raises DebuggerError if the URL names one that is of no use."""
    other = recording = None
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.query_params.get("other"):
            other = _pick("other", "second model", site, _of_copy)
        else:
            label = (
                "A float16, quantised, optimised or exported copy, with its external weights if it has any, or a zip"
            )
            _offer("other", "second model", label, site, arrivals.second_model_in)
        if st.query_params.get("expected"):
            recording = _pick("expected", "recording", site, _of_recording)
        else:
            label = "The file that `onnx_debugger.record` wrote, or any .npz of expected values, under any names"
            _offer("expected", "recording", label, site, lambda path: arrivals.expected_in(path, model, site))
    return other, recording
