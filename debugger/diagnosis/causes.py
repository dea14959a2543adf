"""The reasons that a finding can give, as data. `wording.py` has a sentence for each.

An `id` is stored in runs, bundles and sweeps, so it never changes. Two causes are equal if they are the same fault:
a field with `compare=False` is a detail that changes when the model is shrunk or renamed.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal


@dataclass(frozen=True)
class Cause:
    id: ClassVar[str]


@dataclass(frozen=True)
class Pattern(Cause):
    """A cause that an experiment confirmed on the nodes. Its id is the finding's `pattern`."""


@dataclass(frozen=True)
class LostPrecision(Pattern):
    """The formula is right, but a float is too narrow for it."""


@dataclass(frozen=True)
class Float16Overflow(LostPrecision):
    """A float16 tensor of the model overflows, which only a side that keeps float32 between nodes gets past."""

    id = "float16 overflow"


@dataclass(frozen=True)
class InnerOverflow(LostPrecision):
    id = "inner overflow"
    where: Literal["result", "intermediate"]


@dataclass(frozen=True)
class LowerPrecision(LostPrecision):
    id = "lower precision"
    narrowed: Literal["result", "inputs", "accuracy_level"]
    narrow_type: str
    declared_type: str


@dataclass(frozen=True)
class Unspecified(Pattern):
    """The specification leaves the result open, so neither side is wrong."""


@dataclass(frozen=True)
class AnotherOrder(Unspecified):
    id = "another order"


@dataclass(frozen=True)
class UndefinedValue(Unspecified):
    id = "undefined value"
    source: float = field(compare=False)
    dtype: str


@dataclass(frozen=True)
class Change(Pattern):
    """The two models differ, whatever backend runs them."""


@dataclass(frozen=True)
class ChangedWeight(Change):
    id = "changed weight"
    weight: str
    other_weight: str
    """Its name in the candidate's model."""
    changed: int | None
    """How many elements differ. None if the shape or the dtype does."""
    size: int
    others: tuple[str, ...] = ()
    """More weights that have to be the same before the sides agree."""
    clamped_at: float | None = None
    factor: float | None = None
    """Of the whole weight."""
    values: tuple[float, float] | None = None
    """The baseline's and the candidate's, if it is one number."""


@dataclass(frozen=True)
class ChangedInput(Change):
    id = "changed input"
    tensor: str
    other_tensor: str
    """What the candidate reads in its place, by the baseline's name."""


@dataclass(frozen=True)
class ChangedNode(Change):
    id = "changed node"
    op_type: str
    other_op_type: str
    attributes: tuple[str, ...]
    """Those that differ."""
    values: tuple[tuple[str, str], ...] = ()
    """For each of them, the baseline's and the candidate's, as text."""
    opsets: tuple[int, int] | None = None
    """Where the operator's definition changed between the two."""
    cure: tuple[str, Any] | None = None
    """An attribute, and the value with which the candidate's node gives the baseline's result."""


@dataclass(frozen=True)
class DroppedNode(Change):
    id = "dropped node"
    node: str
    op_type: str


@dataclass(frozen=True)
class AddedNode(Change):
    id = "added node"
    node: str
    """Its name in the candidate's model."""
    op_type: str


@dataclass(frozen=True)
class ChangedRegion(Change):
    """Other nodes stand in the place of the baseline's, and compute something else."""

    id = "changed region"
    op_types: tuple[str, ...]
    other_op_types: tuple[str, ...]
    acts_as: "AnotherAttribute | None" = None
    """A change to the baseline's nodes that gives the candidate's result."""
    factor: float | None = None
    """If the candidate's result is the baseline's times one number."""


@dataclass(frozen=True)
class FailingCopy(Change):
    id = "failing copy"


@dataclass(frozen=True)
class LostRange(LostPrecision):
    """A weight lies outside the range of the candidate's narrower float."""

    id = "lost range"
    weight: str


@dataclass(frozen=True)
class LossyBody(LostPrecision):
    """An If or a loop is the same in both models, apart from the narrower types in its body."""

    id = "lossy body"


@dataclass(frozen=True)
class SaturatingKernel(LostPrecision):
    """A quantised copy is right, but this CPU's integer kernel saturates."""

    id = "saturating kernel"


@dataclass(frozen=True)
class FrozenDimension(Pattern):
    id = "frozen dimension"
    axis: int = field(compare=False)
    size: int = field(compare=False)


@dataclass(frozen=True)
class ConstantOutput(Pattern):
    id = "constant output"
    is_uniform: bool
    value: float | None = field(compare=False)


