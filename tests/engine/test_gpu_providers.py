"""ONNX Runtime's GPU providers, on a simulation that follows their source."""

import numpy as np
import planted
import pytest
from mock_gpu import MockGpu, profile
from support import build, chain, command, named, network, save, statuses

from onnx_debugger import BackendUnavailableError, DebuggerError, write_bundle

RELEASES = ["1.23.0", "1.32.0"]
PROFILE = profile(x=("1x4x12x12", "2x4x12x12", "8x4x12x12"))
NO_IMAGE = "CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available for execution on the device"
# Shape arithmetic that is folded, a node that a provider may lack, and a chain that must be fed node by node.
MIXED = """
    m (float[3,3] x) => (float[9] y, float d) <float[3,3] w = {1, 2, 3, 4, 5, 6, 7, 8, 10}, float two = {2}> {
        [product] p = MatMul(x, w)
        [shape] s = Shape(x)
        [count] n = ReduceProd(s)
        [constant] r = Sqrt(two)
        [scaled] q = Mul(p, r)
        [flat] y = Reshape(q, n)
        [det] d = Det(p)
    }
"""


@pytest.fixture
def no_tf32(monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")


@pytest.mark.parametrize(("release", "options"), [("1.23.0", PROFILE), ("1.32.0", {})])
def test_a_healthy_model_needs_the_few_builds_that_progress_announces(compare, tmp_path, release, options):
    gpu, stages = MockGpu(tmp_path, release=release), []
    result = compare(network(), gpu.spec(**options), progress=lambda stage, *_: stages.append(stage))
    assert (result.verdict, result.checked, result.unchecked) == ("agree", 19, 0)
    assert "TF32" in " ".join(result.notes)
    assert [each for each in stages if "Building" in each] == [f"Building engine {n} of about 7" for n in range(1, 8)]
    assert len(gpu.events("build")) == 7 + 2  # Each of the two workers has a probe.
    assert len(gpu.events("builder")) == 2
    assert any("cost an engine: a batch of 1 at full precision" in note for note in result.notes)
    assert sum(bool(each["profile"]) for each in gpu.events("build")) >= 4 * bool(options)


@pytest.mark.parametrize("release", RELEASES)
def test_a_fault_inside_an_engine_is_named(compare, tmp_path, monkeypatch, no_tf32, release):
    planted.plant(monkeypatch, {"softmax": "scale:1.001"})
    result = compare(network(), MockGpu(tmp_path, release=release).spec(**PROFILE))
    assert (named(result), result.unchecked) == ([("softmax",)], 0)


def test_a_bundle_leaves_out_a_profile_that_does_not_name_its_inputs(compare, tmp_path, monkeypatch, no_tf32):
    planted.plant(monkeypatch, {"softmax": "scale:1.1"})
    result = compare(network(), MockGpu(tmp_path).spec(**PROFILE))
    assert write_bundle(result.run, tmp_path / "bug.zip", seconds=1).exists()  # It has run its own script.


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(("name", "options"), [("ort-tensorrt", {}), ("ort", {"provider": "Dml"})])
def test_what_no_engine_ran_is_unchecked(compare, tmp_path, no_tf32, release, name, options):
    gpu = MockGpu(tmp_path, release=release, excluded=("Det",))
    result = compare(MIXED, gpu.spec(name, **options))
    reasons = {node.name: node.reason for node in result.nodes if node.status == "unchecked"}
    assert reasons == {
        "shape": "it is shape arithmetic, which the candidate keeps on the CPU by design",
        "constant": "the candidate folded it away on the CPU",
        "det": f"the candidate fell back to {'CPU' if options else 'CUDA'}ExecutionProvider",
    }
    assert result.summary == (
        "The backends agree on the nodes that were checked: "
        "4 nodes checked, 3 unchecked, 1 of them shape arithmetic that stays on the CPU by design."
    )
    assert len(gpu.events("build")) == 4


def test_the_inputs_of_a_later_engine_have_named_dimensions(compare, tmp_path, no_tf32):
    model = "m (float[n] x) => (float[1,k] y) { i = NonZero(x) [cast] f = Cast<to = 1>(i) s = Sin(f) y = Neg(s) }"
    model = build(model)
    model.graph.value_info.extend(build("v (int64[1,k] i) => () {}").graph.input)
    result = compare(model, MockGpu(tmp_path, excluded=("NonZero",)).spec(**profile(x=("1", "4", "9"), i=["1x9"] * 3)))
    assert (result.verdict, result.checked) == ("agree", 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (profile(x=("4x4x12x12", "4x4x12x12", "8x4x12x12")), "is 2x4x12x12, outside the profile of 4x4x12x12 to"),
        (profile(misspelt=["2x4x12x12"] * 3), "no associated shape profiles provided: x"),
    ],
)
def test_a_profile_that_does_not_fit_the_model_is_no_finding(compare, tmp_path, no_tf32, options, words):
    result = compare(network(), MockGpu(tmp_path).spec(**options), dims={"batch": 2})
    assert result.verdict == "inconclusive"
    assert words in result.summary


