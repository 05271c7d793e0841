"""The machine behind the PLC. Its time starts at 0 with the feed, and it has no I/O but frames."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from gradingd.protocol.machine import (
    CancelValve,
    Decided,
    FullOutlets,
    Trigger,
    ValveReport,
    Weight,
)
from hwsim.score import Score


class Exposure(NamedTuple):
    """A camera is triggered, and this is what it would see."""

    line: int
    number: int
    at_ns: int
    frame: Path


class Pulse(NamedTuple):
    """An output is to be switched on."""

    line: int
    fruit: int
    lane: int
    at_ns: int
    length_ns: int


Happening = Exposure | Trigger | Weight | FullOutlets | ValveReport


class Works(Protocol):
    """One kind of machine. A Trigger is a carrier's, and a ValveReport follows every pulse."""

    score: Score

    @property
    def duration_ns(self) -> int:
        """How long the feed lasts, if it is never stopped."""

    @property
    def fed_share(self) -> float:
        """How much of the run has been fed, from 0 to 1."""

    @property
    def fruit_rides(self) -> bool:
        """Whether any fruit is between the feed and its lane."""

    def advance(self, now_ns: int, is_fed: Callable[[int], bool]) -> Iterator[Happening]:
        """Yield what has happened by now. No fruit comes on a line that is not fed."""

    def handle(self, message: Pulse | CancelValve | Decided, now_ns: int) -> None:
        """Take an order for the outputs, after `advance`, or a decision for the score."""
