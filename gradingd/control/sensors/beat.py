"""A geared feed keeps a beat, which shows an encoder that agrees with itself but is wrong."""

import math
from collections import deque

from gradingd.config.machine import Machine
from gradingd.fruit import NS_PER_S

# The feed's beat. Distances are in pitches, and a stride runs from one trigger to the next.
_STRIDES = 20
_LONGEST_STRIDE = 3
_ON_BEAT = 0.35
_LEAST_STRIDES = 4
_OFF_BEAT_COST = 5  # in strides on the beat, so that a feed with no beat never gains credit
_CREDIT = (-50, 30)


class Beat:
    """A feed that is geared to the belt lays fruit one pitch apart, however fast the belt runs.

    So if the triggers keep the beat of the configured speed, while the encoder puts them further
    apart or closer together, the encoder is wrong. Each fruit is a little off its place, but
    those errors cancel over a run of strides, and an error of scale adds up.
    """

    def __init__(self, machine: Machine) -> None:
        self._fruit_per_s = machine.belt.fruit_per_s
        self._pitch_m = machine.belt.pitch_m
        self._strides: deque[tuple[int, float, float]] = deque(maxlen=_STRIDES)
        self._credit = 0

    def disproves(self, interval_ns: int, spacing_m: float) -> bool:
        """Take one stride, as the clock and the encoder have it."""
        beats = interval_ns / NS_PER_S * self._fruit_per_s
        pitches = round(beats)
        if pitches > _LONGEST_STRIDE:
            return False
        if pitches < 1 or abs(beats - pitches) > _ON_BEAT:
            self._credit = max(self._credit - _OFF_BEAT_COST, _CREDIT[0])
            self._strides.clear()
            return False
        self._credit = min(self._credit + 1, _CREDIT[1])
        self._strides.append((pitches, beats - pitches, spacing_m / self._pitch_m - pitches))
        lengths, by_clock, by_encoder = zip(*self._strides, strict=True)
        # A belt that really runs at half speed keeps every second beat.
        if min(self._credit, lengths.count(1)) < max(_LEAST_STRIDES, len(lengths) // 2):
            return False
        scatter = math.hypot(*by_clock) / math.sqrt(len(lengths))
        if abs(sum(by_clock)) > _ON_BEAT or abs(sum(by_encoder)) < max(0.5, 6 * scatter):
            return False
        self._strides.clear()
        return True
