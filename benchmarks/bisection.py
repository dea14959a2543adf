"""Hold `bisect` against trying every release, on real bugs of old releases.

    python benchmarks/bisection.py [CASE ...]

Each search starts with an empty cache, so its installs are counted in full. Trying every release uses nothing of the
search: a plain script runs the whole model, and its outputs are held against the case's expected.npz. That installs
every release of ONNX Runtime into your cache, some 6 GB. Exits 1 if an answer differs.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import onnx_debugger
from onnx_debugger.bisection.releases import releases_of
from onnx_debugger.runtimes.ort import OrtSpec
from onnx_debugger.runtimes.registry import parse_spec

CASES = Path(__file__).parents[1] / "tests" / "cases"
# For a bug that is an error, the words that mark it.
SIGNS = {
    "opt-pad-maxpool": "",
    "opt-qdq-maxpool-negative-scale": "",
    "opt-quickgelu-double": "QuickGelu",
    "ort-avgpool-ceil-divisor": "",
    "ort-min-scalar-nan": "",
    "ort-resize-trilinear-refused": "only support 2-D inputs",
}
SCRIPT = """
import sys, numpy, onnxruntime as ort
folder, level = sys.argv[1:]
options = ort.SessionOptions()
options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
session = ort.InferenceSession(folder + "/model.onnx", options, providers=["CPUExecutionProvider"])
names, expected = [each.name for each in session.get_outputs()], numpy.load(folder + "/expected.npz")
pairs = zip(session.run(names, dict(numpy.load(folder + "/inputs.npz"))), (expected[name] for name in names))
print("good" if all(a.shape == b.shape and numpy.allclose(a, b, 1e-3, 1e-4, True) for a, b in pairs) else "bad")
"""


def plainly(name: str, spec: OrtSpec) -> str:
    try:
        command = [*spec.interpreter(), "-c", SCRIPT, str(CASES / name), spec.level]
    except onnx_debugger.BackendUnavailableError:
        return "skipped"
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
    sign = SIGNS.get(name)
    return done.stdout.strip() or ("bad" if sign and sign in done.stderr else "skipped")


def answer_in(results: dict[str, str], own: str) -> tuple[str | None, str | None]:
    """Return `broken_in` and `fixed_in` of the bad releases around this one."""
    judged = [version for version, result in results.items() if result != "skipped"]
    spans = [list(span) for _, span in itertools.groupby(judged, results.get)]
    at = next(at for at, span in enumerate(spans) if own in span)
    return spans[at][0] if at else None, spans[at + 1][0] if spans[at + 1 :] else None


def searched(name: str, case: dict[str, str]) -> tuple[onnx_debugger.Bisection, float]:
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, XDG_CACHE_HOME=scratch):
        folder, sides = CASES / name, {role: case[role] for role in ("baseline", "candidate")}
        run = onnx_debugger.compare(folder / "model.onnx", inputs=folder / "inputs.npz", out=f"{scratch}/run", **sides)
        started = time.perf_counter()
        return onnx_debugger.bisect(run.run), time.perf_counter() - started


def main() -> None:
    versions, differ = releases_of(parse_spec("ort-cpu")).usable, False
    print(f"{len(versions)} releases, {versions[0]} to {versions[-1]}\n")
    print("| Case | Broken in | Fixed in | Trying every release | Bad, good, skipped | Tried | Installs | Seconds |")
    print("| --- " * 8 + "|")
    for name in sys.argv[1:] or SIGNS:
        case = json.loads((CASES / name / "case.json").read_text())
        found, seconds = searched(name, case)
        results = {each: plainly(name, parse_spec(case[found.side]).at_release(each)) for each in versions}
        truth = answer_in(results, found.release)
        unlike = [each.version for each in found.tried if each.result != results[each.version]]
        is_same = truth == (found.broken_in, found.fixed_in) and not unlike
        differ |= not is_same
        counts = ", ".join(str([*results.values()].count(each)) for each in ("bad", "good", "skipped"))
        verdict = "the same" if is_same else f"{truth}, and other results for {unlike}"
        cells = (name, found.broken_in, found.fixed_in, verdict, counts, len(found.tried), found.installs)
        print("|", " | ".join(map(str, cells)), f"| {seconds:.0f} |", flush=True)
        print(name, "".join(result[0] for result in results.values()), file=sys.stderr)
    sys.exit(differ)


if __name__ == "__main__":
    main()
