"""What happened around the fruit: lots, alarms, stoppages and the service's runs.

A recorder's successor may get some events again, so each statement is harmless when repeated.
"""

import json
import time
from collections.abc import Iterable, Mapping

from gradingd.protocol.events import Alarm, Ending, Notice
from gradingd.protocol.stages import Checkpoint, Setup
from gradingd.records.ledger_writer import LedgerWriter

KILLED = "the service was killed, or lost power"

_STANDS = "name = :name AND line IS :line AND cleared_s IS NULL"
_LASTS = "line = :line AND last_s IS NULL"
_RESUME = f"UPDATE stoppages SET last_s = :at_s WHERE {_LASTS} AND first_s < :at_s"
_ON_NOTICE = {
    "lot": ["INSERT OR IGNORE INTO lots VALUES (:lot, :line, :at_s)"],
    "alarm": [
        "INSERT INTO alarms (name, line, lot, text, advice, raised_s) "
        "SELECT :name, :line, :lot, :text, :advice, :at_s "
        f"WHERE NOT EXISTS (SELECT 1 FROM alarms WHERE {_STANDS}) AND NOT EXISTS "
        "(SELECT 1 FROM alarms WHERE raised_s = :at_s AND name = :name AND line IS :line)"
    ],
    "cleared": [
        "UPDATE alarms SET cleared_s = :at_s, acknowledged = :acknowledged "
        f"WHERE {_STANDS} AND raised_s <= :at_s"
    ],
    "stopped": [
        _RESUME,  # one with a new cause ends the one before
        "INSERT INTO stoppages SELECT NULL, :line, :lot, :cause, :text, :at_s, NULL "
        "WHERE NOT EXISTS (SELECT 1 FROM stoppages WHERE first_s = :at_s AND line = :line)",
    ],
    "resumed": [_RESUME],
}
_UNSAID = {"line": None, "text": None, "advice": False, "acknowledged": False}

# What a run leaves open ends with it, but for the alarms that wait for a person.
_END_ALARMS = (
    "UPDATE alarms SET cleared_s = max(raised_s, {end_s}) WHERE cleared_s IS NULL "
    "AND json_array(name, line) NOT IN (SELECT value FROM json_each(:waiting))"
)
_END_STOPPAGES = "UPDATE stoppages SET last_s = max(first_s, {end_s}) WHERE last_s IS NULL"
# NULL, which ends nothing, for a recorder that is not the first of its run.
_OTHER_RUNS_END = "(SELECT max(last_s) FROM runs WHERE :run NOT IN (SELECT id FROM runs))"
_UNENDED = "ending IS NULL AND runs.id != :run"
_ON_START = [
    _END_ALARMS.format(end_s=_OTHER_RUNS_END),
    _END_STOPPAGES.format(end_s=_OTHER_RUNS_END),
    f"INSERT INTO gaps SELECT NULL, 'ledger', '{KILLED}', json_extract(value, '$[1]'), "
    "json_extract(value, '$[0]'), last_s, last_s, json_extract(value, '$[2]') "
    f"FROM runs, json_each(in_flight) WHERE {_UNENDED}",
    f"UPDATE runs SET ending = 'killed' WHERE {_UNENDED}",
]
# The lot may have been started before this ledger was, or before it had this table.
_LOT_GOES_ON = (
    "INSERT INTO lots SELECT :lot, :line, :at_s "
    "WHERE NOT EXISTS (SELECT 1 FROM lots WHERE lot = :lot AND line = :line)"
)
_RUN = (
    "INSERT INTO runs VALUES (:run, :at_s, :at_s, :ending, :in_flight) "
    "ON CONFLICT (id) DO UPDATE SET last_s = :at_s, ending = :ending, in_flight = :in_flight"
)


class History:
    """Writes it through the ledger's writer."""

    def __init__(self, ledger: LedgerWriter) -> None:
        self._ledger = ledger
        self._run: int | None = None
        self._ending: str | None = None
        self._lots: dict[object, object] = {}  # by line
        self._in_flight: Mapping[tuple[int, str | None], int] | None = None

    def begin(self, setup: Setup, start: Checkpoint) -> None:
        """Begin the run, or go on with it, and account for earlier ones that were cut short."""
        self._run = start.started_ns
        self._lots = {each.line: each.lot for each in setup.lines}
        for statement in _ON_START:
            self._ledger.execute(statement, {"run": self._run, "waiting": _waiting(start.alarms)})
        for line, lot in self._lots.items():
            if lot is not None:
                values = {"lot": lot, "line": line, "at_s": time.time()}
                self._ledger.execute(_LOT_GOES_ON, values)

    def note(self, notice: Notice, at_s: float) -> None:
        """Store a notice, if it is of a kind that the ledger keeps."""
        line = notice.fields.get("line")
        if notice.event == "lot":
            self._lots[line] = notice.fields["lot"]
        for statement in _ON_NOTICE.get(notice.event, ()):
            values = {**_UNSAID, "lot": self._lots.get(line), **notice.fields, "at_s": at_s}
            self._ledger.execute(statement, values)

    def follow(self, in_flight: Mapping[tuple[int, str | None], int], *, busy: bool) -> None:
        """Store how much fruit each line and lot would lose if everything were killed now."""
        if self._run is not None and (busy or in_flight != self._in_flight):
            self._in_flight = in_flight
            counts = json.dumps([(*place, count) for place, count in in_flight.items()])
            values = {"run": self._run, "at_s": time.time(), "ending": self._ending}
            self._ledger.keep("run", _RUN, {**values, "in_flight": counts})

    def end(self, last: Checkpoint, *, in_order: bool) -> None:
        """End the run with the next `follow`."""
        self._ending, self._in_flight = "stopped" if in_order else "killed", None
        values = {"at_s": time.time(), "waiting": _waiting(last.alarms)}
        for statement in (_END_ALARMS, _END_STOPPAGES):
            self._ledger.execute(statement.format(end_s=":at_s"), values)


def _waiting(alarms: Iterable[Alarm]) -> str:
    return json.dumps([(each.name, each.line) for each in alarms if each.ending is Ending.PERSON])
