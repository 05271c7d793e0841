"""The roller machine's pictures, truth and signals, with no grader."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from gradingd.capture.images import Label
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol.machine import CancelValve, Eject, Fired, Weight
from hwsim.fruit.body import grow
from hwsim.fruit.crop import Crop
from hwsim.render.shading import Box, Lighting
from hwsim.render.shading import draw_fruit as draw_directly
from hwsim.rig import Carried, Landing, Outlets, Shot
from hwsim.rollers.chain import Chain
from hwsim.rollers.cups import Cups
from hwsim.rollers.drawing import Lens, draw_fruit
from hwsim.rollers.overhead import Overhead
from hwsim.rollers.peel_map import bake
from hwsim.rollers.truth import passage
from tests.hwsim.rigs import rollers

STEADY = {"slip_pct": 0, "wobble_deg": 0, "seat_error_mm": 0, "stalled_share": 0}
SINGLE = {"single_share": 1, "double_share": 0}


def overhead(*faults, ball_mm=None, **options):
    return Overhead(rollers(*faults, **options), (1, 2), ball_mm)


def events(machine, kind, is_fed=lambda _: True):
    chain, found = Chain(machine), []
    while chain.feeding:
        found += [one for one in chain.advance(chain.next_ns, is_fed) if isinstance(one, kind)]
    return found


@pytest.mark.parametrize("number", range(3))
def test_a_baked_fruit_is_the_fruit_that_the_mirrors_show(number):
    fruit = grow(1, number, Crop(shares=(0, 0.5, 0.5), every_view_blemished=True))
    baked, direct = np.zeros((2, 260, 260, 3), np.uint8)
    baked_labels, labels = np.zeros((2, 260, 260), np.uint8)
    far = (np.array([0, 0, 3000.0]), Lens(260, 260, 6000), np.ones(3))
    draw_fruit(fruit, bake(fruit, 0.5), fruit.orientation, *far, baked, baked_labels)
    lighting = Lighting(0.17, 0.66, 0.15, 0.6, 1, (1, 1, 1), [])
    axes, middle = np.diag([1.0, 1, -1]), (129.5, 129.5)
    draw_directly(fruit, axes, middle, 0.5, lighting, Box(0, 0, 260, 260), direct, labels)
    assert np.median(np.abs(baked.astype(int) - direct)[labels > 0][:, :2]) <= 2
    marked, baked_marked = labels > Label.PEEL, baked_labels > Label.PEEL
    assert baked_marked.sum() == pytest.approx(marked.sum(), rel=0.1)
    assert (marked & baked_marked).sum() > 0.75 * marked.sum() > 20


@pytest.mark.parametrize(("travel", "lines_px"), [("+x", (170, 470)), ("-y", (150, 450))])
def test_a_carrier_is_under_the_middle_at_its_trigger_and_moves_as_the_camera_says(
    travel, lines_px
):
    camera = {"travel": travel, "lines_px": lines_px, "width": 640}
    world = overhead(ball_mm=73, count=1, config={"camera": camera}, rollers=STEADY)
    frame, along = 3 * world.lines[1].last, "xy".index(travel[1])
    for step in (0, 1):
        labels = world.expose(frame + step, labels=True).labels
        _, _, stats, centres = cv2.connectedComponentsWithStats(labels)
        assert centres[1:, 1 - along] == pytest.approx(lines_px, abs=0.3)
        moved_px = int(f"{travel[0]}1") * step * 200 / 3
        assert centres[1:, along] == pytest.approx(319.5 + moved_px, abs=0.3)
        assert np.sqrt(stats[1:, cv2.CC_STAT_AREA] / math.pi) == pytest.approx(73, abs=0.3)


def test_fruit_turns_in_inverse_proportion_to_its_size():
    for diameter_mm, turn_deg in ((73, 24), (100, 17.52)):
        carriers = overhead(ball_mm=diameter_mm, rollers=STEADY).lines[1]
        [ride] = carriers.rides(carriers.last)
        turn = np.degrees(cv2.Rodrigues(ride.turns[1] @ ride.turns[0].T)[0][:, 0])
        assert turn == pytest.approx([0, -turn_deg, 0], abs=0.01)


def test_the_truth_says_how_much_of_the_peel_came_into_view():
    turning, stalled = (
        passage(world := overhead(*faults, rollers=STEADY | SINGLE), 1, world.lines[1].first)
        for faults in ([], [{"kind": "stalled_fruit", "share": 1}])
    )
    assert 15 <= len(turning.boxes) <= 18
    assert 80 < turning.coverage_pct < 91
    assert 25 < stalled.coverage_pct < 40  # a quarter, and what the moving viewpoint adds
    assert (turning.stalled, stalled.stalled) == (False, True)


def test_a_defect_that_never_faces_the_camera_is_not_in_the_seen_grade():
    stalled = {"kind": "stalled_fruit", "share": 1}
    world = overhead(stalled, rollers=SINGLE, crop={"shares": (0, 1, 0)})
    ways = [passage(world, 1, world.lines[1].first + later) for later in range(6)]
    assert {way.truth.grade for way in ways} == {"II"}
    assert {way.seen_grade for way in ways} == {"I", "II"}


def test_neighbours_touch_but_do_not_overlap():
    carriers = overhead(rollers=SINGLE | {"seat_error_mm": 10}).lines[1]
    gaps_mm = []
    for carrier in range(carriers.first, carriers.first + 30):
        [ahead], [behind] = carriers.rides(carrier), carriers.rides(carrier + 1)
        apart_mm = ahead.places_mm[15] - behind.places_mm[12] + (100, 0, 0)
        gaps_mm.append(math.hypot(*apart_mm) - ahead.reach_mm[15, 0] - behind.reach_mm[12, 0])
    assert min(gaps_mm) == pytest.approx(0, abs=1)


def test_the_chain_triggers_every_carrier_and_three_frames_for_each():
    machine = rollers(count=150, specimens=400)
    carried = [one for one in events(machine, Carried) if one.line == 1]
    shots = {shot.at_ns: shot for shot in events(replace(machine, count=20), Shot)}
    assert sum(bool(one.held) for one in carried) == 150
    assert np.mean([bool(one.held) for one in carried[5:155]]) == pytest.approx(0.86, abs=0.07)
    assert [one.fruit for one in carried] == list(range(1, len(carried) + 1))
    assert [one.trigger.cup for one in carried[:140]] == [None, None, *range(130), *range(8)]
    steps = np.diff([one.trigger.count for one in carried])
    assert sorted(set(steps)) == [1000 - 2**32, 1000]
    for one in carried[:20]:
        assert (shots[one.at_ns].place, shots[one.at_ns].count) == (
            3 * one.place,
            one.trigger.count,
        )


def test_a_line_that_is_not_fed_is_empty_in_the_frames_too():
    machine = rollers(count=3, rollers=SINGLE)
    carried, shots = (events(machine, kind, lambda line: line == 2) for kind in (Carried, Shot))
    assert [one.line for one in carried if one.held] == [2, 2, 2]
    shot = next(shot for shot in shots if shot.at_ns == carried[-1].at_ns)
    pixels = Overhead(machine, (1, 2)).shoot(shot)
    assert pixels[:320].max() < 100 < pixels[320:].max()


def test_camera_faults_hit_every_line_under_the_camera():
    faults = [
        {"kind": "frozen_camera", "line": 2, "start_s": 1},
        {"kind": "dropped_frames", "line": 2, "duration_s": 0.95, "share": 1},
    ]
    assert events(rollers(*faults, count=1), Shot)[0].place == 29
    world = overhead(*faults)
    assert (world.expose(33).pixels == world.expose(34).pixels).all()
    assert (world.expose(28).pixels != world.expose(29).pixels).any()


def test_full_outlets_are_reported_as_they_change():
    faults = [
        {"kind": "full_outlet", "line": 1, "lane": lane, "start_s": lane / 4, "duration_s": 0.5}
        for lane in (2, 3)
    ]
    assert [one.full for one in events(rollers(*faults, count=3), Outlets)] == [
        (2,),
        (2, 3),
        (3,),
        (),
    ]


def sort(*faults, early_mm=0, length_ms=1, cancel=False, now_s=0):
    """Aim at lane 2 for the first of two fruit, and return the ack, their lanes and the report."""
    machine = rollers(*faults, count=2, rollers=SINGLE)
    first, second = (one for one in events(machine, Carried) if one.line == 1 and one.held)
    cups = Cups(machine)
    cups.take(first)
    cups.take(second)
    count = (first.trigger.count + 26_000 - 100 - 10 * early_mm) % 2**32
    ack = cups.handle(Eject(1, first.fruit, 2, count, length_ms * NS_PER_MS), now_s * NS_PER_S)
    if cancel:
        cups.handle(CancelValve(1, first.fruit), 0)
    outcomes = list(cups.advance(100 * NS_PER_S))
    landings = sorted((one.fruit, one.lane) for one in outcomes if isinstance(one, Landing))
    fired = [
        (None if one.count is None else one.count - count, one.stuck)
        for one in outcomes
        if isinstance(one, Fired)
    ]
    return ack.accepted, [lane for _, lane in landings], fired


@pytest.mark.parametrize(
    ("options", "lanes"),
    [
        ({"early_mm": 25}, [2, 8]),
        ({"early_mm": 27}, [8, 8]),
        ({"early_mm": -24}, [2, 8]),
        ({"early_mm": -26}, [8, 8]),
        ({"early_mm": -100}, [8, 2]),
        ({"length_ms": 80}, [2, 2]),
    ],
)
def test_a_cup_tips_if_the_solenoid_is_on_within_its_window(options, lanes):
    assert sort(**options) == (True, lanes, [(0, False)])


def test_commands_that_do_not_tip_their_cup():
    assert sort(cancel=True) == (True, [8, 8], [])
    assert sort(now_s=4) == (False, [8, 8], [])
    assert sort({"kind": "stuck_cup", "cups": [3]}) == (True, [8, 8], [(0, True)])
    assert sort({"kind": "stuck_cup", "cups": [3], "sensed": False}) == (True, [8, 8], [(0, False)])
    frozen = {"kind": "bad_encoder", "start_s": 2, "position": 0}
    assert sort(frozen) == (True, [8, 8], [(None, False)])


def test_a_command_fires_at_its_count_whatever_the_chain_or_the_encoder_does():
    assert sort({"kind": "belt_stop", "start_s": 2})[1] == [2, 8]
    slipping = {"kind": "bad_encoder", "start_s": 2, "duration_s": 1, "position": 0.9}
    assert sort(slipping) == (True, [8, 2], [(0, False)])


def test_the_load_cell_reads_the_cups_own_tare_with_its_noise_and_drift():
    drift = {"kind": "load_cell_drift", "start_s": 5, "ramp_s": 0.01, "by_g": 20}
    machine = rollers(drift, count=80, config={"rollers": {"cups": 10}})
    cups, rest_g = Cups(machine), np.zeros((8, 10))
    carried = [one for one in events(machine, Carried) if one.line == 1][:80]
    for one in carried:
        cups.take(one)
    weights = [one for one in cups.advance(100 * NS_PER_S) if isinstance(one, Weight)]
    for place, (one, weight) in enumerate(zip(carried, weights, strict=True)):
        rest_g.flat[place] = weight.gross_g - sum(fruit.mass_g for fruit in one.held)
    assert rest_g[:3].std(axis=0, ddof=1).mean() == pytest.approx(0.9, abs=0.4)
    assert rest_g[:3].mean(axis=0).std() > 2.5
    assert rest_g[4:].mean() - rest_g[:3].mean() == pytest.approx(20, abs=1)
