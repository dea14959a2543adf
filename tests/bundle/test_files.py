"""The command writes its zip safely, and bad input gets its cause."""

import io
import json
import zipfile

import numpy as np
import pytest
from bundle.bundles import FIXTURES, repro
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command

from onnx_debugger import DebuggerError, open_run, write_bundle
from onnx_debugger.bundle.archive import read_bundle

RUN, BUNDLE = FIXTURES / "run-1", FIXTURES / "bundle-1.zip"


def test_a_script_without_its_model_cannot_run(tmp_path):
    bundle = read_bundle(BUNDLE)
    assert bundle.manifest.finding.nodes == ("upsample",)
    assert not np.array_equal(bundle.outputs["baseline"], bundle.outputs["candidate"])
    with zipfile.ZipFile(BUNDLE) as files:
        files.extractall(tmp_path)
    assert repro(tmp_path).returncode == 1
    (tmp_path / "model.onnx").unlink()
    assert repro(tmp_path).returncode == 2


def test_the_command_bundles_a_run_over_an_older_bundle(tmp_path):
    (tmp_path / "bug.zip").write_bytes(BUNDLE.read_bytes())
    done = command("bundle", RUN, "--output", "bug.zip", "--anonymize", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Resize gives wrong values" in done.stdout
    assert "Shrinking dimensions" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bug.zip"]
    manifest = read_bundle(tmp_path / "bug.zip").manifest
    assert manifest.anonymized
    assert manifest.finding.pattern == open_run(RUN).result.findings[0].pattern


def test_bad_usage_loses_nothing(tmp_path):
    (notes := tmp_path / "notes.zip").write_text("mine")
    for run, output, options, cause in (
        (RUN, notes, {}, "left alone"),
        (RUN, tmp_path, {}, "left alone"),
        (RUN, notes / "bug.zip", {}, "Cannot write"),
        (RUN, tmp_path / "bug.zip", {"finding": 1}, "only 1 finding"),
        (RUN, tmp_path / "bug.zip", {"seconds": float("nan")}, "time limit"),
        (tmp_path, tmp_path / "bug.zip", {}, "holds no run"),
    ):
        with pytest.raises(DebuggerError, match=cause):
            write_bundle(run, output, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_another_program_s_zip_is_not_replaced(tmp_path):
    with zipfile.ZipFile(thesis := tmp_path / "thesis.zip", "w") as archive:
        archive.writestr("bundle.json", '{"name": "my data"}')
    with pytest.raises(DebuggerError, match="left alone"):
        write_bundle(RUN, thesis)


def changed(path, **replaced):
    with zipfile.ZipFile(BUNDLE) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if (content := replaced.get(name.partition(".")[0], old.read(name))) is not None:
                new.writestr(name, content)
    return path


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_an_odd_zip_is_refused_with_the_cause_and_nothing_is_run(tmp_path):
    manifest = json.loads(zipfile.ZipFile(BUNDLE).read("bundle.json"))
    np.savez(pickled := io.BytesIO(), y=np.array([Trap(tmp_path / "sprung")], object))
    for cause, replaced in (
        ("has no bundle.json", {"bundle": None}),
        ("later release", {"bundle": json.dumps(manifest | {"onnx_debugger_bundle": 99})}),
        ("damaged", {"bundle": json.dumps(manifest | {"finding": 3})}),
        ("damaged", {"bundle": "[" * 100_000}),
        ("too large", {"bundle": " " * 5_000_000}),
        ("damaged.*pickle", {"baseline_outputs": pickled.getvalue()}),
    ):
        with pytest.raises(DebuggerError, match=cause):
            read_bundle(changed(tmp_path / "odd.zip", **replaced))
    assert [path.name for path in tmp_path.iterdir()] == ["odd.zip"]


def test_a_zip_that_declares_gigabytes_is_refused_unread(tmp_path):
    with zipfile.ZipFile(changed(tmp_path / "bomb.zip"), "a") as bomb:
        bomb.writestr("filler", "")
        bomb.getinfo("filler").file_size = 3 * 2**30
    with pytest.raises(DebuggerError, match="too large"):
        read_bundle(tmp_path / "bomb.zip")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_a_damaged_bundle_is_refused_or_reads_the_same(tmp_path_factory, share, flip, cut):
    content = bytearray(BUNDLE.read_bytes())
    at = int(share * len(content))
    content[at] ^= flip
    path = tmp_path_factory.getbasetemp() / "damaged.zip"
    path.write_bytes(content[:at] if cut else content)
    try:
        manifest = read_bundle(path).manifest
    except DebuggerError as error:
        assert path.name in str(error)
    else:
        assert manifest == read_bundle(BUNDLE).manifest
