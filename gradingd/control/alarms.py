"""Standing alarms, and counts of dropped messages. Neither can flood the log."""

from dataclasses import dataclass

from gradingd.control.outputs import Output
from gradingd.fruit import NS_PER_S
from gradingd.protocol.events import Alarm, DropCause, Notice, Value

_QUIET_NS = 10 * NS_PER_S
_DROP_LOG_NS = NS_PER_S


@dataclass(slots=True)
class _Standing:
    alarm: Alarm
    until_ns: int | None
    count: int = 0


class Alarms:
    """An alarm is logged when it rises and when it clears. Its line is None for the service."""

    def __init__(self, outputs: list[Output], shed: dict[str, int]) -> None:
        self._outputs = outputs
        self._shed = shed
        self._standing: dict[tuple[str, int | None], _Standing] = {}
        self._drop_logged_ns: dict[str, int] = {}

    @property
    def standing(self) -> tuple[Alarm, ...]:
        """The alarms that have not cleared, oldest first."""
        return tuple(standing.alarm for standing in self._standing.values())

    def hold(self, name: str, line: int | None, text: str, now_ns: int) -> None:
        """Raise an alarm that stands until it is cleared."""
        self._raise(name, line, text, now_ns)

    def flash(self, name: str, line: int | None, text: str, now_ns: int) -> None:
        """Raise an alarm that clears by itself after ten quiet seconds."""
        standing = self._raise(name, line, text, now_ns)
        standing.until_ns = now_ns + _QUIET_NS
        standing.count += 1

    def clear(self, name: str, line: int | None, now_ns: int) -> None:
        """End an alarm, if it stands."""
        if standing := self._standing.pop((name, line), None):
            fields = _naming(name, line) | ({"count": standing.count} if standing.count else {})
            self._outputs.append(Notice(now_ns, "cleared", "info", fields))

    def clear_line(self, line: int, now_ns: int) -> None:
        """End all the alarms of a line."""
        for name, _ in [key for key in self._standing if key[1] == line]:
            self.clear(name, line, now_ns)

    def expire(self, now_ns: int) -> None:
        """Clear the alarms whose cause has not come back."""
        for (name, line), standing in list(self._standing.items()):
            if standing.until_ns is not None and standing.until_ns <= now_ns:
                self.clear(name, line, now_ns)

    def drop(self, cause: DropCause, text: str, now_ns: int) -> None:
        """Count a dropped message. Each cause is logged once a second at most, with its total."""
        total = self._shed[cause] = self._shed.get(cause, 0) + 1
        if now_ns >= self._drop_logged_ns.get(cause, -_DROP_LOG_NS) + _DROP_LOG_NS:
            self._drop_logged_ns[cause] = now_ns
            fields: dict[str, Value] = {"cause": cause, "total": total, "text": text}
            self._outputs.append(Notice(now_ns, "dropped", "warning", fields))

    def _raise(self, name: str, line: int | None, text: str, now_ns: int) -> _Standing:
        if (name, line) not in self._standing:
            self._standing[name, line] = _Standing(Alarm(name, line, text, now_ns), None)
            fields = _naming(name, line) | {"text": text}
            self._outputs.append(Notice(now_ns, "alarm", "error", fields))
        return self._standing[name, line]


def _naming(name: str, line: int | None) -> dict[str, Value]:
    return {"name": name} if line is None else {"name": name, "line": line}
