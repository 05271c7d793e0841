"""The live page: the latest status, drawn only when somebody asks for it."""

import threading
import time
from datetime import timedelta

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import Response
from starlette.routing import Route

from gradingd.capture.views import Views
from gradingd.fruit import NS_PER_S, FruitId
from gradingd.protocol.events import Graded, Status
from gradingd.protocol.ring import Rings
from gradingd.reports.pages import NO_GRADE_COLOUR, rank_colour
from gradingd.reports.sheet import Sheet, draw_sheet
from gradingd.web.metrics import as_metrics
from gradingd.web.serving import page

_STALE_NS = 2 * NS_PER_S
_PICTURES = 8


class Live:
    """Set `status` from one thread, and draw from any."""

    def __init__(self, rings: Rings, default_lane: int) -> None:
        self.status: Status | None = None
        self._rings = rings
        self._lane_colours = {
            rank + 1: rank_colour(rank, default_lane) for rank in range(default_lane)
        }
        self._sheets: dict[FruitId, Sheet | None] = {}
        self._drawing = threading.Lock()

    @property
    def stale(self) -> bool:
        """Whether the supervisor has not been heard from of late."""
        return self.status is None or time.monotonic_ns() - self.status.at_ns > _STALE_NS

    def routes(self) -> list[Route]:
        """Return the page, its board and the metrics."""
        return [
            Route("/", lambda _: self.draw("live.html")),
            Route("/board", lambda _: self.draw("board.html")),
            Route(
                "/metrics",
                lambda _: Response(
                    as_metrics(self.status, self.stale), media_type=CONTENT_TYPE_LATEST
                ),
            ),
        ]

    def draw(self, template: str) -> Response:
        """Return the whole page, or the board within it."""
        status = self.status
        if status is None:
            return page(template, status=None)
        latest = status.latest[:_PICTURES]
        with self._drawing:
            sheets = self._sheets = {each.decision.fruit: self._sheet(each) for each in latest}
        slacks_ms = [line.least_slack_ms for line in status.lines]
        return page(
            template,
            status=status,
            stale=self.stale,
            uptime=timedelta(seconds=int(status.uptime_s)),
            least_slack_ms=min((ms for ms in slacks_ms if ms is not None), default=None),
            lane_colours=self._lane_colours,
            no_grade_colour=NO_GRADE_COLOUR,
            latest=[(each.decision, sheets[each.decision.fruit]) for each in latest],
        )

    def _sheet(self, graded: Graded) -> Sheet | None:
        if graded.decision.fruit in self._sheets:
            return self._sheets[graded.decision.fruit]
        buffer = self._rings.copy(graded.views) if graded.views else None
        if buffer is None:
            return None
        return draw_sheet(Views(buffer), graded.decision.measurements.marks)
