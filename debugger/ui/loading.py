"""Models and runs, read once for all pages. A file that changes is read again."""

from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from .. import api
from ..graph.graph import Graph
from ..graph.load import load_graph
from ..graph.node import NodeId
from ..options import InputOptions, path_of
from ..store.inspection import Inspection
from ..store.run import Run, open_run
from .blind_spots import BlindSpot, blind_spots
from .counterpart import Counterpart
from .outline import Outline, outline_of_copy, outline_of_model, outline_of_run


@dataclass(frozen=True)
class OpenRun:
    run: Run
    outline: Outline
    blind_spots: dict[NodeId, BlindSpot]
    counterpart: Counterpart | None
    """The second model, if the run has one."""


@dataclass(frozen=True)
class OpenModel:
    inspection: Inspection
    outline: Outline


def stamp(path: Path | None) -> str:
    """Return a text that changes when a file is rewritten, or a folder replaced."""
    return f"{path}@{path.stat().st_mtime_ns}" if path and path.exists() else str(path)


def run_stamp(folder: Path) -> str:
    """The folder's own stamp changes when a fix or a bisection is stored in it."""
    return stamp(folder / "run.json")


def _bare(graph: Graph) -> Graph:
    return Graph(graph.path, graph.without_weights(), {}, needs_repair=False)


@st.cache_resource(max_entries=4, show_spinner=False)
def _bare_graph(version: str, _model: Path, is_copy: bool = False) -> Graph:
    return _bare(load_graph(_model, is_copy=is_copy))


@st.cache_resource(max_entries=4, show_spinner=False)
def _run(version: str, _folder: Path) -> OpenRun:
    run = open_run(_folder)
    graph = _bare_graph(version, run.model_path)
    spots = blind_spots(run, graph)
    outline, counterpart = outline_of_run(version, run.result, graph, spots), None
    if matching := run.result.matching:
        original, copy = load_graph(run.model_path), load_graph(run.other_model_path, is_copy=True)
        counterpart = Counterpart(
            matching, original, copy, outline, outline_of_copy(version, _bare(copy), matching, outline)
        )
    return OpenRun(run, outline, spots, counterpart)


@st.cache_resource(max_entries=8, show_spinner=False)
def _model(version: str, _path: Path, _options: InputOptions) -> OpenModel:
    inspection = api.inspect(_path, **vars(_options))
    return OpenModel(inspection, outline_of_model(version, inspection, _bare_graph(stamp(_path), _path)))


def load_copy(model: Path) -> Graph:
    """Return a second model, without its large weights."""
    return _bare_graph(stamp(model), model, is_copy=True)


def load_run(folder: Path) -> OpenRun:
    return _run(run_stamp(folder), folder)


def load_model(path: Path, options: InputOptions) -> OpenModel:
    return _model(f"{stamp(path)} {stamp(path_of(options.inputs))} {options}", path, options)
