"""The tests run on the tree that they lie in, installed or not, and on a GPU machine that lacks the app's packages."""

import os
import signal
import sys

import pytest
import source_tree

source_tree.make_importable()
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A shell leaves SIGINT ignored in a background job, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def main_module_kept(monkeypatch):
    """Streamlit's AppTest leaves its script as `__main__`, which a later test's spawned process would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


class SkippedWithoutItsPackages(pytest.Module):
    """One file that cannot be imported would stop the whole run, even if none of its tests is selected."""

    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            cause = error.__cause__
            if isinstance(cause, ModuleNotFoundError) and cause.name and "." not in cause.name:
                pytest.skip(f"{self.nodeid} needs {cause.name}, which is not installed")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return SkippedWithoutItsPackages.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("nvidia"):
        forbid_skip_in_ci(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    forbid_skip_in_ci(report)
    return report


def forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("ONNX_DEBUGGER_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Only tests that need an NVIDIA GPU may skip in CI: {report.longrepr}"
