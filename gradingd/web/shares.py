"""Each line's present lot, counted from the ledger so that the page agrees with the report."""

import math
import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from gradingd.protocol.clock import wall_s
from gradingd.protocol.events import Status

LATELY = 200  # fruit
WENT_ROUND = ""  # in place of the grade of fruit that will come again, and be counted then
DIAMETER_EDGES_MM = (60, 70, 80, 90)  # of the bands that stand in where a recipe has no sizes

_MAX_BLOCKS = 40
_FIRST_BLOCK = 20  # fruit
_ROWS_AT_ONCE = 10_000
_SURE_SIGMAS = 3


class Share(NamedTuple):
    """Some of a lot's fruit, over the whole lot and over its latest."""

    fruit: int
    lot_pct: float | None
    lately_pct: float | None
    direction: int  # 1 or -1 where the latest fruit differs by more than chance, and else 0


class _Fruit(NamedTuple):
    grade: str | None
    size: str | None
    band: int | None


class LineLot:
    """One line's part of a lot. Its memory does not grow with the lot."""

    def __init__(self) -> None:
        self.fruit = 0
        self.lanes: Counter[int | None] = Counter()
        self.uninspected: Counter[str] = Counter()
        self._kinds: Counter[_Fruit] = Counter()
        self._latest: deque[_Fruit] = deque(maxlen=LATELY)
        # The trend goes by equal numbers of fruit, so that a stoppage leaves no hole in it.
        self._blocks: list[Counter[str | None]] = []
        self._block_size = _FIRST_BLOCK

    def add(
        self, grade: str | None, size: str | None, mm: float | None, lane: int | None, reason: str
    ) -> None:
        """Count one fruit."""
        if self.fruit == self._block_size * _MAX_BLOCKS:
            pairs = zip(self._blocks[::2], self._blocks[1::2], strict=True)
            self._blocks = [first + second for first, second in pairs]
            self._block_size *= 2
        if self.fruit % self._block_size == 0:
            self._blocks.append(Counter())
        band = None if not grade or mm is None else bisect_right(DIAMETER_EDGES_MM, mm)
        fruit = _Fruit(grade, size, band)
        self.fruit += 1
        self.lanes[lane] += 1
        self._kinds[fruit] += 1
        self._latest.append(fruit)
        self._blocks[-1][grade] += 1
        if grade is None:
            self.uninspected[reason] += 1

    def shares(self, trait: str) -> defaultdict[str | int | None, Share]:
        """Return the shares by "grade", "size" or "band"."""
        at = _Fruit._fields.index(trait)
        lately = Counter(map(itemgetter(at), self._latest))
        totals: Counter[str | int | None] = Counter()
        for fruit, count in self._kinds.items():
            totals[fruit[at]] += count
        found = {key: self._share(count, lately[key]) for key, count in totals.items()}
        return defaultdict(lambda: self._share(0, 0), found)

    def trend_pct(self, grade: str | None) -> list[float]:
        """Return a grade's share from the lot's start until now."""
        blocks = self._blocks[: self.fruit // self._block_size]  # the last is still filling
        return [100 * block.get(grade, 0) / self._block_size for block in blocks]

    def _share(self, count: int, lately: int) -> Share:
        if not self.fruit:
            return Share(0, None, None, 0)
        share, latest = count / self.fruit, len(self._latest)
        change = lately / latest - share
        # The latest fruit is part of the lot, which narrows how far it can stray by chance.
        sigma = math.sqrt(share * (1 - share) * (1 / latest - 1 / self.fruit))
        is_sure = abs(change) > max(_SURE_SIGMAS * sigma, 0.02)
        direction = int(math.copysign(1, change)) if is_sure else 0
        return Share(count, 100 * share, 100 * lately / latest, direction)


@dataclass(slots=True)
class _Followed:
    lines: defaultdict[int, LineLot] = field(default_factory=lambda: defaultdict(LineLot))
    last: tuple[int, float] | None = None  # the id and the time of the last row counted
    is_behind: bool = True


class PresentLots:
    """Follows the lots that lines are in, reading each of their rows once."""

    def __init__(self) -> None:
        self._lots: defaultdict[str | None, _Followed] = defaultdict(_Followed)

    @property
    def is_behind(self) -> bool:
        """Whether rows are left to count, as when the service starts amid a long lot."""
        return any(followed.is_behind for followed in self._lots.values())

    def of(self, lot: str | None, line: int) -> LineLot | None:
        """Return a line's part of a lot, or None while that is being counted."""
        followed = self._lots[lot]
        return None if followed.is_behind else followed.lines[line]

    def catch_up(self, ledger: sqlite3.Connection, status: Status) -> None:
        """Count a bounded number of new rows."""
        lots = {line.lot for line in status.lines}
        for ended in self._lots.keys() - lots:
            del self._lots[ended]
        room = _ROWS_AT_ONCE
        for lot in sorted(lots, key=lambda lot: self._lots[lot].is_behind):
            if not _is_same_ledger(ledger, self._lots[lot].last):
                del self._lots[lot]
            followed = self._lots[lot]
            if lot is None and followed.last is None:
                # Fruit in no lot goes back to the ledger's first day, so count only this run's.
                followed.last = _last_before(ledger, wall_s(status.at_ns) - status.uptime_s)
            rows = ledger.execute(
                "SELECT id, time_s, line, lane_reached = default_lane AND lane < default_lane, "
                "grade, size, diameter_mm, lane_reached, reason "
                "FROM decisions WHERE lot IS ? AND id > ? ORDER BY id LIMIT ?",
                (lot, followed.last[0] if followed.last else 0, room),
            ).fetchall()
            for _, _, line, missed_lane, *fruit in rows:
                if missed_lane and status.recirculates:
                    fruit[:2] = WENT_ROUND, None
                followed.lines[line].add(*fruit)
            followed.last = rows[-1][:2] if rows else followed.last
            followed.is_behind = len(rows) == room
            room -= len(rows)


def _last_before(ledger: sqlite3.Connection, time_s: float) -> tuple[int, float] | None:
    query = "SELECT id, time_s FROM decisions WHERE time_s < ? ORDER BY time_s DESC, id DESC"
    row: tuple[int, float] | None = ledger.execute(f"{query} LIMIT 1", (time_s,)).fetchone()
    return row


def _is_same_ledger(ledger: sqlite3.Connection, row: tuple[int, float] | None) -> bool:
    """Tell whether a row is still there. A ledger that is begun anew reuses its ids."""
    query = "SELECT 1 FROM decisions WHERE id = ? AND time_s = ?"
    return row is None or ledger.execute(query, row).fetchone() is not None
