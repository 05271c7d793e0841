"""One camera's pictures, held against each other: repeats, fixed marks and drifting light."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple, Self

from gradingd.fruit import Reason
from gradingd.look import SPOT_BYTES, Look

_FRESH_FRAMES = 4
_FIXED_FRUIT = 8  # in a row, with a spot at the same point
_CLEAN_FRUIT = 5  # in a row without it
_OTHER_FRUIT = 0.002  # outlines that differ less in size may be of one fruit

_BASELINE_FRUIT = (24, 100)  # the least that will do, and the most that is kept
_RECENT_FRUIT = 24
_EVERY_FRUIT = 3
_LEAST_DRIFT = 0.15  # like all changes of colour, in the logarithm of a level
_DRIFT_ERRORS = 6  # standard errors, since the fruit of one lot differs in colour too
_OUTLIER = 0.4  # a green or rotten fruit counts as if it were no further off

Colour = tuple[float, ...]


class CameraWatch:
    """Refuses a picture that repeats a recent one, and all pictures while a mark stays put."""

    def __init__(self) -> None:
        self._fingerprints: deque[int] = deque(maxlen=_FRESH_FRAMES)
        self._size_px = 0.0
        self._suspects = 0  # the points that have been spots in each of the last `_run` pictures
        self._run = 0
        self._fixed = 0
        self._clean = 0

    @property
    def marked_view(self) -> int:
        """A view that has a fixed mark."""
        return (self._fixed.bit_length() - 1) // (8 * SPOT_BYTES)

    def check(self, look: Look) -> Reason | None:
        """Return why the next picture cannot be believed, if it cannot."""
        is_repeat = look.fingerprint in self._fingerprints
        self._fingerprints.append(look.fingerprint)
        if is_repeat:
            return Reason.STALE
        if not math.isclose(look.size_px, self._size_px, rel_tol=_OTHER_FRUIT):
            self._size_px = look.size_px
            self._follow(int.from_bytes(look.spots, "little"))
        return Reason.FIXED_MARK if self._fixed else None

    def _follow(self, spots: int) -> None:
        kept = self._suspects & spots
        self._suspects, self._run = (kept, self._run + 1) if kept else (spots, 1)
        if self._run >= _FIXED_FRUIT:
            self._fixed = kept
        self._clean = 0 if self._fixed & spots else self._clean + 1
        if self._clean >= _CLEAN_FRUIT:
            self._fixed = 0


class _Usual(NamedTuple):
    """One colour's levels, with the outliers pulled in."""

    middle: float
    mean: float
    deviation: float

    @classmethod
    def of(cls, levels: Colour, middle: float) -> Self:
        pulled = [min(max(level - middle, -_OUTLIER), _OUTLIER) for level in levels]
        mean = sum(pulled) / len(pulled)
        return cls(middle, mean, math.dist(pulled, [mean] * len(pulled)) / math.sqrt(len(pulled)))


class LightWatch:
    """Compares the latest fruit's colour with that of the first that it saw."""

    def __init__(self) -> None:
        self.drift: Colour | None = None  # the factors on red, green and blue, if they are too far
        self._baseline: list[Colour] = []
        self._usual: list[_Usual] = []  # of red, green and blue
        self._recent: deque[Colour] = deque(maxlen=_RECENT_FRUIT)
        self._seen = 0

    def see(self, look: Look) -> None:
        """Take one fruit's colour."""
        least, most = _BASELINE_FRUIT
        grows = len(self._baseline) < most and not self.drift
        if grows and len(self._recent) == _RECENT_FRUIT:
            self._baseline.append(self._recent[0])
            self._usual = []
        self._recent.append(tuple(math.log(level + 1) for level in look.colour))
        self._seen += 1
        if len(self._baseline) >= least and not self._seen % _EVERY_FRUIT:
            self._compare()

    def _compare(self) -> None:
        if not self._usual:
            self._usual = [
                _Usual.of(each, median(each)) for each in zip(*self._baseline, strict=True)
            ]
        errors = _DRIFT_ERRORS * math.sqrt(1 / _RECENT_FRUIT + 1 / len(self._baseline))
        colours = list(zip(zip(*self._recent, strict=True), self._usual, strict=True))
        excess = max(
            abs(_Usual.of(levels, usual.middle).mean - usual.mean)
            / max(_LEAST_DRIFT, errors * usual.deviation)
            for levels, usual in colours
        )
        if excess > (0.5 if self.drift else 1):
            self.drift = tuple(math.exp(median(levels) - usual.middle) for levels, usual in colours)
        else:
            self.drift = None
