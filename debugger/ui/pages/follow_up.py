"""Another comparison that a run leads to: a hunt, or one of its samples alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from ...store.results import SampleResult
from ...store.run import Run
from .. import jobs
from ..navigation import go
from ..panels import limits
from ..site import Site
from . import progress


def offer_hunt(run: Run, site: Site) -> None:
    """A hunt stops at once if there is a finding."""
    if not run.result.findings and limits.hunt_button():
        job = jobs.find(run.folder)
        _follow(run, site, {}, hunt=limits.hunt_seconds(job.setup if job else {}))


def offer_alone(run: Run, site: Site, sample: SampleResult) -> None:
    if st.button("Compare it alone", help="Node by node, in a run of its own."):
        _follow(run, site, {"only": sample.name}, sample=sample.name, hunt=None)


def _follow(run: Run, site: Site, setup: Mapping[str, str], **changes: Any) -> None:
    if job := jobs.find(run.folder):
        progress.start(job.models, replace(job.options, **changes), {**job.setup, **setup}, site)
    # A run does not keep the paths that it was given, but it has copies of the models.
    sides = {"baseline": run.result.baseline.spec, "candidate": run.result.candidate.spec}
    other = site.reference(run.other_model_path) if run.result.other_model else None
    go(model=site.reference(run.model_path), other=other, **sides, **setup)
    st.rerun()
