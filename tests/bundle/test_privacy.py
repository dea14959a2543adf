"""What a bundle must not hold, and text that must stay text."""

import ast
import getpass
import html.parser
import platform
import re
import sys

import numpy as np
import onnx
import planted
import pytest
from bundle.bundles import HOSTILE, NEG, Unpacked, stored_run
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import build

from onnx_debugger import DebuggerError, write_bundle
from onnx_debugger.runtimes.privacy import scrub
from onnx_debugger.templating import fenced, markdown, visible, visible_lines

SECRET = """secret_graph (float[secret_batch,6] secret_in, bool secret_flag) => (float[secret_batch,4] secret_out) {
    [secret_if] secret_out = If(secret_flag) <
        then_branch = secret_then () => (float[secret_batch,4] secret_a) {
            secret_bias = Constant<value = float[4] secret_value {0.31337, 0.27182, 0.16180, 0.57721}>()
            [secret_mix] secret_m = MatMul(secret_in, secret_weight)
            [secret_add] secret_a = Add(secret_m, secret_bias)
        },
        else_branch = secret_else () => (float[secret_batch,4] secret_b) {
            [secret_other] secret_b = MatMul(secret_in, secret_weight)
        }>
}"""


def test_an_anonymized_bundle_holds_no_name_weight_or_input(tmp_path, monkeypatch):
    model = build(SECRET, secret_weight=(6, 4))
    model.doc_string = model.producer_name = model.graph.node[0].doc_string = "secret words"
    model.metadata_props.add(key="secret key", value="secret value")
    model.opset_import.add(domain="secret.domain", version=1)
    inputs = {"secret_in": np.random.default_rng(5).random((3, 6), np.float32), "secret_flag": np.array(True)}
    run = stored_run(tmp_path, model, inputs=inputs, candidate=planted.plant(monkeypatch, {"*If": "scale:1.5"}))
    bundle = Unpacked(run, tmp_path, anonymize=True, seconds=0)  # Unshrunk, so that only anonymizing is tested.
    content = bundle.all_bytes()
    assert b"secret" not in content
    weight = onnx.numpy_helper.to_array(model.graph.initializer[0])
    for value in (*weight.flat, *inputs["secret_in"].flat, *np.float32([0.31337, 0.27182, 0.16180, 0.57721])):
        assert value.tobytes() not in content
    assert "Kept from the model" in bundle.text("report.md")


def test_a_fault_that_needs_the_real_values_or_names_is_not_anonymized(tmp_path, monkeypatch):
    steps = "magic = Constant<value = float {-0.123}>() hit = Equal(right, magic) one = Cast<to = 1>(hit) "
    faults = {"*Neg": f"steps:{steps}wrong = Add(right, one)", "abs": "scale:2"}
    graph = "g (float[3,5] x) => (float[3,5] y) { n = Neg(x) [abs] y = Abs(n) }"
    inputs = {"x": np.full((3, 5), 0.123, np.float32)}
    run = stored_run(tmp_path, graph, inputs=inputs, candidate=planted.plant(monkeypatch, faults))
    for finding, need in enumerate(("values", "names")):
        with pytest.raises(DebuggerError, match=f"real {need}"):
            write_bundle(run, tmp_path / "out" / "bug.zip", finding=finding, anonymize=True)
        assert list((tmp_path / "out").iterdir()) == []


def test_nothing_of_this_machine_is_in_a_bundle(tmp_path, monkeypatch):
    (tmp_path / "chatty.py").write_text(
        "import getpass, os, platform\n"
        "def prepare(model):\n"
        "    raise OSError(f'no kernel cache in {__file__} for {getpass.getuser()}@{platform.node()} with '\n"
        "                  f'the token {os.environ[\"TOKEN\"]}, so this model cannot be prepared at all')\n"
    )
    monkeypatch.setenv("TOKEN", "tok-5f3a9c11")
    monkeypatch.chdir(tmp_path)
    model = build(NEG)
    model.graph.node[0].doc_string = f"{tmp_path}/train.py(12): forward"
    run = stored_run(tmp_path, model, baseline=f"ort-cpu:python={sys.executable}", candidate="python:module=chatty")
    content = Unpacked(run, tmp_path, seconds=0).all_bytes().decode("latin-1")
    assert "no kernel cache" in content
    for private in (tmp_path.name, sys.prefix, "tok-5f3a9c11", f"{getpass.getuser()}@", f"@{platform.node()}"):
        assert private not in content


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_the_script_and_both_reports(tmp_path, monkeypatch):
    model = build("g (float[3,5] x) => (float[3,5] y) { s = Sin(x) y = Neg(s) }")
    first, second = model.graph.node
    first.name, second.name = f"first {HOSTILE}", f"second {HOSTILE}"
    first.input[0] = model.graph.input[0].name = f"in {HOSTILE}"
    second.output[0] = model.graph.output[0].name = f"out {HOSTILE}"
    run = stored_run(tmp_path, model, candidate=planted.plant(monkeypatch, {"*Neg": "with_producer"}))
    bundle = Unpacked(run, tmp_path, seconds=0)

    script = ast.parse(bundle.text("repro.py"))
    assert f"out {HOSTILE}" in {node.value for node in ast.walk(script) if isinstance(node, ast.Constant)}
    assert len(bundle.text("repro.py").splitlines()) < 100
    for page in (bundle.text("report.html"), MarkdownIt("js-default", {"html": True}).render(bundle.text("report.md"))):
        parsed = Tags(page)
        assert visible(f"second {HOSTILE}") in parsed.text
        assert "\x1b" not in page
        sources = [attributes.get("src", "") for tag, attributes in parsed.tags if tag in ("img", "script", "link")]
        assert all(source.startswith("data:image/png") for source in sources)
    assert bundle.text("report.html").count("<img") == 3


TEXTS = st.text(st.sampled_from("ab1 _*`~[]()<>&!#|\\$\"'\n\r\x1b-:/"), max_size=30)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS)
def test_markdown_shows_any_text_as_it_is(text):
    rendered = Tags(MarkdownIt("js-default", {"html": True}).render(f"A {markdown(text)} z\n\n{fenced(text)}"))
    assert [tag for tag, _ in rendered.tags] == ["p", "pre", "code"]
    assert rendered.text == f"A {visible(text)} z\n{visible_lines(text)}\n\n"


def test_folders_are_scrubbed_but_not_a_nodes_name(tmp_path):
    text = rf"'{tmp_path / 'a.py'}', C:\Users\Ann Lee\b.dll and /encoder/layer.0/Softmax"
    assert re.findall(r"[\w.]*\w", scrub(text)) == ["a.py", "b.dll", "and", "encoder", "layer.0", "Softmax"]
