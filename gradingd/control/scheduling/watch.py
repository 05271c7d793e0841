"""The faults that show in a line's pictures and decisions, one by one or in a run."""

from collections import Counter, deque
from typing import NamedTuple

from gradingd.control.scheduling.alarms import FEED_STOPPED, Alarms
from gradingd.control.scheduling.tracking import Fruit, Line
from gradingd.control.sensors.camera_watch import LightWatch
from gradingd.fruit import NS_PER_S, UNFAMILIAR_ABOVE, Reason, ValveOutcome, Verdict
from gradingd.hints import HINTS
from gradingd.look import Look

_RECENT_FRUIT = 20
_OFTEN = 4  # of the recent fruit; a poor picture now and then is part of any feed
_PROOF_FRUIT = 5  # sorted in a row, to show that a line that was stopped works again
_MAX_TINT = 1.25  # the cascade allows for dimmer lamps, but a tint hides green peel and pale scars
_RUN_OUT_NS = 2 * NS_PER_S  # fruit that comes sooner after a stop was already on its way


class _Symptom(NamedTuple):
    alarm: str
    text: str
    least: int = 1  # of the recent fruit
    stops_feed: bool = False


def _refusal(reason: Reason, least: int = 1, alarm: str | None = None) -> _Symptom:
    return _Symptom(alarm or reason.value, HINTS[reason], least)


_FEED = _Symptom(
    "feed",
    "Fruit is often missing, doubled, off centre or too close. "
    "Check the feed, the lamps and the optics.",
    _OFTEN,
)
_VALVE_HINT = "Check the ejectors."
_BAD_RUN = _Symptom("bad_run", "Most fruit is in the worst grade. Check the fruit.", 15)
_NO_WEIGHT = _Symptom("no_weight", "Weights do not come. Check the load cell.", _OFTEN)
_UNFAMILIAR = _refusal(Reason.UNFAMILIAR, 8)
# Whoever finds a fixed mark, a belt in doubt or a restart raises that alarm, knowing more of it.
_OF_REASON = {
    Reason.NO_FRUIT: _FEED,
    Reason.DOUBLE: _FEED,
    Reason.CLIPPED: _FEED,
    Reason.DARK: _refusal(Reason.DARK, alarm="lamp"),
    Reason.WASHED_OUT: _refusal(Reason.WASHED_OUT, alarm="lamp"),
    Reason.STALE: _Symptom("stale", HINTS[Reason.STALE], 3, stops_feed=True),
    **{
        reason: _refusal(reason, _OFTEN)
        for reason in (
            Reason.BLURRED,
            Reason.LOW_COVERAGE,
            Reason.WRONG_WEIGHT,
            Reason.WRONG_SIZE,
            Reason.WRONG_COLOUR,
            Reason.SWAPPED_CHANNELS,
        )
    },
    **{
        reason: _refusal(reason)
        for reason in (
            Reason.NO_FRAME,
            Reason.BAD_FRAME,
            Reason.LATE,
            Reason.OVERLOAD,
            Reason.STAGE_FAULT,
            Reason.SAME_NUMBER,
        )
    },
}
_OF_VALVE = {
    ValveOutcome.CROWDED: _FEED,
    ValveOutcome.NO_OUTLET: _Symptom(
        "outlets_full", "Fruit finds all its outlets full. Empty them, or give its grade another."
    ),
    ValveOutcome.LATE: _OF_REASON[Reason.LATE],
    ValveOutcome.UNCONFIRMED: _Symptom(
        "unconfirmed", "Valve commands are not answered. Check the machine's program."
    ),
}


