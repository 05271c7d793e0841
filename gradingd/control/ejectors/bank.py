"""All the ejectors of a line."""

from gradingd.config.machine import Jet, Machine
from gradingd.control.ejectors.cups import Solenoid
from gradingd.control.ejectors.jets import AirJet
from gradingd.control.ejectors.pulse import Ejector
from gradingd.control.sensors.belt import BeltMotion


class Bank:
    """Gives the ejector of each lane but the default one."""

    def __init__(self, machine: Machine) -> None:
        self._ejectors: list[Ejector] = [
            AirJet(each, machine)
            if isinstance(each, Jet)
            else Solenoid(each, machine.belt.speed_m_s)
            for each in machine.ejectors
        ]
        self.ride_m = self._ejectors[-1].distance_m
        # One that is further on and needs no more warning than another sets no deadline.
        self._urgent: list[tuple[float, int]] = []
        for reach_m, warning_ns in sorted(
            (e.reach_m, e.delay_ns + e.lead_ns) for e in self._ejectors
        ):
            if not self._urgent or warning_ns > self._urgent[-1][1]:
                self._urgent.append((reach_m, warning_ns))

    def __getitem__(self, lane: int) -> Ejector:
        return self._ejectors[lane - 1]

    def deadline_ns(self, belt: BeltMotion, position_m: float) -> int | None:
        """Return the last moment at which a fruit of any size can still be sent to any lane."""
        deadlines_ns = []
        for reach_m, warning_ns in self._urgent:
            reached_ns = belt.time_at_ns(position_m + reach_m)
            if reached_ns is None:
                return None
            deadlines_ns.append(reached_ns - warning_ns)
        return min(deadlines_ns)
