"""An ordinary model file just works, and a bad one is refused with the cause."""

import gzip
import sys
import tarfile

import onnx
import pytest
from support import build, chain, network, save

from onnx_debugger import DebuggerError, inspect
from onnx_debugger import compare as compare_file


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mödel with spaces.ONNX", {"format": "protobuf"}),
        ("model.onnxtxt", {}),
        ("model.json", {}),
        ("model.textproto", {}),
        ("model.onnx", {"save_as_external_data": True, "size_threshold": 0, "all_tensors_to_one_file": False}),
    ],
)
def test_each_way_to_save_a_model_works(compare, tmp_path, name, options):
    result = compare(save(tmp_path, network(), name, **options))
    assert (result.verdict, result.checked) == ("agree", 19)


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names in any encoding")
def test_a_latin_1_name_works_for_the_model_and_is_refused_for_the_run(compare, tmp_path):
    path = save(tmp_path, network()).rename(tmp_path / "mod\udce8le.onnx")
    assert compare(path).verdict == "agree"
    with pytest.raises(DebuggerError, match="not UTF-8"):
        compare_file(path, candidate="ort-cpu", out=tmp_path / "r\udce9sultat")


def test_an_ir_version_that_is_ahead_of_the_runtime_is_lowered(compare):
    model = chain(3)
    model.ir_version = onnx.IR_VERSION + 1
    result = compare(model)
    assert result.verdict == "agree"
    assert "IR version" in result.notes[0]


def test_unsorted_nodes_that_share_a_name_work(compare):
    result = compare("m (float[4] x) => (float[4] y) { [same] y = Cos(s) [same] s = Sin(x) }")
    assert (result.verdict, [node.op_type for node in result.nodes]) == ("agree", ["Sin", "Cos"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (network().SerializeToString()[:5000], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"PK\x03\x04archive/data.pkl", "torch.onnx.export"),
        (b"just some text", "not an ONNX model. Give an .onnx file"),
        (b"\x14\0\0\0ORTM\0\0", "ONNX Runtime's own format"),
        (gzip.compress(b"model"), "gzip. Unpack it"),
        (tarfile.TarInfo("model.onnx").tobuf(), "an archive. Unpack it"),
        (build("m (float[1] x) => (float[1] y) { a = Add(x, y) y = Neg(a) }").SerializeToString(), "cycle"),
        (build("m (float[1] x) => (float[1] y) { y = Neg(ghost) }").SerializeToString(), "'ghost'"),
    ],
    ids=["empty", "truncated", "lfs", "checkpoint", "text", "ort", "tar.gz", "tar", "cycle", "dangling"],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(DebuggerError, match=message):
        inspect(path)


def test_external_weights_must_be_whole_and_beside_the_model(tmp_path):
    path = save(tmp_path, network(), save_as_external_data=True, location="weights")
    (tmp_path / "weights").write_bytes(b"short")
    with pytest.raises(DebuggerError, match="cut short"):
        inspect(path)
    (tmp_path / "weights").unlink()
    with pytest.raises(DebuggerError, match="/weights', which is missing"):
        inspect(path)
    path.write_bytes(path.read_bytes().replace(b"weights", b"../eats"))
    with pytest.raises(DebuggerError, match="outside the model's folder"):
        inspect(path)


def test_an_operator_that_neither_side_knows_is_refused(compare):
    with pytest.raises(DebuggerError, match=r"Neither backend knows the operator local\.Mystery"):
        compare("m (float[1] x) => (float[1] y) { y = local.Mystery(x) }")
