"""The files of a bundle of two models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..comparison.judge import Judgement
from ..diagnosis.causes import AddedNode, ChangedWeight, DroppedNode
from ..diagnosis.finding_kinds import is_a_cost, is_hidden_on_cpu, is_of_conversion
from ..diagnosis.weight_pairs import weight_pairs
from ..diagnosis.wording import finding_of
from ..errors import DebuggerError
from ..graph.bodies import all_graphs
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operators import is_random
from ..options import DEFAULT_TIMEOUT
from ..progress import Progress
from ..reduction.deadline import Deadline
from ..reduction.pair import PairEvidence
from ..reduction.reproducer import Reproducer
from ..reduction.shrink_pair import shrunk
from ..runtimes.privacy import scrub
from ..store.results import ROLES, Comparison, Finding, Role
from ..store.summary import place_in_words
from ..templating import visible
from ..tensors.channels import Channels, ruined_channels
from ..tensors.dtypes import is_float
from ..tensors.elements import error_between
from ..tensors.ports import Port
from ..text import format_shape, listed, percent
from . import archive
from .edges import is_plain, with_plain_edges
from .follow_ups import FollowUps
from .packing import NOT_SHRUNK, Description, with_reports
from .pair_script import PairScript, conversions_of
from .report import model_text, worst_elements
from .restate import TROUBLES, culprits_of, operators_of
from .script import NotShownError, write_script

_MOST_NAMED = 8
_LOSSES = {"overflow": "overflows", "underflow": "underflows", "clipping": "is clipped"}


def pair_files(
    first: PairEvidence,
    result: Comparison,
    finding: Finding,
    follow_ups: FollowUps,
    deadline: Deadline,
    progress: Progress,
) -> dict[str, bytes]:
    """Shrink the pair, and return a bundle's files once its script has shown the bug."""
    if first.evidence.judgement.symptom and first.evidence.symptom.kind == "nondeterministic":
        raise DebuggerError(
            "One of the models varies from run to run, but not when it is cut out alone, so no bundle was written. "
            "Compare that model on two backends, and bundle that run."
        )
    timeout = result.timeout or DEFAULT_TIMEOUT
    best, diagnosis = (first, None) if is_a_cost(finding) else shrunk(first, finding, deadline)
    notes = [deadline.note] if deadline.ran_out else []
    progress("Checking that repro.py shows the bug", 0, 0)
    if diagnosis:
        restated = replace(finding, input_shapes=tuple(map(format_shape, diagnosis.input_shapes)))
        if isinstance(diagnosis.cause, ChangedWeight):  # No other cause speaks of sizes.
            again = finding_of(replace(diagnosis, wrong_side=finding.wrong_side), {})
            restated = replace(restated, cause=again.cause, diagnosis=again.diagnosis)
        try:
            cropped = "Both models were cropped alike, and still differ in the same way."
            return _Packer(best, restated, [cropped, *notes], timeout, follow_ups).files()
        except NotShownError:
            notes.append(NOT_SHRUNK)
    return _Packer(first, finding, notes, timeout, follow_ups).files()


