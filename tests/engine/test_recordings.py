"""Expected tensors whose names the model does not have. NumPy plays the framework, so that no test needs PyTorch."""

import json

import numpy as np
import pytest
from support import build, command, named, save

import onnx_debugger
from onnx_debugger import DebuggerError, open_run

RNG = np.random.default_rng(1)
X = RNG.standard_normal((2, 6, 16)).astype(np.float32)
WEIGHTS = {f"w{at}": (RNG.standard_normal((16, 16)) / 4).astype(np.float32) for at in range(3)}
GAIN = 1 + RNG.standard_normal(16).astype(np.float32) / 50
# The export has folded the gain of `scale` into the weight of `dense`.
MODEL = """
    m (float[batch,6,16] image) => (float[batch,6,16] out) {
        [dense] a = MatMul(image, w0)
        [relu] b = Relu(a)
        [norm] c = LayerNormalization<epsilon = 0.00001>(b, ones)
        [mix] d = MatMul(c, w1)
        [skip] e = Add(d, b)
        [tanh] f = Tanh(e)
        [head] out = MatMul(f, w2)
    }
"""


def export(text=MODEL, **changed):
    return build(text, ones=np.ones(16, np.float32), **{**WEIGHTS, "w0": WEIGHTS["w0"] * GAIN, **changed})


def layers(x=X, gain=GAIN):
    made = {"body.dense": x @ WEIGHTS["w0"]}
    made["body.scale"] = made["body.dense"] * gain
    made["body.act"] = made["body"] = act = np.maximum(made["body.scale"], 0)
    made["norm"] = (act - act.mean(-1, keepdims=True)) / np.sqrt(act.var(-1, keepdims=True) + 1e-5)
    made["mix"] = made["norm"] @ WEIGHTS["w1"]
    made["squash"] = np.tanh(made["mix"] + act)
    made["classifier"] = made["squash"] @ WEIGHTS["w2"]
    return made


def recorded(path, *runs, training=()):
    """Write the file that `record` would, from each run's input and layers."""
    arrays, calls = {}, []
    for at, (x, made) in enumerate(runs or [(X, layers())]):
        prefix = f"{'x'.join(map(str, x.shape))}/" * bool(at)
        own = {"(input) x": x, **made, "(model)": made["classifier"]}
        arrays |= {prefix + name: value for name, value in own.items()}
        makers = {name: name for name in [*own][1:]}
        calls.append({"prefix": prefix, "inputs": {"x": "(input) x"}, "outputs": ["(model)"], "makers": makers})
    np.savez(path, **arrays, **{"(recording)": json.dumps({"version": 1, "calls": calls, "training": training})})
    return path


@pytest.fixture
def recording(tmp_path):
    return recorded(tmp_path / "recording.npz")


def located(result):
    return [(each.nodes, each.submodules) for each in result.findings]


def test_a_healthy_export_agrees_on_the_recorded_inputs_and_at_another_size(tmp_path):
    path = recorded(tmp_path / "r.npz", (X, layers()), (X[:1], layers(X[:1])), training=["norm"])
    done = command("compare", save(tmp_path, export()), "--expected", path, "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert [(each["name"], each["verdict"]) for each in result["samples"]] == [
        ("recorded", "agree"),
        ("recorded at 1x6x16", "agree"),
    ]
    assert (done.returncode, result["recording"]["unmatched"]) == (0, ["body.dense"])
    assert result["recording"]["tensors"]["body"] == "b"
    assert all(words in " ".join(result["notes"]) for words in ("8 of 9", "'body.dense'", "training mode ('norm')"))


def test_small_and_gross_faults_are_each_named_once_with_their_submodule(compare, recording):
    shuffled = np.roll(WEIGHTS["w0"], 1, 0)
    model = export(MODEL.replace("0.00001", "0.0001"), w0=shuffled, w2=WEIGHTS["w2"] * np.float32(1.01))
    result = compare(model, expected=recording, inputs={"image": X})
    assert located(result) == [
        (("dense",), ("body.dense", "body.scale")),
        (("norm",), ("norm",)),
        (("head",), ("classifier",)),
    ]
    last = result.findings[2]
    assert all(words in last.cause for words in ("submodule 'classifier'", 'MatMul "head"', "1%"))
    assert last.reaches_outputs
    np.testing.assert_array_equal(open_run(result.run).tensor("out", "expected", 2), layers()["classifier"])


