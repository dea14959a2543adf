"""Our routes. They serve only the scripts of Netron, Plotly and the app: models and tensors go by the websocket."""

import importlib.util
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from .components import STATIC

_BRIDGE = '<link rel="stylesheet" href="../static/netron.css"><script src="../static/netron_bridge.js"></script>'


def _package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin
    return Path(spec.origin).parent


def _netron_page(_: Request) -> Response:
    page = (_package_folder("netron") / "index.html").read_text(encoding="utf-8")
    return HTMLResponse(page.replace("</head>", f"{_BRIDGE}</head>"))


def _plotly_script(_: Request) -> Response:
    return FileResponse(_package_folder("plotly") / "package_data" / "plotly.min.js")


def routes() -> list[BaseRoute]:
    return [
        Route("/debugger/netron/index.html", _netron_page),
        Route("/debugger/plotly.js", _plotly_script),
        # Some installers link a package's files from their cache.
        Mount("/debugger/netron", StaticFiles(directory=_package_folder("netron"), follow_symlink=True)),
        Mount("/debugger/static", StaticFiles(directory=STATIC, follow_symlink=True)),
    ]