class Watch:
    """Watches one line for the length of one connection."""

    def __init__(self, line: Line, lot: str | None, alarms: Alarms) -> None:
        self._line = line
        self._alarms = alarms
        self._symptoms: deque[list[_Symptom]] = deque(maxlen=_RECENT_FRUIT)
        self._misses: deque[str | None] = deque(maxlen=_RECENT_FRUIT)  # why each was not sorted
        self._proof = 0
        self._light, self._lot = LightWatch(), lot

    def see_picture(self, fruit: Fruit, look: Look, unfit: Reason | None, now_ns: int) -> None:
        """Follow a camera's picture, which its line has accepted or refused."""
        if unfit is Reason.FIXED_MARK:
            view = self._line.camera.marked_view
            where = f"view {view}"
            if fruit.picture and fruit.picture.frame.layout == "mirrors":
                where = f"the {self._line.chamber.windows[view].side} mirror ({where})"
            elif fruit.line.has_carriers:
                where = "the picture"
            text = f"A mark stays in one place in {where}, while the fruit changes. Clean it."
            self._alarms.flash(unfit.value, self._line.number, text, now_ns)
        if not unfit:
            self._see_light(look, fruit.lot, now_ns)

    def accept_light(self) -> None:
        """Take a colour that has drifted for the right one from now on."""
        if self._light.drift:
            self._light = LightWatch()

    def see_blindness(self, reason: Reason, now_ns: int) -> None:
        """Note a carrier that the camera could not look into, which may never be a decision."""
        self._see_symptoms([_OF_REASON[reason]], now_ns)

    def see_empty(self, now_ns: int) -> None:
        """Check the load cell, which has just had a chance to weigh an empty cup."""
        if (drift_g := self._line.scale.excess_drift_g) is not None:
            text = f"Empty cups weigh {drift_g:+.0f} g against their tares. Clean the load cell."
            self._alarms.latch("load_cell_drift", self._line.number, text, now_ns)

    def see(self, fruit: Fruit, verdict: Verdict, valve: ValveOutcome, now_ns: int) -> None:
        """Check one decision, and the run of those before it."""
        self._see_symptoms(_symptoms(fruit, verdict, valve), now_ns)
        if verdict.grade is None:
            if verdict.reason not in (Reason.STOPPING, Reason.RESTART):
                self._see_miss(HINTS[verdict.reason], now_ns)
        elif valve in (ValveOutcome.NONE, ValveOutcome.CONFIRMED):
            self._see_sorted(fruit, now_ns)
        elif self._line.attached:
            self._see_miss(_OF_VALVE[valve].text if valve in _OF_VALVE else _VALVE_HINT, now_ns)

    def _see_symptoms(self, symptoms: list[_Symptom], now_ns: int) -> None:
        self._symptoms.append(symptoms)
        for symptom in symptoms:
            if sum(symptom in each for each in self._symptoms) >= symptom.least:
                self._alarms.flash(symptom.alarm, self._line.number, symptom.text, now_ns)
                if symptom.stops_feed and self._line.attached:
                    self._alarms.stop_feed(self._line, symptom.text, now_ns)

    def _see_light(self, look: Look, lot: str | None, now_ns: int) -> None:
        is_new_lot, had_drifted = lot != self._lot, self._light.drift
        if is_new_lot:  # varieties differ
            self._light, self._lot = LightWatch(), lot
        self._light.see(look)
        if drift := self._light.drift:
            text = (
                "Red, green and blue are at {:.0%}, {:.0%} and {:.0%} of this lot's first fruit. "
                "Check the lamps, or start a new lot if the fruit has changed."
            ).format(*drift)
            self._alarms.latch("lamp_drift", self._line.number, text, now_ns)
            if max(drift) > _MAX_TINT * min(drift):
                self._alarms.stop_feed(self._line, text, now_ns)
        elif is_new_lot or had_drifted:
            self._alarms.clear("lamp_drift", self._line.number, now_ns)

    def _see_miss(self, hint: str, now_ns: int) -> None:
        self._proof = 0
        self._misses.append(hint)
        hints = Counter(filter(None, self._misses))
        if hints.total() >= max(_OFTEN, len(self._misses) / 2):
            [(commonest, _)] = hints.most_common(1)
            text = (
                f"{hints.total()} of the last {len(self._misses)} fruit went unsorted. {commonest}"
            )
            self._alarms.flash("unsorted", self._line.number, text, now_ns)

    def _see_sorted(self, fruit: Fruit, now_ns: int) -> None:
        self._misses.append(None)
        stop_ns = self._line.told_to_stop_ns
        is_fed_anew = stop_ns is None or fruit.trigger_ns > stop_ns + _RUN_OUT_NS
        self._proof = self._proof + 1 if is_fed_anew else 0
        if self._proof >= _PROOF_FRUIT:
            self._alarms.clear(FEED_STOPPED, self._line.number, now_ns)


def _symptoms(fruit: Fruit, verdict: Verdict, valve: ValveOutcome) -> list[_Symptom]:
    symptoms = [_OF_REASON.get(verdict.reason), _OF_VALVE.get(valve)]
    if verdict.grade == fruit.grading.recipe.grades[-1].name:
        symptoms.append(_BAD_RUN)
    if verdict.grade and fruit.line.hello.weighs and fruit.gross_g is None:
        symptoms.append(_NO_WEIGHT)
    if (fruit.measurements.novelty or 0) > UNFAMILIAR_ABOVE:
        symptoms.append(_UNFAMILIAR)
    return [symptom for symptom in symptoms if symptom]