def test_a_fault_is_found_although_a_fused_away_tensor_equals_the_faulty_one(compare, recording):
    result = compare(export(w0=WEIGHTS["w0"]), expected=recording)
    assert located(result) == [(("dense",), ("body.dense", "body.scale"))]


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_look_alike_raises_no_alarm_in_another_layout_and_type(compare, dtype):
    made = {f"layer {name}": value.astype(dtype).transpose(0, 2, 1) for name, value in layers().items()}
    del made["layer body.scale"]
    result = compare(export(), inputs={"image": X}, expected=made)
    assert result.verdict == "agree"
    assert set(result.recording.unmatched) <= {"layer body.dense"}


def test_a_gross_fault_is_located_from_tensors_in_no_order(compare, tmp_path):
    (made := tmp_path / "layers").mkdir()
    for name, value in layers().items():
        np.save(made / f"layer {name}.npy", value)
    result = compare(export(w1=WEIGHTS["w1"].T.copy()), inputs={"image": X}, expected=made)
    assert located(result) == [(("mix",), ("layer mix",))]


def test_a_frozen_size_shows_at_the_other_size(compare, tmp_path):
    frozen = MODEL.replace("[tanh] f = Tanh(e)", "[view] v = Reshape(e, size) [tanh] f = Tanh(v)")
    path = recorded(tmp_path / "r.npz", (X, layers()), (X[:1], layers(X[:1])))
    (finding,) = compare(export(frozen, size=np.array(X.shape)), expected=path).findings
    assert (finding.kind, finding.nodes, finding.sample) == ("error", ("view",), "recorded at 1x6x16")
    assert "frozen" in finding.cause


def test_a_frozen_branch_shows_at_the_other_size(compare, tmp_path):
    path = recorded(tmp_path / "r.npz", (X, layers()), (X[:1], layers(X[:1], gain=-GAIN)))
    result = compare(export(), expected=path)
    assert (named(result), result.findings[0].submodules[-1]) == ([("dense",)], "body.scale")


def test_other_inputs_than_the_recorded_ones_blame_no_node(compare, recording):
    with pytest.raises(DebuggerError, match="not the one that the recording was made with"):
        compare(export(), expected=recording, inputs={"image": -X})
    result = compare(export(), expected={f"layer {name}": each for name, each in layers().items()})
    assert (result.verdict, "made with other inputs" in result.summary) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("expected", "words"),
    [
        ({"stranger": X[0]}, "no expected tensor matches"),
        ({"inner": layers()["norm"]}, "no output of the model matches"),
        ({"b": layers()["body"], "out": layers()["classifier"], "outt": X[0]}, "Did you mean 'out'?"),
    ],
)
def test_what_does_not_match_is_no_agreement(compare, expected, words):
    result = compare(export(), inputs={"image": X}, expected=expected)
    assert (result.verdict, words in result.summary) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("text", "expected", "verdict"),
    [
        ("y = Sin(x) z = Cos(x)", {"first": -np.cos(X), "second": np.sin(X)}, "inconclusive"),
        ("y = Sin(x) z = Cos(x)", {"y": np.sin(X), "z": np.cos(X), "hidden": X + 9}, "inconclusive"),
        ("r = RandomNormalLike(x) y = Add(x, r) z = Neg(y)", {"out": X + X[::-1] / 9}, "inconclusive"),
        (
            "y = Sin(x) z = Cos(x)",
            {"x": X, "one": np.sin(X) * 1.001, "two": np.cos(X), "half": np.float16([1, 2])},
            "diverges",
        ),
    ],
)
def test_what_is_left_over_random_or_stray_vouches_for_nothing(compare, text, expected, verdict):
    model = f"m (float[2,6,16] x) => (float[2,6,16] y, float[2,6,16] z) {{ {text} }}"
    assert compare(model, inputs={"x": X}, expected=expected).verdict == verdict


