"""Upload a model, give its path, pick a sample, or reopen what is stored."""

from pathlib import Path

import streamlit as st

from onnx_debugger.sample_models import SAMPLES

from ...errors import DebuggerError
from ...options import Options
from .. import arrivals, backend_list, markup
from ..markup import tag
from ..navigation import go
from ..panels import file_picker, stored
from ..panels.verdict import sample_title
from ..site import Site
from . import progress

_SAMPLES_IN_A_ROW = 4


def show(site: Site) -> None:
    backend_list.start_probing(site)
    with st.container(key="narrow"):
        markup.show(
            tag("h1.title", "Find the node where two backends part"),
            tag(
                "div.muted",
                "Open an ONNX model to read its shapes, then run it node by node on two backends, against a converted "
                "copy, or against a recording.",
            ),
        )
        file_picker.ask(
            "The .onnx file, with its external weights and its inputs if it has any, or a zip of them; or a bundle",
            "Or the path of any of these, or of a run or a sweep, on this machine; best for large ones",
            site,
            lambda path: go(**arrivals.place_of(path, site)),
            example="models/unet.onnx",
        )
        _offer_samples(site)
        stored.show(site)


# Written once, so that a second click does not rewrite the files that a run is reading.
@st.cache_resource(show_spinner=False, validate=lambda paths: all(path.exists() for path in paths))
def _sample_files(name: str, folder: Path) -> list[Path]:
    """Return the inputs, the model, and its copy if it has one."""
    try:
        model, inputs = SAMPLES[name].write(folder)
        return [inputs, model, *filter(None, [SAMPLES[name].write_other(folder)])]
    except OSError as error:
        raise DebuggerError(
            f"Cannot write to '{folder}': {error.strerror}. Start the app in another folder."
        ) from error


def _open_sample(name: str, site: Site, *, compare: bool) -> None:
    inputs, *models = _sample_files(name, site.uploads / name)
    setup = dict(zip(("model", "other"), map(site.reference, models), strict=False))
    setup |= {"inputs": site.reference(inputs), "sample": name}
    if compare:
        options = Options(baseline=SAMPLES[name].baseline, candidate=SAMPLES[name].candidate, inputs=inputs)
        progress.start(models, options, setup, site)
    go(**setup)
    st.rerun()


def _offer_samples(site: Site) -> None:
    markup.show(tag("h2.heading", "Or try a sample"))
    for number, (name, sample) in enumerate(SAMPLES.items()):
        if number % _SAMPLES_IN_A_ROW == 0:
            cards = iter(st.columns(_SAMPLES_IN_A_ROW))
        with next(cards).container(border=True, height="stretch", vertical_alignment="distribute"):
            markup.show(sample_title(sample, "strong"), tag("div.muted", sample.description))
            if st.button("Open", key=f"sample-{name}", type="secondary" if number else "primary"):
                _open_sample(name, site, compare=number == 0 or sample.build_other is not None)
