"""Which trigger each frame belongs to. No I/O, and no clock of its own.

Frames pair with triggers by number, so a lost one shifts nothing. But a camera can also miss a
trigger, or take noise for one, so every pair must agree in time too. A frame in doubt is dropped.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from gradingd.drivers.cameras.interface import Frame
from gradingd.drivers.clock import MAX_DRIFT
from gradingd.drivers.plc.registers import ahead
from gradingd.drivers.plc.session import TimedEvent
from gradingd.fruit import NS_PER_MS

_TOLERANCE_NS = 2 * NS_PER_MS
_REMEMBERED_TRIGGERS = 64
_WAITING_FRAMES = 16
_VOTES = 3  # frames in a row that must suggest the same pairing


class Shot(NamedTuple):
    """A whole frame, with a number that does not wrap."""

    frame: Frame
    opened_ns: int  # when its camera was opened, and began to count anew
    asked_by: TimedEvent | None = None  # the trigger that we passed on to the camera ourselves


class Pairing:
    """One camera's triggers, and its frames that wait for the PLC's news."""

    def __init__(self, by_wire: bool) -> None:
        self.unpaired = 0
        self._by_wire = by_wire
        self._triggers: deque[TimedEvent] = deque(maxlen=_REMEMBERED_TRIGGERS)
        self._waiting: deque[Shot] = deque()
        self._opened_ns = 0
        self._last: tuple[TimedEvent, Frame] | None = None
        self._votes: deque[int] = deque(maxlen=_VOTES)

    def add_trigger(self, trigger: TimedEvent) -> None:
        """Take a trigger that the PLC has reported."""
        self._triggers.append(trigger)

    def add_shot(self, shot: Shot) -> None:
        """Take a frame."""
        self._waiting.append(shot)
        if len(self._waiting) > _WAITING_FRAMES:
            self._waiting.popleft()
            self.unpaired += 1

    def forget(self) -> None:
        """Drop all that was known, since the PLC's numbers start anew or the run is over."""
        self.unpaired += len(self._waiting)
        self._last = None
        for history in (self._triggers, self._waiting, self._votes):
            history.clear()

    def pairs(self, known_until_ns: int) -> Iterator[tuple[TimedEvent, Frame]]:
        """Yield the pairs that are certain, now that every trigger up to a time is known."""
        while self._waiting and self._waiting[0].frame.arrived_ns + _TOLERANCE_NS < known_until_ns:
            shot = self._waiting.popleft()
            latest_ns = shot.frame.arrived_ns + _TOLERANCE_NS
            earlier = [one for one in self._triggers if one.at_ns <= latest_ns]
            if self._by_wire:
                trigger = self._by_wire_trigger(shot, earlier) if earlier else None
            else:
                # If the next trigger came first, the picture may show the next fruit.
                trigger = shot.asked_by if earlier[-1:] == [shot.asked_by] else None
            if trigger:
                yield trigger, shot.frame
            else:
                self.unpaired += 1

    def _by_wire_trigger(self, shot: Shot, earlier: list[TimedEvent]) -> TimedEvent | None:
        if shot.opened_ns != self._opened_ns:
            self._opened_ns, self._last = shot.opened_ns, None
            self._votes.clear()
        frame = shot.frame
        if self._last:
            free = [one for one in earlier if one.plc_ns > self._last[0].plc_ns]
            trigger = _following(*self._last, frame, free)
        else:
            free = [one for one in earlier if one.at_ns + _TOLERANCE_NS >= shot.opened_ns]
            trigger = free[0] if len(free) == 1 else None
        if trigger is None and free:
            # A frame that is not held up arrives before the next trigger.
            self._votes.append(ahead(frame.number, free[-1].event.number))
            if self._votes.count(self._votes[-1]) == _VOTES:
                trigger = free[-1]
        if trigger:
            self._last = (trigger, frame)
            self._votes.clear()
        return trigger


def _following(
    trigger: TimedEvent, frame: Frame, later: Frame, free: list[TimedEvent]
) -> TimedEvent | None:
    """Return the trigger of a later frame, given the last pair."""
    for candidate in free:
        in_step = ahead(candidate.event.number, trigger.event.number) == later.number - frame.number
        if frame.camera_ns is None or later.camera_ns is None:
            if in_step and candidate is free[-1]:
                return candidate
            continue
        span_ns = candidate.plc_ns - trigger.plc_ns
        error_ns = abs(later.camera_ns - frame.camera_ns - span_ns)
        # After a long pause, the clocks alone could not tell neighbouring triggers apart.
        if error_ns <= _TOLERANCE_NS + (MAX_DRIFT * span_ns if in_step else 0):
            return candidate
    return None
