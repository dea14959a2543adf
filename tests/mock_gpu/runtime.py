"""Replace `onnxruntime`'s session, in this process, by one that acts as the GPU providers do. PLANTED adds faults."""

import fcntl
import json
import os
import sys
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import planted

from . import engines

CPU, CUDA, TENSORRT, DML = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt", "Dml"))
RealSession = ort.InferenceSession


@dataclass
class Machine:
    log: str
    release: str = "1.32.0"
    """Up to 1.23 only the profiler tells where nodes ran, and it names an engine in place of its nodes."""
    cuda: str = "13.0"
    excluded: tuple = ()
    """The operators that no engine takes."""
    failing: tuple = ()
    """The operators that raise `raised`, after `logged` has gone to the log. With no `raised` they give zeros."""
    raised: str = ""
    logged: str = ""
    is_exclusive: bool = False

    def record(self, kind, **facts):
        with Path(self.log).open("a") as log:
            print(json.dumps({"kind": kind, **facts}), file=log)


machine = None
_sessions = weakref.WeakSet()
_context = None


class ProfiledSession:
    def __new__(cls, path, settings=None, providers=None, **keywords):
        if providers[0] == CPU or providers[0][0] == CPU:
            return RealSession(path, settings, providers, **keywords)
        return super().__new__(cls)

    def __init__(self, path, settings, providers, **keywords):
        _create_context()
        (self._provider, options), *others = providers
        self._providers = [self._provider, *(name for name, _ in others), CPU]
        self._prefix, self._profile = settings.profile_file_prefix, engines.profile_in(options)
        if self._provider == TENSORRT and not _sessions:
            machine.record("builder")
        _sessions.add(self)
        self._graph = _after_basic_passes(path, settings)
        self._engines = [] if self._provider == CUDA else engines.partition(self._graph, machine.excluded)
        for engine in self._engines:
            if self._profile:
                engines.require_profiles(engine, self._profile)
            if self._profile or not engine.dynamic_inputs:
                self._build(engine, {})
        model = onnx.load(path, load_external_data=False)
        for node in list(model.graph.node):
            _act_as_a_gpu(model, node)
        self._model = planted.prepare(model, str(Path(path).parent))
        self._names = [value.name for value in model.graph.output]
        self.get_inputs, self.get_outputs = self._model._session.get_inputs, self._model._session.get_outputs

    def get_providers(self):
        return self._providers

    def disable_fallback(self):
        pass

    def run(self, outputs, feeds):
        engines.require_within(self._profile, feeds)
        shapes = {name: np.shape(value) for name, value in feeds.items()}
        for engine in self._engines:
            if engine.dynamic_inputs and not self._profile and engine.built_for != shapes:
                self._build(engine, shapes)
        if machine.raised and any(node.op_type in machine.failing for node in self._graph.node):
            print(machine.logged, file=sys.stderr, flush=True)
            raise RuntimeError(machine.raised)
        results = self._model.run([feeds[value.name] for value in self.get_inputs()])
        return [results[self._names.index(name)] for name in outputs]

    def end_profiling(self):
        fused = [(f"{self._provider}_TRTKernel_graph_1_{n}_{n}", "TRTKernel", self._provider) for n in self._numbers]
        executed = [*fused, *((node.name, node.op_type, self._next_provider) for node in self._left)]
        events = [
            {"cat": "Node", "name": f"{name}_kernel_time", "args": {"op_name": op_type, "provider": provider}}
            for name, op_type, provider in executed
        ]
        Path(path := f"{self._prefix}.json").write_text(json.dumps(events))
        return path

    @property
    def _numbers(self):
        return range(len(self._engines))

    @property
    def _left(self):
        return [node for node in self._graph.node if self._provider == CUDA or node.op_type in machine.excluded]

    @property
    def _next_provider(self):
        return CUDA if CUDA in self._providers else CPU

    def _build(self, engine, shapes):
        engine.built_for = shapes
        machine.record("build", nodes=len(engine.nodes), profile=self._profile)


class RecordingSession(ProfiledSession):
    def get_provider_graph_assignment_info(self):
        parts = [*((self._provider, engine.nodes) for engine in self._engines), (self._next_provider, self._left)]
        return [SimpleNamespace(ep_name=name, get_nodes=nodes.copy) for name, nodes in parts]


def _create_context():
    global _context
    if machine.is_exclusive and _context is None:
        lock = os.open(machine.log, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise RuntimeError("CUDA failure 46: CUDA-capable device(s) is/are busy or unavailable ; GPU=0") from None
        _context = lock


def _after_basic_passes(path, given):
    """ONNX Runtime folds constants and drops idle nodes before any provider sees the graph."""
    settings, levels = ort.SessionOptions(), ort.GraphOptimizationLevel
    is_off = given.graph_optimization_level == levels.ORT_DISABLE_ALL
    settings.graph_optimization_level = levels.ORT_DISABLE_ALL if is_off else levels.ORT_ENABLE_BASIC
    settings.log_severity_level = 3
    settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    with tempfile.TemporaryDirectory() as folder:
        settings.optimized_model_filepath = str(Path(folder, "model.onnx"))
        RealSession(path, settings, [CPU])
        return onnx.load(settings.optimized_model_filepath, load_external_data=False).graph


def _act_as_a_gpu(model, node):
    """Products round a little differently from the CPU's, and use TF32 unless that is switched off."""
    if node.op_type in machine.failing and not machine.raised:
        planted.scale(model, node, "0")
    elif node.op_type in ("Conv", "MatMul") and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        planted.scale(model, node, "1.0000001")
    elif node.op_type in ("Conv", "MatMul"):
        planted.tf32(model, node)


def install(log, **settings):
    global machine
    machine = Machine(log, **settings)
    ort.__version__, ort.cuda_version, ort.preload_dlls = machine.release, machine.cuda, lambda: None
    ort.get_available_providers = lambda: [TENSORRT, CUDA, DML, CPU]
    ort.InferenceSession = RecordingSession if int(machine.release.split(".")[1]) > 23 else ProfiledSession
