"""Turns the supervisor's events into the log, the ledger, kept views and recordings."""

import time
from collections.abc import Iterable
from pathlib import Path

import structlog

from gradingd.config.settings import Config
from gradingd.fruit import NS_PER_S
from gradingd.protocol.events import BeltRead, Captured, Event, Gap, Graded, Notice, Rules
from gradingd.protocol.ring import Rings
from gradingd.records.budget import DiskBudget
from gradingd.records.gaps import TOO_SLOW, Gaps
from gradingd.records.ledger import Entry, Missing
from gradingd.records.ledger_writer import LedgerWriter
from gradingd.records.log_writer import LogWriter
from gradingd.records.stream_keeper import StreamKeeper
from gradingd.records.views_keeper import OVER_RATE, ViewsKeeper

_TALLY_S = 1.0
_QUIET_S = 10.0
_PATIENCE_S = 0.6  # four such waits fit into the time that the parent gives us
_LOSSES = {
    "log": "Decisions are missing from the log",
    "views": "Views are not being kept",
    "stream": "Frames are missing from the recording",
}

_log = structlog.get_logger()


class Bookkeeper:
    """Only the ledger is written on the caller's thread. All else is shed before it suffers."""

    def __init__(
        self, config: Config, state_dir: Path, rings: Rings, log_descriptor: int, as_json: bool
    ) -> None:
        self._default_lane = config.default_lane
        self._gaps = Gaps()
        self._ledger = LedgerWriter(state_dir)
        self._log = LogWriter(log_descriptor, as_json, self._gaps)
        budget = DiskBudget(state_dir, config.records)
        self._views = ViewsKeeper(state_dir, config.records, budget, rings, self._gaps)
        self._streams = StreamKeeper(state_dir, budget, rings, self._gaps)
        self._recording = config.records.record_streams
        self._tally_s = 0.0
        self._losses: dict[str, tuple[str, float]] = {}  # each record's latest cause, and when

    def take(self, events: Iterable[Event]) -> None:
        """Record a batch. Call it often, even with none."""
        now_s = time.time()
        for event in events:
            match event:
                case Graded(decision):
                    views = self._views.keep(event)
                    self._ledger.add(Entry(now_s, decision, self._default_lane, views))
                    self._log.log_decision(decision, now_s)
                    if self._recording:
                        self._streams.graded(event)
                case Captured():
                    self._streams.captured(event)
                case BeltRead():
                    self._streams.belt_read(event)
                case Rules():
                    self._ledger.add_rules(event)
                    self._views.add_rules(event)
                case Gap():
                    self._take_gap(event)
                case Notice(at_ns, name, level, fields):
                    getattr(_log, level)(name, time=_wall_s(at_ns), **fields)
                    if name == "disconnected" and isinstance(gone := fields["connection"], int):
                        self._streams.disconnected(gone)
        if time.monotonic() >= self._tally_s:
            self._tally_s = time.monotonic() + _TALLY_S
            self._streams.end_idle()
            self._tally_losses()
        self._ledger.commit()
        self._log.flush()

    def alarms(self) -> dict[str, str | None]:
        """Return the text of each of the recorder's alarms, or None for one that does not stand."""
        since_s = time.monotonic() - _QUIET_S
        causes = {name: cause for name, (cause, at_s) in self._losses.items() if at_s > since_s}
        if held_up := self._log.fault:
            causes["log"] = held_up
        alarms = {
            name: f"{loss}: {causes[name]}." if name in causes else None
            for name, loss in _LOSSES.items()
        }
        return {"ledger": self._ledger.fault, **alarms}

    def close(self, patience_s: float = _PATIENCE_S) -> None:
        """Finish what there is time for, and store how much there was not."""
        self._streams.close(patience_s)
        self._views.close(patience_s)
        self._tally_losses()
        self._log.close(patience_s)
        self._tally_losses()
        self._ledger.close()

    def _take_gap(self, gap: Gap) -> None:
        at_s = _wall_s(gap.at_ns)
        self._ledger.add_gap(
            Missing("ledger", gap.reason, gap.lot, gap.line, at_s, at_s, gap.count)
        )
        _log.warning(
            "gap",
            time=at_s,
            reason=gap.reason,
            count=gap.count,
            lot=gap.lot,
            line=gap.line,
            first=gap.first,
            last=gap.last,
        )

    def _tally_losses(self) -> None:
        for missing in self._gaps.take():
            self._ledger.add_gap(missing)
            _log.warning(
                "shed",
                record=missing.record,
                count=missing.fruit,
                lot=missing.lot,
                line=missing.line,
                cause=missing.cause,
            )
            # Under load, views are meant to give way. That is counted, but it is no fault.
            if missing.record != "views" or missing.cause not in (TOO_SLOW, OVER_RATE):
                self._losses[missing.record] = (missing.cause, time.monotonic())


def _wall_s(at_ns: int) -> float:
    return time.time() - (time.monotonic_ns() - at_ns) / NS_PER_S
