"""Work in windows, and past the disk budget, gives the same findings."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import planted
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import build, chain, named, network, save, statuses

import onnx_debugger
from onnx_debugger import DebuggerError, open_run
from onnx_debugger.graph.files import read_model
from onnx_debugger.graph.load import load_graph

MIB = 2**20


def wide_chain(length):
    nodes = " ".join(f"[n{i}] t{i + 1} = {('Sin', 'Neg')[i % 2]}(t{i})" for i in range(length))
    return build(f"m (float[256,1024] t0) => (float[256,1024] t{length}) {{ {nodes} }}")


def test_past_the_disk_budget_the_findings_tensors_and_pictures_are_kept(with_faults, tmp_path):
    result = with_faults({"n4": "element:5000", "n15": "unless_exposed"}, wide_chain(24), memory=16 * MIB, disk=2 * MIB)

    assert named(result) == [("n4",), ("n15", "n16")]
    assert statuses(result)["n10"] == "inherited"
    assert "disk budget" in result.notes[0]
    run = open_run(result.run)
    assert np.flatnonzero(run.tensor("t5", "candidate", "own") != run.tensor("t5", "baseline", "own")).tolist() == [
        5000
    ]
    assert run.tensor("t17", "candidate", 1).shape == (256, 1024)
    assert run.tensor("t11", "baseline") is None
    assert np.argwhere(run.tensor("t11", "candidate", "pooled")).tolist() == [[5000 // 1024 // 4, 5000 % 1024 // 16]]
    assert sum(path.stat().st_size for path in (tmp_path / "run").rglob("*")) < 16 * MIB


def test_a_fault_that_needs_its_producer_shows_across_the_edge_of_a_window(with_faults):
    # A window holds 8 of these tensors, and the output does not show the fault.
    nodes = " ".join(f"[n{i}] t{i + 1} = Neg(t{i})" for i in range(12))
    model = f"m (float[256,1024] t0) => (int64[1,1024] y) {{ {nodes} y = ArgMax(t12) }}"
    assert named(with_faults({"n8": "with_producer:2"}, model, memory=32 * MIB)) == [("n7", "n8")]


def test_two_runs_at_once_do_not_collide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = save(tmp_path, chain(3))
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda seed: onnx_debugger.compare(path, candidate="ort-cpu", seed=seed), (1, 2)))
    first, second = (open_run(result.run).tensor("t0", "baseline") for result in results)
    assert (first != second).all()


def test_a_full_disk_is_an_error_and_spares_the_earlier_run(compare, tmp_path, monkeypatch):
    earlier = compare(chain(2))
    (tmp_path / "full.py").write_text(
        "import resource, signal, planted\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))\n"
        "prepare = planted.prepare\n"
    )
    pytest.importorskip("resource")
    monkeypatch.chdir(tmp_path)
    planted.plant(monkeypatch, {})
    with pytest.raises(DebuggerError, match="Free some disk space"):
        compare(wide_chain(2), "python:module=full")
    assert open_run(tmp_path / "run").result.nodes == earlier.nodes
    assert not list(tmp_path.glob(".*"))


def test_a_worker_that_the_system_kills_is_not_a_crash_of_the_backend(with_faults):
    with pytest.raises(DebuggerError, match="out of memory"):
        with_faults({"n1": "killed"}, chain(2))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("m (float[1] x) => (float[a,b] y) <int64[2] s = {1000000, 1000000}> { y = Expand(x, s) }", "elements"),
        (
            'm (float[1] x) => (float[1] y) { y = local.f(x) } <domain: "local", opset_import: ["local" : 1]> '
            "f (a) => (b) { b = local.f(a) }",
            "calls itself",
        ),
        (
            "m (float[1] x) => (float[1] y) { y = local.f0(x) }"
            + "".join(
                f'<domain: "local", opset_import: ["local" : 1]> f{i} (a) => (b) '
                f"{{ c = local.f{i + 1}(a) b = local.f{i + 1}(c) }}"
                for i in range(21)
            ),
            "2,097,152 nodes",
        ),
    ],
    ids=["tensor", "nesting", "nodes"],
)
def test_a_model_beyond_the_limits_is_refused_before_it_runs(compare, model, message):
    with pytest.raises(DebuggerError, match=message):
        compare(model)


def test_weights_are_left_in_the_file_and_read_from_there(tmp_path):
    model = network()
    path = save(tmp_path, model)
    assert read_model(path).ByteSize() < 10_000 < path.stat().st_size
    graph = load_graph(path)
    for tensor in model.graph.initializer:
        np.testing.assert_array_equal(graph.weight(tensor.name), onnx.numpy_helper.to_array(tensor))


SMALL = build("m (float[n,3] x) => (float[n,2] y) { [a] h = MatMul(x, w) [b] y = Softmax<axis = 1>(h) }", w=(3, 2))
mutations = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def mutated(data, content):
    content = bytearray(content)
    for _ in range(data.draw(st.integers(1, 2))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    return bytes(content)


@settings(mutations, max_examples=60)
@given(data=st.data())
def test_a_mutated_model_gives_a_result_or_a_clear_error(tmp_path, data):
    (path := tmp_path / "model.onnx").write_bytes(mutated(data, SMALL.SerializeToString()))
    try:
        json.dumps(onnx_debugger.inspect(path), default=vars)
        result = onnx_debugger.compare(path, candidate="ort-cpu:opt=all", out=tmp_path / "run")
    except DebuggerError:
        return
    assert result.verdict != "agree" or (result.checked == len(result.nodes) and result.outputs)


@settings(mutations, max_examples=200)
@given(data=st.data(), suffix=st.sampled_from(["npz", "npy", "json"]))
def test_mutated_inputs_give_a_result_or_a_clear_error(tmp_path, data, suffix):
    x, path = np.ones((2, 3), np.float32), tmp_path / f"inputs.{suffix}"
    {"npz": np.savez, "npy": np.save, "json": lambda path, x: path.write_text(json.dumps({"x": x.tolist()}))}[suffix](
        path, x
    )
    path.write_bytes(mutated(data, path.read_bytes()))
    try:
        result = onnx_debugger.inspect(save(tmp_path, SMALL), inputs=path)
    except DebuggerError:
        return
    assert result.outputs[0].shape[1:] == (2,)
