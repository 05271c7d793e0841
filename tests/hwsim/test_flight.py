import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hwsim.belt import BeltTravel
from hwsim.mirrors.flight import Flight, State, accelerate
from hwsim.mirrors.impeller import COMMITTED_NS, Impeller, launches
from hwsim.rig import Launch
from hwsim.scenario import BeltDrift, BeltStop
from tests.hwsim.rigs import rig

LEVEL = State(0.0, np.zeros(3), np.array([4.0, 0, 0]))
PERFECT = dict.fromkeys(
    [
        *("feed_jitter_mm", "grip_error_pct", "speed_error_pct"),
        *("aim_error_deg", "spin_error_rad_s", "trigger_error_mm"),
    ],
    0,
)


def test_a_level_throw_in_a_vacuum_is_a_parabola():
    flight = Flight(0.04, 0.2, air_kg_m3=0)
    end = flight.reaching(LEVEL, 0.25)
    assert end.at_s == pytest.approx(0.0625)
    assert end.position_m == pytest.approx([0.25, 0, -9.81 / 2 * 0.0625**2])
    assert flight.falling_to(LEVEL, -0.5).at_s == pytest.approx(math.sqrt(1 / 9.81))


@pytest.mark.parametrize(("radius_m", "mass_kg"), [(0.0275, 0.085), (0.05, 0.5)])
def test_drag_alone_follows_the_logarithm(radius_m, mass_kg):
    per_m = 0.5 * 1.2 * 0.44 * math.pi * radius_m**2 / mass_kg
    end = Flight(radius_m, mass_kg, gravity_m_s2=0).after(LEVEL, 2.0)
    assert end.position_m[0] == pytest.approx(math.log1p(per_m * 4 * 2) / per_m, rel=1e-6)
    assert end.velocity_m_s[0] == pytest.approx(4 / (1 + per_m * 4 * 2), rel=1e-6)


def test_spin_turns_the_path_at_a_steady_rate():
    turn_rad_s = 0.5 * 1.2 * math.pi * 0.04**2 * 0.5 * 0.04 * 50 / 0.2
    x, y, _ = Flight(0.04, 0.2, (0, 0, 50), gravity_m_s2=0).after(LEVEL, 1.0).velocity_m_s
    assert math.atan2(y, x) == pytest.approx(turn_rad_s, rel=1e-4)


def test_a_fruit_slips_until_it_has_the_steps_speed_or_the_step_ends():
    assert accelerate(2, 4, 1.0, 10) == pytest.approx((4, 0.2 + 0.4 / 4))
    assert accelerate(2, 4, 0.25, 10) == pytest.approx((3, 0.1))
    assert accelerate(4, 2, 1.0, 10) == pytest.approx((2, 0.2 + 0.4 / 2))


def test_a_perfect_impeller_throws_centred_fruit_400_mm_apart():
    thrown = list(launches(rig(count=5, mechanics=PERFECT, config={"belt": {"scatter_mm": 0}})))
    assert np.diff([one.rides_at_m for one in thrown]) == pytest.approx(0.4, abs=2e-4)
    for launch in thrown:
        assert launch.offset_mm == pytest.approx((0, 0, 0), abs=0.02)
        assert launch.velocity_m_s == pytest.approx((8**0.5, 8**0.5, -9.81 / 32), abs=0.01)
        assert launch.impact_m_s == pytest.approx(9.81 * 0.0625, abs=0.005)


def test_the_reference_machine_scatters_as_specified():
    thrown = list(launches(rig(count=1500)))
    along_mm = [(one.offset_mm[0] + one.offset_mm[1]) / 2**0.5 for one in thrown]
    arrival_mm = [1000 * (one.rides_at_m - 4 * one.at_ns / 1e9) for one in thrown]
    assert 4 < np.abs(along_mm).max() < 5.2
    assert np.std(arrival_mm) == pytest.approx(5, abs=0.3)
    assert abs(np.mean(arrival_mm)) < 0.5
    assert not any(one.neighbours for one in thrown)


def test_slippery_fruit_leaves_too_slowly_and_lands_harder():
    [launch] = launches(rig(count=1, mechanics=PERFECT | {"grip_g": 0.3}))
    speed_m_s = math.sqrt(2**2 + 2 * 0.3 * 9.81)
    assert math.hypot(*launch.velocity_m_s[:2]) == pytest.approx(speed_m_s, abs=0.01)
    assert launch.impact_m_s == pytest.approx(math.hypot(4 - speed_m_s, 0.613), abs=0.01)


def test_touching_fruit_shows_in_each_others_frames():
    first, second = launches(rig({"kind": "doubles", "share": 1}, count=2, mechanics=PERFECT))
    [(specimen, offset_mm)] = first.neighbours
    assert specimen == second.specimen
    assert -(2**0.5) * offset_mm[0] == pytest.approx(500 * (first.length_m + second.length_m), 0.01)
    assert second.neighbours[0][0] == first.specimen


def test_a_stopped_line_feeds_nothing_more_while_the_other_goes_on():
    impeller = Impeller(rig(count=20, lines=(1, 2)))
    early = [one for one in impeller.advance(10**9 - COMMITTED_NS) if isinstance(one, Launch)]
    impeller.stop(1)
    rest = [one for one in impeller.play_out() if isinstance(one, Launch)]
    assert {one.line for one in early} == {1, 2}
    assert {one.line for one in rest} == {2}
    assert [one.fruit for one in early + rest if one.line == 2] == list(range(1, 21))


def test_a_stop_costs_the_belt_its_duration():
    belt = BeltTravel(4, [BeltStop(kind="belt_stop", start_s=1, duration_s=3, ramp_s=0.5)])
    assert [belt.position_m(at_s) for at_s in (1, 1.5, 4, 10)] == pytest.approx([4, 5, 5, 28])
    assert [belt.speed_m_s(at_s) for at_s in (1.25, 2, 10)] == pytest.approx([2, 0, 4])


@given(st.floats(0, 5), st.floats(0.01, 5), st.floats(0.01, 5), st.floats(0, 60))
def test_the_belts_time_and_position_are_inverses(start_s, duration_s, ramp_s, position_m):
    stop = BeltStop(kind="belt_stop", start_s=start_s, duration_s=duration_s, ramp_s=ramp_s)
    belt = BeltTravel(4, [stop, BeltDrift(kind="belt_drift", start_s=2, ramp_s=3)])
    assert belt.position_m(belt.time_s(position_m)) == pytest.approx(position_m, abs=1e-6)
