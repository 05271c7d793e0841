"""Commissioning a PLC: does it keep the map, and does an outlet work?"""

import time
from collections.abc import Callable, Iterator

from gradingd.config.attach import Plc
from gradingd.drivers.plc.registers import (
    LONG_WRAP,
    MAP_SIZE,
    UNKNOWN,
    Action,
    Command,
    Event,
    Kind,
    Refusal,
    Status,
    ahead,
    numbers_in,
)
from gradingd.drivers.plc.session import NO_HEARTBEAT, Bus, PlcError, Session, read_status
from gradingd.drivers.plc.translation import TICK_NS, to_ticks
from gradingd.fruit import NS_PER_MS

TEST_PULSE_MS = 100

_ANSWER_S = 3.0
_WATCH_S = 1.0
_CLOCK_ERROR = 0.2  # enough to show a wrong unit, on a network that delays readings
_SPEED_ERROR = 0.1
_ENDINGS = (Kind.REFUSED, Kind.FIRED, Kind.STUCK_SHUT, Kind.STUCK_OPEN)


class PlcCheck:
    """Talks to a PLC for a moment. It never permits the feed. Faults raise PlcError."""

    def __init__(self, bus: Bus, settings: Plc) -> None:
        self._bus, self._settings = bus, settings
        self._session = Session(bus, settings, time.monotonic_ns)
        self._events: list[Event] = []

    def check(self, counts_per_m: float) -> Iterator[str]:
        """Yield each thing that is as the map says. Nothing is fired."""
        first, first_s = read_status(self._bus, self._settings), time.monotonic()
        self._bus.read(MAP_SIZE - 1, 1)
        yield f"It has the map, in boot {first.boot}."
        time.sleep(_WATCH_S)
        last, seconds = read_status(self._bus, self._settings), time.monotonic() - first_s
        yield _check_counters(first, last, seconds, counts_per_m)
        if last.full:
            yield f"It says that these lanes are full: {numbers_in(last.full)}."
        if not self._join():
            yield "Another driver is using it, so commands and the watchdog were not tried."
            return
        if self._answer(Command(Action.FIRE, 1, 0, 0, 0, 1)).value != Refusal.NO_SUCH_OUTLET:
            raise PlcError("does not refuse a command for lane 0. Check its program.")
        yield "It takes commands, and refuses a wrong one."
        time.sleep(2 * self._settings.watchdog_ms / 1000)
        status = read_status(self._bus, self._settings)
        assert self._session.status, "we have joined"
        if status.driver or status.session == self._session.status.session:
            raise PlcError("goes on obeying a silent driver. Check its program's watchdog.")
        yield "Its watchdog gives up a silent driver."

    def fire(self, line: int, lane: int) -> str:
        """Pulse one outlet, and return what the PLC saw."""
        if not self._join():
            raise PlcError("is in use, so fruit may be running. Stop gradingd attach first.")
        length = to_ticks(TEST_PULSE_MS * NS_PER_MS)
        event = self._answer(Command(Action.TEST, line, lane, 0, 0, length))
        outlet = f"lane {lane} of line {line}"
        match event.kind, event.value:
            case Kind.REFUSED, Refusal.FRUIT_RUNS:
                raise PlcError("refuses while fruit runs. Let the machine run empty first.")
            case Kind.REFUSED, _:
                raise PlcError(f"has no outlet for {outlet}. Check its program.")
            case Kind.STUCK_SHUT | Kind.STUCK_OPEN, _:
                how = "open" if event.kind == Kind.STUCK_SHUT else "close"
                raise PlcError(f"fired {outlet}, but it did not {how}. Check the outlet.")
        fired = f"Fired {outlet} for {TEST_PULSE_MS} ms."
        if event.value == UNKNOWN:
            return fired
        return f"{fired} It opened after {event.value * TICK_NS / NS_PER_MS:g} ms."

    def _join(self) -> bool:
        read_status(self._bus, self._settings)
        session = self._session
        self._poll_until(lambda: session.is_obeyed or session.is_shut_out, "ignores our heartbeat")
        return session.is_obeyed

    def _answer(self, command: Command) -> Event:
        def endings() -> list[Event]:
            wanted = (command.line, command.lane, command.fruit)
            own = (one for one in self._events if (one.line, one.lane, one.number) == wanted)
            return [event for event in own if event.kind in _ENDINGS]

        self._events.clear()
        self._session.submit(command)
        self._poll_until(endings, "does not answer a command")
        return endings()[0]

    def _poll_until(self, is_done: Callable[[], object], failure: str) -> None:
        give_up_s = time.monotonic() + _ANSWER_S + 2 * self._settings.watchdog_ms / 1000
        while not is_done():
            if time.monotonic() > give_up_s:
                raise self._session.trouble or PlcError(f"{failure}. Check its program.")
            if news := self._session.poll():
                self._events += [timed.event for timed in news.events]
            self._session.flush(())
            time.sleep(self._settings.poll_ms / 1000)


def _check_counters(first: Status, last: Status, seconds: float, counts_per_m: float) -> str:
    if first.heartbeat == last.heartbeat:
        raise PlcError(NO_HEARTBEAT)
    own_s = (last.clock_us - first.clock_us) % LONG_WRAP / 1e6
    if abs(own_s / seconds - 1) > _CLOCK_ERROR:
        raise PlcError(
            f"counted {own_s:.3g} s in {seconds:.3g} s. Let clock_us count microseconds."
        )
    moved_m_s = ahead(last.encoder, first.encoder) / own_s / counts_per_m
    least, most = sorted(ahead(one.counts_per_s, 0) / counts_per_m for one in (first, last))
    if moved_m_s < 0:
        raise PlcError("has an encoder that counts down. Swap its channels.")
    if not (1 - _SPEED_ERROR) * least - 0.01 <= moved_m_s <= (1 + _SPEED_ERROR) * most + 0.01:
        raise PlcError(
            f"has an encoder that moved at {moved_m_s:.2f} m/s, while counts_per_s made it "
            f"{most:.2f}. Check its program."
        )
    return f"Its heartbeat and clock run, and the belt is at {moved_m_s:.2f} m/s."