@dataclass(frozen=True)
class AnotherAttribute(Pattern):
    id = "another attribute"
    node: str = field(compare=False)
    op_type: str
    attribute: str
    stated: Any = field(compare=False)
    acts_as: Any
    """None if the side acts as if the attribute were left out."""


@dataclass(frozen=True)
class IgnoredInput(Pattern):
    id = "ignored input"
    node: str = field(compare=False)
    op_type: str
    input: str
    """Its name in the operator's schema."""


@dataclass(frozen=True)
class BrokenTie(Pattern):
    id = "broken tie"
    attribute: AnotherAttribute | None


@dataclass(frozen=True)
class PermutedAxes(Pattern):
    id = "permuted axes"
    order: tuple[int, ...] = field(compare=False)


@dataclass(frozen=True)
class WrappedInteger(Pattern):
    id = "wrapped integer"
    dtype: str
    how: Literal["wraps", "saturates", "saturates where the other wraps"]


@dataclass(frozen=True)
class LostNan(Pattern):
    id = "lost nan"
    replacement: float = field(compare=False)


@dataclass(frozen=True)
class LostInfinity(Pattern):
    id = "lost infinity"
    replacement: float = field(compare=False)


@dataclass(frozen=True)
class ScaledOutput(Pattern):
    id = "scaled output"
    factor: float = field(compare=False)


@dataclass(frozen=True)
class OneRegion(Pattern):
    id = "one region"
    part: Literal["element", "channel", "index", "tail", "last row", "border", "row ends", "axis tail"]
    axis: int | None = field(default=None, compare=False)
    index: tuple[int, ...] = field(default=(), compare=False)
    """The element; or along `axis`, the one wrong position or the first of a tail."""
    length: int | None = field(default=None, compare=False)
    """The elements in a tail, or the width of a border."""


@dataclass(frozen=True)
class LaterRun(Pattern):
    """A session goes wrong only after other runs. A fresh one is right on the same inputs."""

    id = "later run"
    run: int
    """The run that goes wrong, counted from 1."""
    after: Literal["the same inputs", "other data", "another shape"]
    returns: Literal["previous", "first"] | None
    """The run whose result it gives, if it gives an old one."""


@dataclass(frozen=True)
class FalseShape(Pattern):
    """A side fails because it believes a shape that the model declares falsely."""

    id = "false declared shape"
    tensor: str = field(compare=False)


@dataclass(frozen=True)
class LossySetting(Cause):
    """A setting that trades precision for speed, such as TF32, changes the untouched model. The remedy names it."""

    id = "lossy setting"
    output: str
    error: float
    """Of that output, against the same side at full precision."""


@dataclass(frozen=True)
class SharedMistake(Cause):
    """The sides agree with each other, but not with the truth."""

    id = "shared mistake"
    truth: Literal["expected", "arbiter"]
    is_located: bool = True
    """If not, the finding names every node that may be why."""
    overflows: bool = False


@dataclass(frozen=True, kw_only=True)
class Departure(SharedMistake):
    """A region that is fed a recording's values gives another result than the recording has."""

    id = "departure"
    recorded: str
    submodules: tuple[str, ...]
    error: float | None = field(compare=False)
    """None if the region does not run."""
    size: str = field(compare=False)
    """The shapes of the inputs, if they are not those of the recording's first call."""
    has_unknown_inputs: bool = field(compare=False)
    """Whether it reads the model's inputs, and the recording does not say what those were."""
    is_guess: bool = field(default=False, compare=False)
    """Whether the recorded tensor was taken for an output only by its shape."""


@dataclass(frozen=True)
class NarrowModel(Cause):
    """The model's own narrow types take both sides away from the expected values."""

    id = "narrow model"
    error: float


@dataclass(frozen=True)
class LossyCopy(Cause):
    """One of two models has narrower types, and its outputs pay for them."""

    id = "lossy copy"
    types: tuple[str, ...]
    output: str
    error: float
    channels: tuple[int, ...] = ()
    """The output's channels that are ruined, along `axis`."""
    axis: int | None = None
    seen_error: float | None = None
    """If the candidate's backend hides part of the error, by keeping float32 between nodes: what it shows."""
    true_error: float | None = None
    """Otherwise, for such a backend: the error with every result rounded to float16."""
    accounted: float | None = None
    """If the narrower types explain little of the error: how much."""
    saturating: tuple[str, ...] = ()
    """The nodes whose integer kernels saturate on this CPU."""
    is_apart_from_faults: bool = False
    """Whether the error was measured with the other findings' nodes left as in the baseline."""


@dataclass(frozen=True)
class WholeModelOnly(Cause):
    """The untouched model diverges, and no part of it does."""

    id = "whole model only"
