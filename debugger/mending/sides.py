"""Which side of a run is mended, and what it is held to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..comparison.alignment import Alignment, Block, Ports, Region, align
from ..comparison.side import ModelSide
from ..comparison.trial import Trial
from ..diagnosis import causes
from ..graph.graph import Graph
from ..graph.load import load_graph
from ..graph.narrowing import narrow_types
from ..matching.blocks import aligned
from ..parallel import at_once
from ..reduction.stored import copy_in
from ..reduction.workers import matching_of
from ..runtimes.backend import Backends
from ..runtimes.outcome import Outcome
from ..runtimes.registry import parse_spec
from ..store.results import Finding, Role, opposite
from ..store.run import Run
from ..tensors.workspace import Values, Workspace
from .deployment import Deployment
from .precision.float32_form import float32_form


@dataclass(frozen=True)
class Sides:
    role: Role
    """The side that is mended."""
    wrong: ModelSide
    """That side as the user ran it."""
    right: ModelSide
    """The other side, at full precision."""
    alignment: Alignment
    """The right side's model with the wrong side's. Everything goes by the right side's names."""
    is_own_float32_form: bool = False
    """Whether the right side's model is ours: the user's 16-bit one, in float32."""
    defaults: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The mended model's initializers that a sample overrode. In the run's graph they are plain inputs."""

    def on(self, graph: Graph) -> "Sides":
        """Return the sides of a run of one model, held to this mended form of it."""
        return replace(self, right=self.right.on(graph), alignment=align(graph))

    @property
    def has_16_bits(self) -> bool:
        """Whether it is a run of one model that computes in a 16-bit float."""
        return not self.alignment.ports and bool({"float16", "bfloat16"} & narrow_types(self.right.graph))

    def in_float32(self) -> "Sides":
        """Return the sides of a run of one 16-bit model, held to that same model in float32."""
        wide, ports = float32_form(self.right.graph)
        alignment = aligned(wide, self.right.graph, ports)
        return replace(self, right=self.right.on(wide), alignment=alignment, is_own_float32_form=True)

    def running(self, deployment: Deployment) -> ModelSide:
        """Return the wrong side with a deployment's model and settings, in an ordinary worker."""
        return replace(self.wrong, graph=deployment.graph, spec=deployment.spec)

    def blocks_of(self, finding: Finding) -> list[Block]:
        """Return the culprits. A finding in a body goes with the whole If or loop around it."""
        names, alignment = set(finding.scope[:1] or finding.nodes), self.alignment
        blocks = [block for block in alignment.blocks if any(node.name in names for node in block.core)]
        showing = [block for block in alignment.blocks if finding.tensor in block.outputs and not finding.scope]
        return blocks or (showing if names or finding.other_nodes else [])


def sides_of(run: Run, backends: Mapping[Role, Backends], workspace: Workspace) -> Sides:
    """The wrong side is mended, or else the candidate."""
    result = run.result
    blamed = {finding.wrong_side for finding in result.findings}
    role: Role = "baseline" if "baseline" in blamed and blamed <= {"baseline", "both"} else "candidate"
    graph = other = load_graph(run.model_path)
    ports: Ports | None = None
    if result.other_model and role == "candidate":
        ports, other = matching_of(result).ports, copy_in(run)
    wrong_spec, right_spec = (parse_spec(getattr(result, each).spec) for each in (role, opposite(role)))
    right = ModelSide(graph, right_spec.at_full_precision(), backends[opposite(role)], workspace)
    if any(finding.pattern == causes.LaterRun.id for finding in result.findings):
        right = right.fresh()
    alignment = align(graph) if ports is None else aligned(graph, other, ports)
    wrong = ModelSide(other, wrong_spec, backends[role], workspace)
    at_once(lambda side: side.traits, [wrong, right])  # Raises if one does not start.
    defaults = {name: value for name in other.inputs if (value := run.tensor(name, role, "default")) is not None}
    return Sides(role, wrong, right, alignment, defaults=defaults)


def cause_of(finding: Finding) -> str:
    """Return the id of its cause. A run of the first release has only the pattern."""
    return finding.diagnosis.id if finding.diagnosis else finding.pattern


def is_too_narrow(finding: Finding) -> bool:
    """Whether a model's own types are to blame, whatever runs it."""
    return cause_of(finding) in (causes.Float16Overflow.id, causes.NarrowModel.id, causes.LossyCopy.id)


def is_only_expected(finding: Finding) -> bool:
    """Whether both sides are wrong, and nothing but the user's expected values says what is right."""
    parameters = finding.diagnosis.parameters if finding.diagnosis else {}
    return parameters.get("truth") == "expected" or cause_of(finding) == causes.NarrowModel.id


def run_whole(side: ModelSide, inputs: Values) -> Outcome:
    """Run the side's own model as it is, on inputs that go by that model's names."""
    region = Region.of(align(side.graph).blocks, side.graph.outputs)
    return side.run(Trial(region, inputs, {}, "untouched"))
