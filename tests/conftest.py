"""Imports nothing of the project, so that tests/kernels runs on a bare GPU machine."""

import os
import signal

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A shell leaves SIGINT ignored in a background job, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
