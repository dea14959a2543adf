"""The command line names its flags, and the app names none."""

import ast
import re
from pathlib import Path

import pytest
from support import build, save

from onnx_debugger import api
from onnx_debugger.cli.commands import cli
from onnx_debugger.errors import DebuggerError
from onnx_debugger.text import without_flags
from onnx_debugger.ui import markup

SOURCE = Path(__file__).parents[2] / "debugger"
FOR_THE_TERMINAL = ("cli/", "ui/startup.py", "ui/command_line.py")


def texts_in(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def test_every_flag_in_a_message_is_one_that_the_app_leaves_out():
    flags = {flag for command in cli.commands.values() for each in command.params for flag in each.opts}
    left = [
        (path.name, text)
        for path in SOURCE.rglob("*.py")
        if not path.relative_to(SOURCE).as_posix().startswith(FOR_THE_TERMINAL)
        for text in texts_in(path)
        if flags & set(re.findall(r"--[a-z-]+", without_flags(text)))
    ]
    assert left == []


def test_the_app_shows_an_error_without_its_flags_and_a_name_as_it_is(tmp_path):
    with pytest.raises(DebuggerError, match="--shape or --inputs") as raised:
        api.inspect(save(tmp_path, build("g (float[] x, float[n] k) => (y) { y = Add(x, k) }")), dims={"n": 2})
    assert "Give one, or its values.<" in markup.notice("No.", raised.value)
    assert "a (--disk)" in markup.tag("div", markup.name("a (--disk)"))
