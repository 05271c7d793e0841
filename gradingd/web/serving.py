"""How every page is served: Starlette on uvicorn, with one set of templates and safe headers."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address
from typing import Any

import uvicorn
from jinja2 import ChoiceLoader, PackageLoader
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import HTMLResponse
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles
from uvicorn.protocols.http.h11_impl import H11Protocol

from gradingd.reports.pages import environment

LOOPBACK = IPv4Address("127.0.0.1")
PATIENCE_S = 10.0  # for a client's first request

_TEMPLATES = environment(
    ChoiceLoader([PackageLoader("gradingd.web"), PackageLoader("gradingd.reports")])
)
_HEADERS = [
    ("Cache-Control", "no-store"),
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'",
    ),
    ("Referrer-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]


def page(template: str, **values: Any) -> HTMLResponse:
    """Return a template of web/ or reports/, filled in."""
    return HTMLResponse(_TEMPLATES.get_template(template).render(values))


def make_app(
    routes: Sequence[BaseRoute], host: IPv4Address = LOOPBACK, middleware: Sequence[Middleware] = ()
) -> Starlette:
    """Return an app of these routes and /static, for a server on this host."""
    # Another site's page can point its own name at loopback, and would then read ours.
    names = ["localhost", str(host)] if host.is_loopback else ["*"]
    return Starlette(
        routes=[*routes, Mount("/static", StaticFiles(packages=[("gradingd.web", "static")]))],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=names), *middleware],
    )


def listen(host: IPv4Address, port: int) -> tuple[socket.socket, str]:
    """Return a listening socket and its address. A port that is taken raises OSError."""
    listener = socket.create_server((str(host), port))
    # asyncio leaves this off for such a socket, and each reply would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{host}:{listener.getsockname()[1]}/"


def serve(app: Starlette, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM or, on any thread but the main one, until the process ends."""
    config = uvicorn.Config(
        app,
        http=_TimeoutProtocol,
        ws="none",
        lifespan="off",
        headers=_HEADERS,
        server_header=False,
        # The journal is for fruit, so only our own faults reach standard error.
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])


class _TimeoutProtocol(H11Protocol):
    """Drops clients that never finish a request, which uvicorn would keep for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(PATIENCE_S, self._drop_if_silent)

    def _drop_if_silent(self) -> None:
        if not self.cycle:
            self.transport.abort()
