"""Standing alarms, and counts of dropped messages. Neither can flood the log."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gradingd.control.outputs import Output, Reply
from gradingd.control.scheduling.tracking import Line
from gradingd.fruit import NS_PER_S
from gradingd.protocol.events import Alarm, DropCause, Ending, Notice, Value
from gradingd.protocol.machine import StopFeeding

FEED_STOPPED, BELT_STOPPED, MACHINE_LOST = "feed_stopped", "belt_stopped", "machine_lost"

_STOPPAGES = {FEED_STOPPED, BELT_STOPPED, MACHINE_LOST}
_QUIET_NS = 10 * NS_PER_S
_REPEAT_NS = NS_PER_S


@dataclass(slots=True)
class _Standing:
    alarm: Alarm
    until_ns: int | None = None
    count: int = 0


class Alarms:
    """An alarm is logged when it rises and when it clears, and always has its latest text.

    Its line is None for the service.
    """

    def __init__(self, outputs: list[Output], shed: dict[str, int]) -> None:
        self._outputs = outputs
        self._shed = shed
        self._standing: dict[tuple[str, int | None], _Standing] = {}
        self._drop_logged_ns: dict[str, int] = {}

    @property
    def standing(self) -> tuple[Alarm, ...]:
        """The alarms that have not cleared, oldest first."""
        return tuple(standing.alarm for standing in self._standing.values())

    def restore(self, alarms: Iterable[Alarm], now_ns: int) -> None:
        """Take over a predecessor's alarms. A cause may have ended unseen, so it must recur."""
        for alarm in alarms:
            until_ns = None if alarm.ending is Ending.PERSON else now_ns + _QUIET_NS
            self._standing[alarm.name, alarm.line] = _Standing(alarm, until_ns)

    def hold(self, name: str, line: int | None, text: str, now_ns: int) -> None:
        """Raise an alarm that stands until it is cleared."""
        self._raise(Alarm(name, line, text, now_ns, Ending.CAUSE)).until_ns = None

    def latch(self, name: str, line: int | None, text: str, now_ns: int) -> None:
        """Raise an alarm that stands until it is cleared or acknowledged."""
        self._raise(Alarm(name, line, text, now_ns, Ending.PERSON)).until_ns = None

    def flash(self, name: str, line: int | None, text: str, now_ns: int) -> None:
        """Raise an alarm that clears by itself after ten quiet seconds."""
        standing = self._raise(Alarm(name, line, text, now_ns, Ending.QUIET))
        standing.until_ns = now_ns + _QUIET_NS
        standing.count += 1

    def stop_feed(self, line: Line, fault: str, now_ns: int) -> None:
        """Tell a machine to feed a line no more. `fault` is an alarm's text."""
        if line.told_to_stop_ns is None or now_ns - line.told_to_stop_ns >= _REPEAT_NS:
            line.told_to_stop_ns = now_ns
            self._outputs.append(Reply(line.connection, StopFeeding(line.number, fault)))
        text = f"The feed was stopped: {fault[0].lower()}{fault[1:]} Then start the feed again."
        self.latch(FEED_STOPPED, line.number, text, now_ns)

    def clear(self, name: str, line: int | None, now_ns: int, acknowledged: bool = False) -> None:
        """End an alarm, if it stands."""
        if standing := self._standing.pop((name, line), None):
            fields = _naming(name, line)
            if standing.count:
                fields["count"] = standing.count
            if acknowledged:
                fields["acknowledged"] = True
            self._outputs.append(Notice(now_ns, "cleared", "info", fields))
            if name in _STOPPAGES and not self._is_stopped(line):
                self._outputs.append(Notice(now_ns, "resumed", "info", {"line": line}))

    def acknowledge(self, now_ns: int) -> None:
        """Clear the alarms that wait for a person."""
        for alarm in self.standing:
            if alarm.ending is Ending.PERSON:
                self.clear(alarm.name, alarm.line, now_ns, acknowledged=True)

    def expire(self, now_ns: int) -> None:
        """Clear the alarms whose cause has not come back."""
        for (name, line), standing in list(self._standing.items()):
            if standing.until_ns is not None and standing.until_ns <= now_ns:
                self.clear(name, line, now_ns)

    def drop(self, cause: DropCause, text: str, now_ns: int, count: int = 1) -> None:
        """Count a dropped message. Each cause is logged once a second at most, with its total."""
        total = self._shed[cause] = self._shed.get(cause, 0) + count
        if now_ns >= self._drop_logged_ns.get(cause, -_REPEAT_NS) + _REPEAT_NS:
            self._drop_logged_ns[cause] = now_ns
            fields: dict[str, Value] = {"cause": cause, "total": total, "text": text}
            self._outputs.append(Notice(now_ns, "dropped", "warning", fields))

    def _is_stopped(self, line: int | None) -> bool:
        return any((name, line) in self._standing for name in _STOPPAGES)

    def _raise(self, alarm: Alarm) -> _Standing:
        name, line, now_ns = alarm.name, alarm.line, alarm.since_ns
        if standing := self._standing.get((name, line)):
            standing.alarm = replace(alarm, since_ns=standing.alarm.since_ns)
            return standing
        fields = _naming(name, line)
        fields.update(text=alarm.text, advice=alarm.is_advice)
        self._outputs.append(Notice(now_ns, "alarm", "error", fields))
        if name in _STOPPAGES and not self._is_stopped(line):
            fields = {"line": line, "cause": name, "text": alarm.fault}
            self._outputs.append(Notice(now_ns, "stopped", "warning", fields))
        standing = self._standing[name, line] = _Standing(alarm)
        return standing


def _naming(name: str, line: int | None) -> dict[str, Value]:
    return {"name": name} if line is None else {"name": name, "line": line}
