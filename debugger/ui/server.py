"""The web server: Streamlit's settings, our routes and the guard in front of both."""

import contextlib
import threading
import webbrowser
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from streamlit import config

from . import jobs
from .guard import Guard, is_local, listening_address
from .pages import shell
from .routes import routes
from .site import Site

# `streamlit run` needs these before it imports the app, so .streamlit/config.toml repeats them.
STARTUP_SETTINGS: dict[str, Any] = {
    "server.address": "127.0.0.1",
    "server.headless": True,
    "browser.gatherUsageStats": False,
    "logger.hideWelcomeMessage": True,  # printing it can ask an outside host for this machine's address
}

_DEFAULTS: dict[str, Any] = {
    "server.maxUploadSize": 4096,
    "server.fileWatcherType": "none",
    "runner.postScriptGC": False,  # a full collection after each click is slow beside a large run
    "client.toolbarMode": "viewer",
    "client.showErrorLinks": False,
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#0b62a4",
    "theme.light.textColor": "#1f2733",
    "theme.light.secondaryBackgroundColor": "#f3f5f8",
    "theme.dark.secondaryBackgroundColor": "#1e252f",
    "theme.dark.primaryColor": "#3b93d8",
    "theme.dark.backgroundColor": "#12161d",
}


def app_arguments(target: Path | None = None, *, open_browser: bool = False) -> dict[str, Any]:
    """Return the arguments of `st.App`."""

    def page() -> None:
        shell.show(Site(local=is_local(), target=target))

    @contextlib.asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        _apply_settings()
        url = _announce()
        if open_browser:
            # A browser in the terminal would block the server.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        yield
        jobs.cancel_all()

    return {
        "script_path": page,
        "routes": routes(),
        "middleware": [Middleware(Guard)],
        "lifespan": lifespan,
        "on_script_error": shell.show_fault,
    }


def _apply_settings() -> None:
    for name, value in _DEFAULTS.items():
        if not config.is_manually_set(name):
            config.set_option(name, value)
    config.set_option("browser.gatherUsageStats", False)


def _announce() -> str:
    address = listening_address()
    host = "localhost" if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
    url = f"http://{host}:{st.get_option('server.port')}"
    print(f"ONNX Debugger is at {url} (Ctrl+C stops it)", flush=True)
    if not is_local():
        print(f"Listening on {address}. {shell.NO_LOGIN}", flush=True)
    return url
