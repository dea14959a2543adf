"""Run some of the tests, and sum them up as one outcome."""

import os
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

from .step import Outcome

_RESULTS = "junit.xml"
_NO_TEST_SELECTED = 5
_MOST_TRACEBACKS, _KEPT_LINES, _LONGEST_LINE = 25, 40, 2000


def run_pytest(*arguments: object) -> Outcome:
    options = ["-v", "-rN", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={_RESULTS}"]
    options += ["-o", "verbosity_assertions=2"]  # An assertion's list of names is not cut short.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # The machine's plugins are not under test.
    status = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *map(str, arguments)], env=environment
    ).returncode
    if status == _NO_TEST_SELECTED:
        return Outcome("skipped", "None of its tests is for this device.")
    if status not in (0, 1):
        return Outcome("failed", f"pytest ended with status {status}.")
    passed, failures, skips = 0, {}, Counter[str]()
    for case in ElementTree.parse(_RESULTS).iter("testcase"):
        if problems := [*case.findall("failure"), *case.findall("error")]:
            kept = _KEPT_LINES if len(failures) < _MOST_TRACEBACKS else _KEPT_LINES // 10
            failures[f"{case.get('classname')}.{case.get('name')}"] = _both_ends(problems[0].text or "", kept)
        elif (skipped := case.find("skipped")) is None:
            passed += 1
        elif case.get("classname"):  # A whole file that lacks a package has none. It may have no selected test.
            skips[skipped.get("message", "")] += 1
    summary = f"Tests: {passed} passed, {len(failures)} failed, {skips.total()} skipped."
    details = {"failures": failures, "skips": dict(skips)}
    if status:
        return Outcome("failed", summary, details)
    if not passed:
        return Outcome("skipped", f"{summary} {next(iter(skips), '')}", details)
    return Outcome("passed", summary, details)


def _both_ends(text: str, kept: int) -> list[str]:
    """An exception comes last, but an assertion's message comes before its long explanation."""
    lines = [line[:_LONGEST_LINE] for line in text.splitlines()]
    return lines if len(lines) <= 2 * kept else [*lines[:kept], "...", *lines[-kept:]]
