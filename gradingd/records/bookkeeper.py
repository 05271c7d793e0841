"""Turns the supervisor's events into the log, the ledger, kept views and recordings."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgpack
import structlog
from pydantic import TypeAdapter, ValidationError

from gradingd.config.settings import Config
from gradingd.protocol.clock import wall_s
from gradingd.protocol.events import (
    BeltRead,
    Captured,
    Event,
    Filmed,
    Gap,
    Graded,
    Notice,
    Rules,
    Signalled,
)
from gradingd.protocol.ring import Rings
from gradingd.protocol.stages import Checkpoint, Setup
from gradingd.records.budget import DiskBudget
from gradingd.records.gaps import TOO_SLOW, Gaps
from gradingd.records.history import History
from gradingd.records.ledger import Entry, Missing
from gradingd.records.ledger_writer import LedgerWriter
from gradingd.records.log_writer import LogWriter
from gradingd.records.pictures.stream_keeper import StreamKeeper
from gradingd.records.pictures.views_keeper import OVER_RATE, ViewsKeeper

_TALLY_S = 1.0
_QUIET_S = 10.0
_PATIENCE_S = 0.6  # four such waits fit into the time that the parent gives us
_LOSSES = {
    "log": "Decisions are missing from the log: {}. Check the program that reads it.",
    "views": "Views are not being kept: {}. Check the disk and the [records] settings.",
    "stream": "Frames are missing from the recording: {}. Check the disk, or record less.",
}
_GAPS = TypeAdapter(list[Missing])

_log = structlog.get_logger()


class Bookkeeper:
    """Only the ledger is written on the caller's thread. All else is shed before it suffers."""

    def __init__(
        self, config: Config, state_dir: Path, rings: Rings, log_descriptor: int, as_json: bool
    ) -> None:
        self._default_lane = config.default_lane
        self._gaps = Gaps()
        self._ledger = LedgerWriter(state_dir)
        self.ledger_file = self._ledger.file
        self.history = History(self._ledger)
        self._log = LogWriter(log_descriptor, as_json, self._gaps)
        budget = DiskBudget(state_dir, config.records)
        self._views = ViewsKeeper(state_dir, config.records, budget, rings, self._gaps)
        self._streams = StreamKeeper(state_dir, budget, rings, self._gaps)
        self._recording = config.records.record_streams
        self._tally_s = 0.0
        self._losses: dict[str, tuple[str, float]] = {}  # each record's latest cause, and when

    def begin(
        self, setup: Setup, start: Checkpoint, unsaved: bytes, meanwhile: Callable[[], None]
    ) -> None:
        """Take up a run, with what a predecessor in it left `unsaved`, if there was one."""
        self.ledger_file.meanwhile = meanwhile
        self.history.begin(setup, start)
        for rules in setup.rules:
            self._take_rules(rules)
        gaps, statements = msgpack.unpackb(unsaved) if unsaved else ((), ())
        for missing in gaps:
            self._ledger.add_gap(Missing(*missing))
        for statement in statements:
            self._ledger.execute(*statement)

    def unsaved(self) -> bytes:
        """Return what would be lost with this process, for its successor."""
        gaps, statements = self._ledger.unsaved()
        packed: bytes = msgpack.packb(
            (gaps + self._gaps.peek() + self._log.unwritten(), statements)
        )
        return packed

    def leave_gaps(self, path: Path) -> None:
        """After `close`, leave the gaps that the ledger never took for the service's next run."""
        if gaps := self._ledger.unsaved()[0]:
            with suppress(OSError):
                path.write_bytes(_GAPS.dump_json(gaps))

    def adopt_gaps(self, path: Path) -> None:
        """Take over what `leave_gaps` left."""
        with suppress(OSError, ValidationError):
            gaps = _GAPS.validate_json(path.read_bytes())
            path.unlink()
            for missing in gaps:
                self._ledger.add_gap(missing)

    def take(
        self, events: Sequence[tuple[float, Event]], in_flight: Mapping[tuple[int, str | None], int]
    ) -> None:
        """Record a batch of events with their times of day. Call it often, even with none."""
        for now_s, event in events:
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
                case Filmed():
                    self._streams.cameras.filmed(event)
                case Signalled():
                    self._streams.cameras.signalled(event)
                case Rules():
                    self._take_rules(event)
                case Gap():
                    self._take_gap(event)
                case Notice(at_ns, name, level, fields):
                    getattr(_log, level)(name, time=wall_s(at_ns), **fields)
                    self.history.note(event, now_s)
                    if name == "disconnected" and isinstance(gone := fields["connection"], int):
                        self._streams.disconnected(gone)
        if time.monotonic() >= self._tally_s:
            self._tally_s = time.monotonic() + _TALLY_S
            self._streams.end_idle()
            self._tally_losses()
        self.history.follow(in_flight, busy=bool(events))
        self._ledger.commit()
        self._log.flush()

    def alarms(self) -> dict[str, str | None]:
        """Return the text of each of the recorder's alarms, or None for one that does not stand."""
        since_s = time.monotonic() - _QUIET_S
        causes = {name: cause for name, (cause, at_s) in self._losses.items() if at_s > since_s}
        if held_up := self._log.fault:
            causes["log"] = held_up
        alarms = {
            name: loss.format(causes[name]) if name in causes else None
            for name, loss in _LOSSES.items()
        }
        return {"ledger": self._ledger.fault, "ledger_reader": self.ledger_file.held_up, **alarms}

    def close(self, patience_s: float = _PATIENCE_S) -> None:
        """Finish what there is time for, and store how much there was not."""
        self._streams.close(patience_s)
        self._views.close(patience_s)
        self._tally_losses()
        self._log.close(patience_s)
        self._tally_losses()
        self._ledger.close()

    def _take_rules(self, rules: Rules) -> None:
        self._ledger.add_rules(rules)
        self._views.add_rules(rules)

    def _take_gap(self, gap: Gap) -> None:
        at_s = wall_s(gap.at_ns)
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
