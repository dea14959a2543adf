"""Match tensors by where they stand: forwards from matched inputs of a step, and backwards from its matched result."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence

from ..graph.operators import names
from ..tensors.ports import How, Layout
from .skeleton import Skeleton, Step

_COMMUTE = names("Add And Equal Max Mean Min Mul Or Sum Xor")
_DEEPEST = 3

Plausible = Callable[[str, str], bool]


class Pairs:
    """The sources of the baseline that have a twin in the candidate, the surest first."""

    def __init__(self, baseline: Skeleton, candidate: Skeleton) -> None:
        self.baseline, self.candidate = baseline, candidate
        self.twins: dict[str, str] = {}
        self.hows: dict[str, tuple[How, Layout]] = {}
        self.taken: set[str] = set()

    def add(self, name: str, other: str, how: How = "structure", layout: Layout = "plain") -> bool:
        """Return whether both were still free."""
        if name in self.twins or other in self.taken:
            return False
        self.twins[name], self.hows[name] = other, (how, layout)
        self.taken.add(other)
        return True


def spread(pairs: Pairs, guess: Plausible | None = None) -> None:
    """Add the pairs that follow from the known ones.

    With `guess`, the steps need not be quite alike, so long as it finds the two tensors plausible.
    """
    waiting = deque(pairs.twins)
    while waiting:
        name = waiting.popleft()
        if pairs.hows[name][1] != "plain":
            continue
        for ours, theirs in (*_forwards(pairs, name, bool(guess)), *_backwards(pairs, name, bool(guess))):
            if (guess is None or guess(ours, theirs)) and pairs.add(ours, theirs):
                waiting.append(ours)


def inputs_of_kernels(pairs: Pairs) -> Iterator[tuple[str, str]]:
    """Guess from their order which steps with weights are twins, and yield what those are fed.

    A converter fuses into such a step what follows it, so its input stays as it was.
    """
    alike: dict[int, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, (skeleton, matched) in enumerate(((pairs.baseline, pairs.twins), (pairs.candidate, pairs.taken))):
        for step in skeleton.steps:
            if step.kernel_size and step.inputs and step.inputs[0] not in matched:
                alike[step.kernel_size][side].append(step.inputs[0])
    for ours, theirs in alike.values():
        if len(ours) == len(theirs):
            yield from zip(ours, theirs, strict=True)


def _forwards(pairs: Pairs, name: str, is_loose: bool) -> Iterator[tuple[str, str]]:
    """A converter may fold a step's reader into it and keep its operator, so the readers must be alike too."""

    def key(skeleton: Skeleton, step: Step, inputs: Sequence[str]) -> Hashable:
        readers = sorted(each.operator for result in step.outputs for each in skeleton.readers.get(result, ()))
        fed = sorted(inputs) if step.operator in _COMMUTE else inputs
        return step.operator, tuple(fed), tuple(readers), is_loose or step.settings

    alike: dict[Hashable, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for step in dict.fromkeys(pairs.baseline.readers.get(name, ())):
        if pairs.twins.keys().isdisjoint(step.outputs) and all(each in pairs.twins for each in step.inputs):
            alike[key(pairs.baseline, step, [pairs.twins[each] for each in step.inputs])][0].append(step)
    for step in dict.fromkeys(pairs.candidate.readers.get(pairs.twins[name], ())) if alike else ():
        if pairs.taken.isdisjoint(step.outputs):
            alike[key(pairs.candidate, step, step.inputs)][1].append(step)
    for ours, theirs in alike.values():
        for step in ours:
            named = [each for each in theirs if each.outputs == step.outputs]
            if twins := theirs if len(ours) == len(theirs) == 1 else named:
                yield from zip(step.outputs, twins[0].outputs, strict=False)


def _backwards(pairs: Pairs, name: str, is_loose: bool) -> Iterator[tuple[str, str]]:
    step, twin = pairs.baseline.producer.get(name), pairs.candidate.producer.get(pairs.twins[name])
    if not (step and twin) or (step.operator, len(step.inputs)) != (twin.operator, len(twin.inputs)):
        return
    if step.settings != twin.settings or step.outputs.index(name) != twin.outputs.index(pairs.twins[name]):
        return
    yield from zip(step.outputs, twin.outputs, strict=False)
    ours, theirs = list(step.inputs), list(twin.inputs)
    if step.operator in _COMMUTE or step.node.has_body:  # What a body captures is in no fixed order.
        ours = [each for each in ours if each not in pairs.twins]
        theirs = [each for each in theirs if each not in pairs.taken]
        if len(ours) != len(theirs):
            return
        if sorted_alike := _by_origin(pairs, ours, theirs):
            ours, theirs = sorted_alike
        elif len(ours) > 1 and not is_loose and ours != theirs:
            return
    for one, other in zip(ours, theirs, strict=True):
        makers = pairs.baseline.producer.get(one), pairs.candidate.producer.get(other)
        if makers[0] and makers[1] and (is_loose or makers[0].operator == makers[1].operator):
            yield one, other


def _by_origin(pairs: Pairs, ours: list[str], theirs: list[str]) -> tuple[list[str], list[str]] | None:
    """Return the operands of two sums in one order, if the operators that lead to them tell them apart."""
    for depth in range(1, _DEEPEST + 1):
        one = {_origin(pairs.baseline, name, depth): name for name in ours}
        other = {_origin(pairs.candidate, name, depth): name for name in theirs}
        if len(one) == len(ours) and one.keys() == other.keys():
            return list(one.values()), [other[origin] for origin in one]
    return None


def _origin(skeleton: Skeleton, name: str, depth: int) -> str:
    if not (depth and (step := skeleton.producer.get(name))):
        return ""
    return f"{step.operator}({' '.join(sorted(_origin(skeleton, each, depth - 1) for each in step.inputs[:4]))})"
