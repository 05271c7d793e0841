"""The PLC's hardware: a high-speed counter and timed outputs, between its program and the machine.

No I/O: it is given the time. The belt stands until the feed is first started.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gradingd.drivers.plc.registers import (
    LONG_WRAP,
    UNKNOWN,
    Action,
    Command,
    Event,
    Kind,
    ahead,
    bits_of,
)
from gradingd.drivers.plc.translation import TICK_NS
from gradingd.fruit import NS_PER_S
from gradingd.protocol.machine import (
    CancelValve,
    Decided,
    Empty,
    Fired,
    FullOutlets,
    Trigger,
    ValveCommand,
    ValveReport,
    Weight,
)
from hwsim.plc.machine import Exposure, FedMachine, Happening
from hwsim.plc.program import Inputs, Program
from hwsim.rig import Rig

_WRAPS_AFTER = 2 / 3  # of the feed, so that a run sees its counters wrap


class Controller:
    """With no `machine`, its belt stands empty."""

    def __init__(self, rig: Rig, machine: FedMachine | None, now_ns: int) -> None:
        assert rig.config.attach.plc, "the caller has checked"
        self._rig, self._machine, self._order = rig, machine, rig.config.attach.plc.word_order
        self._belt = rig.belts[rig.lines[0]]
        self._boot = self._full = self._pressure_mbar = 0
        self._places: dict[tuple[int, int], int] = {}  # the machine's number, by line and our own
        self._pulses: dict[tuple[int, int], Command] = {}  # by line and the machine's number
        self._now_ns, self._is_running, self.machine_ns = now_ns, False, 0
        self._start(_WRAPS_AFTER * machine.duration_ns / NS_PER_S if machine else 0)

    def restart(self) -> None:
        """Lose power for a moment: the queue is void, and every counter starts anew."""
        for command in self.program.waiting.values():
            self._order_output(command._replace(action=Action.CANCEL))
        self._start(0)

    def score(self, decisions: Iterable[Decided]) -> None:
        """Give the score all of a run's decisions, which name their fruit as we did."""
        assert self._machine, "there was a run"
        decided = {(one.line, one.fruit): one for one in decisions}
        for (line, number), place in self._places.items():
            if decision := decided.get((line, number)):
                self._machine.score.note(replace(decision, fruit=place))
            elif self._rig.cameras:
                self._machine.score.note(Empty(line, place))
        self._machine.score.close()

    def scan(self, now_ns: int, start_button: bool) -> Iterator[Exposure]:
        """Bring the machine up to a time, and run the program once. Show each frame at once."""
        self.machine_ns += now_ns - self._now_ns if self._is_running else 0
        self._now_ns, speed_m_s = now_ns, 0.0
        self._is_running |= bool(self.program.feeding)
        if self._machine and self._is_running:
            speed_m_s = self._belt.speed_m_s(self._rig.seconds(self.machine_ns))
            for happening in self._machine.advance(self.machine_ns, self._is_fed):
                if isinstance(happening, Exposure):
                    yield happening
                self._latch(happening)
        inputs = Inputs(
            *self._read_counters(self.machine_ns),
            round(speed_m_s * self._rig.config.encoder.counts_per_m),
            start_button,
            bool(self._machine and not self._machine.conveyor.is_empty),
            self._full,
            self._pressure_mbar,
        )
        for command in self.program.scan(inputs):
            self._order_output(command)

    def _start(self, wrap_in_s: float) -> None:
        """Run the program from its top, with counters that pass 0 after some time."""
        config = self._rig.config
        self._boot += 1
        self.program = Program(self._boot, self._rig.lines, len(config.ejectors), self._order)
        self._zero_ns = self._now_ns + round(wrap_in_s * NS_PER_S)
        self._zero_m = self._belt.position_m(self._rig.seconds(self.machine_ns) + wrap_in_s)
        self._first_number = 1 - round(wrap_in_s * config.belt.fruit_per_s)
        self._shifts: dict[tuple[Kind, int], int] = {}  # from the machine's numbers to our own

    def _is_fed(self, line: int) -> bool:
        return bool(self.program.feeding & bits_of([line]))

    def _read_counters(self, machine_ns: int) -> tuple[int, int]:
        """Return the clock and the encoder, as they are latched at a time of the machine's."""
        machine_ns -= machine_ns % TICK_NS
        clock_us = (self._now_ns - self.machine_ns + machine_ns - self._zero_ns) // 1000
        return clock_us % LONG_WRAP, self._encoder(machine_ns) % LONG_WRAP

    def _encoder(self, machine_ns: int) -> int:
        travel_m = self._belt.position_m(self._rig.seconds(machine_ns)) - self._zero_m
        return math.floor(travel_m * self._rig.config.encoder.counts_per_m)

    def _latch(self, happening: Happening) -> None:
        match happening:
            case Exposure(line, number, at_ns):
                self._count(Kind.TRIGGER, line, number, at_ns, 0)
            case Trigger(line, number, at_ns, _, cup):
                self._count(Kind.CARRIER, line, number, at_ns, UNKNOWN if cup is None else cup)
            case Weight(line, number, gross_g) if (Kind.CARRIER, line) in self._shifts:
                number += self._shifts[Kind.CARRIER, line]
                clock_us, count = self._read_counters(self.machine_ns)
                tenths = min(max(round(10 * gross_g), 0), UNKNOWN)
                self.program.latch(Event(Kind.WEIGHT, line, 0, number, count, clock_us, tenths))
            case FullOutlets(_, lanes):
                self._full = bits_of(lanes)
            case Fired(line, number) if command := self._pulses.pop((line, number), None):
                self._report(command, Kind.STUCK_SHUT if happening.stuck else Kind.FIRED, UNKNOWN)
            case ValveReport(line, number) if command := self._pulses.pop((line, number), None):
                self._pressure_mbar = round(1000 * (happening.pressure_bar or 0))
                if happening.delay_ns is None:
                    self._report(command, Kind.STUCK_SHUT, UNKNOWN)
                else:
                    kind = Kind.FIRED if happening.closed else Kind.STUCK_OPEN
                    self._report(command, kind, round(happening.delay_ns / TICK_NS))

    def _count(self, kind: Kind, line: int, place: int, at_ns: int, value: int) -> None:
        shift = self._shifts.setdefault((kind, line), self._first_number - place)
        number = (place + shift) % LONG_WRAP
        if kind == Kind.CARRIER or self._rig.config.kind == "mirrors":
            self._places[line, number] = place
        clock_us, count = self._read_counters(at_ns)
        self.program.latch(Event(kind, line, 0, number, count, clock_us, value))

    def _report(self, command: Command, kind: Kind, value: int) -> None:
        clock_us, _ = self._read_counters(self.machine_ns)
        where = (command.line, command.lane, command.fruit, command.at_count)
        self.program.latch(Event(kind, *where, clock_us, value))

    def _order_output(self, command: Command) -> None:
        if command.action == Action.TEST:
            self._report(command, Kind.FIRED, UNKNOWN)
        if self._machine is None or command.action == Action.TEST:
            return
        # An output fires for whatever number it is given, even one that no fruit has.
        line, place = command.line, self._places.get((command.line, command.fruit), -command.fruit)
        if command.action == Action.CANCEL:
            self._pulses.pop((line, place), None)
            self._machine.conveyor.handle(CancelValve(line, place), self.machine_ns)
            return
        count, counts_per_m = self._encoder(self.machine_ns), self._rig.config.encoder.counts_per_m
        at_m = self._zero_m + (count + ahead(command.at_count, count)) / counts_per_m
        at_ns = max(self._rig.time_ns(self._belt.time_s(at_m)), self.machine_ns)
        at_ns += -at_ns % TICK_NS
        self._pulses[line, place] = command
        pulse = ValveCommand(line, place, command.lane, at_ns, command.length_100us * TICK_NS)
        self._machine.conveyor.handle(pulse, self.machine_ns)
