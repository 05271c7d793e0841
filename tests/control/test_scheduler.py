from collections import Counter
from dataclasses import replace

import pytest

from gradingd.control.outputs import Assignment
from gradingd.control.scheduling.tracking import MAX_IN_FLIGHT
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import Reason, ValveOutcome
from gradingd.inspection import Step
from gradingd.protocol.events import Gap
from gradingd.protocol.jobs import ExtractJob
from gradingd.protocol.machine import (
    CancelValve,
    Goodbye,
    Hello,
    Image,
    StopFeeding,
    Trigger,
    ValveAck,
    ValveCommand,
    ValveReport,
)
from gradingd.protocol.stages import Setup
from tests.control.world import COSTS_MS, World, rules

DEADLINE_MS = 425.5  # (2 m less half the largest fruit) at 4 m/s, less 12 ms delay and 50 ms lead


def outcomes(world):
    return [(d.verdict.grade, d.verdict.lane, d.verdict.reason, d.valve) for d in world.decisions]


def air_middle_ms(command):
    return (command.fire_ns + command.length_ns / 2) / MS + 12


def test_each_kind_of_fruit_goes_to_its_lane_and_is_logged_in_order():
    world = World()
    for number, kind in enumerate(["scarred", "sound", "rotten", "empty"]):
        world.fruit(100 * number, number, kind)

    assert outcomes(world.run()) == [
        ("II", 2, Reason.DEFECT_AREA, ValveOutcome.CONFIRMED),
        ("I", 1, Reason.SOUND, ValveOutcome.CONFIRMED),
        ("III", 3, Reason.DEFECT_AREA, ValveOutcome.NONE),
        (None, 3, Reason.NO_FRUIT, ValveOutcome.NONE),
    ]
    assert [d.slack_ns and d.slack_ns / MS for d in world.decisions] == [
        DEADLINE_MS - 4,
        DEADLINE_MS - 2,
        DEADLINE_MS - 3,
        None,
    ]


def test_command_leaves_50_ms_ahead_and_the_air_meets_the_fruit():
    world = World()
    world.fruit(0, 1)
    world.run()

    [(sent_ns, command)] = [
        (at, out.message)
        for at, out in world.outputs
        if isinstance(getattr(out, "message", None), ValveCommand)
    ]
    assert command.fire_ns - sent_ns == 50 * MS
    assert air_middle_ms(command) == pytest.approx(500, abs=1)


def test_fruit_whose_frame_never_comes_gets_no_jet():
    world = World()
    world.at(0, world.trigger, 1)

    assert outcomes(world.run()) == [(None, 3, Reason.NO_FRAME, ValveOutcome.NONE)]
    assert world.now_ns / MS == DEADLINE_MS
    assert world.logged("alarm", "name") == ["no_frame"]


def test_frames_pair_with_triggers_by_number_in_any_order():
    world = World()
    world.at(0, world.frame, 2, "rotten")
    world.at(10, world.trigger, 1)
    world.at(110, world.trigger, 2)
    world.at(120, world.frame, 1, "sound")

    assert [d.verdict.grade for d in world.run().decisions] == ["I", "III"]


def test_repeats_strays_and_skipped_numbers_are_logged_and_counted():
    world = World()
    world.fruit(0, 1)
    world.fruit(0, 1)
    world.fruit(100, 5)
    world.at(100, world.frame, 9)
    world.at(100, world.trigger, 6, 2)
    world.at(2000, lambda: None)

    assert [d.fruit.number for d in world.run().decisions] == [1, 5]
    shed = {"repeat": 1, "spare_frame": 1, "wrong_line": 1, "no_trigger": 1}
    assert world.scheduler.tally.totals.shed == shed
    assert world.logged("dropped", "cause") == list(shed)
    assert [(gap.first, gap.last, gap.count) for gap in world.sent(Gap)] == [(2, 4, 3)]


def test_frame_of_another_size_than_the_calibration_is_not_inspected():
    world = World()
    world.at(0, world.trigger, 1)
    world.at(0, world.frame, 1, "sound", 1, Image(640, 480))

    assert outcomes(world.run()) == [(None, 3, Reason.BAD_FRAME, ValveOutcome.NONE)]
    assert not world.sent(Assignment)


@pytest.mark.parametrize("at_ms", [0, 1_700_000_000_000])
def test_trigger_from_another_time_is_late_at_once(at_ms):
    world = World()
    world.at(5000, world.say, Trigger(1, 1, at_ms * MS))
    world.at(5000, world.frame, 1)

    assert outcomes(world.run(5000)) == [(None, 3, Reason.LATE, ValveOutcome.NONE)]


