"""Runtimes in other environments: the one that the user has activated, and the releases that `version=` installs."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import users
from support import CASES, chain, named

from onnx_debugger import BackendUnavailableError, list_backends, write_bundle
from onnx_debugger.bundle.archive import read_bundle
from onnx_debugger.runtimes.active_environment import active_specs
from onnx_debugger.runtimes.catalog import default_candidate
from onnx_debugger.runtimes.interpreter import python_in
from onnx_debugger.runtimes.ort_releases import with_one_build
from onnx_debugger.runtimes.outcome import Traits
from onnx_debugger.runtimes.registry import parse_spec
from onnx_debugger.sweep.runtimes import start_runtimes
from onnx_debugger.ui.backend_list import start_probing
from onnx_debugger.ui.site import Site

needs_shell = pytest.mark.skipif(os.name == "nt", reason="the stand-in for nvidia-smi is a shell script")


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    folder = users.make_environment(tmp_path / "their env", "--no-deps", "onnxruntime==1.20.1", "numpy")
    for name, value in users.activated(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return folder


def test_the_active_runtime_is_offered_compared_and_bundled_and_stays_as_it_is(theirs, compare, tmp_path):
    before, spec = users.contents(theirs), f"ort-cpu:python={python_in(theirs)}"
    [offered] = [info for info in list_backends() if "python=" in info.spec]
    assert (offered.spec, offered.description) == (spec, "ONNX Runtime 1.20.1 on the CPU, opt=none")

    result = compare(CASES / "ort-resize-same-shape" / "model.onnx", spec, baseline="reference")
    assert named(result)
    bundle = write_bundle(result.run, tmp_path / "bug.zip", seconds=0)
    assert read_bundle(bundle).manifest.install == "pip install numpy onnxruntime==1.20.1"
    with zipfile.ZipFile(bundle) as archive:
        assert not [name for name in archive.namelist() if b"their env" in archive.read(name)]
    assert users.contents(theirs) == before


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX", "PATH"])
def test_each_way_to_activate_is_seen(theirs, monkeypatch, variable):
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    assert active_specs() == []
    monkeypatch.setenv(variable, str(python_in(theirs).parent if variable == "PATH" else theirs))
    assert active_specs() == [f"ort-cpu:python={python_in(theirs)}"]


def test_their_worker_has_none_of_our_packages_and_a_broken_runtime_says_why(theirs, compare, monkeypatch, tmp_path):
    (users.site_packages(theirs) / "onnxruntime" / "__init__.py").unlink()  # It is a link into uv's cache.
    (users.site_packages(theirs) / "onnxruntime" / "__init__.py").write_text("import onnx")
    (tmp_path / "json.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    [spec] = active_specs()
    with pytest.raises(BackendUnavailableError, match="No module named 'onnx'"):
        compare(chain(1), spec)


def test_directml_in_the_active_environment_is_the_default_but_not_for_a_stranger(theirs, monkeypatch, tmp_path):
    users.add_provider(users.site_packages(theirs), "Dml")
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.setattr("onnx_debugger.runtimes.catalog.has_nvidia_gpu", lambda: False)
    monkeypatch.setattr("onnx_debugger.runtimes.catalog.BUILT_IN", ())
    own, shared = (start_probing(Site(local=local, runs=tmp_path)).result() for local in (True, False))
    spec = f"ort:provider=Dml,python={python_in(theirs)}"
    assert [info.spec for info in own.backends if info.available] == [f"ort-cpu:python={python_in(theirs)}", spec]
    assert own.default_candidate == spec
    assert "their env" not in repr(shared)


@needs_shell
def test_where_our_cuda_does_not_start_the_error_names_what_does(theirs, monkeypatch, tmp_path):
    users.add_tool(monkeypatch, tmp_path, "nvidia-smi", "GPU 0: a simulated card. CUDA Version: 12.4")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(BackendUnavailableError, match=r"ort-cuda:version=1\.26\.0"):
        default_candidate()
    users.add_provider(users.site_packages(theirs), "CUDA")
    users.add_driver(users.site_packages(theirs))
    with pytest.raises(BackendUnavailableError) as refusal:
        default_candidate()
    assert str(refusal.value).endswith(f"ort-cuda:python={python_in(theirs)}")


def test_a_sweep_notices_a_new_cudnn_beside_their_runtime(theirs):
    users.add_provider(site := users.site_packages(theirs), "Dml")
    (site / "nvidia_cudnn_cu12-9.1.dist-info").mkdir()
    (site / "nvidia_cudnn_cu12-9.1.dist-info" / "METADATA").write_text("Name: nvidia-cudnn-cu12\nVersion: 9.1\n")
    runtimes = start_runtimes("ort-cpu", f"ort:provider=dml,python={python_in(theirs)}")
    assert runtimes.uses_gpu
    assert "nvidia-cudnn-cu12 9.1" in runtimes.versions


def test_another_openvino_runs_with_only_numpy(compare):
    result = compare(chain(2), "openvino:version=2024.6")
    assert (result.verdict, result.candidate.description[:17]) == ("agree", "OpenVINO 2024.6.0")
    site = users.site_packages(parse_spec("openvino").release("2024.6").folder)
    assert sorted(each.name.partition("-")[0] for each in site.glob("*.dist-info")) == ["numpy", "openvino"]


@pytest.mark.parametrize(
    ("spec", "requirements", "download"),
    [
        ("ort-cuda:version=1.18.1", "onnxruntime-gpu==1.18.1 numpy<2", "the system's CUDA 11"),
        ("ort-tensorrt:version=1.20.2", "onnxruntime-gpu==1.20.2 numpy", "the system's CUDA 12"),
        ("ort-cuda:version=1.21", "onnxruntime-gpu[cuda,cudnn]==1.21.0 numpy", "CUDA 12, a download of several GB"),
        ("ort-tensorrt:version=1.26", "onnxruntime-gpu[cuda,cudnn]==1.26.0 tensorrt-cu12-libs<11 numpy", "CUDA 12"),
        ("ort-cuda:version=1.27", "onnxruntime-gpu==1.27.0 numpy", "the system's CUDA 13"),
        ("ort-tensorrt:version=1.28", "onnxruntime-gpu[cuda,cudnn]==1.28.0 tensorrt-cu13-libs<11 numpy", "CUDA 13"),
    ],
)
def test_a_gpu_release_comes_with_its_own_cuda(spec, requirements, download, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    spec = parse_spec(spec)
    assert " ".join(spec.release(spec.options["version"]).requirements) == requirements
    assert download in spec.download


@needs_shell
@pytest.mark.parametrize(("listed", "cause"), [("", "lists no GPU"), ("GPU 0. CUDA Version: 12.4", "supports 12.4")])
def test_a_gpu_release_that_cannot_run_is_not_downloaded(compare, monkeypatch, tmp_path, listed, cause):
    users.add_tool(monkeypatch, tmp_path, "nvidia-smi", listed)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(BackendUnavailableError, match=cause):
        compare(chain(1), "ort-cuda:version=1.30")
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
@needs_shell
@pytest.mark.parametrize("version", ["1.21", "1.26", "1.28"])
def test_the_libraries_of_a_gpu_release_load(version, monkeypatch, tmp_path):
    users.add_tool(monkeypatch, tmp_path, "nvidia-smi", "GPU 0: a simulated card")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    script = "import onnxruntime as ort; ort.preload_dlls(); print(open('/proc/self/maps').read())"
    line = [*parse_spec(f"ort-cuda:version={version}").interpreter(), "-c", script]
    loaded = subprocess.run(line, capture_output=True, text=True).stdout.splitlines()
    for library in ("libcublas.so", "libcudart.so", "libcudnn.so"):
        assert any(library in each and str(tmp_path) in each for each in loaded), library
    shutil.rmtree(tmp_path / "cache")


@pytest.mark.parametrize(
    ("specs", "package", "release", "cuda", "expected"),
    [
        ("ort-tensorrt", "onnxruntime-gpu", "1.23.2", 12, "onnxruntime-gpu[cuda,cudnn]==1.23.2 tensorrt-cu12-libs<11"),
        ("ort-cuda", "onnxruntime-gpu", "1.20.1", 12, "onnxruntime-gpu==1.20.1"),
        ("ort-cpu ort-cuda", "onnxruntime-gpu", "1.32.0", 13, "onnxruntime-gpu[cuda,cudnn]==1.32.0"),
        ("ort-cpu", "onnxruntime-gpu", "1.32.0", 0, "onnxruntime==1.32.0"),
        ("ort-cpu ort:provider=Dml", "onnxruntime-directml", "1.20.1", 0, "onnxruntime-directml==1.20.1"),
        ("ort:provider=dml", "", "1.20.1", 0, "onnxruntime-directml==1.20.1"),
        ("ort:provider=OpenVINO", "onnxruntime-openvino", "1.22.0", 0, "onnxruntime-openvino==1.22.0"),
        ("ort:provider=CoreML", "onnxruntime", "1.32.0", 0, "onnxruntime==1.32.0"),
    ],
)
def test_a_bundle_asks_for_the_build_that_ran(specs, package, release, cuda, expected):
    traits = Traits("", release=release, package=package, cuda_major=cuda)
    wanted = with_one_build([name for spec in specs.split() for name in parse_spec(spec).requirements(traits)])
    assert " ".join(dict.fromkeys(wanted)) == expected
