import sys
from dataclasses import replace

import pytest

from gradingd.protocol.machine import CancelValve, ValveCommand, ValveReport
from hwsim.mirrors.impeller import first_launch
from hwsim.mirrors.sorter import Sorter
from hwsim.rig import FLOOR, Landing
from tests.hwsim.rigs import rig

PUNCTUAL = {"jets": [{"distance_m": 2.0, "jitter_ms": 0}, {"distance_m": 2.4, "jitter_ms": 0}]}


def pulse(air_ms, length_ms, lane=1):
    return ValveCommand(1, 1, lane, round((air_ms - 12) * 1e6), round(length_ms * 1e6))


def sort(*messages, faults=(), behind_m=(0,)):
    """Fruit of 80 mm and 200 g. The first covers jet 1 from 490 to 510 ms, jet 2 from 590."""
    machine = rig(*faults, config=PUNCTUAL)
    sorter = Sorter(machine)
    for number, at_m in enumerate(behind_m, start=1):
        fruit = replace(first_launch(machine), rides_at_m=at_m, mass_kg=0.2, length_m=0.08)
        sorter.take(replace(fruit, fruit=number))
    for message in messages:
        sorter.handle(message, 0)
    outcomes = list(sorter.advance(sys.maxsize))
    landings = sorted(
        (one for one in outcomes if isinstance(one, Landing)), key=lambda one: one.fruit
    )
    return landings, [one for one in outcomes if isinstance(one, ValveReport)]


@pytest.mark.parametrize(
    ("command", "pushed_ms", "lane"),
    [
        (pulse(495, 7), 7 - 1, 1),  # the rise costs half of its 2 ms
        (pulse(595, 7, lane=2), 7 - 1, 2),
        (pulse(480, 15), 5, 1),  # at full thrust before the fruit comes
        (pulse(505, 50), 5 - 1, 1),  # the fruit leaves first
        (pulse(480, 50), 20, FLOOR),
        (pulse(595, 1, lane=2), 1**2 / (2 * 2), 3),  # closed while still rising
        (pulse(611, 7, lane=2), 0, 3),
    ],
)
def test_the_lane_follows_from_the_impulse(command, pushed_ms, lane):
    [landing], _ = sort(command)
    assert landing.sideways_m_s == pytest.approx(19 * pushed_ms / 1000 / 0.2)
    assert (landing.lane, landing.commanded_lane) == (lane, command.lane)


def test_a_mistimed_pulse_takes_the_neighbour_instead():
    landings, _ = sort(pulse(520, 7), behind_m=(0, 0.1))
    assert [(one.lane, one.commanded_lane) for one in landings] == [(3, 1), (1, 3)]


def test_overlapping_pulses_do_not_add_up():
    [landing], _ = sort(pulse(495, 5), replace(pulse(497, 5), fruit=9))
    assert landing.sideways_m_s == pytest.approx(19 * 0.006 / 0.2)


def test_a_command_can_be_replaced_or_cancelled():
    [landing], reports = sort(pulse(495, 7), pulse(595, 7, lane=2))
    assert (landing.lane, len(reports)) == (2, 1)
    [landing], reports = sort(pulse(495, 7), CancelValve(1, 1))
    assert (landing.lane, landing.commanded_lane, reports) == (3, 3, [])


def test_a_late_command_is_refused_and_never_fires():
    sorter, command = Sorter(rig()), pulse(495, 7)
    assert not sorter.handle(command, now_ns=command.fire_ns + 1).accepted
    assert list(sorter.advance(sys.maxsize)) == []


def test_thrust_falls_with_the_pressure():
    leak = {"kind": "low_pressure", "factor": 0.8, "ramp_s": 0.1}
    [landing], [report] = sort(pulse(495, 7), faults=[leak])
    assert landing.sideways_m_s == pytest.approx(0.8 * 19 * 0.006 / 0.2)
    assert report.pressure_bar == pytest.approx(4)


@pytest.mark.parametrize(
    ("fault", "lanes", "delay_ns", "closed"),
    [
        ({"kind": "slow_valve", "extra_ms": 20}, [3, 3], 32_000_000, True),
        ({"kind": "stuck_valve"}, [3, 3], None, True),
        ({"kind": "stuck_valve", "open": True}, [FLOOR, FLOOR], 12_000_000, False),
        ({"kind": "stuck_valve", "lane": 2}, [1, 3], 12_000_000, True),
    ],
)
def test_a_faulty_valve_acts_and_reports_as_it_is(fault, lanes, delay_ns, closed):
    landings, [report] = sort(pulse(495, 7), faults=[fault], behind_m=(0, 0.4))
    assert [one.lane for one in landings] == lanes
    assert (report.delay_ns, report.closed) == (delay_ns, closed)
