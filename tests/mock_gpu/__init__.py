"""A SIMULATED ONNX Runtime with GPU providers, for the tests and the benchmarks. It computes on the CPU.

`MockGpu` makes an environment whose `onnxruntime` is `runtime.py`, and gives the spec that uses it.
"""

import json
import sysconfig
import venv
from pathlib import Path

import users


class MockGpu:
    def __init__(self, folder, **settings):
        """`settings` are the fields of `runtime.Machine`."""
        home, self._log = Path(folder, "environment"), Path(folder, "mock.log")
        self._log.write_text("")
        venv.create(home, symlinks=True)
        self._python = home / "bin" / "python"
        borrowed, tests = sysconfig.get_path("purelib"), str(Path(__file__).parents[1])
        start = f"import site, sys; site.addsitedir({borrowed!r}); sys.path.append({tests!r}); import mock_gpu.runtime"
        users.add_driver(packages := users.site_packages(home))
        (packages / "mock.pth").write_text(f"{start}; mock_gpu.runtime.install({str(self._log)!r}, **{settings!r})")

    def spec(self, name="ort-tensorrt", **options):
        pairs = ",".join(f"{key}={value}" for key, value in {"python": self._python, **options}.items())
        return f"{name}:{pairs}"

    def events(self, kind):
        """Return what was logged of one kind: `builder` or `build`."""
        return [each for each in map(json.loads, self._log.read_text().splitlines()) if each["kind"] == kind]


def profile(**shapes):
    """Return the options for a profile. Each input has its least, its usual and its largest shape."""
    return {
        f"trt_profile_{key}_shapes": ",".join(f"{name}:{each[place]}" for name, each in shapes.items())
        for place, key in enumerate(("min", "opt", "max"))
    }
