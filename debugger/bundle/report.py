"""`report.md` and `report.html`."""

import math

import numpy as np
import onnx
import onnx.printer
from onnx import numpy_helper

from ..reduction.reproducer import messages_in
from ..store.bisections import Bisection
from ..store.results import Finding
from ..store.summary import cost_in_words
from ..templating import template, visible
from ..tensors.allowance import describe
from ..text import percent
from .archive import MODEL_NAMES, Bundle, Manifest
from .excerpt import Window, worst_first
from .heatmaps import heatmaps

EDGE_HEADER = ("the original's tensor", "the copy's", "held as")
_MOST_ROWS = 8
_MOST_PRINTED = 64
_PRINTED_LENGTH = 5
_MOST_CHARACTERS = 20_000  # An issue on GitHub takes 65,536 in all.


def report_files(bundle: Bundle, inputs: dict[str, np.ndarray], script: str) -> dict[str, bytes]:
    tensors = labelled_outputs(bundle)
    values = {
        "bundle": bundle.manifest,
        "finding": bundle.manifest.finding,
        "facts": _facts(bundle.manifest),
        "edge_header": EDGE_HEADER,
        "environment": bundle.environment,
        "inputs": "\n".join(
            f"{visible(name)}: {describe(each)}\n{_printed(each)}" for name, each in list(inputs.items())[:16]
        ),
        "outputs": _differing_parts(tensors),
        "table": worst_elements(tensors),
        "ranking": ranking_table(bundle.manifest.finding),
        "ranking_title": ranking_title(bundle.manifest.finding),
        "releases": releases_table(bundle.manifest.bisection) if bundle.manifest.bisection else [],
        "heatmaps": heatmaps(tensors),
        "script": script,
    }
    return {name: template("bundle", name).render(values).encode() for name in ("report.md", "report.html")}


def _facts(manifest: Manifest) -> dict[str, str]:
    baseline, candidate = manifest.baseline.description, manifest.candidate.description
    if copy := manifest.copy:
        backends = {"The original runs on": baseline, "The copy runs on": candidate}
        nodes = {"In the original": manifest.culprits, "In the copy": copy.culprits}
        return nodes | ({"Both run on": baseline} if baseline == candidate else backends)
    nodes = {"Node" if manifest.nodes == 1 else "Nodes": manifest.culprits}
    if submodules := manifest.finding.submodules:
        return nodes | {"Exported from": ", ".join(submodules), "Runs on": candidate}
    return nodes | {"Baseline": baseline, "Candidate": candidate, "Wrong side": manifest.finding.wrong_side}


def labelled_outputs(bundle: Bundle) -> dict[str, np.ndarray]:
    """Return the expected tensor, then the actual one. Neither is called so unless the wrong side is known."""
    outputs, wrong = bundle.outputs, bundle.manifest.finding.wrong_side
    labels = {"baseline": "baseline", "candidate": "candidate"}
    names = MODEL_NAMES if bundle.manifest.copy else labels
    if "expected" in outputs:
        labels = {"expected": "expected", "candidate": "actual (candidate)"}
        if bundle.manifest.finding.submodules:
            labels = {"expected": "expected (recording)", "candidate": "actual (export)"}
    elif wrong in labels:
        right = "candidate" if wrong == "baseline" else "baseline"
        labels = {right: f"expected ({names[right]})", wrong: f"actual ({names[wrong]})"}
    else:
        labels = names
    return {label: outputs[source] for source, label in labels.items() if source in outputs}


def worst_elements(tensors: dict[str, np.ndarray]) -> list[list[str]]:
    """Return a header and the elements that differ most; nothing unless there are two tensors of one shape."""
    if len(tensors) != 2 or len({each.shape for each in tensors.values()}) != 1:
        return []
    first, second = tensors.values()
    worst = [np.unravel_index(at, first.shape) for at in worst_first(first, second)[:_MOST_ROWS]]
    return [["element", *tensors], *([str(list(map(int, at))), str(first[at]), str(second[at])] for at in worst)]


def ranking_title(finding: Finding) -> str:
    return f"What costs the {'body' if finding.scope else 'whole model'}'s outputs most"


def ranking_table(finding: Finding) -> list[list[str]]:
    """Return a header, and what costs the outputs most; nothing if the finding has no ranking."""
    rows = [[each.node, percent(each.error), each.reason, cost_in_words(each)] for each in finding.ranking]
    return [["node", "error of the outputs", "reason", "what is lost"], *rows] if rows else []


def releases_table(bisection: Bisection) -> list[list[str]]:
    """Return a header, and each release that was tried."""
    rows = [[each.version, each.result, each.evidence] for each in bisection.tried]
    return [[bisection.runtime, "result", "evidence"], *rows]


def model_text(model: onnx.ModelProto, file: str = "model.onnx") -> str:
    """Return ONNX's text form, with large weights marked as lying in the model's file."""
    shown = onnx.ModelProto()
    shown.CopyFrom(model)
    for tensor in (each for each in messages_in(shown) if isinstance(each, onnx.TensorProto)):
        if math.prod(tensor.dims) > _MOST_PRINTED:
            _print_as(tensor, "location", file)
        elif "FLOAT" in (name := onnx.TensorProto.DataType.Name(tensor.data_type)) and name != "FLOAT":
            # ONNX would print the bits of a narrow float as an integer.
            _print_as(tensor, "values", ", ".join(f"{float(each):.5g}" for each in numpy_helper.to_array(tensor).flat))
    try:
        text = onnx.printer.to_text(shown)
    except UnicodeDecodeError:
        return f"The model holds bytes that are no text. See {file}."
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}\n... and more in {file}"


def _print_as(tensor: onnx.TensorProto, key: str, value: str) -> None:
    """Put these words in place of its data."""
    tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key=key, value=value)


def _differing_parts(tensors: dict[str, np.ndarray]) -> str:
    """Print small tensors whole, and of large ones the same part, where they differ."""
    if all(each.size <= _MOST_PRINTED for each in tensors.values()):
        return "\n".join(f"{label}: {describe(each)}\n{_printed(each)}" for label, each in tensors.items())
    window = Window.on(list(tensors.values()), _PRINTED_LENGTH)
    return "\n".join(
        f"{label}: {describe(each)}, at {window.place_in(each)}\n{_printed(window.of(each))}"
        for label, each in tensors.items()
    )


def _printed(value: np.ndarray) -> str:
    text = np.array2string(value, max_line_width=120, threshold=_MOST_PRINTED, edgeitems=2, separator=", ")[:2000]
    return "\n".join(filter(None, text.split("\n")))