def test_a_row_that_is_masked_whole_hides_no_fault(compare):
    text = """m (float[2,6,16] x, float[6,1] hide) => (float[2,6,16] y)
        { m = Mul(hide, low) s = Add(x, m) y = Softmax(s) }"""
    hide, odds = np.eye(6, 1, dtype=np.float32), np.exp(X * 1.02) / np.exp(X * 1.02).sum(-1, keepdims=True)
    odds[:, 0] = 1 / 16
    model = build(text, low=np.array(np.finfo(np.float32).min))
    assert compare(model, inputs={"x": X, "hide": hide}, expected={"y": odds}).verdict == "diverges"


def test_a_fault_of_one_backend_is_not_the_exports(with_faults, recording):
    (finding,) = with_faults({"mix": "scale:1.01"}, export(), expected=recording).findings
    assert (finding.nodes, finding.wrong_side, finding.submodules) == (("mix",), "candidate", ())


def test_a_damaged_recording_is_refused(compare):
    with pytest.raises(DebuggerError, match="Record the module again"):
        compare(export(), expected={"(recording)": np.array('{"version": 2}')})


@pytest.mark.slow
class TestPyTorch:
    @pytest.fixture
    def torch(self):
        torch = pytest.importorskip("torch")
        torch.manual_seed(0)
        return torch

    @pytest.fixture
    def net(self, torch):
        nn = torch.nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.norm, self.relu = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
                self.mix, self.wide, self.narrow = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 4, 1), nn.Conv2d(8, 4, 1)

            def forward(self, x, gain):
                first = self.relu(self.norm(self.conv(x)))
                second = self.mix(first)
                second += first
                head = self.wide if x.shape[-1] > 8 else self.narrow
                return {"map": head(self.relu(second)) * gain, "pair": (first.mean(), None)[:1]}

        return Net()

    @pytest.fixture
    def both(self, torch, net, tmp_path):
        """Export the module, let `change` alter it, and record it."""

        def run(change=lambda: None, **options):
            args, kwargs, path = (torch.randn(2, 3, 12, 12),), {"gain": torch.rand(1)}, tmp_path / "net.onnx"
            torch.onnx.export(net.eval(), args, path, kwargs=kwargs, **options)
            change()
            return path, onnx_debugger.record(net, args, tmp_path / "net", kwargs=kwargs)

        return run

    @pytest.mark.parametrize("dynamo", [False, True])
    def test_a_changed_epsilon_is_named_with_its_submodule(self, compare, both, net, dynamo):
        model, recording = both(dynamo=dynamo)
        assert compare(model, expected=recording, inputs=recording.with_suffix(".inputs.npz")).verdict == "agree"
        model, recording = both(lambda: setattr(net.norm, "eps", 1e-3), dynamo=dynamo)
        assert [each.submodules for each in compare(model, expected=recording).findings] == [("conv", "norm")]

    def test_a_frozen_branch_is_named(self, compare, both):
        model, recording = both(dynamo=False, input_names=["image"], dynamic_axes={"image": {2: "h", 3: "w"}})
        assert located(compare(model, expected=recording)) == [(("/wide/Conv",), ("narrow",))]

    def test_a_module_in_training_mode_is_warned_of_and_left_as_it_was(self, torch, net, tmp_path):
        x, state = torch.randn(2, 3, 12, 12), {name: each.clone() for name, each in net.state_dict().items()}
        seed = torch.get_rng_state()
        with pytest.warns(UserWarning, match="training mode"):
            path = onnx_debugger.record(net, x, tmp_path / "net.npz", kwargs={"gain": torch.ones(1)})
        assert all(torch.equal(each, state[name]) for name, each in net.state_dict().items())
        assert net.training and torch.equal(seed, torch.get_rng_state())
        arrays = np.load(path)
        assert {"relu", "relu #2", "(model)[pair][0]"} <= {*arrays}
        assert arrays["norm"].min() < 0  # The in-place ReLU came later.
