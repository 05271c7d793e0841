"""The live page and /metrics. Nothing here changes the service, and nothing is drawn unasked."""

import asyncio
import threading
import time
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from gradingd.config.table import describe
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_S
from gradingd.protocol.clock import wall_s
from gradingd.protocol.events import Status
from gradingd.protocol.ring import Rings
from gradingd.web.board import Board
from gradingd.web.metrics import as_metrics
from gradingd.web.recent import Recent, Wanted
from gradingd.web.serving import page

_STALE_NS = 2 * NS_PER_S
_FOLLOW_S = 1.0
_REDRAW_S = 0.5


class Live:
    """One thread gives it the status, one calls `follow_ledger`, and any may serve its routes."""

    def __init__(self, state_dir: Path, rings: Rings) -> None:
        self._status: Status | None = None
        self._board = Board(state_dir)
        self._recent = Recent(state_dir, rings)
        self._board_lock = threading.Lock()
        # Many threads at work would keep the interpreter from the board and the heartbeat.
        self._recent_lock = threading.Lock()
        self._drawing = asyncio.Lock()
        self._drawn = b""
        self._drawings = 0
        self._redraw_s = 0.0
        self.routes = [
            Route("/", self._whole_page),
            Route("/board", self._board_alone),
            Route("/fruit", self._fruit),
            Route("/metrics", self._metrics),
        ]

    def take(self, status: Status) -> None:
        """Show this status from now on."""
        self._recent.note(status.latest)
        self._status = status

    def follow_ledger(self) -> None:
        """Keep the lots' counts up for ever, so that a page that is opened finds them ready."""
        while True:
            with self._board_lock:
                is_behind = self._status and self._board.catch_up(self._status)
            time.sleep(0.01 if is_behind else _FOLLOW_S)

    def _whole_page(self, _: Request) -> Response:
        return self._draw("live.html")

    async def _board_alone(self, _: Request) -> Response:
        """Wait for the next drawing, which all open pages share and so get while it is new."""
        drawings = self._drawings
        async with self._drawing:
            if self._drawings == drawings:
                await asyncio.sleep(self._redraw_s - time.monotonic())
                self._redraw_s = time.monotonic() + _REDRAW_S
                self._drawn = bytes((await run_in_threadpool(self._draw, "board.html")).body)
                self._drawings += 1
        return HTMLResponse(self._drawn)

    def _fruit(self, request: Request) -> Response:
        try:
            given = {name: value for name, value in request.query_params.items() if value}
            with self._recent_lock:
                shown, newest = self._recent.find(Wanted.model_validate(given))
        except ValidationError as error:
            return PlainTextResponse(describe(error), 400)
        except InputError as error:
            return PlainTextResponse(str(error), 503)
        lane_names = self._status.lane_names if self._status else ()
        return page("recent.html", shown=shown, newest=newest, lane_names=lane_names)

    async def _metrics(self, _: Request) -> Response:
        # On the server's own thread, where it never queues behind pages that wait for the disk.
        status = self._status
        return Response(as_metrics(status, _is_stale(status)), media_type=CONTENT_TYPE_LATEST)

    def _draw(self, template: str) -> Response:
        with self._board_lock:
            if (status := self._status) is None:
                return page(template, status=None, stale=False, heard_s=time.time())
            heard = {"stale": _is_stale(status), "heard_s": wall_s(status.at_ns)}
            self._board.catch_up(status)
            return page(template, status=status, **heard, **self._board.values(status))


def _is_stale(status: Status | None) -> bool:
    return status is None or time.monotonic_ns() - status.at_ns > _STALE_NS
