"""A bundle's reports and its script show where the fault is."""

import base64
import io

import numpy as np
import planted
import pytest
from bundle.bundles import Unpacked, stored_run
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes
from PIL import Image

from onnx_debugger.bundle.heatmaps import heatmaps
from onnx_debugger.bundle.report import worst_elements
from onnx_debugger.runtimes.outcome import Traits
from onnx_debugger.runtimes.registry import parse_spec


def pictures(expected, actual):
    sources = (each.source.partition(",")[2] for each in heatmaps({"expected": expected, "actual": actual}))
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))) for each in sources]


def test_the_reports_name_the_node_and_the_module_and_print_what_differs(tmp_path, monkeypatch):
    x = np.arange(1600, dtype=np.float32).reshape(40, 40)
    graph = "g (float[40,40] x) => (float[40,40] y) { [size] y = Abs(x) }"
    run = stored_run(tmp_path, graph, inputs={"x": x}, candidate=planted.plant(monkeypatch, {"size": "element:820"}))
    bundle = Unpacked(run, tmp_path, seconds=0)
    assert 'At Abs "size"' in bundle.manifest.transcript
    assert "actual   [818.   819.   828.21 821." in bundle.manifest.transcript
    assert "the module planted on PYTHONPATH" in bundle.repro(PYTHONPATH="").stdout
    for report in (bundle.text("report.md"), bundle.text("report.html").replace("&#34;", '"')):
        assert 'Node: Abs "size"' in report
        assert "at [18:23, 18:23]" in report
        assert "819.  , 828.21, 821." in report
        assert "planted" in report.partition("also needs the Python module")[2][:20]


def test_the_title_leaves_out_the_processor():
    traits = Traits("OpenVINO 2026.0 on CPU (Intel(R) Xeon(R) Processor @ 2.00GHz), in f32", release="2026.0")
    assert parse_spec("openvino").title(traits) == "OpenVINO 2026.0 on CPU, in f32"


@pytest.mark.parametrize("part", [np.s_[:, :, :-1], np.s_[:, :-1], np.s_[:-1], np.s_[:0], 0])
def test_a_wrong_shape_gives_two_different_pictures(part):
    whole = np.random.default_rng(0).random((3, 100, 100))
    expected, actual, _ = pictures(whole[part], whole)
    assert expected.shape == actual.shape
    assert (expected != actual).any()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)] * 2)
def test_any_two_shapes_are_drawn_on_one_grid(first, second):
    assert len({each.shape for each in pictures(np.ones(first), np.zeros(second))}) <= 1


def test_small_errors_are_faint_in_either_theme():
    opacity = pictures(np.zeros(3), np.array([0, 0.1, 1]))[2][0, :, 3]
    assert opacity[0] < opacity[1] < opacity[2]


def test_a_mask_does_not_flatten_the_colours():
    expected = np.where(np.tri(16), np.random.default_rng(0).random((16, 16)), -10000).astype(np.float32)
    actual = expected * np.float32(1.01)
    for picture in pictures(expected, actual):
        assert len(np.unique(picture[np.tri(16, dtype=bool)], axis=0)) > 50
    assert float(worst_elements({"expected": expected, "actual": actual})[1][1]) > 0
