"""The driver's half of the register map. Its only I/O is the bus and the clock that it is given.

- A command is published by a later request than the one that wrote it, so the PLC never looks
  at a half-written one.
- A command belongs to one boot and one session. Silence ends the session, and what the PLC had
  not taken by then is refused and never sent again.
- The heartbeat is written only while the PLC's own is heard, so silence either way stops the feed.
"""

import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple, Protocol

from gradingd.config.attach import Plc, WordOrder
from gradingd.drivers.clock import ForeignClock
from gradingd.drivers.plc.registers import (
    COMMAND_SLOTS,
    CONTROL_AT,
    EVENT_SLOTS,
    LONG_WRAP,
    SIGNATURE,
    STATUS_AT,
    WORD_WRAP,
    Action,
    Command,
    Control,
    Event,
    Kind,
    Status,
    bits_of,
    command_address,
    event_address,
    pack,
    size,
    unpack,
)
from gradingd.fruit import NS_PER_MS, NS_PER_S

NO_HEARTBEAT = "has no heartbeat. Check that its program runs."

_MAX_REGISTERS = 123  # in one request
_HEARTBEAT_NS = 50 * NS_PER_MS
_MAX_ABSENCE_NS = 10 * NS_PER_S  # in a longer one, a counter may have wrapped unseen
MAX_CANCELS = 2048  # that wait for a PLC to obey us: more than it can have accepted before


class PlcError(Exception):
    """Its text is the rest of a sentence that starts with "The PLC"."""

    def about(self, settings: Plc) -> str:
        """Return it as whole sentences."""
        return f"The PLC at {settings.address}:{settings.port} {self}"


class Bus(Protocol):
    """Holding registers, counted from the start of the map. Failures raise PlcError."""

    def read(self, address: int, count: int) -> list[int]: ...

    def write(self, address: int, words: list[int]) -> None: ...


class TimedEvent(NamedTuple):
    """An event, with its time on the PLC's clock, unwrapped, and on this host's."""

    event: Event
    plc_ns: int
    at_ns: int


class News(NamedTuple):
    """One scan of the PLC, with all the events up to it that we have not yet had."""

    status: Status
    at_ns: int
    events: list[TimedEvent]
    lost_track: str | None  # why nothing that was heard before may be relied on

    def triggers_of(self, line: int) -> list[TimedEvent]:
        """Return the triggers of the camera whose first line this is."""
        wanted = (Kind.TRIGGER, line)
        return [one for one in self.events if (one.event.kind, one.event.line) == wanted]


def read_status(bus: Bus, settings: Plc) -> Status:
    """Return the PLC's status, or raise PlcError with what is wrong with its map."""
    words = bus.read(STATUS_AT, size(Status))
    status = unpack(Status, words, settings.word_order)
    if status and status.signature == SIGNATURE:
        return status
    other: WordOrder = "low_first" if settings.word_order == "high_first" else "high_first"
    if (swapped := unpack(Status, words, other)) and swapped.signature == SIGNATURE:
        raise PlcError(f'has the other word order. Set word_order = "{other}".')
    if sorted(words[:2]) == sorted(divmod(SIGNATURE, WORD_WRAP)):
        raise PlcError("gives a status with a wrong check word. Check its program.")
    raise PlcError(
        f"has {words[0]} and {words[1]} at register {settings.first_register}, and not the map's "
        "signature. Check first_register, and that its program runs."
    )


