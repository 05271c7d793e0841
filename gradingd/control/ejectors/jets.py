"""When an air jet's valve opens, and for how long."""

import math

from gradingd.config.machine import LARGEST_FRUIT_M, Jet, Lanes, Machine
from gradingd.control.ejectors.pulse import LONGEST_FRUIT_M, Pulse, Sweep
from gradingd.control.sensors.belt import BeltMotion
from gradingd.fruit import NOMINAL_DIAMETER_MM, NS_PER_MS, NS_PER_S, Measurements

# Only for fruit whose mass was not measured, such as a photo with no scale.
_NOMINAL_DENSITY_KG_M3 = 950.0
# The diameter is the largest equatorial one, and a fruit may lie with its longer pole forwards.
_LONGEST_OVER_DIAMETER = 1.3
_SAFE_SIGMAS = 4


class AirJet:
    """The ejector of one lane."""

    tolerance_m = 0.002

    def __init__(self, jet: Jet, machine: Machine) -> None:
        self._jet = jet
        self._lanes = machine.lanes
        self._scatter_mm = machine.belt.scatter_mm
        self._rise_ns = round(jet.rise_ms * NS_PER_MS)
        self.distance_m = jet.distance_m
        self.reach_m = jet.distance_m - LARGEST_FRUIT_M / 2
        self.delay_ns = round(jet.delay_ms * NS_PER_MS)
        self.lead_ns = round(jet.lead_ms * NS_PER_MS)
        self.jitter_ms = jet.jitter_ms
        self.pressure_bar: float | None = jet.pressure_bar

    def plan(self, belt: BeltMotion, position_m: float, measurements: Measurements) -> Pulse | None:
        """Return a pulse that is centred on the fruit's passage through the jet."""
        arrival_ns = belt.time_at_ns(position_m + self.distance_m)
        if arrival_ns is None:
            return None
        # Air that flows before the fruit comes or after it has gone can only hit a neighbour.
        passage_ns = round(_length_m(measurements) / belt.speed_m_s * NS_PER_S)
        length_ns = pulse_length_ns(measurements, self._jet, self._lanes)
        length_ns = min(length_ns, passage_ns + self._rise_ns)
        # The start of a pulse is weak, so its middle by impulse lies a quarter of the rise later.
        fire_ns = arrival_ns - length_ns // 2 - self._rise_ns // 4 - self.delay_ns
        return Pulse(fire_ns - self.lead_ns, fire_ns, length_ns)

    def sweep(self, belt: BeltMotion, pulse: Pulse, error_m: float) -> Sweep:
        """Return what a pulse might blow on."""
        air_ns = pulse.fire_ns + self.delay_ns
        first_m = belt.position_at_m(air_ns) - self.distance_m
        last_m = belt.position_at_m(air_ns + pulse.length_ns) - self.distance_m
        sigma_m = math.hypot(self._scatter_mm, self.jitter_ms * belt.speed_m_s) / 1000
        doubt_m = _SAFE_SIGMAS * sigma_m + error_m
        return Sweep(first_m - doubt_m, last_m + doubt_m, _length_m)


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


def _length_m(measurements: Measurements) -> float:
    """Return the most that a fruit can measure along the belt. Unmeasured, it is large."""
    if measurements.diameter_mm is None:
        return LARGEST_FRUIT_M
    ratio = measurements.axis_ratio or _LONGEST_OVER_DIAMETER
    return min(measurements.diameter_mm / 1000 * ratio, LONGEST_FRUIT_M)
