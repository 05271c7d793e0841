"""An encoder's counts, which wrap, as distances and as places on a chain of carriers."""

from gradingd.config.machine import Encoder

BREAK_PITCHES = 1000  # the chain's place leaps so far when its counts start anew


def travel_m(encoder: Encoder, start: int, end: int) -> float:
    """Return the way from one count to another, forwards or back, whichever is shorter."""
    half = encoder.wrap // 2
    return ((end - start + half) % encoder.wrap - half) / encoder.counts_per_m


class Chain:
    """Gives places in pitches, so that a carrier is under the camera at every whole number.

    Each trigger sets it right, so an error in the encoder's scale does not add up.
    """

    def __init__(self, encoder: Encoder, pitch_m: float) -> None:
        self._encoder = encoder
        self._pitch_m = pitch_m
        self._carrier = 0
        self._count: int | None = None

    def place(self, count: int) -> float | None:
        """Return the chain's place at a count, or None before the first trigger."""
        if self._count is None:
            return None
        return self._carrier + travel_m(self._encoder, self._count, count) / self._pitch_m

    def see_trigger(self, count: int) -> int:
        """Return the place of the carrier that was triggered at this count."""
        place = self.place(count)
        self._carrier, self._count = self._carrier if place is None else round(place), count
        return self._carrier

    def break_off(self) -> None:
        """Forget the counts, so that no later carrier can pass for an earlier one."""
        self._carrier, self._count = self._carrier + BREAK_PITCHES, None
