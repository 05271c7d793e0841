"""The PLC's program, rule for rule as docs/plc.md has it. No I/O: each scan is given its inputs."""

from collections.abc import Iterator
from typing import NamedTuple

from gradingd.config.attach import WordOrder
from gradingd.drivers.plc.registers import (
    COMMAND_SLOTS,
    CONTROL_AT,
    MAP_SIZE,
    SIGNATURE,
    STATUS_AT,
    WORD_WRAP,
    Action,
    Command,
    Control,
    Event,
    Kind,
    Record,
    Refusal,
    Status,
    ahead,
    bits_of,
    command_address,
    event_address,
    pack,
    size,
    unpack,
)

_MAX_WAITING = 1024


class Inputs(NamedTuple):
    """What is wired to the PLC, at the start of a scan."""

    clock_us: int
    encoder: int  # its count
    counts_per_s: int = 0
    start_button: bool = False
    fruit_rides: bool = False  # between the feed and the last outlet
    full: int = 0
    pressure_mbar: int = 0


class Program:
    """One run of the program, from a start of the PLC. The Modbus server shares its `registers`."""

    def __init__(self, boot: int, lines: tuple[int, ...], outlets: int, order: WordOrder) -> None:
        self.registers = [0] * MAP_SIZE
        self.feeding = 0
        self.waiting: dict[tuple[int, int], Command] = {}  # by line and fruit
        self._boot, self._lines, self._outlets, self._order = boot, lines, outlets, order
        self._session = self._scans = self._events = self._taken = 0
        self._control: Control | None = None  # the last good one, of the driver that is obeyed
        self._heard_us = 0

    def latch(self, event: Event) -> None:
        """Note what the high-speed counter or an output has done. The next scan publishes it."""
        self._events += 1
        if event.kind in (Kind.FIRED, Kind.STUCK_SHUT, Kind.STUCK_OPEN):
            self.waiting.pop((event.line, event.number), None)
        self._write(
            event_address(self._events), event._replace(sequence=self._events, boot=self._boot)
        )

    def scan(self, inputs: Inputs) -> list[Command]:
        """Move the registers, and return the commands for the high-speed outputs."""
        self._listen(inputs.clock_us)
        permit = self._control.may_feed & bits_of(self._lines) if self._control else 0
        self.feeding = permit if inputs.start_button else self.feeding & permit
        orders = [order for command in self._take() for order in self._obey(command, inputs)]
        self._scans += 1
        status = Status(
            SIGNATURE,
            self._boot,
            self._session,
            self._control.driver if self._control else 0,
            self._scans,
            inputs.clock_us,
            inputs.encoder,
            inputs.counts_per_s,
            self._events,
            self._taken,
            len(self.waiting),
            self.feeding,
            inputs.full,
            inputs.pressure_mbar,
        )
        self._write(STATUS_AT, status)
        return orders

    def _listen(self, clock_us: int) -> None:
        last = self._control
        if last and ahead(clock_us, self._heard_us) > 1000 * last.watchdog_ms:
            self._control = last = None
            self._session = (self._session + 1) % WORD_WRAP
        control = self._read(Control, CONTROL_AT)
        if not (control and control.driver and self._is_current(control)):
            return
        if last is None or (control.driver == last.driver and control.heartbeat != last.heartbeat):
            self._control, self._heard_us = control, clock_us

    def _take(self) -> Iterator[Command]:
        while self._control:
            if not 0 < (self._control.commands_written - self._taken) % WORD_WRAP <= COMMAND_SLOTS:
                return
            sequence = (self._taken + 1) % WORD_WRAP
            command = self._read(Command, command_address(sequence))
            if not (command and command.sequence == sequence and self._is_current(command)):
                return
            self._taken = sequence
            yield command

    def _obey(self, command: Command, inputs: Inputs) -> Iterator[Command]:
        key = (command.line, command.fruit)
        earlier = None if command.action == Action.TEST else self.waiting.get(key)
        if earlier and ahead(earlier.at_count, inputs.encoder) > 0:
            del self.waiting[key]
            yield earlier._replace(action=Action.CANCEL)
        if command.action not in (Action.FIRE, Action.TEST):
            return
        refusal = self._refusal(command, inputs)
        kind = Kind.REFUSED if refusal else Kind.ACCEPTED
        where = (command.line, command.lane, command.fruit, command.at_count)
        self.latch(Event(kind, *where, inputs.clock_us, refusal or 0))
        if not refusal:
            self.waiting[key] = command
            yield command

    def _refusal(self, command: Command, inputs: Inputs) -> Refusal | None:
        if command.line not in self._lines or not 1 <= command.lane <= self._outlets:
            return Refusal.NO_SUCH_OUTLET
        if command.action == Action.TEST:
            runs = self.feeding or self.waiting or inputs.fruit_rides
            return Refusal.FRUIT_RUNS if runs else None
        has_fired = (command.line, command.fruit) in self.waiting
        if has_fired or ahead(command.at_count, inputs.encoder) <= 0:
            return Refusal.PASSED
        return Refusal.QUEUE_FULL if len(self.waiting) >= _MAX_WAITING else None

    def _is_current(self, record: Control | Command) -> bool:
        return (record.boot, record.session) == (self._boot, self._session)

    def _read[R: (Control, Command)](self, kind: type[R], address: int) -> R | None:
        return unpack(kind, self.registers[address : address + size(kind)], self._order)

    def _write(self, address: int, record: Record) -> None:
        self.registers[address : address + size(type(record))] = pack(record, self._order)
