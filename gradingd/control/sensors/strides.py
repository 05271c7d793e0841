"""A roller chain's triggers, as a witness that does not depend on its encoder."""

import math
from collections import deque

from gradingd.fruit import NS_PER_S

# In pitches. A stride runs from one trigger to the next.
_MAX_CREEP = 0.2  # within one ride; with half a pitch, the next cup would tip
_MAX_STRIDE_ERROR = 0.1
_MAX_SKIP = 16  # numbers that step further have wrapped or jumped, and say nothing
_UNPROVED_SCALE_ERROR = 0.25  # assumed while the triggers give no steady pace
_STEADY = 0.1  # a larger change of pace between two strides is the chain's own


class Strides:
    """Carriers lie exactly a pitch apart, so an error that adds up is the encoder's.

    Triggers can be lost, and until the next one comes, a change of speed may be a change in the
    encoder's scale. So the chain may as well have kept the pace of its last stride.
    """

    def __init__(self, pitch_m: float, ride_m: float) -> None:
        self._pitch_m = pitch_m
        self._creeps = deque([0.0], maxlen=math.ceil(ride_m / pitch_m) + 1)
        self._creep_m = 0.0
        # The time of the last trigger that bore the encoder out, and the odometer's reading.
        self._proved: tuple[int, float] | None = None
        self._pace_m_s: float | None = None
        self._has_stood = self._is_ramping = False

    def start(self, at_ns: int, odometer_m: float) -> None:
        """Take a first trigger, which ends no stride."""
        self._proved, self._pace_m_s = (at_ns, odometer_m), None

    def stand(self) -> None:
        """Believe a standstill, since a command by position cannot fire in one."""
        self._pace_m_s, self._has_stood = None, True

    def disproves(self, at_ns: int, odometer_m: float, spacing_m: float, carriers: int) -> bool:
        """Take one stride, over so many `carriers` if the triggers' numbers are right."""
        pitches, creeps = spacing_m / self._pitch_m, self._creeps
        whole = 1 if carriers == 1 else round(pitches)
        creeps.append(creeps[-1] + pitches - whole)
        creep = max(creeps) - min(creeps)
        if abs(pitches - whole) > _MAX_STRIDE_ERROR or creep > _MAX_CREEP:
            creeps.clear()
            creeps.append(0.0)
            return True
        self._creep_m = creep * self._pitch_m
        # Across lost triggers an encoder can be off by whole pitches, which only the numbers show.
        if whole == carriers > 0 or (whole == 1 and not 0 < carriers <= _MAX_SKIP):
            self._prove(at_ns, odometer_m, whole / pitches)
        return False

    def error_m(self, at_ns: int, odometer_m: float) -> float:
        """Return how far off the encoder may be at a time, given the odometer's reading then."""
        if self._proved is None:
            return 0.0
        since_ns, travel_m = at_ns - self._proved[0], odometer_m - self._proved[1]
        error_m = _UNPROVED_SCALE_ERROR * abs(travel_m)
        if self._pace_m_s is not None:
            off_pace_m = abs(travel_m - self._pace_m_s * since_ns / NS_PER_S)
            error_m = min(error_m, off_pace_m) if self._is_ramping else off_pace_m
        return self._creep_m + error_m

    def _prove(self, at_ns: int, odometer_m: float, scale: float) -> None:
        if self._proved and at_ns > self._proved[0] and not self._has_stood:
            seconds = (at_ns - self._proved[0]) / NS_PER_S
            pace_m_s = scale * (odometer_m - self._proved[1]) / seconds
            self._is_ramping = not math.isclose(
                pace_m_s, self._pace_m_s or pace_m_s, rel_tol=_STEADY
            )
            self._pace_m_s = pace_m_s
        self._proved, self._has_stood = (at_ns, odometer_m), False
