"""The read-only web server of the live page and /metrics."""

import socket
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST

from gradingd.config.records import Monitor
from gradingd.reports.pages import render
from gradingd.web.live import Live
from gradingd.web.metrics import as_metrics

_MAX_CLIENTS = 32
_HTML = "text/html; charset=utf-8"
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:"
)


class WebServer(ThreadingMixIn, HTTPServer):
    """Serves on threads of its own from the start. It raises OSError if the port is taken."""

    daemon_threads = True
    request_queue_size = _MAX_CLIENTS

    def __init__(self, settings: Monitor, live: Live) -> None:
        super().__init__((str(settings.host), settings.port), _Handler)
        self.live = live
        self.url = f"http://{settings.host}:{self.server_address[1]}/"
        # Another site's page can point its own name at loopback, and would then read ours.
        self.names = {"localhost", str(settings.host)} if settings.host.is_loopback else None
        self._places = threading.Semaphore(_MAX_CLIENTS)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        """Bind without HTTPServer's look-up of our own name, which can wait on DNS."""
        TCPServer.server_bind(self)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Turn clients away while all places are taken."""
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Answer one client, and free its place."""
        try:
            super().finish_request(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: socket.socket | tuple[bytes, socket.socket], _: Any) -> None:
        """Report our own faults, but not a client that has left."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, _)


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = 5

    def do_GET(self) -> None:
        live, names = self.server.live, self.server.names
        if names and self.headers.get("Host", "localhost").split(":")[0].lower() not in names:
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as localhost")
            return
        match urlsplit(self.path).path:
            case "/":
                self._send(_HTML, live.draw("live.html").encode())
            case "/board":
                self._send(_HTML, live.draw("board.html").encode())
            case "/live.js":
                self._send("text/javascript", render("live.js").encode())
            case "/metrics":
                self._send(CONTENT_TYPE_LATEST, as_metrics(live.status, live.stale))
            case _:
                self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: Any) -> None:
        """Keep requests out of the journal, which is for fruit."""

    def _send(self, content_type: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
        self.end_headers()
        self.wfile.write(body)