@dataclass(frozen=True)
class _Packer:
    found: PairEvidence
    stated: Finding
    """The finding for these very nodes and weights; or for a cost, that of the whole models."""
    notes: list[str]
    timeout: float
    follow_ups: FollowUps

    def files(self) -> dict[str, bytes]:
        harness, evidence, parts = self.found.harness, self.found.evidence, self._parts
        files: dict[str, bytes] = {}
        for role, (model, inputs) in archive.MODELS.items():
            files |= {model: parts[role].model.SerializeToString(), inputs: archive.npz(parts[role].feeds)}
        title, (culprits, other_culprits) = self._title(), self._culprits()
        two, heading = self._for_script(), f"{title}\nIn the original: {culprits}.\nIn the copy: {other_culprits}."
        script = write_script(harness, evidence, "unknown", heading, self.timeout, two)
        copy = archive.Copy(
            model_text=model_text(parts["candidate"].model, archive.MODELS["candidate"][0]),
            nodes=len(parts["candidate"].graph.nodes),
            culprits=other_culprits,
            edges=tuple(self._edges()),
            weight=self._changed_weight(),
            takes_another=two.takes_another,
        )
        described = Description(
            title=title,
            finding=self._finding(),
            culprits=culprits,
            reproducer=parts["baseline"],
            notes=[*self._notes(two), *self.notes],
            follow_ups=self.follow_ups,
            copy=copy,
        )
        outputs: dict[str, archive.Arrays] = {
            role: {_plain_name(*each): _plain(each[1]) for each in self._outputs[role].items()} for role in ROLES
        }
        return with_reports(files, described, harness, script, self._inputs(), outputs)

    def _inputs(self) -> dict[str, Any]:
        """Return the original's, and those of its tensors that the copy reads in their place."""
        pair = self.found.pair
        ours, theirs = (pair.parts[role].feeds for role in ROLES)
        extra = (name for name, port in pair.ports.items() if port.name in theirs and name not in ours)
        feeds = pair.original.feeds
        return self._parts["baseline"].feeds | {
            f"{name} (only the copy reads it)": _plain(feeds[name]) for name in extra if name in feeds
        }

    @property
    def _judgement(self) -> Judgement:
        return self.found.evidence.judgement

    @cached_property
    def _outputs(self) -> dict[Role, dict[str, Any]]:
        """Each side's, in the original's terms."""
        return {role: self.found.evidence.outputs(role) for role in ROLES}

    @cached_property
    def _tensor(self) -> str | None:
        errors = self._judgement.errors
        return max(errors, key=errors.__getitem__) if is_a_cost(self.stated) else self._judgement.worst

    @cached_property
    def _own_outputs(self) -> dict[Role, dict[str, Any]]:
        """A value for each output of each model, in its own terms. It serves for its type."""
        values = self._outputs["candidate"] | self._outputs["baseline"]
        ordered = {name: values[name] for name in self._judgement.region.outputs}
        if not all(isinstance(each, np.ndarray) for each in ordered.values()):
            if self._tensor is None:  # A script that only waits for a failure looks at no output.
                return {role: {} for role in ROLES}
            raise DebuggerError(
                "The models differ in a sequence or a map, which repro.py cannot compare between two models, so no "
                "bundle was written. Share the run instead."
            )
        ports = self.found.pair.ports
        return {
            "baseline": ordered,
            "candidate": {ports[name].name: ports[name].inward(ordered[name]) for name in ordered},
        }

    @cached_property
    def _parts(self) -> dict[Role, Reproducer]:
        return {role: with_plain_edges(part, self._own_outputs[role]) for role, part in self.found.pair.parts.items()}

    @property
    def _original_draws(self) -> bool:
        original = self.found.pair.original.graph
        return any(is_random(original, node) for node in original.nodes)

    def _for_script(self) -> PairScript:
        sides = {}
        for role, part in self._parts.items():
            outputs = [_plain_name(*each) for each in self._own_outputs[role].items()] or part.graph.outputs
            sides[role] = (*archive.MODELS[role], list(part.feeds), outputs)
        # A new float16 copy with float32 outputs would pass on the CPU, whether it overflows or not.
        may_hide = is_hidden_on_cpu(self.stated) or any(each.reason == "overflow" for each in self.stated.ranking[:1])
        is_unrepeatable = self._original_draws or "baseline" in self._judgement.failures
        two = PairScript(sides=sides, tensor=None, takes_another=not (may_hide or is_unrepeatable))
        if (name := self._tensor) is None:
            return two
        right, given = (self._outputs[role][name] for role in ROLES)
        conversions = tuple(conversions_of(self.found.pair.ports[name], _plain(right).dtype))
        two = replace(two, tensor=_plain_name(name, right), conversions=conversions)
        is_quantised = any(block.is_quantised for block in self._judgement.region.blocks) and is_float(right.dtype)
        if not (is_a_cost(self.stated) or (is_quantised and self.stated.kind == "values")):
            return two
        if channels := self._ruined(right, given):
            right, given = (each.take(channels.indices, channels.axis) for each in (right, given))
        return replace(two, limit=float(f"{min(error_between(right, given), 1) / 2:.2g}"), channels=channels)

    def _ruined(self, right: np.ndarray, given: np.ndarray) -> Channels | None:
        diagnosis = self.stated.diagnosis
        return ruined_channels(right, given) if diagnosis and diagnosis.parameters.get("channels") else None

    def _finding(self) -> Finding:
        judgement, name = self._judgement, self._tensor
        finding = replace(self.stated, sample="", workaround=scrub(self.stated.workaround))
        if name is not None:
            tensor = _plain_name(name, self._outputs["baseline"][name])
            return replace(finding, tensor=tensor, difference=judgement.differences[name])
        (failure,) = judgement.failures.values()
        return replace(finding, tensor=None, cause=scrub(finding.cause), message=scrub(failure.message))

    @cached_property
    def _nodes(self) -> tuple[Sequence[Node], Sequence[Node]]:
        """Each model's nodes that the finding names, or else those that the data goes through."""
        blocks, pair, stated = self._judgement.region.blocks, self.found.pair, self.stated
        ours, theirs = stated.nodes, stated.other_nodes
        if is_a_cost(stated) and not stated.scope:
            ours = theirs = ()
        copies = [node for block in blocks for node in block.other_core if node.name or not self.found.is_rounded]
        return (
            _named(pair.original.graph, ours, bool(stated.scope)) or [node for each in blocks for node in each.core],
            _named(pair.copy.graph, theirs, bool(stated.scope)) or copies,
        )

    def _culprits(self) -> tuple[str, str]:
        ours, theirs = (culprits_of(nodes) or "no node" for nodes in self._nodes)
        return ours + visible(place_in_words(self.stated.scope, self.stated.iterations)), theirs

    def _title(self) -> str:
        finding, (ours, theirs) = self.stated, map(operators_of, self._nodes)
        if finding.ranking:
            cost = finding.ranking[0]
            ours = operators_of([node for node in self._nodes[0] if finding.scope and node.name == cost.node]) or ours
            return visible(f"{ours} {_LOSSES.get(cost.reason, 'loses precision')} once converted to {cost.dtype}")
        if "baseline" in self._judgement.failures:
            return visible(f"{ours} {TROUBLES[finding.kind]} in the original, and not in its copy")
        if not is_of_conversion(finding):
            return visible(f"{ours} {TROUBLES[finding.kind]} in the copy, and not in its original")
        if finding.pattern == DroppedNode.id:
            return visible(f"{ours} is dropped in the conversion")
        is_replaced = theirs not in ("", ours) and finding.pattern not in (ChangedWeight.id, AddedNode.id)
        return visible(f"{ours} {TROUBLES[finding.kind]} once converted" + f" to {theirs}" * is_replaced)

    def _edges(self) -> Iterator[tuple[str, str, str]]:
        copy = self.found.pair.copy.graph
        for name, port in self.found.pair.ports.items():
            is_edge = port.name in (*copy.inputs, *copy.outputs)
            if is_edge and (port.name != name or not port.is_plain):
                yield name, port.name, _held_as(port)

    def _changed_weight(self) -> tuple[tuple[str, ...], ...]:
        diagnosis = self.stated.diagnosis
        name = diagnosis.parameters["weight"] if diagnosis and diagnosis.id == ChangedWeight.id else None
        pairs = (each for block in self._judgement.region.blocks for each in weight_pairs(block))
        pair = next((each for each in pairs if each.name == name and each.is_alike), None) if name else None
        if pair is None:
            return ()
        # Elements that were only rounded would crowd out those that were changed.
        after = np.where(pair.changed.reshape(pair.after.shape), pair.after.astype(pair.before.dtype), pair.before)
        values = {"original": pair.before, "copy": after}
        return tuple(
            map(tuple, worst_elements({side: each.T if pair.is_transposed else each for side, each in values.items()}))
        )

    def _notes(self, two: PairScript) -> Iterator[str]:
        if is_a_cost(self.stated) and self._tensor:
            error = self._judgement.errors[self._tensor]
            yield (
                f"The cause {'is' if self.stated.scope else 'and the ranking are'} of the whole models. The zip holds "
                + ("all their nodes" if self._judgement.region.is_group else "the costliest region")
                + f", where '{self._tensor}' has an error of {percent(error)} when both are fed the same values."
            )
        if self.found.is_rounded:
            yield (
                "ONNX Runtime's CPU provider keeps float32 between nodes. So that it rounds as a GPU does, two "
                "Identity nodes were put behind each float16 result of the copy, and its optimizations are off."
            )
        elif is_hidden_on_cpu(self.stated):
            yield "The CPU keeps float32 between nodes, but not in an output. So cut out, the region shows the loss."
        if two.limit:
            yield (
                f"A narrower type always costs something, so the script accepts an error of up to "
                f"{percent(two.limit)}, but no infinity or NaN that the original lacks."
            )
        if self._original_draws:
            yield "The original draws random numbers, so the script cannot tell a mended copy, whose draws are others."
        held = {node.name for node in self._nodes[0]}
        if not is_a_cost(self.stated) and (others := [f'"{name}"' for name in self.stated.nodes if name not in held]):
            yield f"The same finding also names {listed(others, _MOST_NAMED)} in the original."
        if self.stated.scope:
            yield f'The models hold "{self.stated.scope[0]}" whole, with its bodies.'


def _named(graph: Graph, names: Sequence[str], is_inside: bool) -> list[Node]:
    graphs = [each for each in all_graphs(graph) if bool(each.scope) == is_inside]
    return list({node.name: node for each in graphs for node in each.nodes if node.name in names}.values())


def _held_as(port: Port) -> str:
    parts = [port.dtypes[1]] if port.dtypes else []
    if port.quantiser:
        parts.append(f"scale {port.quantiser.scale:.6g}, zero point {port.quantiser.zero}")
    return ", ".join(parts + [port.layout] * (port.layout != "plain")) or "the same type and layout"


def _plain_name(name: str, value: Any) -> str:
    """Return an output's name once `with_plain_edges` has been at it."""
    return name if is_plain(value) or not isinstance(value, np.ndarray) else f"{name}:float"


def _plain(value: Any) -> Any:
    return value if is_plain(value) or not isinstance(value, np.ndarray) else value.astype(np.float32)