@pytest.mark.parametrize("faults", [{}, {"sine": "tf32?scale:2"}])
def test_rounding_that_changes_the_size_of_a_draw_is_no_finding(compare, tmp_path, monkeypatch, faults):
    planted.plant(monkeypatch, faults)
    # TF32 rounds the product down to 3, so the candidate's noise would have one element fewer.
    model = """
        m (float[1,1] x) => (float[n] y, float[1,1] s) <float[1,1] w = {1}, int64[1] row = {1}> {
            [sine] s = Sin(x)
            p = MatMul(x, w) c = Ceil(p) i = Cast<to = 7>(c) n = Reshape(i, row)
            z = ConstantOfShape<value = float[1] {1}>(n) r = RandomNormalLike(z) y = Mul(z, r)
        }
    """
    result = compare(model, MockGpu(tmp_path).spec("ort-cuda"), inputs={"x": [[3.0001]]})
    assert named(result) == [(name,) for name in faults]
    assert faults or "rounding has probably changed their size" in result.summary


def test_a_model_with_a_random_node_is_held_to_its_profile_too(compare, tmp_path, no_tf32):
    model = "m (float[n,4] x) => (float[n,4] y) { r = RandomNormalLike(x) y = Add(x, r) }"
    result = compare(model, MockGpu(tmp_path).spec(**profile(misspelt=["2x4"] * 3)))
    assert result.verdict == "inconclusive"


def test_a_long_model_that_tf32_costs_much_needs_no_more_builds(compare, tmp_path):
    layers = " ".join(f"p{n} = MatMul(t{n}, w) t{n + 1} = Sin(p{n})" for n in range(24))
    weights = np.random.default_rng(0).standard_normal((16, 16), np.float32) / 2
    gpu = MockGpu(tmp_path)
    result = compare(build(f"m (float[8,16] t0) => (float[8,16] t24) {{ {layers} }}", w=weights), gpu.spec())
    assert [finding.kind for finding in result.findings] == ["precision"]
    assert len(gpu.events("build")) == 8


def test_only_tensorrt_may_take_longer_than_the_timeout_over_a_first_run(compare, tmp_path, monkeypatch):
    planted.plant(monkeypatch, {"n0": "hang"})
    result = compare(chain(1), MockGpu(tmp_path).spec("ort", provider="Dml"), timeout=0.5)
    assert [(finding.nodes, finding.kind) for finding in result.findings] == [(("n0",), "hang")]


def test_a_build_with_no_kernels_for_the_gpu_exits_2_with_the_cause(tmp_path):
    gpu = MockGpu(tmp_path, failing=("Relu", "Add", "Sin", "Neg"), raised=NO_IMAGE)
    done = command("compare", save(tmp_path, chain(3)), "--candidate", gpu.spec("ort-cuda"), cwd=tmp_path)
    assert done.returncode == 2
    assert "this build has no kernels for this GPU" in done.stderr
    assert "pip install" not in done.stderr


def test_kernels_that_do_nothing_fail_the_probe_but_one_wrong_operator_is_a_finding(compare, tmp_path, no_tf32):
    with pytest.raises(BackendUnavailableError, match="Its kernels do not run"):
        compare(network(), MockGpu(tmp_path, failing=("Relu", "Add")).spec("ort-cuda"))
    (tmp_path / "other").mkdir()
    result = compare(network(), MockGpu(tmp_path / "other", failing=("Relu",)).spec("ort-cuda"))
    assert named(result) == [("relu1",)]


@pytest.mark.parametrize(
    ("raised", "logged", "words"),
    [
        (NO_IMAGE, "", "no kernels for this GPU"),
        ("TensorRT EP failed to create engine from network.", "Error Code 2: OutOfMemory", "ran out of memory"),
    ],
)
def test_the_machine_is_blamed_in_the_middle_of_a_run_too(compare, tmp_path, no_tf32, raised, logged, words):
    with pytest.raises(DebuggerError, match=words):
        compare(chain(3), MockGpu(tmp_path, failing=("Sinh",), raised=raised, logged=logged).spec())


def test_any_other_error_is_a_finding(compare, tmp_path, no_tf32):
    raised, logged = "CUDA failure 700: an illegal memory access", "Error Code 2: OutOfMemory. Skipping tactic 3"
    gpu = MockGpu(tmp_path, failing=("Sinh",), raised=raised, logged=logged)
    result = compare(chain(3), gpu.spec("ort-cuda"))
    assert (named(result), statuses(result)["n0"]) == ([("n2",)], "identical")


def test_one_side_shares_an_exclusive_gpu_with_itself_but_not_with_the_other(compare, tmp_path):
    spec = MockGpu(tmp_path, is_exclusive=True).spec("ort-cuda")
    assert "TF32" in " ".join(compare(network(), spec).notes)
    with pytest.raises(BackendUnavailableError, match="exclusive mode"):
        compare(chain(1), spec, baseline=spec)


@pytest.mark.parametrize(
    ("release", "cuda", "advice"),
    [
        ("1.23.0", "12.8", '"onnxruntime-gpu[cuda,cudnn]==1.23.0" "tensorrt-cu12-libs<11"'),
        ("1.20.1", "12.2", "Install CUDA 12, TensorRT and cuDNN"),
    ],
)
def test_advice_fits_the_build(compare, tmp_path, release, cuda, advice):
    gpu = MockGpu(tmp_path, release=release, cuda=cuda, failing=("Conv",), raised="libnvinfer.so.10: cannot open")
    with pytest.raises(BackendUnavailableError) as raised:
        compare(chain(1), gpu.spec())
    assert advice in str(raised.value)
    assert "`pip " not in str(raised.value)  # That would be the pip of the user's own environment.
