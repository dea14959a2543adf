"""Replace a reproducer's names, weights and inputs, and check that the fault still shows."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import onnx

from ..errors import DebuggerError
from ..graph.graph import Graph
from ..graph.operands import operands
from ..reduction.harness import Harness
from ..reduction.reproducer import Reproducer, messages_in
from ..reduction.shrink import Shrinker
from ..tensors.packs import same_bits
from .forge import DRAWS, forge
from .leaks import Secrets, arrays_in
from .values import Value, values_of, with_values

_SEEDS = 3
_MOST_HALVINGS = 5
_NAMED = (onnx.GraphProto, onnx.NodeProto, onnx.TensorProto, onnx.ValueInfoProto)
_HEADINGS = {"setting": "the attributes", "structure": "the values of", "textbook": "the textbook constants"}
_FIX = "No bundle was written. Build it without anonymizing (--anonymize), and check it before you share it."


@dataclass(frozen=True)
class Anonymous:
    harness: Harness
    """Its backends' options use the new names."""
    shrinker: Shrinker
    notes: list[str]
    secrets: Secrets

    def check(self, files: Mapping[str, bytes]) -> None:
        """Raises DebuggerError if the finished files hold something of the original."""
        if found := self.secrets.found_in(files):
            raise DebuggerError(f"The bundle would not be anonymous: {found}, which is the original's. {_FIX}")


def anonymize(harness: Harness, real: Reproducer, shrinker_for: Callable[[Harness], Shrinker]) -> Anonymous:
    """Return a shrinker whose best reproducer is anonymous. Raises DebuggerError if the fault does not survive that."""
    if harness.is_recorded:
        raise DebuggerError(f"The expected values hold only for the real weights and inputs. {_FIX}")
    numbers = itertools.count()
    names: dict[str, str] = defaultdict(lambda: f"anon{next(numbers)}", {"": ""})
    reproducer = _renamed(real.without_unused_opsets(), names)
    sides = {role: replace(side, spec=side.spec.anonymous(names)) for role, side in harness.sides.items()}
    dropped = {
        key for role, side in harness.sides.items() for key in side.spec.options.keys() - sides[role].spec.options
    }
    harness = replace(harness, sides=sides)
    shrinker = shrinker_for(harness)
    if not shrinker.adopt(reproducer):
        raise DebuggerError(f"The fault needs the model's real names: under other names it is gone. {_FIX}")
    for side in sides.values():  # A faulty kernel may return what an earlier run left in its memory.
        side.backend.restart()

    fed = [value for feeds in real.all_feeds for value in feeds.values()]
    secrets = Secrets.of(_names_in(sides["baseline"].graph.proto), [*arrays_in(real.model), *fed])
    kept = _forge_values(shrinker, secrets)
    notes = [f"Names, weights and inputs are made up. Kept from the model: {_listed(kept)}."]
    if dropped:
        notes.append(f"Left out of the backends' options, since they hold names: {', '.join(sorted(dropped))}.")
    public = [*_vocabulary(reproducer.graph), *(side.spec.own_module for side in sides.values())]
    return Anonymous(harness, shrinker, notes, secrets.without(public, [value.array for value in kept]))


def _forge_values(shrinker: Shrinker, secrets: Secrets) -> list[Value]:
    """Replace every secret, and then as much of the rest as the fault allows. Return the values that stay."""
    reproducer = shrinker.best.reproducer
    values = values_of(reproducer)
    allowed = {value.key for value in values if value.kind != "secret"}
    constants = {value.key for value in values if value.kind == "textbook"}

    def shows_keeping(keys: set[Hashable]) -> bool:
        changed = with_values(reproducer, lambda each: each.array if each.key in keys else forged[each.key])
        return shrinker.adopt(changed)

    def give_up(keys: Sequence[Hashable], halvings: int) -> None:
        if keys and shows_keeping(kept.difference(keys)):
            kept.difference_update(keys)
        elif len(keys) > 1 and halvings:
            give_up(keys[: len(keys) // 2], halvings - 1)
            give_up(keys[len(keys) // 2 :], halvings - 1)

    # A made-up threshold may suit made-up inputs where the real one does not.
    starts = [allowed, allowed - constants] if constants else [allowed]
    for seed, draw, start in itertools.product(range(_SEEDS), DRAWS, starts):
        forged, kept = forge(values, secrets, draw, seed), set(start)
        if shows_keeping(kept):
            for kind in ("textbook", "structure"):
                others = (each for each in values if each.kind == kind and not same_bits(each.array, forged[each.key]))
                give_up(list(dict.fromkeys(value.key for value in others if value.key in kept)), _MOST_HALVINGS)
            return [value for value in values if value.key in kept]
    raise DebuggerError(f"The fault needs the real values of the weights or the inputs: with others it is gone. {_FIX}")


def _listed(kept: Sequence[Value]) -> str:
    parts = ["the operators, and the tensors' types and shapes"]
    for kind, heading in _HEADINGS.items():
        places = dict.fromkeys(
            f"{float(value.array.flat[0]):g} as {value.place}" if kind == "textbook" else value.place
            for value in kept
            if value.kind == kind
        )
        parts += [f"{heading} {', '.join(places)}"] * bool(places)
    return "; ".join(parts)


def _renamed(reproducer: Reproducer, names: Mapping[str, str]) -> Reproducer:
    model = reproducer.copy_of_model()
    model.DiscardUnknownFields()
    for message in messages_in(model):
        if isinstance(message, _NAMED):
            message.name = names[message.name]
        if isinstance(message, onnx.NodeProto):
            message.ClearField("overload")
            for tensors in (message.input, message.output):
                tensors[:] = [names[name] for name in tensors]
        if isinstance(message, onnx.TensorShapeProto.Dimension) and message.dim_param:
            message.dim_param = names[message.dim_param]
    return reproducer.refed(model, lambda feeds: {names[name]: value for name, value in feeds.items()})


def _names_in(model: onnx.ModelProto) -> Iterator[str]:
    for message in messages_in(model):
        yield from (getattr(message, field, "") for field in ("doc_string", "dim_param", "producer_name"))
        if isinstance(message, _NAMED):
            yield message.name
        if isinstance(message, onnx.NodeProto):
            yield from message.output


def _vocabulary(graph: Graph) -> Iterator[str]:
    """Yield the specification's names for its operators and their parts, which a tensor may happen to share."""
    for node in graph.walk():
        yield from (node.op_type, node.domain, *(attribute.name for attribute in node.proto.attribute))
        yield from (operand.formal for operand in operands(graph, node))
