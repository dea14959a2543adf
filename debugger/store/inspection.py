"""What `inspect` returns. `--json` prints these fields under these names."""

from dataclasses import dataclass, field

from .results import Defect, InputInfo


@dataclass(frozen=True, kw_only=True)
class TensorInfo:
    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    """Sizes, symbol names or None for each axis; None where even the rank is unknown."""
    observed: bool = False
    """Whether a real run filled in what inference left open."""


@dataclass(frozen=True, kw_only=True)
class NodeInfo:
    name: str
    scope: tuple[str, ...] = ()
    """The nodes and attributes whose bodies hold it, outermost first. Its name is unique only there."""
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[TensorInfo, ...]


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """The result of `inspect`."""

    schema: int = 1
    model: str
    ir_version: int
    opsets: dict[str, int]
    producer: str
    parameters: int
    """The number of elements in the weights."""
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    dims: tuple[str, ...]
    """The names of the inputs' dynamic dimensions, which `--dim` can set."""
    fed: tuple[InputInfo, ...] = ()
    """The inputs of the run that observed shapes, if there was one."""
    defects: tuple[Defect, ...] = ()
    notes: tuple[str, ...] = ()
    nodes: tuple[NodeInfo, ...] = field(repr=False)
    """The nodes of a body follow its If, Loop or Scan."""
