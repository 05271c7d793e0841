"""The valves, the jets and the lanes. No I/O: it is given messages and the time.

A jet pushes whatever covers its nozzle. A fruit's lane follows from the impulse that it really
got, whoever the pulse was meant for.
"""

import math
from collections import defaultdict, deque
from functools import partial
from typing import NamedTuple

from gradingd.fruit import NS_PER_S
from gradingd.protocol.machine import CancelValve, ValveAck, ValveCommand, ValveReport
from hwsim.parts.agenda import Agenda
from hwsim.rig import FLOOR, Landing, Launch, Rig
from hwsim.scenario import LowPressure, SlowValve, StuckValve

_REMEMBERED_BLASTS = 16


class Blast(NamedTuple):
    """The air of one opening of a valve."""

    start_s: float
    end_s: float
    thrust_n: float
    rise_s: float

    def impulse_n_s(self, first_s: float, last_s: float) -> float:
        """Return the newton-seconds that it gives to a fruit that covers the jet for a span."""
        return self._since_start_n_s(last_s) - self._since_start_n_s(first_s)

    def _since_start_n_s(self, at_s: float) -> float:
        open_s = max(min(at_s, self.end_s) - self.start_s, 0)
        if open_s < self.rise_s:
            return self.thrust_n * open_s**2 / (2 * self.rise_s)
        return self.thrust_n * (open_s - self.rise_s / 2)


class Sorter(Agenda[ValveReport | Landing]):
    """Every line's jets. `fixed_pulse_s` gives each pulse one length, about the same middle."""

    def __init__(self, rig: Rig, fixed_pulse_s: float | None = None) -> None:
        super().__init__()
        self._rig = rig
        self._fixed_pulse_s = fixed_pulse_s
        self._commanded: dict[tuple[int, int], int] = {}  # the lane of each fruit on the belt
        self._waiting: dict[tuple[int, int], ValveCommand] = {}
        self._blasts: defaultdict[tuple[int, int], deque[Blast]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED_BLASTS)
        )

    def take(self, launch: Launch) -> None:
        """Take a fruit as it passes the camera."""
        self._commanded[launch.line, launch.fruit] = self._rig.config.default_lane
        self._approach(launch, lane=1)

    def handle(self, message: ValveCommand | CancelValve, now_ns: int) -> ValveAck | None:
        """Take a command. Call `advance` first, so that no pulse is recalled late."""
        key = (message.line, message.fruit)
        default_lane = self._rig.config.default_lane
        self._waiting.pop(key, None)
        if key in self._commanded:
            self._commanded[key] = (
                message.lane if isinstance(message, ValveCommand) else default_lane
            )
        if isinstance(message, CancelValve):
            return None
        accepted = 1 <= message.lane < default_lane and message.fire_ns >= now_ns
        if accepted:
            self._waiting[key] = message
            self.plan(message.fire_ns, partial(self._fire, message))
        return ValveAck(message.line, message.fruit, message.fire_ns, accepted)

    def _fire(self, command: ValveCommand) -> None:
        rig, line, lane = self._rig, command.line, command.lane
        if self._waiting.get((line, command.fruit)) is not command:
            return
        del self._waiting[line, command.fruit]
        jet, fire_s = rig.config.jets[lane - 1], rig.seconds(command.fire_ns)
        delay_ms = rig.random("valve", line, command.fruit).gauss(jet.delay_ms, jet.jitter_ms)
        delay_ms += sum(f.extra_ms for f in rig.faults(SlowValve, line, fire_s) if f.lane == lane)
        delay_s, length_s = max(delay_ms, 0) / 1000, command.length_ns / NS_PER_S
        leaks = rig.faults(LowPressure, line, fire_s)
        pressure = math.prod(leak.towards(leak.factor, fire_s) for leak in leaks)
        stuck = next((f for f in rig.faults(StuckValve, line, fire_s) if f.lane == lane), None)

        start_s, end_s = fire_s + delay_s, fire_s + delay_s + length_s
        if self._fixed_pulse_s:
            spare_s = (length_s - self._fixed_pulse_s) / 2
            start_s, end_s = start_s + spare_s, end_s - spare_s
        opens = not stuck or stuck.open
        if opens:
            closes_s = max(end_s, stuck.end_s) if stuck else end_s
            self._open(
                line, lane, Blast(start_s, closes_s, jet.thrust_n * pressure, jet.rise_ms / 1000)
            )
        report = ValveReport(
            line,
            command.fruit,
            lane,
            delay_ns=round(delay_s * NS_PER_S) if opens else None,
            closed=not (stuck and stuck.open),
            pressure_bar=jet.pressure_bar * pressure,
        )
        self.plan(rig.time_ns(end_s), lambda: report)

    def _open(self, line: int, lane: int, blast: Blast) -> None:
        blasts = self._blasts[line, lane]
        if blasts and blast.start_s < blasts[-1].end_s:
            # An open valve cannot open further: it only stays open for longer.
            blasts[-1] = blasts[-1]._replace(end_s=max(blasts[-1].end_s, blast.end_s))
        else:
            blasts.append(blast)

    def _approach(self, launch: Launch, lane: int) -> None:
        belt = self._rig.belts[launch.line]
        over_jet_m = launch.rides_at_m + self._rig.config.jets[lane - 1].distance_m
        first_s, last_s = (belt.time_s(over_jet_m + end * launch.length_m / 2) for end in (-1, 1))
        self.plan(self._rig.time_ns(last_s), partial(self._cross, launch, lane, first_s, last_s))

    def _cross(self, launch: Launch, lane: int, first_s: float, last_s: float) -> Landing | None:
        config = self._rig.config
        blasts = self._blasts[launch.line, lane]
        sideways_m_s = sum(blast.impulse_n_s(first_s, last_s) for blast in blasts) / launch.mass_kg
        if sideways_m_s > config.lanes.fastest_m_s:
            lane = FLOOR
        elif sideways_m_s < config.lanes.slowest_m_s:
            # The belt's friction ends the drift before the next jet.
            lane += 1
            if lane < config.default_lane:
                self._approach(launch, lane)
                return None
        commanded = self._commanded.pop((launch.line, launch.fruit))
        at_ns = self._rig.time_ns(last_s)
        return Landing(launch.line, launch.fruit, at_ns, lane, commanded, sideways_m_s)
