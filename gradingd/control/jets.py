"""When a valve opens, and for how long.

A fruit's `position_m` is the belt's position when the fruit was at the camera, so it is at a jet
when the belt has moved on by the jet's distance. Every time is None while the belt stands still.
"""

import math
from typing import NamedTuple

from gradingd.config.machine import LARGEST_FRUIT_M, Jet, Lanes, Machine
from gradingd.fruit import NOMINAL_DIAMETER_MM, NS_PER_MS, NS_PER_S, Measurements

LONGEST_FRUIT_M = 0.4  # beyond any citrus, whatever was measured

# Only for fruit whose mass was not measured, such as a photo with no scale.
_NOMINAL_DENSITY_KG_M3 = 950.0
# The diameter is the largest equatorial one, and a fruit may lie with its longer pole forwards.
_LONGEST_OVER_DIAMETER = 1.3
_SAFE_SIGMAS = 4
_STANDSTILL_M_S = 0.01


class BeltMotion(NamedTuple):
    """The belt as it was last reported."""

    at_ns: int
    position_m: float
    speed_m_s: float

    def time_at_ns(self, position_m: float) -> int | None:
        """Return when the belt is at a position, if it keeps its speed."""
        if self.speed_m_s < _STANDSTILL_M_S:
            return None
        return self.at_ns + round((position_m - self.position_m) / self.speed_m_s * NS_PER_S)

    def position_at_m(self, at_ns: int) -> float:
        """Return where the belt is at a time, if it keeps its speed."""
        return self.position_m + self.speed_m_s * (at_ns - self.at_ns) / NS_PER_S


class Pulse(NamedTuple):
    """A valve is switched on at `fire_ns`, and its air follows after the valve's delay."""

    send_ns: int  # when the command should leave the supervisor
    fire_ns: int
    length_ns: int


class Sweep(NamedTuple):
    """The stretch of belt that a pulse might blow on, in terms of fruit's `position_m`."""

    first_m: float
    last_m: float

    def touches(self, position_m: float, measurements: Measurements) -> bool:
        """Tell whether a fruit reaches into it. Unmeasured, that fruit is large."""
        half_m = _length_m(measurements) / 2
        return self.first_m - half_m < position_m < self.last_m + half_m


def pulse_length_ns(measurements: Measurements, jet: Jet, lanes: Lanes) -> int:
    """Return how long a valve stays open to give a fruit the middle of the lane's speeds."""
    if measurements.mass_g is None:
        diameter_m = (measurements.diameter_mm or NOMINAL_DIAMETER_MM) / 1000
        mass_kg = _NOMINAL_DENSITY_KG_M3 * math.pi / 6 * diameter_m**3
    else:
        mass_kg = measurements.mass_g / 1000
    push_ms = 1000 * mass_kg * (lanes.slowest_m_s + lanes.fastest_m_s) / 2 / jet.thrust_n
    if push_ms < jet.rise_ms / 2:
        # So light a fruit is away before the valve has opened fully.
        return round(math.sqrt(2 * push_ms * jet.rise_ms) * NS_PER_MS)
    return round((push_ms + jet.rise_ms / 2) * NS_PER_MS)


def plan_pulse(
    machine: Machine, lane: int, belt: BeltMotion, position_m: float, measurements: Measurements
) -> Pulse | None:
    """Return the pulse that blows a fruit into a lane, centred on its passage through the jet."""
    jet = machine.jets[lane - 1]
    arrival_ns = belt.time_at_ns(position_m + jet.distance_m)
    if arrival_ns is None:
        return None
    # Air that flows before the fruit comes or after it has gone can only hit a neighbour.
    passage_ns = round(_length_m(measurements) / belt.speed_m_s * NS_PER_S)
    rise_ns = round(jet.rise_ms * NS_PER_MS)
    length_ns = min(pulse_length_ns(measurements, jet, machine.lanes), passage_ns + rise_ns)
    # The start of a pulse is weak, so its middle by impulse lies a quarter of the rise later.
    fire_ns = arrival_ns - length_ns // 2 - rise_ns // 4 - round(jet.delay_ms * NS_PER_MS)
    return Pulse(fire_ns - round(jet.lead_ms * NS_PER_MS), fire_ns, length_ns)


def swept_by(machine: Machine, lane: int, belt: BeltMotion, pulse: Pulse, error_m: float) -> Sweep:
    """Return what a pulse might blow on, with the belt's position uncertain by `error_m`."""
    jet = machine.jets[lane - 1]
    air_ns = pulse.fire_ns + round(jet.delay_ms * NS_PER_MS)
    first_m = belt.position_at_m(air_ns) - jet.distance_m
    last_m = belt.position_at_m(air_ns + pulse.length_ns) - jet.distance_m
    sigma_m = math.hypot(machine.belt.scatter_mm, jet.jitter_ms * belt.speed_m_s) / 1000
    doubt_m = _SAFE_SIGMAS * sigma_m + error_m
    return Sweep(first_m - doubt_m, last_m + doubt_m)


def decision_deadline_ns(machine: Machine, belt: BeltMotion, position_m: float) -> int | None:
    """Return the last moment at which a fruit of any size can still be sent to any lane."""
    deadlines_ns = []
    for jet in machine.jets:
        reached_ns = belt.time_at_ns(position_m + jet.distance_m - LARGEST_FRUIT_M / 2)
        if reached_ns is None:
            return None
        deadlines_ns.append(reached_ns - round((jet.delay_ms + jet.lead_ms) * NS_PER_MS))
    return min(deadlines_ns)


def _length_m(measurements: Measurements) -> float:
    """Return the most that a fruit can measure along the belt."""
    if measurements.diameter_mm is None:
        return LARGEST_FRUIT_M
    ratio = measurements.axis_ratio or _LONGEST_OVER_DIAMETER
    return min(measurements.diameter_mm / 1000 * ratio, LONGEST_FRUIT_M)
