"""A bundle's finding and contents. The page is drawn from its data: its own report and script are never used."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from ...bundle.archive import Bundle, Manifest, read_bundle
from ...bundle.heatmaps import Heatmap, heatmaps
from ...bundle.report import EDGE_HEADER, labelled_outputs, ranking_table, ranking_title, worst_elements
from ...text import counted
from .. import markup, palette
from ..formats import side_name
from ..loading import stamp
from ..markup import tag
from ..panels import releases, remedies
from ..panels.verdict import backends_row, show_workaround

_MOST_FILES = 32


@st.cache_resource(max_entries=4, show_spinner=False)
def _bundle(version: str, _path: Path) -> Bundle:
    return read_bundle(_path)


def show(path: Path) -> None:
    bundle = _bundle(stamp(path), path)
    manifest, finding = bundle.manifest, bundle.manifest.finding
    wrong = side_name(finding.wrong_side, has_copy=bool(manifest.copy))
    blame = "It is held against a recording." if finding.submodules else f"Wrong side: {wrong}."
    with st.container(key="narrow"):
        lines = (
            tag("h1.heading", manifest.title),
            tag("div.text", finding.cause, " ", tag("span.muted", blame)),
            backends_row(manifest.baseline, manifest.candidate, has_copy=bool(manifest.copy)),
            *(tag("div.muted", note) for note in manifest.notes),
            None if manifest.anonymized else tag("div.muted", "The bundle may hold real names, weights and inputs."),
        )
        markup.show(markup.tinted("div.notice.stack", palette.VERMILION, *lines))
        name = path.with_suffix(".zip").name
        st.download_button("Download the bundle", path.read_bytes, name, "application/zip", type="primary")
        _show_values(bundle)
        show_workaround(
            finding, "Workaround for the whole model" if manifest.copy else "Workaround for the bundle's model"
        )
        if cure := remedies.table("What cured this bug in the whole model", manifest.remedies):
            markup.show(cure)
        if manifest.bisection:
            releases.show(manifest.bisection)
        markup.show(
            _table(ranking_title(finding), ranking_table(finding)),
            *_models(manifest),
            _block("What repro.py printed when the bundle was made", manifest.transcript),
        )
        files, environment = st.columns(2)
        with files:
            sizes = list(bundle.sizes.items())[:_MOST_FILES]
            markup.show(markup.table("Files", (), ([markup.name(file), counted(size, "byte")] for file, size in sizes)))
        with environment:
            markup.show(markup.table("Environment", (), bundle.environment.items()))


def _models(manifest: Manifest) -> list[Markup | None]:
    if not (copy := manifest.copy):
        return [_block(f"The model, of {counted(manifest.nodes, 'node')}", manifest.model_text)]
    return [
        _table("The weight that changed", copy.weight),
        _block(f"The original, of {counted(manifest.nodes, 'node')}, at {manifest.culprits}", manifest.model_text),
        _block(f"The copy, of {counted(copy.nodes, 'node')}, at {copy.culprits}", copy.model_text),
        _table("Inputs and outputs", [EDGE_HEADER, *copy.edges]),
    ]


def _table(title: str, rows: Sequence[Sequence[str]]) -> Markup | None:
    """The first row is the header."""
    return markup.table(title, rows[0], rows[1:]) if rows[1:] else None


def _show_values(bundle: Bundle) -> None:
    tensors, message = labelled_outputs(bundle), bundle.manifest.finding.message
    markup.show(
        _block("The runtime's words", message) if message else None,
        tag("div.row", *map(_figure, heatmaps(tensors))),
        _table("The elements that differ most", worst_elements(tensors)),
    )


def _figure(heatmap: Heatmap) -> Markup:
    style = "display: block; width: 100%; height: 11rem; image-rendering: pixelated"
    picture = tag("img", src=heatmap.source, alt=f"Heatmap: {heatmap.title}", style=style)
    parts = tag("h3.subheading", heatmap.title), picture, tag("div.muted", heatmap.caption)
    return tag("div", *parts, style="flex: 1 1 14rem")


def _block(title: str, text: str) -> Markup:
    return tag("div.table", tag("h3.subheading", title), tag("div.message", text))
