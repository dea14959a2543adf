import json
import shutil
import struct
import zlib

import numpy as np
import onnx
import pytest
from PIL import Image
from support import build, save

from onnx_debugger import DebuggerError
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.given import first_sample, given_samples
from onnx_debugger.options import InputOptions

PAIR = "m (float[n,3] x, int64[n] ids) => (float[n,3] y) { y = Gather(x, ids) }"
X, IDS = np.arange(6, dtype=np.float32).reshape(2, 3), np.array([1, 0])


@pytest.fixture
def feed(tmp_path):
    return lambda model, inputs=None, **options: first_sample(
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


def as_files(folder):
    (data := folder / "data").mkdir()
    np.save(data / "x.npy", X)
    (data / "ids.json").write_text(json.dumps(IDS.tolist()))
    return data


def as_zip(folder):
    return shutil.make_archive(folder / "in", "zip", folder, as_files(folder).name)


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
        as_files,
        as_zip,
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
        ({"inputs": {"x": X + 1j}}, "1j does not fit"),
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


def test_a_folder_says_which_file_fed_each_input_and_which_fed_none(feed, tmp_path):
    folder = as_files(tmp_path)
    np.savez(folder / "old.npz", x=-X)
    (folder / "config.json").write_text('{"x": 1, "layers": 2}')
    sample = feed(PAIR, folder)
    assert sample.origins == {"x": "x.npy", "ids": "ids.json"}
    assert sample.notes == ["Not used as inputs, from data: config.json, old.npz."]


def test_side_files_beside_the_arrays_are_only_unused(feed, tmp_path):
    (folder := tmp_path / "sample").mkdir()
    np.save(folder / "x.npy", X)
    np.save(folder / "ids.npy", IDS)
    np.savez(folder / "meta.npz", note=np.array([{}], object))
    (folder / "input_names.json").write_text('["x", "ids"]')
    (folder / "input_info.json").write_text('{"source": "camera"}')
    assert feed(PAIR, folder).values["ids"].tolist() == IDS.tolist()


def test_test_data_goes_by_position_although_keras_counts_from_1(feed, tmp_path):
    (folder := tmp_path / "sample").mkdir()
    for position in range(2):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([position])), folder / f"input_{position}.pb")
    values = feed("m (float[1] input_1, float[1] input_2) => (y) { y = Sub(input_1, input_2) }", folder).values
    assert (values["input_1"].tolist(), values["input_2"].tolist()) == ([0], [1])


def test_a_picture_is_never_guessed_to_be_an_expected_output(tmp_path):
    graph = load_graph(save(tmp_path, "m (float[1,3,2,2] x) => (float[1,3,2,2] y) { h = Neg(x) y = Abs(h) }"))
    (folder := tmp_path / "expected").mkdir()
    np.save(folder / "h.npy", np.ones((1, 3, 2, 2), np.float32))
    Image.new("RGB", (2, 2)).save(folder / "plot.png")
    with given_samples(graph, InputOptions(), folder) as given:
        assert list(given.first.expected) == ["h"]


def test_a_lone_pb_feeds_the_only_input_whatever_its_name(feed, tmp_path):
    onnx.save_tensor(onnx.numpy_helper.from_array(X, "data"), path := tmp_path / "t.pb")
    sample = feed("m (float[n,3] x) => (float[n,3] y) { y = Sin(x) }", path)
    np.testing.assert_array_equal(sample.values["x"], X)
    assert sample.origins == {"x": "t.pb, where it is called 'data'"}


def test_an_expected_file_named_after_an_inner_tensor_is_not_taken_for_the_output(tmp_path):
    graph = load_graph(save(tmp_path, "m (float[n,3] x) => (float[n,3] y) { inner = Sin(x) y = Cos(inner) }"))
    np.save(path := tmp_path / "inner.npy", X)
    with given_samples(graph, InputOptions(), path) as given:
        assert list(given.first.expected) == ["inner"]


def test_a_16_bit_picture_keeps_its_small_values(feed, tmp_path):
    def fed(dtype):
        return feed(f"m ({dtype}[1,3,1,1] x) => (y) {{ y = Identity(x) }}", path).values["x"].ravel()

    Image.fromarray(np.array([[200]], np.uint16)).save(path := tmp_path / "depth.png")
    np.testing.assert_allclose(fed("float"), [200 / 65535] * 3, rtol=1e-6)
    assert fed("uint16").tolist() == [200] * 3
    Image.fromarray(np.array([[0x8123]], np.uint16)).save(path)
    assert fed("uint8").tolist() == [0x81] * 3

    # Pillow cannot write 16-bit colour.
    pixel = zlib.compress(struct.pack(">B3H", 0, 200, 100, 50))
    chunks = b"IHDR" + struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0), b"IDAT" + pixel, b"IEND"
    framed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    with pytest.raises(DebuggerError, match="16-bit colour"):
        fed("float")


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
