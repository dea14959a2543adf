"""The lists of runs, bundles and sweeps, where each is reopened or deleted."""

from datetime import datetime
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from ...bundle.archive import read_bundle
from ...errors import DebuggerError
from ...graph.node import NodeId
from ...store.results import BackendInfo, Finding
from ...store.run import open_run
from ...sweep.store import SWEEP_FILE, is_running, open_sweep
from ...text import listed, printable
from .. import jobs, markup, palette, shelf
from ..formats import shortened
from ..ids import id_of, ids_of
from ..loading import stamp
from ..markup import tag
from ..navigation import go
from ..shelf import Item, Kind
from ..site import Site
from .verdict import imitation_badge, look_of

_ON_A_PAGE = 8
_MOST_CULPRITS = 3
_CONTENTS: dict[Kind, str] = {"run": " and its tensors", "bundle": "", "sweep": " and its runs"}


def show(site: Site) -> None:
    shelf.clear_drafts(site)
    items, running = shelf.items(site), {job.out: job for job in jobs.running()}
    for kind in _CONTENTS:
        stored = [item for item in items if item.kind == kind and item.path not in running]
        notice = st.session_state.pop(f"deleted {kind}", None)
        if kind != "run" and not stored and not notice:
            continue
        markup.show(tag("h2.heading", f"{kind.title()}s"), notice)
        rows = st.container(gap="small")
        pages = -(-len(stored) // _ON_A_PAGE)
        start = (st.pagination(pages, key=f"{kind} of {pages}") - 1) * _ON_A_PAGE if pages > 1 else 0
        with rows:
            if kind == "run" and not running and not stored:
                markup.show(tag("div.muted", "None yet. Each comparison is kept, and can be reopened here."))
            for job in running.values() if kind == "run" else ():
                _show_row(Item("run", job.out), _lines(job.out, _running(), job.title), site, is_busy=True)
            for item in stored[start : start + _ON_A_PAGE]:
                is_busy = kind == "sweep" and is_running(item.path)
                version = stamp(item.path / SWEEP_FILE if kind == "sweep" else item.path)
                _show_row(item, _describe(version, is_busy, item), site, is_busy=is_busy)


def _show_row(item: Item, lines: Markup, site: Site, *, is_busy: bool) -> None:
    name = printable(str(item.path))
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
        markup.show(lines)
        st.button("Reopen", key=f"reopen {name}", on_click=go, kwargs={item.kind: site.reference(item.path)})
        with st.popover("Delete", key=f"delete {name}", disabled=is_busy):
            markup.show(tag("div", "Delete ", markup.name(name), "? This cannot be undone."))
            label = f"Delete this {item.kind}{_CONTENTS[item.kind]}"
            st.button(label, key=f"confirm {name}", type="primary", on_click=_delete, args=[item, site])


def _delete(item: Item, site: Site) -> None:
    name = printable(str(item.path))
    try:
        kept = None if shelf.delete(item) else "Its folder stays, as it holds files that the debugger did not write."
        site.fixed_models(item.path).delete()
        notice = markup.notice(f"Deleted the {item.kind} {name}.", kept)
    except DebuggerError as error:
        notice = markup.notice(f"{name} is still there.", printable(str(error)), palette.VERMILION, role="alert")
    st.session_state[f"deleted {item.kind}"] = notice


def _running() -> Markup:
    return markup.badge(palette.RUNNING, "running")


def _lines(path: Path, state: Markup | None, title: str, culprit: str = "", *details: Markup | None) -> Markup:
    first = tag("div.row", state, tag("strong.text", printable(title)), tag("span.text", printable(culprit)))
    return tag("div", first, tag("div.row", tag("span.muted", markup.name(printable(str(path)))), *details))


def _at(culprits: list[str]) -> str:
    return f"at {listed(culprits, _MOST_CULPRITS)}" if culprits else ""


def _details(baseline: BackendInfo, candidate: BackendInfo, when: datetime) -> list[Markup | None]:
    sides = " against ".join(shortened(side.spec, 32) for side in (candidate, baseline))
    badge = imitation_badge(baseline.description + candidate.description)
    return [tag("span.muted", f"{sides}, {when.astimezone():%d %b %Y, %H:%M}"), badge]


@st.cache_resource(max_entries=200, show_spinner=False)
def _describe(version: str, is_busy: bool, _item: Item) -> Markup:
    path = _item.path
    try:
        if _item.kind == "sweep":
            return _describe_sweep(path, is_busy)
        return _describe_run(path) if _item.kind == "run" else _describe_bundle(path)
    except (DebuggerError, OSError, ValueError) as error:
        if is_busy:
            return _lines(path, _running(), "The sweep is starting")
        state = markup.badge(palette.VERDICTS["inconclusive"], "unreadable")
        return _lines(path, state, path.name, "", tag("span.muted", printable(str(error))))


def _describe_run(folder: Path) -> Markup:
    result = open_run(folder).result
    operators = {id_of(node): node.op_type for node in result.nodes}

    def label(node: NodeId) -> str:
        return f'{operators.get(node)} "{shortened(node.name, 60)}"'

    def place(finding: Finding) -> str:
        nodes = ids_of(finding)
        ends = nodes[:1] + nodes[1:][-1:] if finding.needs_context else nodes[:1]
        return " to ".join(map(label, ends)) or "the whole model"

    culprits = [
        *map(place, result.findings),
        *(f"{label(id_of(each))}, a defect of the model" for each in result.defects),
    ]
    return _lines(
        folder,
        markup.badge(look_of(result), result.verdict),
        " against ".join(filter(None, (result.other_model, result.model))),
        _at(culprits),
        *_details(result.baseline, result.candidate, datetime.fromisoformat(result.created)),
    )


def _describe_bundle(path: Path) -> Markup:
    manifest = read_bundle(path).manifest
    return _lines(
        path,
        markup.tinted("span.badge", palette.GREY, "anonymous" if manifest.anonymized else "not anonymous"),
        manifest.title,
        manifest.culprits and f"at {manifest.culprits}",
        *_details(manifest.baseline, manifest.candidate, datetime.fromtimestamp(path.stat().st_mtime)),
    )


def _describe_sweep(folder: Path, is_busy: bool) -> Markup:
    sweep = open_sweep(folder)
    culprits = [" + ".join(bug.operators) or "the whole model" for bug in sweep.bugs]
    return _lines(
        folder,
        _running() if is_busy else markup.badge(palette.VERDICTS[sweep.verdict], sweep.verdict),
        sweep.headline(is_running=is_busy),
        _at(culprits),
        *_details(sweep.baseline, sweep.candidate, datetime.fromisoformat(sweep.created)),
    )
