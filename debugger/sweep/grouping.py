"""From the results of many models to one verdict and a few bugs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..store.results import Verdict
from .results import Bug, ModelFinding, ModelResult

Sighting = tuple[str, ModelFinding]
"""A model's name, and one of its findings."""


def overall_verdict(models: Sequence[ModelResult]) -> Verdict:
    verdicts = {model.verdict for model in models}
    if "diverges" in verdicts:
        return "diverges"
    return "agree" if verdicts == {"agree"} else "inconclusive"


def group_findings(models: Sequence[ModelResult]) -> tuple[Bug, ...]:
    return tuple(sorted(map(_bug, _grouped(models)), key=lambda bug: -len(bug.models)))


def first_findings(bug: Bug, models: Sequence[ModelResult]) -> dict[str, int]:
    """Return, for each of a bug's models, the index of its first finding that belongs to the bug."""
    findings = {model.name: model.findings for model in models}
    sightings = next((each for each in _grouped(models) if _bug(each) == bug), [])
    return {name: findings[name].index(finding) for name, finding in reversed(sightings)}


def _grouped(models: Sequence[ModelResult]) -> list[list[Sighting]]:
    alike: dict[object, list[Sighting]] = defaultdict(list)
    for model in models:
        for finding in model.findings:
            key = finding.operators, finding.kind, finding.pattern, frozenset(finding.optimizers)
            alike[key].append((model.name, finding))
    return [part for sightings in alike.values() for part in _split_by_side(sightings)]


def _split_by_side(sightings: list[Sighting]) -> Iterator[list[Sighting]]:
    """A fault of the baseline is not one of the candidate. An unknown side alone is no reason to split."""
    sides = dict.fromkeys(finding.wrong_side for _, finding in sightings)
    if len(sides.keys() - {"unknown"}) < 2:
        yield sightings
    else:
        yield from ([each for each in sightings if each[1].wrong_side == side] for side in sides)


def _bug(sightings: list[Sighting]) -> Bug:
    first = sightings[0][1]
    return Bug(
        operators=first.operators,
        kind=first.kind,
        pattern=first.pattern,
        optimizers=first.optimizers,
        example=first.cause,
        models=tuple(dict.fromkeys(name for name, _ in sightings)),
    )
