"""The app is private by default, and careful when it is not."""

import http.client
import socket
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from starlette.datastructures import Headers
from streamlit.testing.v1 import AppTest
from streamlit.testing.v1.util import patch_config_options
from ui.driver import STREAMLIT_RUN, serving

from onnx_debugger.errors import DebuggerError
from onnx_debugger.ui.guard import admits, is_local
from onnx_debugger.ui.server import STARTUP_SETTINGS
from onnx_debugger.ui.site import Site
from onnx_debugger.ui.startup import serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("elsewhere"), STREAMLIT_RUN) as server:
        yield server


def get(server, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse()
    finally:
        connection.close()


def test_streamlit_run_listens_on_loopback_from_any_folder(server):
    assert "default-src 'self'" in get(server, "/").headers["content-security-policy"]
    process = psutil.Process(server.pid)
    sockets = [each for member in (process, *process.children()) for each in member.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_streamlit_run_starts_with_the_same_settings_as_the_command():
    sections = tomllib.loads((Path(__file__).parents[2] / ".streamlit" / "config.toml").read_text())
    settings = {f"{section}.{name}": value for section, table in sections.items() for name, value in table.items()}
    assert settings == STARTUP_SETTINGS


@pytest.mark.parametrize(
    "path", ["/", "/debugger/netron/index.html", "/debugger/static/page.css", "/debugger/plotly.js"]
)
def test_a_foreign_host_or_origin_is_refused(server, path):
    assert get(server, path).status == 200
    assert get(server, path, Host="foreign.invalid").status == 403
    assert get(server, path, Origin="http://foreign.invalid").status == 403


def test_a_foreign_host_gets_no_websocket(server):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    assert get(server, "/_stcore/stream", **upgrade).status == 101
    assert get(server, "/_stcore/stream", **upgrade, Host="foreign.invalid").status == 403


@pytest.mark.parametrize("path", ["/debugger/static/../server.py", "/debugger/netron/%2e%2e/onnx/__init__.py"])
def test_routes_serve_nothing_beyond_their_folders(server, path):
    assert get(server, path).status in (400, 403, 404)


@pytest.mark.parametrize(
    ("address", "host", "local", "admitted"),
    [
        ("127.0.0.1", "localhost:8501", True, True),
        ("::1", "[::1]:8501", True, True),
        ("127.0.0.1", "192.0.2.7:8501", True, False),
        ("127.0.0.1", "[", True, False),
        ("0.0.0.0", "192.0.2.7:8501", False, True),
        (None, "foreign.invalid", False, False),
    ],
)
def test_which_hosts_are_ours(address, host, local, admitted):
    with patch_config_options({"server.address": address}):
        assert (is_local(), admits(Headers({"host": host}))) == (local, admitted)


def test_a_stranger_reaches_only_the_runs_and_the_target(tmp_path):
    site = Site(local=False, runs=tmp_path / "runs", target=tmp_path / "shown.onnx")
    for path in (tmp_path / "runs" / "a", tmp_path / "shown.onnx"):
        assert site.locate(site.reference(path)) == path
    for reference in ("../other.onnx", str(tmp_path / "other.onnx")):
        with pytest.raises(DebuggerError, match="turned off"):
            site.locate(reference)


@pytest.mark.parametrize(
    "spec",
    [
        "python:module=mine",
        *(f"{name}:{key}" for name in ("ort-cpu", "ort-cuda", "openvino") for key in ("version=1.2", "python=python3")),
    ],
)
def test_a_stranger_runs_and_installs_no_code(spec):
    Site(local=True).check_spec(spec)
    with pytest.raises(DebuggerError, match="turned off"):
        Site(local=False).check_spec(spec)


@pytest.mark.parametrize("local", [True, False])
def test_the_page_warns_a_stranger_and_asks_for_no_path(local, tmp_path):
    def page(local, runs):
        from onnx_debugger.ui.pages import shell
        from onnx_debugger.ui.site import Site

        shell.show(Site(local=local, runs=runs))

    shown = AppTest.from_function(page, args=(local, tmp_path), default_timeout=60).run()
    assert not shown.exception
    assert any("There is no login" in element.proto.body for element in shown.get("html")) != local
    assert bool(shown.text_input) == local


def test_a_bad_target_or_a_taken_port_says_why(tmp_path):
    with pytest.raises(DebuggerError, match="does not exist"):
        serve(tmp_path / "missing.onnx", port=None)
    with pytest.raises(DebuggerError, match="holds no run"):
        serve(tmp_path, port=None)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(DebuggerError, match="another --port"):
        serve(None, port=taken.getsockname()[1])
