"""What the machine reports of its belt, which is the truth unless the encoder is bad."""

from collections.abc import Iterator
from itertools import count

from gradingd.protocol.machine import BeltReport
from hwsim.rig import Rig
from hwsim.scenario import BadEncoder

_READING_S = 0.01
_STEADY_READINGS = 10  # a belt that keeps its speed reports only one reading in so many


def belt_reports(rig: Rig, line: int) -> Iterator[BeltReport]:
    """Yield one line's reports for ever. Some may be silent."""
    belt, last_m_s = rig.belts[line], None
    faults = [
        fault
        for fault in rig.scenario.faults
        if isinstance(fault, BadEncoder) and fault.line in (None, line)
    ]
    for reading in count():
        at_s = reading * _READING_S
        position_m, speed_m_s = belt.position_m(at_s), belt.speed_m_s(at_s)
        for fault in faults:
            if at_s >= fault.start_s:
                travel_m = belt.position_m(min(at_s, fault.end_s)) - belt.position_m(fault.start_s)
                position_m += fault.jump_m + (fault.position - 1) * travel_m
                speed_m_s *= fault.speed if at_s < fault.end_s else 1
        if speed_m_s != last_m_s or reading % _STEADY_READINGS == 0:
            yield BeltReport(line, rig.time_ns(at_s), position_m, speed_m_s)
        last_m_s = speed_m_s


def is_silent(rig: Rig, report: BeltReport) -> bool:
    """Tell whether a report never leaves the machine."""
    faults = rig.faults(BadEncoder, report.line, rig.seconds(report.at_ns))
    return any(fault.silent for fault in faults)
