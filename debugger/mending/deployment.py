"""What a fix ships, and the remedies that change it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ..graph.graph import Graph
from ..runtimes.spec import Setting, Spec
from ..store.fixes import RemedyKind, Widening


@dataclass(frozen=True)
class Part:
    """A model that `run.py` gives one session. It may be a piece of the user's."""

    graph: Graph
    spec: Spec

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.graph.inputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.graph.outputs)


@dataclass(frozen=True)
class Deployment:
    """A model and the way to run it. `run.py` is written from this alone."""

    graph: Graph
    spec: Spec
    fallbacks: tuple[Part, ...] = ()
    """Each makes its outputs in place of the model's own nodes."""
    faulty_release: str = ""
    """The release that `run.py` refuses, if the remedy is to leave it."""


@dataclass(frozen=True, eq=False)
class Remedy:
    kind: RemedyKind
    description: str
    apply: Callable[[Deployment], Deployment | None] = field(repr=False)
    """Gives None for a deployment that it does not fit."""
    nodes: tuple[str, ...] = ()
    widening: Widening | None = None
    notes: tuple[str, ...] = ()


def remedied(deployment: Deployment, remedies: Iterable[Remedy]) -> Deployment | None:
    """Return the deployment with these remedies, or None if one of them needs another that is left out."""
    for remedy in remedies:
        if (changed := remedy.apply(deployment)) is None:
            return None
        deployment = changed
    return deployment


def setting(description: str, settings: Sequence[Setting]) -> Remedy:
    return Remedy("setting", description, lambda each: replace(each, spec=each.spec.with_settings(settings)))


def exchanging(before: Graph, after: Graph) -> Callable[[Deployment], Deployment | None]:
    """Return the `apply` of a remedy that was made for one very model."""
    return lambda each: replace(each, graph=after) if each.graph is before else None
