"""Choose the baseline and the candidate."""

from dataclasses import replace

import streamlit as st

from ...errors import DebuggerError
from ...runtimes.registry import parse_spec
from .. import markup
from ..backend_list import BackendList
from ..markup import tag
from ..site import Site


def _with_options(side: str, text: str) -> str:
    spec = parse_spec(text)
    options = dict(spec.options)
    for option, menu in spec.menus.items():
        given = options.pop(option, menu.default)
        choices = list(dict.fromkeys([*menu.values, menu.default, given]))
        value = st.selectbox(menu.label, choices, choices.index(given), key=f"{side} {option} {text}", width=115)
        if value != menu.default:
            options[option] = value
    return str(replace(spec, options=options))


def _without_main_options(text: str) -> str:
    spec = parse_spec(text)
    return spec.name if spec.options.keys() <= spec.menus.keys() else text


def _remark(text: str, known: BackendList) -> str:
    """Return what a spec does not show: the release behind a path, or a download ahead."""
    spec = parse_spec(text)
    if spec.download:
        return f"The first run installs {spec.download}."
    listed = [each for each in known.backends if each.spec == text and each.available and "python" in spec.options]
    return f"From your active environment: {listed[0].description}." if listed else ""


def pick(side: str, preset: str | None, known: BackendList, site: Site) -> str | None:
    """Return the chosen spec, or None if there is none yet or it cannot be used."""
    first = _without_main_options(preset) if preset else None
    offered = [backend.spec for backend in known.backends if backend.available]
    choices = list(dict.fromkeys([*offered, *filter(None, [first])]))
    try:
        with st.container(horizontal=True):
            text = st.selectbox(
                side,
                choices,
                choices.index(first) if first else None,
                key=f"{side} {preset}",
                accept_new_options=True,
                placeholder="Choose a backend",
                help="Choose one, or type any spec, such as `python:module=my_backend` or `ort-cuda:device_id=1`.",
            )
            if not text:
                return None
            site.check_spec(text)
            chosen = _with_options(side, preset if preset and text == first else text)
        if remark := _remark(chosen, known):
            markup.show(tag("div.muted", remark))
        return chosen
    except DebuggerError as error:
        markup.show_error(f"This {side.lower()} cannot be used.", error)
        return None


def show_unavailable(known: BackendList) -> None:
    missing = [backend for backend in known.backends if not backend.available]
    if missing:
        with st.popover(f"Unavailable here: {len(missing)}", type="tertiary"):
            rows = ([tag("strong", backend.spec), tag("span.text", backend.reason)] for backend in missing)
            markup.show(markup.table("Backends that do not start on this machine", (), rows))
