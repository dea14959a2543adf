"""What a comparison returns. `--json` prints these fields under these names."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..tensors.difference import Difference
from ..tensors.ports import Port

Role = Literal["baseline", "candidate"]
Verdict = Literal["agree", "diverges", "inconclusive"]
Kind = Literal["values", "shape", "error", "crash", "hang", "nondeterministic", "precision"]
WrongSide = Literal["baseline", "candidate", "both", "unknown"]
Status = Literal["identical", "rounding", "inherited", "culprit", "unchecked"]
Origin = Literal["given", "generated", "hunted"]
Reason = Literal["overflow", "underflow", "clipping", "outlier channel", "shared scale", "rounding"]

ROLES: tuple[Role, Role] = ("baseline", "candidate")


def opposite(role: Role) -> Role:
    return "candidate" if role == "baseline" else "baseline"


@dataclass(frozen=True, kw_only=True)
class TensorResult:
    """One output of a node. A difference is None where it could not be measured."""

    name: str
    dtype: str | None
    shape: tuple[int, ...] | None
    accumulated: Difference | None
    """With each side fed its own earlier values."""
    own: Difference | None
    """With both sides fed the same values."""


@dataclass(frozen=True, kw_only=True)
class NodeResult:
    """One node of the graph. Its name is unique in its scope, and is made up where the model gives none."""

    name: str
    scope: tuple[str, ...] = ()
    """The nodes and attributes whose bodies hold it, outermost first. Empty in the main graph."""
    iterations: tuple[int, ...] = ()
    """For each Loop or Scan around it, the iteration that its figures are from, counted from 0."""
    sample: str = ""
    """The sample that its figures are from."""
    op_type: str
    status: Status
    reason: str = ""
    """Why the node is unchecked, or that it is a constant."""
    kept_on_cpu: bool = False
    """Whether it is unchecked only because it is shape arithmetic, which the runtime keeps on the CPU by design."""
    smallest_fault: float | None = None
    """If it passed its check: the least share by which scaling its output would have failed that check."""
    inputs: tuple[str, ...] = ()
    outputs: tuple[TensorResult, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CauseInfo:
    """A cause of `diagnosis/causes.py`, as plain data. A number that is not finite is None."""

    id: str
    parameters: dict[str, Any] = field(hash=False)


@dataclass(frozen=True, kw_only=True)
class RemedyInfo:
    """A remedy of `diagnosis/remedies.py`, as plain data."""

    id: str
    side: Role
    parameters: dict[str, Any] = field(hash=False)


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What one tensor or weight of the baseline's model costs the outputs, if only it has the narrower type."""

    tensor: str
    is_weight: bool = False
    node: str
    """The node that makes the tensor, or that reads the weight."""
    error: float
    """The largest error of an output, or of its ruined channels."""
    dtype: str
    """The narrower type."""
    reason: Reason
    limits: tuple[float, float] | None = None
    """The range that the narrower type holds, if it is one for the whole tensor."""
    step: float | None = None
    extremes: tuple[float, float] | None = None
    """The baseline's least and greatest finite value."""
    axis: int | None = None
    channels: tuple[int, ...] = ()
    """Along `axis`: the outliers, or the first of the small channels that share their scale with large ones."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One independent fault."""

    kind: Kind
    nodes: tuple[str, ...]
    """The culprit; with `needs_context`, the smallest group that still fails; for `precision`, the costliest first."""
    needs_context: bool = False
    needs_body: bool = False
    """Whether its nodes fail only inside a body, and not in the same graph on its own."""
    wrong_side: WrongSide = "unknown"
    optimizers: tuple[str, ...] = ()
    """The ONNX Runtime passes behind it. Their removal cures its nodes; only `workaround` speaks for the model."""
    cause: str
    """One sentence for a person. It gives a reason only if an experiment confirmed it."""
    pattern: str = ""
    """A short label for that reason, the same in every model, such as `broken tie`."""
    message: str = ""
    """The runtime's own words, for an error, a crash or a hang."""
    workaround: str = ""
    """Lines of Python that were seen to cure the untouched model: of this finding, and of the sample's others."""
    input_shapes: tuple[str, ...] = ()
    """The real shapes that the nodes were fed, such as `1x3x224x224`."""
    tensor: str | None = None
    """The tensor that shows the fault."""
    difference: Difference | None = None
    other_nodes: tuple[str, ...] = ()
    """The nodes that stand for them in the candidate's model."""
    submodules: tuple[str, ...] = ()
    """Those of a recording that its nodes stand for. There are several where the export has fused them."""
    ranking: tuple[Cost, ...] = ()
    """For a second model of lower precision: the tensors and weights that cost the outputs most, in order."""
    sample: str = ""
    """The sample that shows it."""
    scope: tuple[str, ...] = ()
    """The body that holds its nodes, as in `NodeResult`."""
    iterations: tuple[int, ...] = ()
    """For each Loop or Scan around its nodes, the iteration that shows it."""
    diagnosis: CauseInfo | None = None
    """The reason that `cause` words. None if there is only what was seen."""
    remedies: tuple[RemedyInfo, ...] = ()
    """What `workaround` does."""
    cut_remedies: tuple[RemedyInfo, ...] = ()
    """What cures this finding where it was found, mostly in a cut. It need not cure the model."""
    reaches_outputs: bool | None = None
    """Whether it moves an output of the untouched model. None if that was not asked, as in an older run."""


