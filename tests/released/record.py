"""Record what a release promises: `python tests/released/record.py tests/released/COMMIT`, with that commit installed.

The folder gets the public surface, and a run, a bundle and a sweep with what they held. It is never written again.
"""

import dataclasses
import inspect
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import onnx_debugger
from onnx_debugger import kernels
from onnx_debugger.cli.commands import cli

# Two real bugs of ONNX Runtime, one of them in an optimizer pass, and a node whose expected value is another.
MODEL = """
    <ir_version: 8, opset_import: ["" : 18]>
    m (float[n,26] x, double[4] d) => (float[n,64] y, double[4] z, float[n,26] s)
    <int64[2] size = {2, 64}, double low = {0.5}> {
        [negate] negated = Neg(x)
        [upsample] y = Resize<mode = "nearest", nearest_mode = "floor",
            coordinate_transformation_mode = "asymmetric">(negated, , , size)
        [relu] r = Relu(d)
        [clip] z = Clip(r, low)
        [sine] s = Sin(x)
    }
"""
HEALTHY = '<ir_version: 8, opset_import: ["" : 18]> m (float[2] x) => (float[2] y) { y = Neg(x) }'
INPUTS = {"x": np.arange(52, dtype=np.float32).reshape(2, 26), "d": np.arange(4.0)}
SIDES = ["--baseline", "reference", "--candidate", "ort-cpu:opt=all"]


def python_surface():
    """Return each public name's parameters, as text, and each class's attributes."""
    public = {name: getattr(onnx_debugger, name) for name in onnx_debugger.__all__}
    public |= {f"kernels.{name}": getattr(kernels, name) for name in kernels.__all__}
    public["Run.tensor"] = onnx_debugger.Run.tensor
    surface = {}
    for name, thing in public.items():
        if inspect.isclass(thing) and issubclass(thing, Exception):
            surface[name] = {"bases": [base.__name__ for base in thing.__mro__]}
            continue
        parameters = inspect.signature(thing).parameters.values()
        surface[name] = {
            "positional": [each.name for each in parameters if each.kind != each.KEYWORD_ONLY],
            "required": [each.name for each in parameters if each.default is each.empty],
            "parameters": [str(each.replace(annotation=each.empty)) for each in parameters],
            "attributes": [each for each in vars(thing) if not each.startswith("_")],
        }
    return surface


def command_surface():
    return {
        name: {
            "positional": [each.name for each in command.params if each.param_type_name == "argument"],
            "required": [each.name for each in command.params if each.required],
            "flags": [flag for each in command.params for flag in each.opts if flag.startswith("-")],
        }
        for name, command in cli.commands.items()
    }


def write_models(folder):
    (folder / "models").mkdir()
    onnx.save(onnx.parser.parse_model(MODEL), folder / "models" / "faulty.onnx")
    for name in ("healthy", "misfed"):
        onnx.save(onnx.parser.parse_model(HEALTHY), folder / "models" / f"{name}.onnx")
    np.savez(folder / "models" / "misfed.inputs.npz", x=np.ones(3))
    np.savez(folder / "models" / "faulty.inputs.npz", **INPUTS)
    np.savez(folder / "expected.npz", s=np.cos(INPUTS["x"]))


def printed_documents(folder):
    """Run each command that has `--json`. The run and the sweep are left in the folder."""
    write_models(folder)
    model = ["models/faulty.onnx", "--inputs", "models/faulty.inputs.npz"]
    lines = {
        "compare": [*model, *SIDES, "--expected", "expected.npz", "--out", "run"],
        "inspect": model,
        "sweep": ["models", *SIDES, "--out", "sweep"],
        "backends": [],
    }
    start = [sys.executable, "-m", "onnx_debugger"]
    return {
        name: json.loads(subprocess.run([*start, name, *words, "--json"], cwd=folder, stdout=subprocess.PIPE).stdout)
        for name, words in lines.items()
    }


def fields_of(document, path=""):
    """Return the path of every field in a JSON document."""
    if isinstance(document, list):
        return {field for item in document for field in fields_of(item, f"{path}[]")}
    if isinstance(document, dict):
        return {field for key, value in document.items() for field in fields_of(value, f"{path}.{key}")}
    return {path}


def tensors_of(run):
    """Return a digest of every tensor that the run gives."""
    names = [each.name for each in run.result.inputs] + [out.name for node in run.result.nodes for out in node.outputs]
    views = ("accumulated", "own", "untouched", *range(len(run.result.findings)))
    return {
        f"{view}/{side}/{name}": [value.dtype.name, list(value.shape), float(value.sum(dtype=np.float64))]
        for view in views
        for side in ("baseline", "candidate", "expected")
        for name in names
        if (value := run.tensor(name, side, view)) is not None
    }


def main(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        documents = printed_documents(Path(scratch))
        for path in Path(scratch).glob("sweep/runs/*.json"):  # Keep this machine's folders out of the repository.
            path.write_text(path.read_text().replace(f"{Path(scratch).resolve()}/", ""))
        for name in ("run", "sweep"):
            Path(scratch, name).rename(folder / name)
    os.chdir(folder)
    Path("sweep", ".lock").unlink(missing_ok=True)
    onnx_debugger.write_bundle("run", "bundle.zip", finding=1)
    run = onnx_debugger.open_run("run")
    record = {
        "python": python_surface(),
        "commands": command_surface(),
        "fields": {name: sorted(fields_of(document)) for name, document in documents.items()},
        "run": dataclasses.asdict(run.result),
        "tensors": tensors_of(run),
        "sweep": documents["sweep"],
    }
    Path("record.json").write_text(json.dumps(record))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
