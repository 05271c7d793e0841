"""Carriers, weights, outlets and commands by position, on a fake clock."""

import pytest

from gradingd.config.machine import Encoder
from gradingd.config.settings import Config
from gradingd.control.greeting import misfit
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import Reason
from gradingd.inspection import Step
from gradingd.protocol.machine import (
    CancelValve,
    Eject,
    Empty,
    EncoderReport,
    Fired,
    Hello,
    MachineFault,
    StopFeeding,
    Trigger,
    ValveCommand,
)
from tests.control.roller_world import CONFIG, RollerWorld
from tests.control.world import COSTS_MS, World

LAP = ["empty"] * 4


def line(*loads, **options):
    return RollerWorld({1: [*loads]}, **options)


def test_each_grade_is_tipped_and_an_empty_carrier_is_no_fruit():
    world = line("sound", "empty", "scarred", "double", "rotten", "stalled", zero=60_000).run()

    assert world.outcomes() == {
        **{0: (1, "confirmed"), 2: (2, "confirmed"), 4: (3, "confirmed")},
        **{3: Reason.DOUBLE, 5: Reason.LOW_COVERAGE},
    }
    assert world.landed == {(1, 0): 1, (1, 2): 2, (1, 4): 3}
    assert world.sent(Empty) == [Empty(1, 1)] and not world.held_frames and not world.alarms
    # 0.15 m to the camera and 0.6 m on, less the window and the solenoid's delay, past the wrap.
    assert world.sent(Eject)[0] == Eject(1, 0, 1, 60_000 + 7150 - 65_536, 50 * MS)


def test_a_mass_is_weighed_once_its_own_cup_has_been_empty():
    world = line("empty", "sound", "sound", "sound", "sound", "sound").run()

    masses = [(each.measurements.mass_g, each.measurements.weighed) for each in world.decisions]
    assert masses == [(200, False)] * 3 + [(190, True), (200, False)]


def test_drift_is_allowed_for_and_raises_an_alarm_until_it_is_acknowledged():
    world = line(*LAP * 4, "sound")
    world.at(world.ms_at(world.place_m(3) + 0.26), setattr, world, "drift_g", 12)
    world.run()

    assert world.decisions[0].measurements.mass_g == pytest.approx(190, abs=0.5)
    assert "+12 g" in world.alarms["load_cell_drift"]
    world.scheduler.acknowledge(world.now_ns)
    assert not world.alarms


def test_a_second_fruit_that_only_the_load_cell_finds_goes_round():
    assert line("empty", "twins").run().outcomes() == {1: Reason.WRONG_WEIGHT}


def test_fruit_whose_weights_never_come_is_sorted_by_its_estimate():
    world = line(*LAP, *["sound"] * 4)
    world.lost = {("weight", carrier) for carrier in range(4, 8)}
    world.run()

    assert len(world.landed) == 4 and list(world.alarms) == ["no_weight"]
    assert not any(decision.measurements.weighed for decision in world.decisions)


@pytest.mark.parametrize(
    ("changes", "outcome", "landed"),
    [
        ({0: (1,)}, (4, "confirmed"), 4),
        ({600: (1,)}, (4, "confirmed"), 4),  # after its command had left
        ({0: (1, 4)}, (1, "no_outlet"), None),
        ({0: (1, 4), 800: ()}, (4, "confirmed"), 4),  # freed when it had passed the first
    ],
)
def test_a_full_outlet_is_passed_over(changes, outcome, landed):
    world = line("sound", *LAP * 2)
    for ms, lanes in changes.items():
        world.at(ms, world.fill, 1, *lanes)
    world.run()

    assert (world.outcomes()[0], world.landed.get((1, 0))) == (outcome, landed)
    assert ("outlets_full" in world.alarms) == (landed is None)


def test_a_stuck_cup_is_named_and_three_in_a_row_stop_the_feed():
    world = line(*["sound"] * 5)
    world.stuck = {0, 2, 3, 4}
    world.run(800)
    assert "Cup 0" in world.alarms["stuck_cup"] and not world.sent(StopFeeding)

    world.run()
    assert world.outcomes()[4] == (1, "stuck") and "outlet 1" in world.sent(StopFeeding)[0].reason


