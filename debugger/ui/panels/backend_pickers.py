"""Choose the baseline and the candidate."""

import contextlib
from dataclasses import replace

import streamlit as st
from markupsafe import Markup

from ...errors import DebuggerError
from ...runtimes.registry import parse_spec
from ...runtimes.spec import Spec
from .. import fields, markup
from ..backend_list import BackendList
from ..formats import side_name
from ..markup import tag
from ..navigation import edit
from ..site import Site


def _offer_menus(role: str, spec: Spec) -> None:
    def change(_: str) -> None:
        chosen = {option: st.session_state[f"{role} {option}"] for option in spec.menus}
        defaults = {option: menu.default for option, menu in spec.menus.items()}
        options = {key: value for key, value in {**spec.options, **chosen}.items() if value != defaults.get(key)}
        edit(role, str(replace(spec, options=options)))

    for option, menu in spec.menus.items():
        given = spec.options.get(option, menu.default)
        choices = list(dict.fromkeys([*menu.values, menu.default, given]))
        st.selectbox(menu.label, choices, width=115, **fields.showing(f"{role} {option}", given, change))


def _without_menus(text: str) -> str:
    """Return what the menus do not show of a spec; all of it, if it is malformed."""
    with contextlib.suppress(DebuggerError):
        spec = parse_spec(text)
        return str(replace(spec, options={key: value for key, value in spec.options.items() if key not in spec.menus}))
    return text


def _remark(spec: Spec, known: BackendList) -> Markup | None:
    """Return what the box does not show: a download ahead, or the release behind a path."""
    if spec.download:
        return tag("div.muted", f"The first run installs {spec.download}.")
    listed = [each for each in known.backends if each.spec == str(spec) and each.available]
    if listed and "python" in spec.options:
        return tag("div.muted", f"From your active environment: {listed[0].description}.")
    return None


def pick(role: str, default: str | None, known: BackendList, site: Site, *, has_copy: bool = False) -> str | None:
    """Return the URL's spec, or else the default. Return None if there is neither, or it cannot be used."""
    label = f"Backend of the {side_name(role, has_copy=True)}" if has_copy else role.capitalize()
    text = st.query_params.get(role, default)
    shown = _without_menus(text) if text else None
    offered = [backend.spec for backend in known.backends if backend.available]
    try:
        with st.container(horizontal=True):
            st.selectbox(
                label,
                list(dict.fromkeys([*offered, *filter(None, [shown])])),
                0 if shown else None,
                accept_new_options=True,
                placeholder="Choose a backend",
                help="Choose one, or type any spec, such as `python:module=my_backend` or `ort-cuda:device_id=1`.",
                **fields.showing(role, shown, lambda typed: edit(role, typed or "")),
            )
            if not text:
                return None
            site.check_spec(text)
            _offer_menus(role, spec := parse_spec(text))
        # A link may have brought the spec, and the box may cut it short.
        is_foreign = spec.runs_user_code and text != default and shown not in offered
        warning = tag("div.muted", "Compare will load the code or files named in ", markup.name(text), ".")
        if any(remarks := [_remark(spec, known), warning if is_foreign else None]):
            markup.show(*remarks)
        return str(spec)
    except DebuggerError as error:
        markup.show_error(f"This {label.lower()} cannot be used.", error)
        return None


def show_unavailable(known: BackendList) -> None:
    missing = [backend for backend in known.backends if not backend.available]
    if missing:
        with st.popover(f"Unavailable here: {len(missing)}", type="tertiary"):
            rows = ([tag("strong", backend.spec), tag("span.text", backend.reason)] for backend in missing)
            markup.show(markup.table("Backends that do not start on this machine", (), rows))
