"""The register map, which docs/plc.md gives to the PLC's programmer.

Each record's fields lie in holding registers in the order in which they are declared.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, NamedTuple, get_type_hints

from gradingd.config.attach import WordOrder

WORD_WRAP, LONG_WRAP = 1 << 16, 1 << 32
Long = Annotated[int, "two registers"]

SIGNATURE = 0x4752_0001  # "GR", and the map's version. It shows a wrong word order too.
UNKNOWN = WORD_WRAP - 1  # in place of an event's value

STATUS_AT, CONTROL_AT, COMMANDS_AT, EVENTS_AT = 0, 50, 100, 500
COMMAND_SLOTS, EVENT_SLOTS = 32, 256  # each divides WORD_WRAP, so the rings wrap with the numbers


class Status(NamedTuple):
    """The PLC writes it at the end of every scan."""

    signature: Long
    boot: int  # differs after every start
    session: int  # rises whenever the driver has been silent for too long
    driver: int  # the one that is being obeyed, or 0
    heartbeat: int
    clock_us: Long
    encoder: Long  # its count, at that time
    counts_per_s: Long
    events_written: int
    commands_taken: int
    commands_waiting: int
    feeding: int  # a bit for each line
    full: Long  # a bit for each lane
    pressure_mbar: int  # 0 with no sensor


class Control(NamedTuple):
    """The driver writes it. It counts only while `boot` and `session` are the PLC's."""

    boot: int
    session: int
    driver: int
    heartbeat: int
    watchdog_ms: int
    may_feed: int  # a bit for each line
    commands_written: int  # raised only once those commands are in their slots, whole


class Action(IntEnum):
    """What a command asks for."""

    FIRE = 1
    CANCEL = 2
    TEST = 3  # pulse an outlet now, with no fruit


class Command(NamedTuple):
    """The driver's order for one fruit. It replaces any earlier one."""

    action: int
    line: int
    lane: int
    fruit: Long
    at_count: Long
    length_100us: int
    sequence: int = 0
    boot: int = 0
    session: int = 0


class Kind(IntEnum):
    """What an event tells."""

    TRIGGER = 1  # a camera was triggered: the one whose first line this is
    CARRIER = 2  # `value` counts the carriers since the index pulse
    WEIGHT = 3  # `value` is in 0.1 g
    ACCEPTED = 4
    REFUSED = 5  # `value` is a Refusal
    FIRED = 6  # `value` is the valve's delay in 0.1 ms
    STUCK_SHUT = 7
    STUCK_OPEN = 8


class Refusal(IntEnum):
    """Why a command will not fire."""

    PASSED = 1
    NO_SUCH_OUTLET = 2
    QUEUE_FULL = 3
    FRUIT_RUNS = 4


class Event(NamedTuple):
    """Something that the PLC saw or did."""

    kind: int
    line: int
    lane: int
    number: Long  # of the trigger, the fruit or the carrier
    at_count: Long
    clock_us: Long
    value: int = 0
    sequence: int = 0
    boot: int = 0


Record = Status | Control | Command | Event


# How many registers each field takes.
WIDTHS: dict[type[Record], dict[str, int]] = {
    kind: {
        name: 2 if hint == Long else 1
        for name, hint in get_type_hints(kind, include_extras=True).items()
    }
    for kind in (Status, Control, Command, Event)
}


def size(kind: type[Record]) -> int:
    """Return how many registers a record takes, with the check word that ends it."""
    return sum(WIDTHS[kind].values()) + 1


def command_address(sequence: int) -> int:
    """Return where a command's slot starts."""
    return COMMANDS_AT + sequence % COMMAND_SLOTS * size(Command)


def event_address(sequence: int) -> int:
    """Return where an event's slot starts."""
    return EVENTS_AT + sequence % EVENT_SLOTS * size(Event)


MAP_SIZE = EVENTS_AT + EVENT_SLOTS * size(Event)


def pack(record: Record, order: WordOrder) -> list[int]:
    """Return a record's registers. Every number wraps to fit."""
    words = []
    for value, width in zip(record, WIDTHS[type(record)].values(), strict=True):
        high, low = divmod(value % LONG_WRAP, WORD_WRAP)
        words += [low] if width == 1 else [high, low] if order == "high_first" else [low, high]
    return [*words, ~sum(words) % WORD_WRAP]


def unpack[R: (Status, Control, Command, Event)](
    kind: type[R], words: Sequence[int], order: WordOrder
) -> R | None:
    """Return the record in some registers, or None if it is blank or only partly written."""
    if sum(words) % WORD_WRAP != WORD_WRAP - 1:
        return None
    rest, values = iter(words), []
    for width in WIDTHS[kind].values():
        value = next(rest)
        if width == 2:
            other = next(rest)
            value = (
                value * WORD_WRAP + other if order == "high_first" else other * WORD_WRAP + value
            )
        values.append(value)
    return kind(*values)


def ahead(later: int, earlier: int, wrap: int = LONG_WRAP) -> int:
    """Return how far one reading of a counter is past another. It is negative if it is before."""
    return (later - earlier + wrap // 2) % wrap - wrap // 2


def bits_of(numbers: Sequence[int] | set[int]) -> int:
    """Return the register in which bit 0 stands for line or lane 1."""
    return sum(1 << number - 1 for number in set(numbers))


def numbers_in(bits: int) -> tuple[int, ...]:
    """Return the lines or lanes whose bits are set."""
    return tuple(bit + 1 for bit in range(bits.bit_length()) if bits >> bit & 1)