def test_a_command_outlasts_a_standstill():
    world = line("sound", *LAP * 2, speeds=[(450, 0), (5000, 1.0)]).run(4990)
    assert len(world.sent(Eject)) == 1 and not world.sent(CancelValve)

    assert world.run().landed == {(1, 0): 1}


def test_a_restart_of_the_plc_voids_its_queue_and_later_fruit_is_sorted():
    world = line("sound", "sound", "sound", "sound", *LAP, "sound")
    world.at(560, world.restart_plc)
    world.run()

    outcomes = [world.outcomes()[carrier] for carrier in (0, 1, 2, 3, 8)]
    assert outcomes == [*[(1, "cancelled")] * 2, *[Reason.UNTRACKED] * 2, (1, "confirmed")]
    assert world.landed == {(1, 8): 1} and "voided" in world.alarms


def test_an_encoder_of_the_wrong_scale_tips_nothing():
    world = line(*["sound"] * 12)
    world.at(0, world.lie, 1.06)
    world.run()

    assert not world.landed and "one pitch apart" in world.sent(StopFeeding)[0].reason


def tipped_after_a_jump(scale, ms, lost, speeds=()):
    """Return the ungraded cups that are tipped, if the triggers after the next one are lost."""
    world = line("double", "sound", "double", "sound", *["empty"] * 12, speeds=speeds)
    world.at(ms, world.lie, scale)
    following = int((world.position_m(ms) - world.place_m(0)) // 0.1) + 2
    world.lost = {("trigger", following + k) for k in range(lost)}
    return {carrier for _, carrier in world.run().landed} - {1, 3}


@pytest.mark.parametrize("scale", [0.5, 0.8, 0.9, 1.1, 1.25, 1.5])
@pytest.mark.parametrize("lost", [0, 1, 2, 3, 4, 8])
def test_lost_triggers_do_not_hide_an_encoder_that_has_just_gone_wrong(scale, lost):
    assert not [ms for ms in range(350, 1050, 24) if tipped_after_a_jump(scale, ms, lost)]


@pytest.mark.parametrize("scale", [0.8, 1.25])
def test_nor_one_that_went_wrong_while_the_chain_stood(scale):
    for stop_ms in range(560, 900, 24):
        assert not tipped_after_a_jump(scale, 1500, 4, [(stop_ms, 0), (2000, 1.0)])


@pytest.mark.parametrize("scale", [0.5, 1.5])
def test_nor_one_that_is_off_by_whole_pitches_between_the_triggers_that_come(scale):
    world = line(*["double", "empty", "sound", "empty"] * 2, *LAP * 2)
    world.at(30, world.lie, scale)
    world.lost = {("trigger", carrier) for carrier in range(1, 16, 2)}

    assert not world.run().landed


def test_lost_triggers_cost_no_other_fruit_while_the_chain_keeps_its_pace():
    world = line(*["sound"] * 4, *["empty"] * 8)
    world.lost = {("trigger", carrier) for carrier in range(5, 10)}

    assert len(world.run().landed) == 4


@pytest.mark.parametrize("start_ms", range(700, 800, 20))
def test_a_chain_that_ramps_to_a_stop_and_back_loses_one_fruit_at_most(start_ms):
    down = [(start_ms + 20 * step, 1 - step / 100) for step in range(1, 101)]
    up = [(start_ms + 3000 + 20 * step, step / 100) for step in range(1, 101)]
    world = line(*["sound"] * 30, *["empty"] * 8, speeds=down + up).run(10_000)

    assert len(world.landed) >= 29


def test_a_frozen_camera_stops_the_feed_and_weights_tell_which_cups_held_fruit():
    world = line(*LAP, "empty", "sound", "empty", "sound", "empty")
    world.at(world.ms_at(world.place_m(3.5)), setattr, world, "camera_frozen", True)
    world.run()

    assert world.outcomes() == {5: Reason.STALE, 7: Reason.STALE} and world.sent(StopFeeding)


def test_lost_frames_are_counted_and_many_raise_an_alarm():
    world = line(*["sound"] * 24)
    world.lost = {("frame", carrier) for carrier in range(3, 18)}
    world.run()

    assert world.scheduler.tally.totals.shed == {"lost_frame": 15}
    assert world.alarms.keys() >= {"lost_frames", "no_frame"}
    assert {carrier for _, carrier in world.landed} == {0, 1, *range(18, 24)}


def test_a_camera_process_that_is_too_slow_sheds_frames_and_keeps_its_fruit_in_time():
    world = line(*["sound"] * 80, costs_ms={**COSTS_MS, None: 105}).run()

    assert 0 < world.scheduler.tally.totals.shed["lost_frame"] < 15
    assert len(world.landed) > 60


def test_a_machines_own_fault_stands_until_it_clears_it():
    world = line("empty")
    world.say(MachineFault(1, "camera_lost", "The camera is unplugged. Plug it in."))
    world.run()
    assert "camera_lost" in world.alarms and world.sent(StopFeeding)

    world.say(MachineFault(1, "camera_lost"))
    assert list(world.alarms) == ["feed_stopped"]


def jets_by_position():
    world = World(version=2, encoder=Encoder(wrap=1 << 17))
    world.say(EncoderReport(1, 0, 130_000, 4.0))
    world.at(10, world.say, Trigger(1, 1, 12 * MS, 130_400))  # its count is right, its time not
    world.at(10, world.frame, 1)
    return world.run(20)


def test_jets_are_commanded_by_position_as_soon_as_the_verdict_is_known():
    world = jets_by_position()

    # 2 m on, less 4 m/s times the delay, half of 6.8 ms and a quarter of the rise.
    [command] = world.sent(Eject)
    assert command.count == pytest.approx(130_400 + 20_000 - 636 - (1 << 17), abs=1)
    world.at(500, world.say, Fired(1, 1, 1, command.count))
    assert world.run().decisions[0].valve == "confirmed" and not world.sent(ValveCommand)


@pytest.mark.parametrize(
    ("lane", "off", "valve"), [(2, 0, "fault"), (1, 300, "fault"), (1, None, "cancelled")]
)
def test_what_was_fired_is_held_against_the_command(lane, off, valve):
    world = jets_by_position()
    count = None if off is None else world.sent(Eject)[0].count + off
    world.at(500, world.say, Fired(1, 1, lane, count))

    assert world.run().decisions[0].valve == valve
    assert ("misfired" in world.alarms) == (valve == "fault")


def test_a_jets_count_moves_with_the_belts_speed():
    world = jets_by_position()
    world.armed[1, 1, 1] = None
    world.at(100, world.say, EncoderReport(1, 100 * MS, 134_000 - (1 << 17), 2.0))
    first, second = world.run(800).sent(Eject)

    assert second.count - first.count == pytest.approx(318, abs=1) and world.sent(CancelValve)


def test_fruit_is_decided_although_a_false_standstill_holds_off_its_deadline():
    world = World(costs_ms={**COSTS_MS, Step.STEM: 10**9})
    world.belt(0, 0, 4.0)
    world.fruit(1, 1, "rotten")  # its verdict comes early, and its last step never
    world.belt(50, 0.2, 0)
    world.belt(100, 0.4, 0)

    assert [decision.verdict.grade for decision in world.run(1000).decisions] == ["III"]


@pytest.mark.parametrize(
    ("hello", "config", "words"),
    [
        (Hello(encoder=Encoder()), CONFIG, "version=2"),
        (Hello(version=2, encoder=Encoder(), frames="camera"), Config(), "set up for mirrors"),
        (Hello(version=2, frames="camera"), CONFIG, "cannot be ejected"),
        (Hello(version=2, weighs=True), CONFIG, "Only carriers"),
        (Hello(version=2, encoder=Encoder(wrap=1 << 16)), Config(), "wraps every 6.55 m"),
    ],
)
def test_a_machine_that_cannot_be_served_is_told_why(hello, config, words):
    assert words in misfit(hello, config)
