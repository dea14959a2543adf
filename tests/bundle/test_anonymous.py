"""An anonymous bundle holds nothing of the original. Each test marks the original, and searches by itself."""

import re

import numpy as np
import onnx
import planted
import pytest
from bundle.bundles import Unpacked, stored_run
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mock_gpu import MockGpu, profile
from onnx import numpy_helper
from support import build

from onnx_debugger import DebuggerError, write_bundle
from onnx_debugger.bundle.archive import npz
from onnx_debugger.bundle.forge import DRAWS, forge
from onnx_debugger.bundle.leaks import Secrets, arrays_in
from onnx_debugger.bundle.values import values_of, with_values
from onnx_debugger.reduction.reproducer import Reproducer, messages_in

# Each makes `secret_NAME`, a float vector. {F} is a marked float, {I} a marked integer and {S} a marked string.
PIECES = {
    "gem": "secret_gem = Pow(secret_x, secret_p)",
    "power": "secret_ten = Constant<value_float = 10.0>() secret_power = Pow(secret_ten, secret_x)",
    "tfidf": """secret_tfidf = TfIdfVectorizer<mode = "TFIDF", min_gram_length = 1, max_gram_length = 1,
        max_skip_count = 0, ngram_counts = [0], ngram_indexes = [0, 1, 2], pool_int64s = {ids},
        weights = [{F}, {F}, {F}]>(secret_ids)""",
    "table": """secret_table = ai.onnx.ml.LabelEncoder<keys_int64s = {ids}, values_floats = [{F}, {F}, {F}],
        default_float = {F}>(secret_ids)""",
    "codes": """secret_code = ai.onnx.ml.LabelEncoder<keys_strings = {words}, values_int64s = [{I}, {I}, {I}],
        default_int64 = {I}>(secret_words) secret_codes = Cast<to = 1>(secret_code)""",
    "slope": "secret_minus = Neg(secret_x) secret_slope = LeakyRelu<alpha = {F}>(secret_minus)",
    "bias": """secret_b = Constant<value = float[3] secret_value {{{F}, {F}, {F}}}>()
        secret_bias = Add(secret_x, secret_b)""",
    "fill": """secret_size = Shape(secret_x)
        secret_fill = ConstantOfShape<value = float[1] {{{F}}}>(secret_size)""",
    "range": """secret_from = Constant<value_float = {F}>() secret_to = Add(secret_from, secret_p)
        secret_range = Range(secret_from, secret_to, secret_p)""",
    "label": """secret_l = Constant<value_string = "{S}">() secret_is = Equal(secret_words, secret_l)
        secret_label = Cast<to = 1>(secret_is)""",
    "loop": """secret_n = Constant<value_int = 2>() secret_loop = Loop(secret_n, , secret_x) <body = secret_body
        (int64 secret_i, bool secret_c, float[3] secret_s) => (bool secret_d, float[3] secret_t)
        <float[3] secret_w = {{{F}, {F}, {F}}}> {{
            secret_d = Identity(secret_c) secret_t = Mul(secret_s, secret_w) }}>""",
}
INPUTS = "float[secret_batch] secret_x, int64[3] secret_ids, string[3] secret_words"


class Marks:
    """Hands out values that nothing else would give, and finds them again."""

    def __init__(self, seed):
        self._rng, self.numbers = np.random.default_rng(seed), []
        self.inputs = {
            "secret_x": np.float32([self.new("F") for _ in range(3)]),
            "secret_ids": np.int64([self.new("I") for _ in range(3)]),
            "secret_words": np.array([self.new("S") for _ in range(3)], object),
        }

    def new(self, kind):
        if kind == "S":
            return f"secret{self._rng.integers(1000)}"
        number = np.float32(self._rng.uniform(1, 3)) if kind == "F" else self._rng.integers(10**6, 10**7)
        self.numbers.append(number)
        return number

    def nodes(self, names):
        text = re.sub(r"\{([FIS])\}", lambda match: str(self.new(match[1])), " ".join(PIECES[name] for name in names))
        ids, words = (str(self.inputs[name].tolist()).replace("'", '"') for name in ("secret_ids", "secret_words"))
        return text.format(ids=ids, words=words)

    def model(self, graph):
        model = build(graph, opset=19, ir_version=9, secret_p=np.array(self.new("F")))
        model.opset_import.add(domain="ai.onnx.ml", version=2)
        model.opset_import.add(domain="secret.domain", version=1)
        model.metadata_props.add(key="secret key", value="secret value")
        for number, message in enumerate(messages_in(model)):
            if hasattr(message, "doc_string"):
                message.doc_string = "secret words"
            if isinstance(message, onnx.NodeProto):
                message.name = f"secret_node{number}"
        return model

    def found_in(self, bundle):
        content = bundle.all_bytes()
        arrays = [array for path in bundle.folder.glob("*.npz") for array in np.load(path).values()]
        arrays += [numpy_helper.to_array(each) for each in messages_in(bundle.model) if hasattr(each, "raw_data")]
        text = f"{content.decode('latin-1')} {bundle.model} {[array.tolist() for array in arrays]}"
        spelt = [each for each in self.numbers if each.tobytes() in content or str(each)[:8] in text]
        return spelt + re.findall(r"secret\w*", text)


