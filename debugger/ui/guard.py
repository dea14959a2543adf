"""Who may talk to the server."""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit import config

# The browser itself then refuses any outside request, whatever a dependency tries.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"


def listening_address() -> str:
    return config.get_option("server.address") or "0.0.0.0"


def is_local() -> bool:
    """Whether only this machine can reach the server."""
    return _is_loopback(listening_address())


def _as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _as_address(host)
    return address.is_loopback if address else host == "localhost"


def _is_our_name(host: str) -> bool:
    """A foreign name that resolves to this machine would let its site read the app: DNS rebinding."""
    if _is_loopback(host) or host in config.get_option("server.allowedHosts"):
        return True
    names = (listening_address().lower(), socket.gethostname().lower())
    return not is_local() and (_as_address(host) is not None or host in names)


def admits(headers: Headers) -> bool:
    """Whether a request names this server and, if a page sent it, comes from the app's own."""
    host, origin = headers.get("host", ""), headers.get("origin")
    try:
        name = urlsplit(f"//{host}").hostname or ""
        # Streamlit would judge a foreign origin by asking an outside host for this machine's address.
        return _is_our_name(name) and (origin is None or urlsplit(origin).netloc == host)
    except ValueError:
        return False


class Guard:
    """Middleware that refuses foreign requests on every route, and forbids the page to make outside ones."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Scope) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"content-security-policy", _POLICY.encode())]
            await send(message)

        if scope["type"] == "lifespan" or admits(Headers(scope=scope)):
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            refusal = "Foreign Host or Origin. Use the address that the app printed, or set server.allowedHosts."
            await PlainTextResponse(refusal, status_code=403)(scope, receive, send)
