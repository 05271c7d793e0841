"""A cup tips if its outlet's solenoid is on while it passes, whatever it holds."""

from gradingd.config.machine import Outlet
from gradingd.control.ejectors.pulse import Pulse, Sweep
from gradingd.control.sensors.belt import BeltMotion
from gradingd.fruit import NS_PER_MS, NS_PER_S, Measurements


class Solenoid:
    """The ejector of one outlet."""

    jitter_ms = 0.0
    pressure_bar: float | None = None

    def __init__(self, outlet: Outlet, nominal_m_s: float) -> None:
        self._window_m = outlet.window_mm / 1000
        self._nominal_m_s = nominal_m_s
        self.distance_m = outlet.distance_m
        self.reach_m = outlet.distance_m - self._window_m
        self.delay_ns = round(outlet.delay_ms * NS_PER_MS)
        self.lead_ns = round(outlet.lead_ms * NS_PER_MS)
        self.tolerance_m = self._window_m / 4

    def plan(self, belt: BeltMotion, position_m: float, _: Measurements) -> Pulse | None:
        """Return a pulse that is centred on the cup's way through its window."""
        arrival_ns = belt.time_at_ns(position_m + self.distance_m)
        if arrival_ns is None:
            return None
        # No longer on a slow chain, which might speed up and bring the next cup.
        length_ns = round(2 * self._window_m / max(belt.speed_m_s, self._nominal_m_s) * NS_PER_S)
        fire_ns = arrival_ns - length_ns // 2 - self.delay_ns
        return Pulse(fire_ns - self.lead_ns, fire_ns, length_ns)

    def sweep(self, belt: BeltMotion, pulse: Pulse, error_m: float) -> Sweep:
        """Return the cups that a pulse might tip."""
        on_ns = pulse.fire_ns + self.delay_ns
        first_m = belt.position_at_m(on_ns) - self.distance_m
        last_m = belt.position_at_m(on_ns + pulse.length_ns) - self.distance_m
        return Sweep(first_m - error_m, last_m + error_m, self._length_m)

    def _length_m(self, _: Measurements) -> float:
        return 2 * self._window_m