@settings(derandomize=True, max_examples=3, deadline=None, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.permutations(list(PIECES)), st.integers(0, 3))
def test_no_marked_weight_input_or_string_is_in_the_bundle(tmp_path_factory, seed, names, split):
    marks, folder = Marks(seed), tmp_path_factory.mktemp("marked")

    def branch(name, names):
        joined = ", ".join(["secret_x", *(f"secret_{each}" for each in names)])
        return f"secret_{name} () => (float[?] {name}) {{ {marks.nodes(names)} {name} = Concat<axis = 0>({joined}) }}"

    model = marks.model(f"""secret_graph ({INPUTS}, bool secret_flag) => (float[?] secret_y) {{ secret_y =
        If(secret_flag) <then_branch = {branch("a", names[split:])}, else_branch = {branch("b", names[:split])}> }}""")
    with pytest.MonkeyPatch.context() as patch:
        inputs, candidate = marks.inputs | {"secret_flag": np.array(True)}, planted.plant(patch, {"*If": "scale:1.5"})
        # Unshrunk, so that only anonymizing is tested.
        bundle = Unpacked(
            stored_run(folder, model, inputs=inputs, candidate=candidate), folder, anonymize=True, seconds=0
        )
    assert {"Pow", "TfIdfVectorizer", "LabelEncoder", "Loop"} <= set(re.findall(r"\w+", bundle.manifest.model_text))
    assert marks.found_in(bundle) == []


def test_a_faulty_node_keeps_no_exponent_input_or_table(tmp_path, monkeypatch):
    marks, names = Marks(0), ("gem", "power", "tfidf", "table")
    outputs = ", ".join(f"float[3] secret_{name}" for name in names)
    model = marks.model(f"secret_graph ({INPUTS}) => ({outputs}) {{ {marks.nodes(names)} }}")
    faults = dict.fromkeys(("*Pow", "*TfIdfVectorizer", "*LabelEncoder"), "scale:1.5")
    run = stored_run(tmp_path, model, inputs=marks.inputs, candidate=planted.plant(monkeypatch, faults))
    for index, operator in enumerate(("Pow", "Pow", "TfIdfVectorizer", "LabelEncoder")):
        bundle = Unpacked(run, tmp_path / str(index), finding=index, anonymize=True, seconds=0)
        assert (bundle.operators, marks.found_in(bundle)) == ([operator], [])
        assert "textbook" not in bundle.text("report.md")  # The fault does not need the 10.


def test_only_what_the_fault_needs_is_kept_and_no_option_names_an_input(tmp_path, monkeypatch):
    graph = """g (float[secret_batch,4] secret_x) => (float[?,?] y) <float two = {2}, float[2] scales = {1, 2.371}> {
        squared = Pow(secret_x, two) y = Resize(squared, , scales) }"""
    inputs = {"secret_x": -np.arange(8, dtype=np.float32).reshape(2, 4) - 1}  # Other exponents give NaN.
    planted.plant(monkeypatch, {"*Resize": "with_producer"})
    options = profile(secret_x=("1x4", "2x4", "8x4")) | {"trt_engine_cache_prefix": "secret_project"}
    run = stored_run(tmp_path, graph, inputs=inputs, candidate=MockGpu(tmp_path).spec(**options))
    bundle = Unpacked(run, tmp_path, anonymize=True, seconds=0)
    assert not re.search(rb"secret|2\.371", bundle.all_bytes())
    assert f"{next(iter(bundle.inputs))}:1x4" in bundle.text("repro.py")
    assert "shapes; the textbook constants 2 as Pow's Y." in bundle.text("report.md")
    assert "hold names: trt_engine_cache_prefix" in bundle.text("report.md")


def test_a_long_setting_is_no_secret_and_a_sparse_weight_keeps_no_place():
    model = build(f"g (float[1] x) => (float[?] y) {{ y = Pad<pads = {list(range(2, 40))}>(x) }}", opset=2)
    values, places = numpy_helper.from_array(np.float32([0.5, 3]), "w"), numpy_helper.from_array(np.int64([41, 77]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [99]))
    reproducer = Reproducer(model, {})
    kept = [value.array for value in values_of(reproducer) if value.kind == "setting"]
    changed = with_values(reproducer, lambda value: value.array).model
    secrets = Secrets.of([], list(arrays_in(model))).without([], kept)
    assert secrets.found_in({"model.onnx": changed.SerializeToString()}) is None
    assert numpy_helper.to_array(changed.graph.sparse_initializer[0].indices).tolist() == [0, 1]


