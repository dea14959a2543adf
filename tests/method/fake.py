"""Run the whole method in this process, on backends whose faults are Python functions."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from support import save

from onnx_debugger.comparison.side import ModelSide
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.sample import make_sample, read_expected
from onnx_debugger.method.examiner import alignment_for
from onnx_debugger.method.pipeline import investigate
from onnx_debugger.method.report import report
from onnx_debugger.options import Options
from onnx_debugger.progress import no_progress
from onnx_debugger.runtimes.outcome import Failure, Outcome, Placement, Traits
from onnx_debugger.runtimes.spec import Setting, Spec
from onnx_debugger.tensors.workspace import Workspace


class FakeSpec(Spec):
    """`fast=1` and `rough=1` are its settings that lose precision."""

    def precision_settings(self):
        return [Setting(key, "0") for key in ("fast", "rough") if self.options.get(key) == "1"]


class FailsError(Exception):
    """A fault raises this to fail as a worker would, with a kind of `Failure`."""


@dataclass
class Step:
    """What a fault may look at."""

    value: np.ndarray
    is_exposed: bool
    together: set
    """The names of the nodes that run with it."""
    options: dict
    disabled_optimizers: tuple
    process: dict
    """Lives until the backend is restarted."""
    earlier: list
    """The node's right values in its session's earlier runs. As a worker does, the runner keeps its last session."""

    @property
    def is_first_run(self):
        return not self.earlier


@dataclass
class FakeRunner:
    workspace: Workspace
    spec: Spec
    faults: dict
    """For a node's name, a function from a `Step` to the node's first output."""
    fallbacks: tuple = ()
    process: dict = field(default_factory=dict)
    loads: int = 0
    traits = Traits(
        "a simulated backend", takes_any_shape=True, survives_errors=True, optimizers=("Fold", "Fuse", "Share")
    )

    def restart(self):
        self.process = {}

    def run(self, model, feeds, outputs, *, disabled_optimizers=(), is_fresh=False, repeats=1, **unused):
        if is_fresh or self.process.get("model") != model:
            self.process |= {"model": model, "session": defaultdict(list)}
        return [self._run(onnx.load(model), feeds, outputs, disabled_optimizers) for _ in range(repeats)][-1]

    def _run(self, model, feeds, outputs, disabled_optimizers):
        self.loads += 1
        nodes, opsets = model.graph.node, {each.domain: each.version for each in model.opset_import}
        values = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
        values |= {name: stored.load() for name, stored in feeds.items()}
        names = {node.name for node in nodes}
        for node in nodes:
            try:
                results = ReferenceEvaluator(node, opsets=opsets).run(None, {name: values[name] for name in node.input})
                if fault := self.faults.get(node.name):
                    where = (node.output[0] in outputs, names, self.spec.options, disabled_optimizers, self.process)
                    (seen := self.process["session"][node.name]).append(results[0])
                    results[0] = fault(Step(results[0], *where, seen[:-1]))
            except FailsError as failure:
                return Outcome(failure=Failure(str(failure), f"a simulated failure at {node.name}"))
            except NotImplementedError as error:
                return Outcome(failure=Failure("declined", str(error)))
            except (ValueError, IndexError) as error:
                return Outcome(failure=Failure("error", str(error)))
            values |= zip(node.output, results, strict=True)
        placement = Placement.of([(name, "another provider" * (name in self.fallbacks)) for name in names])
        return Outcome(self.workspace.put({name: values[name] for name in outputs}), placement=placement)


class Fakes:
    """Compares models, and keeps the runners for a test to look at."""

    def __init__(self, folder):
        self._folder = folder
        self.runners = []

    def side(self, graph, faults=None, fallbacks=(), options=None, **fields):
        runners = {}

        def runner(spec):
            if spec not in runners:
                own_faults = faults if isinstance(spec, FakeSpec) else None  # Another spec is a healthy runtime.
                runners[spec] = FakeRunner(self.workspace, spec, own_faults or {}, fallbacks)
                self.runners.append(runners[spec])
            return runners[spec]

        return ModelSide(graph, FakeSpec("fake", options or {}), runner, self.workspace, **fields)

    def compare(self, model, faults=None, *, other=None, align=None, baseline=None, candidate=None, **keywords):
        """`faults` are the candidate's. `baseline` and `candidate` have more arguments of `side`."""
        self.workspace, options = Workspace(self._folder), Options(**keywords)
        graph = load_graph(save(self._folder, model))
        other_graph = load_graph(save(self._folder, other, "other.onnx"), "other.bin") if other else graph
        sides = {
            "baseline": self.side(graph, memory=options.memory_budget, **(baseline or {})),
            "candidate": self.side(other_graph, faults, memory=options.memory_budget, **(candidate or {})),
        }
        sample = make_sample(graph, options)
        expected = self.workspace.put(read_expected(graph, options.expected))
        arbiter = self.side(graph, is_truth=True)
        alignment = align(graph, other_graph) if align else alignment_for(sides, sample, no_progress)
        found = investigate(sides, alignment, arbiter, sample, expected, options, no_progress)
        return report(found, sides, sample, options, "")


def scaled(step):
    return step.value * np.float32(1.25)


def only_if(condition, fault=scaled):
    return lambda step: fault(step) if condition(step) else step.value


def failing(kind):
    def fault(step):
        raise FailsError(kind)

    return fault
