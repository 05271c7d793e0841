"""The PLC's events as the protocol's messages, and the protocol's commands as the PLC's."""

from collections.abc import Iterator
from typing import Literal

from gradingd.config.rollers import MAX_CUPS
from gradingd.drivers.plc.registers import UNKNOWN, WORD_WRAP, Action, Command, Kind, Status
from gradingd.drivers.plc.session import TimedEvent
from gradingd.protocol.machine import (
    CancelValve,
    Eject,
    EjectAck,
    Fired,
    LineMessage,
    Trigger,
    ValveReport,
    Weight,
)

TICK_NS = 100_000  # of pulses and of valves' delays


def to_messages(
    timed: TimedEvent, status: Status, machine: Literal["mirrors", "rollers"]
) -> Iterator[LineMessage]:
    """Yield what the grader should hear of an event. One of an unknown kind is passed over."""
    event = timed.event
    line, number, count = event.line, event.number, event.at_count
    match event.kind:
        case Kind.TRIGGER if machine == "mirrors":
            yield Trigger(line, number, timed.at_ns, count)
        case Kind.CARRIER if machine == "rollers":
            cup = event.value if event.value < MAX_CUPS else None
            yield Trigger(line, number, timed.at_ns, count, cup)
        case Kind.WEIGHT if event.value != UNKNOWN:
            yield Weight(line, number, event.value / 10)
        case Kind.ACCEPTED | Kind.REFUSED:
            yield EjectAck(line, number, count, event.kind == Kind.ACCEPTED)
        case Kind.FIRED | Kind.STUCK_SHUT | Kind.STUCK_OPEN:
            has_failed = event.kind != Kind.FIRED
            if machine == "mirrors" and (has_failed or event.value != UNKNOWN):
                delay_ns = None if event.kind == Kind.STUCK_SHUT else event.value * TICK_NS
                closed, pressure_bar = event.kind != Kind.STUCK_OPEN, status.pressure_mbar / 1000
                yield ValveReport(line, number, event.lane, delay_ns, closed, pressure_bar or None)
            yield Fired(line, number, event.lane, count, has_failed and machine == "rollers")


def to_command(order: Eject | CancelValve) -> Command:
    """Return an order as the PLC takes it."""
    if isinstance(order, CancelValve):
        return Command(Action.CANCEL, order.line, 0, order.fruit, 0, 0)
    length = to_ticks(order.length_ns)
    return Command(Action.FIRE, order.line, order.lane, order.fruit, order.count, length)


def to_ticks(length_ns: int) -> int:
    """Return a pulse's length in the map's unit."""
    return min(max(round(length_ns / TICK_NS), 1), WORD_WRAP - 1)