def stand_ins(model, **feeds):
    """Return the first draw for each place that is no setting, and each place's kind."""
    model = build(model) if isinstance(model, str) else model
    values = values_of(Reproducer(model, feeds))
    forged = forge(values, Secrets.of([], [value.array for value in values]), DRAWS[0], 0)
    return {each.place: forged.get(each.key) for each in values}, {each.place: each.kind for each in values}


def test_weights_that_were_drawn_from_a_seed_are_not_drawn_again():
    real = np.random.default_rng(0).standard_normal(50).astype(np.float32)
    real[-1] = 0
    drawn = stand_ins(build("g () => (y) { y = Abs(w) }", w=real))[0]["Abs's X"]
    assert abs(np.corrcoef(real, drawn)[0, 1]) < 0.6


def test_made_up_indices_fit_their_table():
    def drawn(operator, table, indices):
        model = f"g (x, i) => (y) {{ y = {operator}(x, i) }}"
        return stand_ins(model, x=np.ones(table, np.float32), i=np.int64(indices))[0][f"{operator}'s indices"]

    places = drawn("GatherND", (1, 64), [[0, column] for column in range(64)])
    assert sorted(places.tolist()) == [[0, column] for column in range(64)]
    assert not drawn("Gather", (1, 8), [0] * 16).any()  # RoBERTa's token types.
    assert -9 <= drawn("Gather", (9, 2), [-1, 3] * 8).min() < 0


def test_a_made_up_input_has_keys_of_its_table_and_other_values():
    model = "g (x) => (y) { y = ai.onnx.ml.LabelEncoder<keys_floats = [3.0, 40.0], values_floats = [1.1, 2.2]>(x) }"
    drawn, _ = stand_ins(model, x=np.arange(50, dtype=np.float32))
    assert 0 < np.isin(drawn["LabelEncoder's input"], drawn["LabelEncoder's keys_floats"]).sum() < 50


def test_what_ordinary_models_need_is_no_secret():
    graph = """g (x, lengths, total) => (y) <bool training = {0}, float root = {5.656854}> {
        a = Dropout(x, , training) b = Div(a, root) c = Elu<alpha = nan>(b) d = Max(c, lowest)
        y = com.microsoft.GroupQueryAttention(d, d, d, , , lengths, total) }"""
    model = build(graph, lowest=np.array(np.finfo(np.float64).min))
    _, kinds = stand_ins(model, lengths=np.int32([5]), total=np.array(6, np.int32))
    assert list(kinds.values()) == ["setting", "textbook", "secret", "textbook", "structure"]


def test_nothing_is_written_if_a_runtime_quotes_the_original(tmp_path, monkeypatch):
    (tmp_path / "quoting.py").write_text("def prepare(model):\n    raise ValueError('the cached gain is 0.731942')\n")
    monkeypatch.chdir(tmp_path)
    graph = "g (float[3] x) => (float[3] y) <float gain = {0.7319423}> { y = Mul(x, gain) }"
    run = stored_run(tmp_path, graph, candidate="python:module=quoting")
    with pytest.raises(DebuggerError, match=r"would hold 0\.731942"):
        write_bundle(run, tmp_path / "out" / "bug.zip", anonymize=True, seconds=0)
    assert list((tmp_path / "out").iterdir()) == []


def test_the_guard_finds_a_secret_in_any_file_and_takes_no_coincidence_for_one():
    rng = np.random.default_rng(0)
    real, other = rng.standard_normal((2, 200_000)).astype(np.float32)
    narrow = real.astype(np.float16)
    secrets = Secrets.of(["head/fc1", "input", "input_shapes"], [real, narrow, np.array(["Ann Lee"], object)])
    assert "whole tensor" in secrets.found_in({"inputs.npz": npz({"x": narrow})})
    assert "head/fc1" in secrets.found_in({"model.onnx": onnx.ModelProto(doc_string="head/fc1").SerializeToString()})
    assert np.isin(other, real).any()
    clean = {"inputs.npz": npz({"x": secrets.avoided_in(other)}), "baseline_outputs.npz": npz({"y": other})}
    assert secrets.found_in(clean | {"report.md": f"input input_shapes {other[:200].tolist()}".encode()}) is None
    for name, content in {
        "report.md": b"in head/fc1.",
        "inputs.npz": npz({"x": real[:1]}),
        "candidate_outputs.npz": npz({"y": real[:9]}),
        "baseline_outputs.npz": npz({"y": np.array(["Ann Lee"], object)}),
        "model.onnx": build(f"g (float x) => (float y) {{ y = Elu<alpha = {real[0]}>(x) }}").SerializeToString(),
    }.items():
        assert secrets.found_in(clean | {name: content}).startswith(name)
