"""The load cell, the cups and the outlets. No I/O: it is given messages and the time.

A cup tips at the first outlet whose solenoid is on while it is in the window there, whichever
cup the pulse was meant for.
"""

import math
from collections import defaultdict, deque
from functools import partial

from gradingd.fruit import NS_PER_S
from gradingd.protocol.machine import (
    CancelValve,
    Eject,
    EjectAck,
    Fired,
    ValveAck,
    ValveCommand,
    Weight,
)
from hwsim.parts.agenda import Agenda
from hwsim.parts.encoder import Encoder
from hwsim.rig import Carried, Landing, Rig
from hwsim.rollers.chain import cup_of
from hwsim.scenario import LoadCellDrift, StuckCup

_REMEMBERED_PULSES = 16


class Cups(Agenda[Weight | Fired | Landing]):
    """Every line's cups. It takes commands by position, or by time from a PLC that counts."""

    def __init__(self, rig: Rig) -> None:
        super().__init__()
        self._rig = rig
        self._encoders = {line: Encoder(rig, line) for line in rig.lines}
        self._riding: dict[tuple[int, int], Carried] = {}
        self._commanded: dict[tuple[int, int], int] = {}
        self._waiting: dict[tuple[int, int], Eject | ValveCommand] = {}
        self._pulses: defaultdict[tuple[int, int], deque[tuple[float, float]]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_PULSES)
        )

    def take(self, carried: Carried) -> None:
        """Take a carrier as it passes the camera."""
        weighed_s = self._passes_s(carried, self._rig.config.load_cell.distance_m)
        self.plan(self._rig.time_ns(weighed_s), partial(self._weigh, carried, weighed_s))
        if carried.held:
            self._riding[carried.line, carried.fruit] = carried
            self._approach(carried, lane=1)

    def handle(
        self, message: Eject | ValveCommand | CancelValve, now_ns: int
    ) -> EjectAck | ValveAck | None:
        """Take a command. Call `advance` first, so that no pulse is recalled late."""
        rig, key = self._rig, (message.line, message.fruit)
        self._waiting.pop(key, None)
        self._commanded.pop(key, None)
        if isinstance(message, CancelValve):
            return None
        if key in self._riding:
            self._commanded[key] = message.lane
        if isinstance(message, Eject):
            fire_s = self._encoders[message.line].reaches_s(message.count, rig.seconds(now_ns))
        else:
            fire_s = rig.seconds(message.fire_ns) if message.fire_ns >= now_ns else None
        accepted = fire_s is not None and 1 <= message.lane < rig.config.default_lane
        if accepted:
            self._waiting[key] = message
            if fire_s is not None and fire_s < math.inf:
                self.plan(rig.time_ns(fire_s), partial(self._fire, message, fire_s))
        if isinstance(message, Eject):
            return EjectAck(*key, message.count, accepted)
        return ValveAck(*key, message.fire_ns, accepted)

    def _passes_s(self, carried: Carried, distance_m: float) -> float:
        position_m = carried.place * self._rig.config.rollers.pitch_m + distance_m
        return self._rig.belts[carried.line].time_s(position_m)

    def _weigh(self, carried: Carried, at_s: float) -> Weight:
        rig, line, rollers = self._rig, carried.line, self._rig.scenario.rollers
        cup = rig.random("tare", line, cup_of(rig, carried.place))
        reading = rig.random("weight", line, carried.place)
        gross_g = cup.gauss(rollers.tare_g, rollers.tare_error_g)
        gross_g += sum(fruit.mass_g or 0 for fruit in carried.held)
        gross_g += sum(f.by_g * f.strength(at_s) for f in rig.faults(LoadCellDrift, line, at_s))
        return Weight(line, carried.fruit, reading.gauss(gross_g, rig.config.load_cell.noise_g))

    def _jam(self, carried: Carried, at_s: float) -> StuckCup | None:
        faults = self._rig.faults(StuckCup, carried.line, at_s)
        return next((f for f in faults if cup_of(self._rig, carried.place) in f.cups), None)

    def _fire(self, command: Eject | ValveCommand, fire_s: float) -> None:
        rig, key = self._rig, (command.line, command.fruit)
        if self._waiting.get(key) is not command:
            return
        del self._waiting[key]
        on_s = fire_s + rig.config.outlets[command.lane - 1].delay_ms / 1000
        off_s = on_s + command.length_ns / NS_PER_S
        self._pulses[command.line, command.lane].append((on_s, off_s))
        jam = self._jam(self._riding[key], on_s) if key in self._riding else None
        count = self._encoders[command.line].count(fire_s)
        fired = Fired(*key, command.lane, count, stuck=bool(jam and jam.sensed))
        self.plan(rig.time_ns(off_s), lambda: fired)

    def _approach(self, carried: Carried, lane: int) -> None:
        outlet = self._rig.config.outlets[lane - 1]
        first_s, last_s = (
            self._passes_s(carried, outlet.distance_m + end * outlet.window_mm / 1000)
            for end in (-1, 1)
        )
        self.plan(self._rig.time_ns(last_s), partial(self._cross, carried, lane, first_s, last_s))

    def _cross(self, carried: Carried, lane: int, first_s: float, last_s: float) -> Landing | None:
        key, default_lane = (carried.line, carried.fruit), self._rig.config.default_lane
        pulses = self._pulses[carried.line, lane]
        struck_s = next((on_s for on_s, off_s in pulses if on_s < last_s and first_s < off_s), None)
        at_ns = self._rig.time_ns(last_s)
        if struck_s is None or self._jam(carried, struck_s):
            lane += 1
            if lane < default_lane:
                self._approach(carried, lane)
                return None
            if unfired := self._waiting.pop(key, None):  # its count never came
                self.plan(at_ns, partial(Fired, *key, unfired.lane, None))
        self._riding.pop(key, None)
        return Landing(*key, at_ns, lane, self._commanded.pop(key, default_lane))
