import io
import zipfile

import pytest

from onnx_debugger.errors import DebuggerError
from onnx_debugger.ui import uploads


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, "content")
    return buffer.getvalue()


def test_the_same_files_are_stored_once(tmp_path):
    first, again, other = (uploads.store({"m.onnx": content}, tmp_path) for content in (b"1", b"1", b"2"))
    assert first == again != other
    assert set(tmp_path.iterdir()) == {first, other}


def test_a_zip_keeps_its_folders(tmp_path):
    names = ["net/m.onnx", "net/weights/w.bin", "__MACOSX/net/._m.onnx", "net/test_data_set_0/input_0.pb"]
    folder = uploads.store({"net.zip": zipped(*names)}, tmp_path)
    assert uploads.find_model(folder) == folder / "net/m.onnx"
    assert uploads.find_inputs(folder) == folder / "net/test_data_set_0"
    assert (folder / "net/weights/w.bin").exists()


def test_no_name_leads_out_of_the_upload(tmp_path):
    folder = uploads.store({"../a.onnx": b"", "z.zip": zipped("../../b.bin")}, tmp_path / "runs" / "uploads")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {folder / "a.onnx", folder / "b.bin"}


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["cat.png"], "cat.png"),
        (["inputs.npz", "expected.npz", "case.json"], "inputs.npz"),
        (["config.json"], None),
        (["a.npy", "b.npy"], None),
    ],
)
def test_inputs_are_taken_only_when_plain(tmp_path, names, found):
    folder = uploads.store(dict.fromkeys(["m.onnx", *names], b""), tmp_path)
    assert uploads.find_inputs(folder) == (found and folder / found)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.zip": b"not a zip"}, "not a zip"),
        ({"w.bin": b""}, "no .onnx file"),
        ({"m.zip": zipped("a.onnx", "b.onnx")}, "2 models"),
    ],
)
def test_a_bad_upload_says_why(tmp_path, files, message):
    with pytest.raises(DebuggerError, match=message):
        uploads.find_model(uploads.store(files, tmp_path))
