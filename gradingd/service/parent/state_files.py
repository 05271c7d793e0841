"""The parent's small files in the state folder, among them the alarms that wait for a person."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gradingd.atomic import write_atomically
from gradingd.config.table import Table, describe
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_S
from gradingd.protocol.clock import wall_s
from gradingd.protocol.events import Alarm, Ending


def write_saved(path: Path, saved: Table) -> None:
    """Write a JSON file whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, saved.model_dump_json(indent=2).encode())


def read_saved[T: Table](kind: type[T], path: Path, what: str) -> T | None:
    """Return a JSON file's content, or None if there is no such file yet."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValidationError as error:
        raise InputError(
            f"{path}: {describe(error)} Delete the file to start with no {what}."
        ) from error


class _SavedAlarm(Table):
    name: str
    line: int | None
    text: str
    since_s: float  # the time of day, since the monotonic clock starts again at boot


class _SavedAlarms(Table):
    version: Literal[1] = 1
    alarms: list[_SavedAlarm]


class AlarmStore:
    """`restored` are those that the last run left. Other alarms rise again if their cause lasts."""

    def __init__(self, state: Path) -> None:
        self._path = state / "alarms.json"
        saved, boot_s = read_saved(_SavedAlarms, self._path, "alarms"), wall_s(0)
        self.restored = tuple(
            Alarm(a.name, a.line, a.text, round((a.since_s - boot_s) * NS_PER_S), Ending.PERSON)
            for a in (saved.alarms if saved else ())
        )
        self._on_disk = _identities(self.restored)

    def save(self, standing: Iterable[Alarm]) -> None:
        """Write the file, if an alarm has risen or cleared."""
        waiting = [alarm for alarm in standing if alarm.ending is Ending.PERSON]
        if _identities(waiting) != self._on_disk:
            alarms = [
                _SavedAlarm(name=a.name, line=a.line, text=a.text, since_s=wall_s(a.since_ns))
                for a in waiting
            ]
            write_saved(self._path, _SavedAlarms(alarms=alarms))
            self._on_disk = _identities(waiting)


def _identities(alarms: Iterable[Alarm]) -> set[tuple[str, int | None, int]]:
    return {(alarm.name, alarm.line, alarm.since_ns) for alarm in alarms}
