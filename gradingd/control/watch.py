"""The faults that show in a line's belt reports and decisions."""

from collections import deque

from gradingd.control.alarms import Alarms
from gradingd.control.tracking import Fruit, Line
from gradingd.fruit import Reason, ValveOutcome, Verdict

_BELT_DRIFT = 0.05
_LAMP_DRIFT = 0.15
_BASELINE_FRUIT = 30
_RECENT_FRUIT = 20
_BAD_RUN = 15  # of the recent fruit, in the worst grade
_POOR_CAPTURES = 4  # of the recent fruit; a double now and then is part of any feed

_AT_ONCE: dict[Reason | ValveOutcome, tuple[str, str]] = {
    Reason.NO_FRAME: ("no_frame", "Triggers come with no frame. Check the camera."),
    Reason.BAD_FRAME: ("bad_frame", "Frames cannot be read, or do not fit the calibration."),
    Reason.DARK: ("lamp", "Frames are dark. Check the lamps."),
    Reason.WASHED_OUT: ("lamp", "Frames are washed out. Check the lamps and the exposure."),
    Reason.OVERLOAD: ("overload", "Fruit comes faster than it can be inspected."),
    Reason.STAGE_FAULT: ("stage_fault", "Fruit goes uninspected, because a stage has failed."),
    # This stands for ValveOutcome.LATE too, which is the same text.
    Reason.LATE: ("late", "Grades or valve commands come too late for the jets."),
    ValveOutcome.UNCONFIRMED: ("unconfirmed", "Valve commands are not answered."),
}
_POOR_CAPTURE = {Reason.NO_FRUIT, Reason.DOUBLE, Reason.CLIPPED}


class Watch:
    """Watches one line."""

    def __init__(self, line: Line, alarms: Alarms) -> None:
        self._line = line
        self._alarms = alarms
        self._worst: deque[bool] = deque(maxlen=_RECENT_FRUIT)
        self._poor: deque[bool] = deque(maxlen=_RECENT_FRUIT)
        self._lot: str | None = None
        self._baseline: list[float] = []
        self._brightness: deque[float] = deque(maxlen=_BASELINE_FRUIT)

    def see_belt(self, nominal_m_s: float, now_ns: int) -> None:
        """Check the belt's speed."""
        number, speed_m_s = self._line.number, self._line.belt.speed_m_s
        if self._line.stopped:
            self._alarms.hold("belt_stopped", number, "The belt has stopped.", now_ns)
            return
        self._alarms.clear("belt_stopped", number, now_ns)
        if abs(speed_m_s / nominal_m_s - 1) > _BELT_DRIFT:
            text = f"The belt runs at {speed_m_s:.2f} m/s, not {nominal_m_s:g}."
            self._alarms.flash("belt_speed", number, text, now_ns)

    def see_fruit(self, fruit: Fruit, verdict: Verdict, valve: ValveOutcome, now_ns: int) -> None:
        """Check one decision, and the run of those before it."""
        number = self._line.number
        if alarm := _AT_ONCE.get(verdict.reason) or _AT_ONCE.get(valve):
            self._alarms.flash(alarm[0], number, alarm[1], now_ns)
        self._poor.append(verdict.reason in _POOR_CAPTURE or valve is ValveOutcome.CROWDED)
        if self._poor[-1] and self._poor.count(True) >= _POOR_CAPTURES:
            text = (
                "Fruit is often missing, doubled, off centre or too close. "
                "Check the feed, the lamps and the mirrors."
            )
            self._alarms.flash("feed", number, text, now_ns)
        if verdict.grade is None:
            return
        self._worst.append(verdict.grade == fruit.grading.recipe.grades[-1].name)
        if self._worst[-1] and self._worst.count(True) >= _BAD_RUN:
            text = "Most fruit is in the worst grade. Check the fruit, and clean the mirrors."
            self._alarms.flash("bad_run", number, text, now_ns)
        # Photos come with whatever light there was.
        if fruit.picture and fruit.picture.frame.layout == "mirrors":
            self._see_light(fruit, now_ns)

    def _see_light(self, fruit: Fruit, now_ns: int) -> None:
        """Compare the latest fruit with the first of the lot, since varieties differ."""
        if fruit.lot != self._lot:
            self._lot, self._baseline = fruit.lot, []
        if not (brightness := fruit.measurements.brightness):
            return
        self._brightness.append(brightness)
        if len(self._baseline) < _BASELINE_FRUIT:
            self._baseline.append(brightness)
        elif abs(change := sum(self._brightness) / sum(self._baseline) - 1) > _LAMP_DRIFT:
            text = f"The light has changed by {change:+.0%} in this lot. Check the lamps."
            self._alarms.flash("lamp_drift", self._line.number, text, now_ns)