def test_time_saved_on_clean_fruit_goes_to_difficult_fruit():
    world = World(costs_ms=COSTS_MS | {Step.MASKS: 250, Step.STEM: 30})
    for number in range(30):
        world.fruit(100 * number, number, "sound" if number % 3 else "scarred")

    assert Counter(d.verdict.grade for d in world.run().decisions) == {"I": 20, "II": 10}


def test_work_goes_out_by_deadline_and_not_by_arrival():
    world = World(lines=(1, 2, 3), costs_ms=COSTS_MS | {None: 50})
    for line, trigger_ms in [(1, 100), (2, 90), (3, 20)]:
        world.at(100, world.say, Trigger(line, 1, trigger_ms * MS))
        world.at(100, world.frame, 1, "sound", line)

    jobs = [each.job for each in world.run().sent(Assignment)]
    assert [job.frame.line for job in jobs if isinstance(job, ExtractJob)] == [3, 2, 1]


def test_work_that_cannot_change_a_grade_waits_and_then_completes_the_record():
    world = World(costs_ms=COSTS_MS | {Step.MASKS: 120, Step.STEM: 40})
    world.fruit(0, 1, "rotten")
    world.fruit(100, 2, "scarred")
    rotten, scarred = world.run().decisions

    # The second fruit's masks and stem both came before the first one's stem.
    assert scarred.slack_ns / MS == 100 + DEADLINE_MS - (2 + 120 + 120 + 40)
    assert rotten.slack_ns / MS == DEADLINE_MS - 122
    assert (rotten.measurements.complete, rotten.measurements.light_mm2) == (True, 2010)
    assert "2010" in rotten.verdict.limit


def test_a_short_queue_that_never_empties_does_not_starve_the_records():
    lines = range(1, 21)
    world = World(lines=tuple(lines), costs_ms=COSTS_MS | {None: 5})
    # The camera is exactly as fast as the feed, and never catches up with the first burst.
    for number in range(20):
        for line in lines:
            kind = "rotten" if (number, line) == (5, 1) else "sound"
            world.fruit(max(100 * number + 5 * line, 50), number, kind, line)

    decisions = world.run().decisions
    assert Counter(d.verdict.grade for d in decisions) == {"I": 399, "III": 1}
    assert all(d.measurements.complete for d in decisions)


def test_worst_grade_stands_when_there_is_never_slack():
    world = World(costs_ms=COSTS_MS | {Step.STEM: 1000})
    world.fruit(0, 1, "rotten")
    [decision] = world.run().decisions

    assert (decision.verdict.grade, decision.measurements.complete) == ("III", False)


@pytest.mark.parametrize(("slow_step", "cost_ms"), [(None, 5), (Step.MASKS, 4), (Step.MASKS, 49)])
def test_twice_the_capacity_still_grades_nearly_the_capacity_and_then_recovers(slow_step, cost_ms):
    capacity = 1000 / (cost_ms + (slow_step is Step.MASKS))
    lines = range(1, round(2 * capacity / 10) + 1)
    world = World(lines=tuple(lines), costs_ms=COSTS_MS | {slow_step: cost_ms})
    for number in range(50):
        for line in lines:
            world.fruit(100 * (number + line / len(lines)), number, "scarred", line)
    for number in range(56, 66):
        world.fruit(100 * number, number, "scarred")
    world.at(17_000, lambda: None)

    loaded = [d for d in world.run().decisions if 10 <= d.fruit.number < 50]
    assert sum(d.verdict.grade == "II" for d in loaded) >= 0.9 * 4 * capacity
    assert {d.verdict.reason for d in loaded} <= {Reason.DEFECT_AREA, Reason.OVERLOAD, Reason.LATE}
    assert [d.verdict.grade for d in world.decisions if d.fruit.number > 50] == ["II"] * 10
    assert "overload" in world.logged("alarm", "name")
    assert not world.scheduler.alarms.standing


def test_slow_stages_that_share_one_core_finish_the_fruit_that_they_start():
    world = World(costs_ms=dict.fromkeys(COSTS_MS, 40))
    world.one_core = True
    for number in range(100):
        world.fruit(100 * number, number, "scarred")

    # Ten seconds hold 62 fruit of four steps.
    assert sum(d.verdict.grade == "II" for d in world.run().decisions) >= 50


