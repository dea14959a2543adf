"""`onnx-debugger app`."""

import socket
from pathlib import Path

import streamlit as st

from ..bundle.archive import is_bundle, read_bundle
from ..errors import DebuggerError
from ..store.removal import was_run
from ..store.run import open_run
from ..sweep.store import is_running, open_sweep, was_sweep
from .arrivals import place_of, unzipped
from .server import STARTUP_SETTINGS, app_arguments
from .site import Site


def serve(target: Path | None, *, port: int | None, host: str = "127.0.0.1", open_browser: bool = True) -> None:
    """Serve the app until it is interrupted, opened at a model or a run if one is given.

    Raises:
        DebuggerError: If the target is neither a model nor a run, or the address cannot be used.
    """
    if target is not None:
        _check_target(target)
    _check_address(host, port or 0)
    # With no port given, Streamlit takes the first free one from 8501.
    address = {"server.address": host} | ({} if port is None else {"server.port": port})
    st.App(**app_arguments(target, open_browser=open_browser)).run(config=STARTUP_SETTINGS | address)


def _check_target(target: Path) -> None:
    if was_run(target):
        open_run(target)
    elif is_bundle(target):
        read_bundle(target)
    elif was_sweep(target):
        if not is_running(target):
            open_sweep(target)
    elif target.is_dir():
        raise DebuggerError(f"The folder '{target}' holds no run. Give a stored run or sweep, or a model.")
    elif not target.is_file():
        raise DebuggerError(f"'{target}' does not exist. Give a model's file or a run's folder.")
    else:
        site = Site(local=True)
        place_of(unzipped(target, site), site)


def _check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).split(" (while")[0]
        raise DebuggerError(f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host.") from error
