"""A line's load cell: each cup's tare, learnt while it is empty, and the drift of them all."""

from collections import deque
from dataclasses import replace
from statistics import median

from gradingd.config.rollers import LoadCell
from gradingd.fruit import Measurements, Reason

# With these, a camera cannot say that a carrier holds a fruit.
BLANKS = frozenset(
    {
        Reason.NO_FRUIT,
        Reason.NO_FRAME,
        Reason.BAD_FRAME,
        Reason.STALE,
        Reason.DARK,
        Reason.WASHED_OUT,
    }
)

_LEAST_FRUIT_G = 30.0  # and more than cups differ by
_RECENT_CUPS = 7
_MAX_READINGS = 8  # in the mean of one cup's tare
_CHANGED_SIGMAS = 6  # a cup that is further off may have been cleaned or fouled
# Of the mass that its size suggests. Beyond, the cup has lost its fruit or holds a second.
_PLAUSIBLE = (0.55, 1.45)


class Scale:
    """A cup is None until the chain's first index pulse."""

    def __init__(self, load_cell: LoadCell) -> None:
        self._changed_g = _CHANGED_SIGMAS * max(load_cell.noise_g, 0.5)
        self._max_drift_g = load_cell.max_drift_g
        self._tares: dict[int, tuple[float, int]] = {}  # less the drift, and of so many readings
        self._drifts_g: deque[float] = deque([0.0] * _RECENT_CUPS, maxlen=_RECENT_CUPS)
        self._empties_g: deque[float] = deque(maxlen=_RECENT_CUPS)
        self._usual_g: float | None = None  # what an empty cup reads
        self._drift_g = self._accepted_g = 0.0
        self._is_belied = False  # the last cup that looked empty did not weigh so

    @property
    def excess_drift_g(self) -> float | None:
        """How far the zero has moved, if that is too far. Weights allow for it all the same."""
        drift_g = self._drift_g - self._accepted_g
        return drift_g if abs(drift_g) > self._max_drift_g else None

    def accept(self) -> None:
        """Take the present zero for the right one. After too great a leap, learn it all anew."""
        if self._is_belied:
            self._tares.clear()
            self._empties_g.clear()
            self._usual_g, self._is_belied = None, False
        if self.excess_drift_g is not None:
            self._accepted_g = self._drift_g

    def is_empty(self, blank: Reason | None, cup: int | None, gross_g: float | None) -> bool:
        """Tell whether a carrier in which no fruit was seen is empty, and learn from it if so.

        Its weight decides, or failing that the camera's word.
        """
        is_empty = looks_empty = blank is Reason.NO_FRUIT
        if gross_g is not None:
            if (tare_g := self._tare_g(cup)) is not None:
                is_empty = gross_g - tare_g <= _LEAST_FRUIT_G
            if looks_empty:
                self._is_belied = not is_empty
            if is_empty and looks_empty:
                self._learn(cup, gross_g)
        return is_empty

    def weigh(
        self, seen: Measurements, cup: int | None, gross_g: float | None
    ) -> Measurements | None:
        """Return a fruit with its weighed mass if there is one, or None if that cannot be its."""
        if gross_g is None or seen.weighed or (tare_g := self._tare_g(cup)) is None:
            return seen
        net_g, (least, most) = gross_g - tare_g, _PLAUSIBLE
        if seen.mass_g and not least <= net_g / seen.mass_g <= most:
            return None
        return replace(seen, mass_g=net_g, weighed=True) if cup in self._tares else seen

    def _tare_g(self, cup: int | None) -> float | None:
        """Return what a cup would read empty: by its own tare, or roughly, by the others'."""
        if cup is None or cup not in self._tares:
            return self._usual_g
        return self._tares[cup][0] + self._drift_g

    def _learn(self, cup: int | None, gross_g: float) -> None:
        self._empties_g.append(gross_g)
        self._usual_g = median(self._empties_g)
        if cup is None:
            return
        tare_g, readings = self._tares.get(cup, (0.0, 0))
        if readings:
            self._drifts_g.append(gross_g - tare_g)
            self._drift_g = median(self._drifts_g)
        error_g = gross_g - self._drift_g - tare_g
        if readings and abs(error_g) > self._changed_g:
            del self._tares[cup]  # the cup has changed, or the zero has: its next turn will tell
        else:
            readings = min(readings + 1, _MAX_READINGS)
            self._tares[cup] = (tare_g + error_g / readings, readings)