def test_dead_workers_job_goes_to_another_but_only_once():
    world = World(workers=3, costs_ms=COSTS_MS | {None: 20})
    world.fruit(0, 1)
    world.at(10, world.kill_worker, "camera0")
    world.at(100, world.start_worker, "camera0")
    world.fruit(200, 2)
    world.at(210, world.kill_worker, "camera1")
    world.at(220, world.kill_worker, "camera2")

    assert [d.verdict.reason for d in world.run().decisions] == [Reason.SOUND, Reason.STAGE_FAULT]


def test_clean_fruit_is_graded_while_neuro_is_down():
    world = World(lines=tuple(range(1, 41)))
    world.kill_worker("neuro0")
    for line in range(1, 41):
        world.fruit(3 * line, 1, "scarred", line)
    world.fruit(200, 2)

    reasons = Counter(d.verdict.reason for d in world.run().decisions)
    assert reasons == {Reason.STAGE_FAULT: 40, Reason.SOUND: 1}


def test_fruit_keeps_the_lot_and_the_recipe_of_its_trigger():
    world = World(costs_ms=COSTS_MS | {Step.MASKS: 150}, lot="old")
    lenient = rules('[[grades]]\nname="A"\nlane=1\nmax_light_mm2=500\n[[grades]]\nname="B"')
    world.fruit(0, 1, "scarred")
    world.at(50, world.scheduler.lots.set_rules, Setup((lenient,)))
    world.at(50, world.scheduler.lots.start, (1,), "new", 50 * MS)
    world.fruit(100, 2, "scarred")

    assert [(d.lot, d.verdict.grade) for d in world.run().decisions] == [
        ("old", "II"),
        ("new", "A"),
    ]


def test_pulse_that_could_touch_a_neighbour_is_withheld():
    world = World()
    world.fruit(0, 1)
    world.fruit(10, 2, "rotten")

    assert world.run().decisions[0].valve is ValveOutcome.CROWDED
    assert not world.sent(ValveCommand)


def test_slowing_belt_retimes_a_command_that_was_already_sent():
    world = World()
    world.belt(0, 70.0, 4)
    world.fruit(0, 1)
    world.belt(450, 71.8, 2)
    first, second = world.run().sent(ValveCommand)

    assert air_middle_ms(first) == pytest.approx(500, abs=1)
    assert air_middle_ms(second) == pytest.approx(550, abs=1)
    assert list(world.armed.values()) == [second]
    assert world.logged("alarm", "name") == ["belt_speed"]


def test_stopped_belt_cancels_the_command_and_holds_every_deadline():
    world = World()
    world.belt(0, 0, 4)
    world.fruit(0, 1)
    world.at(400, world.trigger, 2)
    world.belt(450, 1.8, 0)
    world.at(3000, world.frame, 2)

    assert world.run(5000).sent(CancelValve) == [CancelValve(1, 1)]
    assert (world.decisions, world.armed) == ([], {})
    assert [alarm.name for alarm in world.scheduler.alarms.standing] == ["belt_stopped"]

    world.belt(6000, 1.8, 4)
    assert [d.valve for d in world.run().decisions] == [ValveOutcome.CONFIRMED] * 2
    middles_ms = [air_middle_ms(command) for command in world.armed.values()]
    assert middles_ms == pytest.approx([6050, 6450], abs=1)
    assert not world.scheduler.alarms.standing


def test_encoder_that_wraps_does_not_move_the_fruit():
    world = World()
    world.belt(0, 999.0, 4)
    world.fruit(0, 1)
    world.belt(300, 0.2, 4)
    [command] = world.run().sent(ValveCommand)

    assert air_middle_ms(command) == pytest.approx(500, abs=1)


def test_belt_that_speeds_past_the_jet_makes_the_pulse_late_and_unfired():
    world = World()
    world.belt(0, 0, 4)
    world.fruit(0, 1)
    world.belt(440, 2.1, 5)

    assert world.run().decisions[0].valve is ValveOutcome.LATE
    assert not world.armed


def test_command_that_the_machine_refuses_is_late():
    world = World()
    world.answers = False
    world.fruit(0, 1)
    world.at(450, lambda: world.say(ValveAck(1, 1, world.armed[1, 1, 1].fire_ns, accepted=False)))

    assert world.run().decisions[0].valve is ValveOutcome.LATE


GOOD_REPORT = ValveReport(1, 1, 1, 12 * MS, pressure_bar=5)


