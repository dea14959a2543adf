"""The rules of docs/architecture.md that a reader cannot check by eye."""

import ast
import dataclasses
import inspect
from pathlib import Path

import onnx_debugger
from onnx_debugger.cli.commands import cli
from onnx_debugger.options import InputOptions, Options

SOURCE = Path(__file__).parents[1] / "debugger"
TOP_DOWN = [
    *("cli", "ui", "api", "sweep", "bundle", "mending", "bisection", "reduction", "method"),
    *("recorded", "matching", "rewrites", "inspection", "diagnosis", "comparison", "runtimes"),
    *("inputs", "store", "graph", "tensors", "options", "parallel", "progress", "templating", "text", "errors"),
]


def imported_parts(path):
    package = path.relative_to(SOURCE).parts[:-1]
    for statement in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(statement, ast.ImportFrom) and statement.level:
            start = package[: len(package) - statement.level + 1]
            for name in statement.names:
                yield (*start, *filter(None, (statement.module or "").split(".")), name.name)[0]


def test_imports_point_down():
    files = [path for path in SOURCE.rglob("*.py") if path.parent != SOURCE or not path.name.startswith("__")]
    for path in files:
        own = TOP_DOWN.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        assert [part for part in imported_parts(path) if TOP_DOWN.index(part) < own] == [], path


def test_no_module_has_the_name_of_a_public_function():
    assert set(TOP_DOWN).isdisjoint(onnx_debugger.__all__)


def test_every_front_has_every_option():
    def names(options):
        return {field.name for field in dataclasses.fields(options)}

    def flags(command):
        return {each.name for each in cli.commands[command].params}

    assert names(Options) <= flags("compare") & flags("sweep") & set(
        inspect.signature(onnx_debugger.compare).parameters
    )
    assert names(InputOptions) <= flags("inspect") & set(inspect.signature(onnx_debugger.inspect).parameters)
