import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.config.machine import Machine
from gradingd.control.ejectors.bank import Bank
from gradingd.control.ejectors.jets import pulse_length_ns
from gradingd.control.sensors.belt import BeltMotion
from gradingd.fruit import NS_PER_MS, Measurements

MACHINE = Machine()
JETS = Bank(MACHINE)
BELT = BeltMotion(at_ns=0, position_m=0.0, speed_m_s=4.0)
ORANGE = Measurements(diameter_mm=75, mass_g=190, axis_ratio=1.1)


def length_ms(**measured):
    return pulse_length_ns(Measurements(**measured), MACHINE.jets[0], MACHINE.lanes) / NS_PER_MS


def test_a_pulse_gives_the_middle_of_the_lanes_speeds():
    assert length_ms(mass_g=190) == pytest.approx(190 * 0.55 / 19 + 1)
    assert length_ms(mass_g=19) == pytest.approx((2 * 0.55 * 2) ** 0.5)


def test_a_fruit_with_no_mass_is_taken_at_its_size_or_else_the_nominal_one():
    assert length_ms(diameter_mm=100) == pytest.approx(length_ms(mass_g=497.4), abs=0.01)
    assert length_ms() == length_ms(diameter_mm=73)


def test_the_air_is_centred_on_the_fruit():
    pulse = JETS[2].plan(BELT, 0.4, ORANGE)
    # 2.8 m of belt take 700 ms. Less half of 6.5 ms, a quarter of the rise, and the delay:
    assert pulse.fire_ns / NS_PER_MS == pytest.approx(700 - 3.25 - 0.5 - 12)
    assert pulse.fire_ns - pulse.send_ns == 50 * NS_PER_MS


def test_a_pulse_never_outlasts_the_fruits_passage():
    lead = Measurements(diameter_mm=60, mass_g=5000, axis_ratio=1.0)
    assert JETS[1].plan(BELT, 0, lead).length_ns == (15 + 2) * NS_PER_MS


def test_nothing_is_due_while_the_belt_stands():
    standing = BELT._replace(speed_m_s=0.0)
    assert JETS[1].plan(standing, 0, ORANGE) is None
    assert JETS.deadline_ns(standing, 0) is None


@pytest.mark.parametrize(
    ("gap_m", "touches"), [(0.07, True), (-0.07, True), (0.1, False), (-0.1, False)]
)
def test_only_a_close_neighbour_could_be_touched(gap_m, touches):
    pulse = JETS[1].plan(BELT, 1.0, ORANGE)
    assert JETS[1].sweep(BELT, pulse, 0).touches(1.0 + gap_m, ORANGE) is touches


def test_an_unmeasured_neighbour_is_taken_to_be_large():
    sweep = JETS[1].sweep(BELT, JETS[1].plan(BELT, 0, ORANGE), 0)
    assert not sweep.touches(0.08, ORANGE)
    assert sweep.touches(0.08, Measurements())


@given(st.floats(55, 100), st.floats(0.5, 4.5), st.sampled_from([1, 2]))
def test_a_grade_known_by_the_deadline_leaves_the_whole_lead(diameter_mm, speed_m_s, lane):
    belt = BELT._replace(speed_m_s=speed_m_s)
    pulse = JETS[lane].plan(belt, 0, Measurements(diameter_mm=diameter_mm))
    assert pulse.send_ns >= JETS.deadline_ns(belt, 0)
