import json

import numpy as np
import onnx
import pytest
from PIL import Image
from support import build, save

from onnx_debugger import DebuggerError
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.sample import make_sample
from onnx_debugger.options import InputOptions

PAIR = "m (float[n,3] x, int64[n] ids) => (float[n,3] y) { y = Gather(x, ids) }"
X, IDS = np.arange(6, dtype=np.float32).reshape(2, 3), np.array([1, 0])


@pytest.fixture
def feed(tmp_path):
    return lambda model, inputs=None, **options: make_sample(
        load_graph(save(tmp_path, model)), InputOptions(inputs=inputs, **options)
    )


def as_json(encoding):
    def write(folder):
        (path := folder / "in.JSON").write_text(json.dumps({"x": X.tolist(), "ids": IDS.tolist()}), encoding=encoding)
        return path

    return write


def as_npz(*positional, **named):
    def write(folder):
        np.savez(path := folder / "dé jà.npz", *positional, **named)
        return path

    return write


def as_test_data(folder):
    (data := folder / "test_data_set_0").mkdir()
    for name, value in {"input_0": X, "input_1": IDS, "output_0": X}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(value), data / f"{name}.pb")
    return data


@pytest.mark.parametrize(
    "write",
    [
        as_npz(x=X, ids=IDS),
        as_npz(X, IDS),
        as_npz(x=np.asfortranarray(X).astype(">f4"), ids=IDS.astype(">i8")),
        as_npz(x=X.astype(np.float64), ids=IDS.astype(np.int32)),
        as_json("utf-8"),
        as_json("utf-8-sig"),
        as_json("utf-16"),
        as_test_data,
    ],
)
def test_each_format_gives_the_same_values(feed, tmp_path, write):
    values = feed(PAIR, write(tmp_path)).values
    np.testing.assert_array_equal(values["x"], X, strict=True)
    np.testing.assert_array_equal(values["ids"], IDS, strict=True)


def test_a_conversion_is_noted(feed):
    assert feed(PAIR, {"x": X.astype(np.float64), "ids": IDS}).notes == [
        "The input 'x' was converted from float64 to float32."
    ]


def test_a_lone_array_feeds_a_lone_input(feed, tmp_path):
    np.save(path := tmp_path / "anything.npy", X)
    np.testing.assert_array_equal(feed("m (float[n,3] x) => (float[n,3] y) { y = Sin(x) }", path).values["x"], X)
    with pytest.raises(DebuggerError, match="one unnamed array, but the model has 2"):
        feed(PAIR, path)


@pytest.mark.parametrize(
    ("declared", "suffix", "shape", "first"),
    [("float[n,3,4,6]", "png", (1, 3, 4, 6), 1.0), ("uint8[1,h,w,3]", "jpg", (1, 10, 20, 3), 254)],
)
def test_a_picture_is_fitted_to_the_input(feed, tmp_path, declared, suffix, shape, first):
    Image.new("RGB", (20, 10), (255, 0, 0)).save(path := tmp_path / f"red.{suffix}")
    value = feed(f"m ({declared} x) => ({declared} y) {{ y = Identity(x) }}", path).values["x"]
    assert (value.shape, value.flat[0], value.flat[-1]) == (shape, first, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"xx": X, "ids": IDS}}, "no input 'xx'. Did you mean 'x'"),
        ({"inputs": {"x": X.T}}, "must have the shape n x 3, but was given 3x2"),
        ({"inputs": {"x": X, "ids": np.array([0.5, 1])}}, "0.5 does not fit"),
        ({"inputs": {"x": X.astype(np.float64) * 1e300}}, "does not fit"),
        ({"inputs": {"x": [[1, 2, 3], [4]]}}, "rectangular"),
        ({"inputs": {"x": [[1, 2, None]]}}, "nulls"),
        ({"inputs": "absent.npz"}, "does not exist"),
        ({"dims": {"m": 2}}, "no input has|No input has"),
        ({"shapes": {"x": (2, 4)}}, "but was given 2x4"),
        ({"dims": {"n": 10**12}}, "too large"),
    ],
)
def test_inputs_that_do_not_fit_are_refused_with_the_cause(feed, options, message):
    with pytest.raises(DebuggerError, match=message):
        feed(PAIR, **options)


def test_a_pickled_array_is_refused(feed, tmp_path):
    with pytest.raises(DebuggerError, match="pickle"):
        feed(PAIR, as_npz(x=np.array([{}], object))(tmp_path))


def test_generated_inputs_are_seeded_in_range_and_larger_than_one(feed):
    model = build(
        """m (int64[batch,length] ids, int64[batch,length] attention_mask) => (float[a,b] y) <int64[1] flat = {-1}> {
            all = Reshape(ids, flat) y = Gather(table, all)
        }""",
        table=(5, 3),
    )
    values = feed(model).values
    assert values["ids"].shape == values["attention_mask"].shape == (2, 16)
    assert set(values["ids"].flat) == set(range(5))
    assert values["attention_mask"].sum(axis=1).tolist() == [16, 12]
    np.testing.assert_array_equal(feed(model).values["ids"], values["ids"])
    assert (feed(model, seed=1).values["ids"] != values["ids"]).any()
    assert feed(model, {"ids": np.zeros((3, 7), np.int64)}).values["attention_mask"].shape == (3, 7)