class Session:
    """Call `poll`, then `submit` what there is, then `flush`, every few milliseconds."""

    def __init__(self, bus: Bus, settings: Plc, clock_ns: Callable[[], int]) -> None:
        self.status: Status | None = None
        self.trouble: PlcError | None = None  # of the latest request
        self.driver = 1 + secrets.randbelow(WORD_WRAP - 1)
        self._bus, self._settings, self._clock_ns = bus, settings, clock_ns
        self._watchdog_ns = settings.watchdog_ms * NS_PER_MS
        self._heard_ns = self._spoke_ns = self._free_ns = self._heeded_ns = clock_ns()
        self._plc_clock, self._plc_ns = ForeignClock(), 0
        self._events_read = 0
        self._control: Control | None = None  # as the PLC has it, if we have joined this session
        self._untaken: deque[Command] = deque()  # they follow the status's `commands_taken`
        self._refused: list[Command] = []
        self._stopping = 0  # the lines whose feed must be seen to stop

    @property
    def is_silent(self) -> bool:
        """Whether the PLC's heartbeat has stood still for too long."""
        return self._clock_ns() - self._heard_ns > self._watchdog_ns

    @property
    def is_obeyed(self) -> bool:
        """Whether the PLC takes our commands."""
        return bool(self.status and self.status.driver == self.driver and not self.is_silent)

    @property
    def has_rival(self) -> bool:
        """Whether the PLC obeys another driver, or still waits for one that has just gone."""
        return bool(self.status and self.status.driver not in (0, self.driver))

    @property
    def is_shut_out(self) -> bool:
        """Whether that has lasted too long for a driver that has gone."""
        return self._clock_ns() - self._free_ns > 2 * self._watchdog_ns and self.has_rival

    @property
    def is_ignored(self) -> bool:
        """Whether the PLC has long been heard, and free, but has not begun to obey us."""
        return self._heard_ns - self._heeded_ns > 2 * self._watchdog_ns

    def explain_silence(self) -> str:
        """Return what to say of a silent PLC."""
        return (self.trouble or PlcError(NO_HEARTBEAT)).about(self._settings)

    def poll(self) -> News | None:
        """Return what is new, if the PLC has scanned since the last time."""
        try:
            status = read_status(self._bus, self._settings)
            self.trouble = None
            return self._take(status, self._clock_ns())
        except PlcError as error:
            self.trouble = error
            return None

    def submit(self, command: Command) -> None:
        """Queue a command. If the PLC cannot be given it, it comes back from `take_refused`."""
        if self.is_obeyed:
            self._untaken.append(command)
        else:
            self._refuse([command])

    def take_refused(self) -> list[Command]:
        """Return the commands that will never reach the PLC."""
        refused, self._refused = self._refused, []
        return refused

    def stop_feed(self, line: int) -> None:
        """Withhold a line's permit until its feed has stopped. An operator starts it again."""
        self._stopping |= bits_of([line])

    def flush(self, may_feed: Iterable[int]) -> None:
        """Write the commands, the heartbeat, and which lines may be fed."""
        status = self.status
        if status is None or self.is_silent or self.has_rival:
            return
        # A session opens with nothing published, since its slots may hold anything.
        commands = list(islice(self._untaken, COMMAND_SLOTS)) if self._control else []
        beat = self._control.heartbeat if self._control else 0
        control = Control(
            status.boot,
            status.session,
            self.driver,
            beat,
            self._settings.watchdog_ms,
            bits_of(set(may_feed)) & ~self._stopping,
            (status.commands_taken + len(commands)) % WORD_WRAP,
        )
        if control == self._control and self._clock_ns() - self._spoke_ns < _HEARTBEAT_NS:
            return
        control = control._replace(heartbeat=(beat + 1) % WORD_WRAP)
        try:
            self._write_commands(status, commands)
            self._bus.write(CONTROL_AT, pack(control, self._settings.word_order))
            self._control, self._spoke_ns = control, self._clock_ns()
        except PlcError as error:
            self.trouble = error

    def _take(self, status: Status, now_ns: int) -> News | None:
        last = self.status
        if last and (status.boot, status.heartbeat) == (last.boot, last.heartbeat):
            return None
        restarted = last is not None and status.boot != last.boot
        lost_track = "has restarted" if restarted else None
        if last and not restarted and now_ns - self._heard_ns > _MAX_ABSENCE_NS:
            lost_track = "was out of reach for too long"
        first = 0 if restarted else self._events_read if last else status.events_written
        events = self._read_events(status, first)
        if events is None:
            events, lost_track = [], lost_track or "has overwritten events that were not yet read"

        if last is None or lost_track:
            self._plc_clock, self._plc_ns = ForeignClock(), 0
        else:
            self._plc_ns += 1000 * ((status.clock_us - last.clock_us) % LONG_WRAP)
        self._plc_clock.note(self._plc_ns, now_ns)
        if last:
            self._settle_commands(last, status)
        if status.driver or last is None or now_ns - self._heard_ns > self._watchdog_ns:
            self._heeded_ns = now_ns
        self.status, self._heard_ns, self._events_read = status, now_ns, status.events_written
        self._stopping &= status.feeding
        if not self.has_rival:
            self._free_ns = now_ns
        timed = []
        for event in events:
            plc_ns = self._plc_ns - 1000 * ((status.clock_us - event.clock_us) % LONG_WRAP)
            timed.append(TimedEvent(event, plc_ns, self._plc_clock.host_ns(plc_ns)))
        return News(status, self._plc_clock.host_ns(self._plc_ns), timed, lost_track)

    def _settle_commands(self, last: Status, status: Status) -> None:
        if status.boot != last.boot:
            self._untaken.clear()
        taken = (status.commands_taken - last.commands_taken) % WORD_WRAP if self._control else 0
        for _ in range(min(taken, len(self._untaken))):
            self._untaken.popleft()
        if (status.boot, status.session) != (last.boot, last.session):
            stale, self._untaken, self._control = self._untaken, deque(), None
            self._refuse(stale)

    def _refuse(self, commands: Iterable[Command]) -> None:
        for command in commands:
            if command.action != Action.CANCEL:
                self._refused.append(command)
            if command.action != Action.TEST and len(self._untaken) < MAX_CANCELS:
                # It may have been meant to replace one that the PLC has accepted.
                self._untaken.append(command._replace(action=Action.CANCEL))

    def _read_events(self, status: Status, last_read: int) -> list[Event] | None:
        """Return the events that follow one, or None if some are gone."""
        count = (status.events_written - last_read) % WORD_WRAP
        if count > EVENT_SLOTS:
            return None
        events, width = [], size(Event)
        for run in _runs(last_read + 1, count, EVENT_SLOTS, width):
            words = self._bus.read(event_address(run[0]), len(run) * width)
            for sequence, start in zip(run, range(0, len(words), width), strict=True):
                event = unpack(Event, words[start : start + width], self._settings.word_order)
                if event is None:
                    raise PlcError("gives an event with a wrong check word. Check its program.")
                if (event.boot, event.sequence) != (status.boot, sequence % WORD_WRAP):
                    return None
                events.append(event)
        return events

    def _write_commands(self, status: Status, commands: list[Command]) -> None:
        """Fill the next slots. To write one again changes none of its words."""
        first = status.commands_taken + 1
        for run in _runs(first, len(commands), COMMAND_SLOTS, size(Command)):
            words = []
            for sequence in run:
                command = commands[sequence - first]._replace(
                    sequence=sequence, boot=status.boot, session=status.session
                )
                words += pack(command, self._settings.word_order)
            self._bus.write(command_address(run[0]), words)


def _runs(first: int, count: int, slots: int, width: int) -> Iterator[range]:
    """Split some sequence numbers into runs of slots that each fit one request."""
    stop = first + count
    while first < stop:
        length = min(stop - first, slots - first % slots, _MAX_REGISTERS // width)
        yield range(first, first + length)
        first += length