@dataclass(frozen=True, kw_only=True)
class Defect:
    """A fault of the model itself, whatever backend runs it."""

    node: str
    cause: str
    scope: tuple[str, ...] = ()
    iterations: tuple[int, ...] = ()
    sample: str = ""
    """The sample that shows it, if it depends on values."""
    kind: Literal["frozen size", "false shape", "not finite", ""] = ""
    """Empty in a run that an earlier release stored."""


@dataclass(frozen=True, kw_only=True)
class BackendInfo:
    """Whether a backend starts on this machine."""

    spec: str
    available: bool = True
    description: str = ""
    """The runtime, its version and its device. It says so if the backend is emulated or simulated."""
    reason: str = ""
    """Why it does not start, and the fix."""
    self_test: Literal["passed", "failed"] | None = None


@dataclass(frozen=True, kw_only=True)
class InputInfo:
    """One input as it was fed."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    origin: str
    """The file that it came from, or how it was generated."""


@dataclass(frozen=True, kw_only=True)
class OutputResult(Difference):
    """One output of the untouched model."""

    name: str = ""
    error: float | None = None
    """The norm of the difference over the baseline's norm; at least 1 for another shape, or a NaN on one side."""


@dataclass(frozen=True, kw_only=True)
class SampleResult:
    """One set of inputs that was tried."""

    name: str
    verdict: Verdict
    """Unless it was `examined`, this speaks only of the model's outputs."""
    error: float | None = None
    """The largest error of an output. None unless the model ran on both sides."""
    origin: Origin = "given"
    tried: str = ""
    """What sets a made-up sample apart, as words that can follow "with"."""
    examined: bool = True
    """Whether it was compared node by node."""
    stored: bool = True
    """Whether the run holds its tensors. It does for the first sample, and for each that shows something new."""
    findings: tuple[int, ...] = ()
    """The indices of the findings that it was seen to show."""
    reason: str = ""
    """Why it is inconclusive."""
    set_aside: bool = False
    """Whether it was made up and turned out unfit for the model, so that it has no part in the verdict."""
    inputs: tuple[InputInfo, ...] = ()
    """Empty for a sample that agrees and is not stored."""


@dataclass(frozen=True, kw_only=True)
class RegionResult:
    """Each model's nodes between neighbouring matched tensors. Regions may share a node, such as one of a mask."""

    nodes: tuple[str, ...]
    other_nodes: tuple[str, ...]
    core: tuple[str, ...]
    """Those of `nodes` that the data goes through here alone: no Cast, and no shape arithmetic."""
    other_core: tuple[str, ...]
    tensors: tuple[str, ...]
    """Its results, by the baseline's names."""


@dataclass(frozen=True, kw_only=True)
class Matching:
    """How the main graphs of two models were matched."""

    ports: dict[str, Port] = field(repr=False)
    """For each matched tensor of the baseline's, the inputs and outputs too, its twin in the candidate's."""
    regions: tuple[RegionResult, ...] = field(repr=False)
    matched: int
    """How many computed tensors have a twin."""
    tensors: int
    """How many the baseline's model has, without Casts, quantise pairs, constants and shape arithmetic."""
    other_tensors: int


@dataclass(frozen=True, kw_only=True)
class RecordingMatch:
    """How the expected tensors whose names the model does not have were matched."""

    tensors: dict[str, str] = field(repr=False)
    """For each that was, the model's tensor."""
    unmatched: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The result of `compare`."""

    schema: int = 1
    verdict: Verdict
    summary: str
    """The verdict in one sentence."""
    run: str
    """The folder that holds the run."""
    model: str
    """The model's file name."""
    other_model: str | None = None
    """The candidate's file name, if it ran another model."""
    matching: Matching | None = None
    recording: RecordingMatch | None = None
    created: str
    """When the run ended, in ISO 8601."""
    baseline: BackendInfo
    candidate: BackendInfo
    tolerance: float | None = None
    timeout: float | None = None
    hunt: float | None = None
    """The seconds that a hunt was given. A note says what it tried."""
    first_divergence: str | None
    findings: tuple[Finding, ...]
    defects: tuple[Defect, ...] = ()
    """The faults of the baseline's model itself. They do not change the verdict, which is about the backends."""
    checked: int
    """How many nodes ran on both sides. Constant nodes are weights, and count neither here nor as unchecked."""
    unchecked: int
    incomplete: bool = False
    """Whether the user stopped the run. It then holds what was known by then."""
    notes: tuple[str, ...] = ()
    sample: str = ""
    """The sample that `inputs`, `outputs`, `expected` and `first_divergence` are of: the first finding's, if any."""
    inputs: tuple[InputInfo, ...] = ()
    samples: tuple[SampleResult, ...] = ()
    outputs: dict[str, OutputResult] = field(default_factory=dict)
    """The outputs of the untouched model; empty unless it ran on both sides."""
    expected: dict[Role, dict[str, Difference]] = field(default_factory=dict)
    """How far each side lies from each tensor that was given as expected."""
    nodes: tuple[NodeResult, ...] = field(repr=False)