@pytest.mark.parametrize(
    ("seen", "valve", "alarms", "stops"),
    [
        ({}, ValveOutcome.CONFIRMED, [], 0),
        ({"delay_ns": 14 * MS}, ValveOutcome.CONFIRMED, [], 0),
        ({"delay_ns": None}, ValveOutcome.FAULT, ["valve_1"], 1),
        ({"lane": 2}, ValveOutcome.FAULT, ["valve_1"], 1),
        ({"pressure_bar": 8}, ValveOutcome.FAULT, ["pressure"], 1),
        ({"delay_ns": 20 * MS}, ValveOutcome.FAULT, ["valve_1"], 1),
        ({"closed": False}, ValveOutcome.FAULT, ["valve_1"], 1),
        ({"pressure_bar": 4}, ValveOutcome.CONFIRMED, ["pressure"], 0),
        ({"pressure_bar": 2.5}, ValveOutcome.FAULT, ["pressure"], 1),
        ({"lane": 3}, ValveOutcome.UNCONFIRMED, ["unconfirmed"], 0),
    ],
)
def test_valve_report_decides_the_outcome(seen, valve, alarms, stops):
    world = World(reports_valves=True)
    world.fruit(0, 1)
    world.at(520, world.say, replace(GOOD_REPORT, **seen))

    assert world.run().decisions[0].valve is valve
    assert world.logged("alarm", "name") == alarms + ["feed_stopped"] * stops
    assert len(world.sent(StopFeeding)) == stops


def test_valve_alarm_stands_until_the_valve_works_again():
    world = World(reports_valves=True)
    world.at(0, world.say, replace(GOOD_REPORT, delay_ns=None))
    world.at(60_000, lambda: None)
    assert list(world.run().alarms) == ["valve_1", "feed_stopped"]

    world.say(GOOD_REPORT)
    assert list(world.alarms) == ["feed_stopped"]


def test_three_unanswered_commands_stop_the_feed():
    world = World()
    world.answers = False
    for number in range(3):
        world.fruit(100 * number, number)

    assert [d.valve for d in world.run().decisions] == [ValveOutcome.UNCONFIRMED] * 3
    assert world.sent(StopFeeding) == [
        StopFeeding(1, "The valves do not answer. Check the machine's program.")
    ]


def test_machine_that_returns_may_use_the_same_numbers():
    world = World()
    world.fruit(0, 1)
    world.at(100, world.scheduler.disconnect, 1, "gone", 100 * MS)
    world.at(200, world.connect)
    world.fruit(300, 1)

    assert [(d.fruit.connection, d.valve) for d in world.run().decisions] == [
        (1, ValveOutcome.CANCELLED),
        (2, ValveOutcome.CONFIRMED),
    ]


@pytest.mark.parametrize(
    ("hello", "words"), [(Hello((2, 1)), "Line 1 is already"), (Hello((2,), 3), "version 3")]
)
def test_hello_is_refused_with_its_cause(hello, words):
    world = World()

    assert not world.scheduler.connect(9, hello, 0)
    assert words in world.run().sent(Goodbye)[0].reason
    assert world.scheduler.holder(2) is None


def test_closing_finishes_fruit_in_flight_but_does_not_wait_for_a_stopped_belt():
    world = World(lines=(1, 2))
    world.fruit(0, 1)
    world.fruit(0, 1, line=2)
    world.belt(50, 0, 0, line=2)
    world.at(100, world.scheduler.close, 100 * MS)
    world.fruit(200, 2)
    world.fruit(1200, 3)

    assert not world.run(300).scheduler.is_closed(world.now_ns)
    assert [(d.fruit.line, d.verdict.reason, d.valve) for d in world.run().decisions] == [
        (2, Reason.SOUND, ValveOutcome.CANCELLED),
        (1, Reason.SOUND, ValveOutcome.CONFIRMED),
        (1, Reason.SOUND, ValveOutcome.CONFIRMED),
        (1, Reason.STOPPING, ValveOutcome.NONE),
    ]
    assert [stop.line for stop in world.sent(StopFeeding)] == [1, 2]
    assert world.scheduler.is_closed(world.now_ns)


def test_line_holds_a_bounded_number_of_fruit():
    world = World()
    for number in range(MAX_IN_FLIGHT + 7):
        world.at(1, world.trigger, number)

    assert [d.verdict.reason for d in world.run(1).decisions] == [Reason.OVERLOAD] * 7
    assert world.scheduler.line_statuses(world.now_ns)[0].in_flight == MAX_IN_FLIGHT
