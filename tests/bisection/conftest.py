"""A machine of the test's own: an empty cache, and an index in a folder, which is all that pip is set to."""

import os
import zipfile

import pytest
from support import require

from onnx_debugger.runtimes.registry import parse_spec


class Machine:
    def __init__(self, folder, monkeypatch):
        self.folder, self._monkeypatch = folder, monkeypatch
        self.cache, self.wheels = folder / "cache" / "onnx-debugger", folder / "wheels"
        self._page = folder / "index" / "onnxruntime" / "index.html"
        for each in (self.cache, self.wheels, self._page.parent):
            each.mkdir(parents=True)
        self._page.touch()

    def start(self, *installed):
        """These real releases are on offer, and in the cache. The rest of the suite installs them anyway."""
        for version in installed:
            require(f"ort-cpu:version={version}")
            if (real := parse_spec("ort-cpu").release(version).folder).exists():
                (self.cache / real.name).symlink_to(real)
            self.offer(version)
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            self._monkeypatch.delenv(name)
        self._monkeypatch.setenv("UV_NO_CONFIG", "1")
        (settings := self.folder / "pip.conf").write_text(
            f"[global]\nindex-url = {self._page.parents[1].as_uri()}\nextra-index-url =\n"
            f"[install]\nfind-links = {self.wheels.as_uri()}\n"
        )
        self._monkeypatch.setenv("PIP_CONFIG_FILE", str(settings))
        self._monkeypatch.setenv("XDG_CACHE_HOME", str(self.cache.parent))

    def offer(self, version, *, yanked=False, tag="py3-none-any"):
        """List a release on the index. Its file is missing, so it cannot be installed."""
        name = f"onnxruntime-{version}-{tag}.whl"
        with self._page.open("a") as page:
            page.write(f'<a href="{name}"{" data-yanked=broken" * yanked}>{name}</a>\n')

    def add_wheel(self, package, version, metadata=""):
        """Put a package that only has its version among the find-links."""
        with zipfile.ZipFile(self.wheels / f"{package}-{version}-py3-none-any.whl", "w") as wheel:
            record = f"{package}-{version}.dist-info"
            wheel.writestr(f"{package}/__init__.py", f"__version__ = '{version} of this test'")
            head = f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"
            wheel.writestr(f"{record}/METADATA", head + metadata)
            wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{record}/RECORD", "")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)
