"""Compares real models with their converted copies, whose names are all replaced.

Run `python benchmarks/copies.py MODELS [healthy|planted|overflow|speed]`, after get_models.py, get_more_models.py and
get_copies.py. It exits 1 if a check fails. The changed weights are planted here, and no converter wrote them.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from measuring import DEBUGGER, measure

import onnx_debugger

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from conversions import renamed, with_weight

OPTIMISED = [
    *(("resnet50", f"resnet50_{how}") for how in ("basic", "extended", "all", "slim")),
    *(("minilm", f"minilm_{how}") for how in ("basic", "extended", "fused", "slim")),
]
HEALTHY = [("minilm", "minilm_fp16"), ("dinov2_op18", "dinov2_op18_fp16"), ("dinov2_op18", "dinov2_op23"), *OPTIMISED]
PLACES, SPARE_NODES = 50, 3


def compare(models: Path, original: str, copy: onnx.ModelProto) -> onnx_debugger.Comparison:
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(copy, path := Path(scratch, "copy.onnx"))
        inputs = models / f"{original}.inputs.npz"
        return onnx_debugger.compare(models / f"{original}.onnx", path, inputs=inputs, out=Path(scratch, "run"))


def load(models: Path, name: str) -> onnx.ModelProto:
    return renamed(onnx.load(models / f"{name}.onnx"))


def healthy(models: Path) -> bool:
    verdicts = []
    for original, copy in HEALTHY:
        result = compare(models, original, load(models, copy))
        assert result.matching
        print(f"{copy:18} {result.summary} {result.matching.matched} of {result.matching.tensors} tensors matched.")
        verdicts.append(result.verdict)
    return set(verdicts) == {"agree"}


def planted(models: Path) -> bool:
    """Scale one random float weight of a random optimised copy by 1.01."""
    rng, named = np.random.default_rng(0), 0
    for place in range(PLACES):
        original, name = OPTIMISED[place % len(OPTIMISED)]
        copy = load(models, name)
        floats = [each for each in copy.graph.initializer if each.data_type == onnx.TensorProto.FLOAT]
        weight = str(rng.choice([each.name for each in floats if np.prod(each.dims) > 1]))
        result = compare(models, original, with_weight(copy, weight, lambda value: value * 1.01))
        readers = {node.name for node in copy.graph.node if weight in node.input}
        assert result.matching
        regions = [each for each in result.matching.regions if not readers.isdisjoint(each.other_nodes)]
        # A region may be large only if the copy has fused it into one node.
        is_narrow = all(len(each.nodes) <= SPARE_NODES or len(each.other_nodes) == 1 for each in result.findings)
        is_there = [set(each.nodes) <= {name for one in regions for name in one.nodes} for each in result.findings]
        named += (is_named := bool(is_there) and all(is_there) and is_narrow)
        found = [(each.nodes[:2], len(each.nodes), each.pattern) for each in result.findings]
        print(f"{name:18} {weight:6} {'named' if is_named else 'MISSED'} {found}", flush=True)
    print(f"{named} of {PLACES} named")
    return named == PLACES


def overflow(models: Path) -> bool:
    result = compare(models, "t5_encoder", load(models, "t5_encoder_fp16"))
    print(*(each.cause for each in result.findings), sep="\n")
    operators = {node.name: node.op_type for node in result.nodes}
    firsts = [(operators[each.nodes[0]], each.ranking[0].reason) for each in result.findings]
    return firsts == [("Pow", "overflow")]


def speed(models: Path) -> bool:
    """Time each pair beside its original on `ort-cpu:opt=all` against `ort-cpu`."""
    ratios = []
    for original, copy in HEALTHY:
        with tempfile.TemporaryDirectory() as scratch:
            onnx.save(load(models, copy), path := Path(scratch, "copy.onnx"))
            first = (*DEBUGGER, "compare", "--inputs", models / f"{original}.inputs.npz", models / f"{original}.onnx")
            rounds = [(measure(*first, path), measure(*first, "--candidate", "ort-cpu:opt=all")) for _ in range(3)]
        (two, two_memory), (one, one_memory) = (
            (median(each.seconds for each in costs), median(each.megabytes for each in costs))
            for costs in zip(*rounds, strict=True)
        )
        ratios.append(two / one)
        print(
            f"{copy:18} {two:.2f} s {two_memory:5.0f} MB, one model {one:.2f} s {one_memory:5.0f} MB: {two / one:.2f}",
            flush=True,
        )
    return max(ratios) <= 2


def main() -> None:
    checks = {each.__name__: each for each in (healthy, planted, overflow, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    parser.add_argument("check", nargs="?", choices=checks)
    arguments = parser.parse_args()
    passed = [checks[name](arguments.models) for name in ([arguments.check] if arguments.check else checks)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
