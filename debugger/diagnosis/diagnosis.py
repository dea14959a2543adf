"""One fault as data, before it is worded and stored as a `Finding`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..comparison.alignment import Block
from ..comparison.judge import Judgement
from ..comparison.trace import Trace
from ..graph.node import Node
from ..store.results import ROLES, Cost, Kind, Role, WrongSide
from ..store.run import Source
from ..tensors.workspace import Values
from .causes import Cause, SharedMistake
from .remedies import Remedy

Shapes = tuple[tuple[int, ...] | None, ...]


def fed_in_run(run: int, name: str) -> str:
    """Return the name that an input of a session's run is stored under."""
    return f"{run}/{name}"


def _operands(node: Node) -> Sequence[str]:
    """A body may capture hundreds of tensors, which tell a reader nothing."""
    return [name for name in node.proto.input if name] if node.has_body else node.inputs


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    judgement: Judgement
    """The trial that shows the fault."""
    kind: Kind
    blocks: tuple[Block, ...]
    """What the finding names. It may be less than the judged region, or nothing."""
    needs_context: bool
    needs_body: bool = False
    """Whether its blocks fail only inside the body of an If, Loop or Scan."""
    input_shapes: Shapes
    shows_at: Block | None
    """The first block whose output it makes differ."""
    tensor: str | None
    """The tensor that shows it."""
    evidence: Mapping[Source, Values]
    """That tensor, from each side; and under `session`, the feeds of each run if the fault needs several."""
    wrong_side: WrongSide = "unknown"
    cause: Cause | None = None
    suspect: Role = "candidate"
    """The side that the cause speaks of."""
    remedies: tuple[Remedy, ...] = ()
    """What cures the judged trial; and after the method's last stage, what cures the untouched model."""
    cut_remedies: tuple[Remedy, ...] = ()
    """After that stage, what cures the judged trial."""
    shares_remedies: bool = False
    """Whether its `remedies` hold those of other faults too."""
    is_valid_model: bool = False
    """Whether ONNX's checker accepts what a side failed on."""
    repeats: int = 0
    """How many more regions have the same cause, and were merged into this one."""
    ranking: tuple[Cost, ...] = ()
    iterations: tuple[int, ...] = ()
    """For each loop around its blocks, the iteration that shows it."""
    reaches_outputs: bool | None = None
    is_harmless: bool = False
    """If so, it is told as a note, and is no finding."""

    @classmethod
    def of(cls, judgement: Judgement, reference: Trace, tensor: str | None = None) -> "Diagnosis":
        """Return what a failing judgement itself shows, with no cause yet."""
        assert judgement.symptom is not None
        region, tensor = judgement.region, tensor or judgement.worst
        fed = _operands(region.nodes[0]) if len(region.nodes) == 1 else region.inputs
        evidence: dict[Source, Values] = {}
        if tensor:
            evidence |= {role: {tensor: judgement.outcomes[role].values[tensor]} for role in ROLES}
        if (trial := judgement.trial).earlier:
            reference = reference.with_values(trial.feeds)
            runs = enumerate(trial.runs, start=1)
            evidence["session"] = {fed_in_run(run, name): each for run, feeds in runs for name, each in feeds.items()}
        makers = [block for block in region.blocks if tensor in block.outputs] or region.blocks
        return cls(
            judgement=judgement,
            kind=judgement.symptom.kind,
            blocks=region.blocks,
            needs_context=region.is_group,
            input_shapes=tuple(map(reference.shape, fed)),
            shows_at=makers[-1] if makers else None,
            tensor=tensor,
            evidence=evidence,
        )

    def at(self, block: Block) -> "Diagnosis":
        """Return the diagnosis, pinned to one block of its region."""
        return replace(self, blocks=(block,), needs_context=False, shows_at=block)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(node for block in self.blocks for node in block.core)

    @property
    def culprits(self) -> tuple[Block, ...]:
        """The blocks that are known to be at fault, and not only suspected."""
        return () if isinstance(self.cause, SharedMistake) and not self.cause.is_located else self.blocks
