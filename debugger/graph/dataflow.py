"""Follow tensors through a sorted list of steps, such as nodes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar


class Step(Protocol):
    @property
    def inputs(self) -> tuple[str, ...]: ...

    @property
    def outputs(self) -> tuple[str, ...]: ...


S = TypeVar("S", bound=Step)


def ancestors(steps: Sequence[S], tensors: Iterable[str]) -> list[S]:
    """Return the steps that these tensors depend on, in order."""
    needed, found = set(tensors), []
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(step.inputs)
            found.append(step)
    return found[::-1]


def descendants(steps: Iterable[S], tensors: Iterable[str]) -> list[S]:
    """Return the steps that depend on these tensors, in order."""
    reached, found = set(tensors), []
    for step in steps:
        if not reached.isdisjoint(step.inputs):
            reached.update(step.outputs)
            found.append(step)
    return found


def outputs_of(steps: Iterable[Step]) -> list[str]:
    return [name for step in steps for name in step.outputs]


def crossing(steps: Sequence[S], readers: Mapping[str, Sequence[S]], outputs: Collection[str]) -> list[str]:
    """Return the tensors that leave these steps: other steps read them, nothing does, or they are among `outputs`."""
    inside = set(steps)
    return [
        name
        for name in outputs_of(steps)
        if name not in readers or name in outputs or not inside.issuperset(readers[name])
    ]


def producers(steps: Iterable[S]) -> dict[str, S]:
    return {name: step for step in steps for name in step.outputs}


def consumers(steps: Iterable[S]) -> dict[str, list[S]]:
    """Return the steps that read each tensor. One that nothing reads is left out."""
    readers: dict[str, list[S]] = {}
    for step in steps:
        for name in step.inputs:
            readers.setdefault(name, []).append(step)
    return readers
