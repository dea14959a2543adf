"""Every file of an upload is used, or named as unused; and a typed path takes what an upload does."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image
from support import build, save

from onnx_debugger.errors import DebuggerError
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inputs.given import first_sample, given_samples
from onnx_debugger.options import InputOptions
from onnx_debugger.ui import arrivals, uploads
from onnx_debugger.ui.site import Site

PAIR = "m (float[2] a, float[2] b) => (y) { y = Add(a, b) }"
TEXT = "m (float[2] input_ids, float[2] attention_mask) => (y) { y = Add(input_ids, attention_mask) }"
ONE = "m (float[2] x) => (y) { y = Sin(x) }"
PICTURE = "m (float[1,3,4,4] x) => (y) { y = Sin(x) }"


@pytest.fixture
def site(tmp_path):
    return Site(local=True, runs=tmp_path / "runs")


def file(name, content=None):
    """Return an uploaded file. With no content, it has what its suffix promises."""
    buffer, array = io.BytesIO(), np.ones(2, np.float32)
    buffer.name = name
    if content is not None:
        buffer.write(build(content).SerializeToString() if isinstance(content, str) else content)
    elif name.endswith(".npy"):
        np.save(buffer, array)
    elif name.endswith(".npz"):
        np.savez(buffer, **{"y" if "expected" in name else "x": array})
    elif name.endswith(".png"):
        Image.new("RGB", (4, 4)).save(buffer, "png")
    else:
        buffer.write(onnx.numpy_helper.from_array(array).SerializeToString() if name.endswith(".pb") else b'{"n": 1}')
    return buffer


def zipped(*files):
    with zipfile.ZipFile(buffer := file("files.zip", b""), "w") as archive:
        for each in files:
            archive.writestr(each.name, each.getvalue())
    return buffer


def opened(path, site):
    place = {name: site.locate(reference) for name, reference in arrivals.place_of(path, site).items()}
    return place["model"], place.get("inputs")


def fed_from(model, inputs):
    origins = first_sample(load_graph(model), InputOptions(inputs=inputs)).origins.values()
    return [origin.split()[0] for origin in origins if "generated" not in origin]


def test_the_same_files_are_stored_once(tmp_path):
    first, again, other = (uploads.store([file("m.onnx", content)], tmp_path) for content in (b"1", b"1", b"2"))
    assert first == again != other
    assert set(tmp_path.iterdir()) == {first, other}


def test_no_name_leads_out_of_the_upload(tmp_path):
    folder = uploads.store([file("../a.onnx"), zipped(file("../../b.bin"))], tmp_path / "runs" / "uploads")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {folder / "a.onnx", folder / "b.bin"}


@pytest.mark.parametrize(
    ("graph", "used", "unused"),
    [
        (TEXT, ["input_ids.npy", "attention_mask.npy"], ["config.json"]),
        (PAIR, ["a.npy", "b.npy"], ["c.npy"]),
        (PAIR, ["test_data_set_0/input_0.pb", "test_data_set_0/input_1.pb"], ["zoo/input_0.pb"]),
        (ONE, ["inputs.npz"], ["case.json", "expected.npz"]),
        (ONE, ["anything.npy"], ["logo.png", "output.npy"]),
        (ONE, [], ["output.npy"]),
        (PICTURE, ["cat.png"], ["docs/graph.png"]),
        (PICTURE, [], ["docs/graph.png", "docs/x.png"]),
    ],
)
def test_each_file_is_fed_or_named(site, graph, used, unused):
    files = [file("net/m.onnx", graph), file("__MACOSX/net/._m.onnx"), *(file(f"net/{each}") for each in used + unused)]
    model, inputs = opened(uploads.store([zipped(*files)], site.uploads), site)
    assert fed_from(model, inputs) == [name.split("/")[-1] for name in used]
    assert arrivals.unused_files(model, inputs, site) == [f"net/{name}" for name in unused]


@pytest.mark.parametrize(
    ("graph", "samples"),
    [
        (PICTURE, ["cat.png", "dog.png"]),
        (ONE, ["data/a.npz", "data/b.npz", "data/c.npz"]),
        (ONE, ["test_data_set_0/input_0.pb", "test_data_set_1/input_0.pb"]),
    ],
)
def test_many_samples_are_all_used_beside_the_model_or_given_later(site, tmp_path, graph, samples):
    together = opened(uploads.store([zipped(file("m.onnx", graph), *map(file, samples))], site.uploads), site)
    model, later = save(tmp_path, graph), uploads.store([zipped(*map(file, samples))], site.uploads)
    for path, inputs in (together, (model, arrivals.inputs_in(later, model, site))):
        with given_samples(load_graph(path), InputOptions(inputs=inputs)) as given:
            assert (given.count, arrivals.unused_files(path, inputs, site)) == (len(samples), [])


def test_a_zip_of_inputs_is_fed(site, tmp_path):
    model = save(tmp_path, PAIR)
    folder = uploads.store([zipped(file("in\\a.npy"), file("in\\b.npy"), file("README"))], site.uploads)
    inputs = arrivals.inputs_in(folder, model, site)
    assert (fed_from(model, inputs), arrivals.unused_files(model, inputs, site)) == (["a.npy", "b.npy"], ["README"])


def test_a_typed_folder_names_its_unused_files_too(site, tmp_path):
    (folder := tmp_path / "net").mkdir()
    model = save(folder, PAIR)
    np.savez(folder / "data.npz", wrong=np.ones(2))
    typed = site.locate(arrivals.place_of(folder, site)["folder"])
    assert arrivals.unused_files(model, None, site, typed) == ["data.npz"]


@pytest.mark.parametrize("name", ["m.onnx", "m.onnxtxt"])
def test_an_upload_and_a_path_take_the_same(site, tmp_path, name):
    (tmp_path / "my net/weights").mkdir(parents=True)
    graph = build("m (float[1,40] x) => (y) { y = MatMul(x, w) }", w=(40, 40))
    path = save(tmp_path / "my net", graph, name, save_as_external_data=True, location="weights/w.bin")
    files = [file(each, (path.parent / each).read_bytes()) for each in (name, "weights/w.bin")]
    (tmp_path / "net.zip").write_bytes(zipped(*files).getvalue())
    typed = [arrivals.typed_path(f' "{each}" ', site) for each in (path, path.parent, tmp_path / "net.zip")]
    for each in (uploads.store(files, site.uploads), *typed):
        model, inputs = opened(each, site)
        assert list(load_graph(model).weights) == ["w"]
        assert arrivals.unused_files(model, inputs, site) == []


@pytest.mark.parametrize("text", ["~models/x.onnx", "x" * 5000, "a\0b"], ids=["tilde", "long", "nul"])
def test_a_path_to_nothing_says_so(site, text):
    with pytest.raises(DebuggerError, match="does not exist"):
        arrivals.typed_path(text, site)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([file("m.zip", b"not a zip")], "not a zip"),
        ([file("w.bin"), file("x.npy")], "no ONNX model among these files: w.bin, x.npy"),
        ([zipped(file("a.onnx"), file("b.onnx"))], "2 models"),
        ([file("x.npy"), zipped(file("x.npy"))], "Two of the files are called 'x.npy'"),
        ([file("m.onnx", ONE), file("x.npy", b"damaged")], "x.npy"),
    ],
)
def test_a_bad_upload_says_why(site, files, message):
    with pytest.raises(DebuggerError, match=message):
        arrivals.place_of(uploads.store(files, site.uploads), site)
