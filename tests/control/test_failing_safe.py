"""Machines that lie, die or go wrong, against the real scheduler on a fake clock."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from gradingd.config.settings import Config
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import Measurements, Reason, ValveOutcome
from gradingd.inspection import Inspection, Step
from gradingd.protocol.events import Alarm, Gap, Health, LineStatus, StageStatus, Status, Totals
from gradingd.protocol.machine import Decided, StopFeeding, Trigger, ValveReport
from tests.control import world as stand_ins
from tests.control.world import COSTS_MS, World

UP = (StageStatus("dsp", 1, True, 0),)


def health(world):
    alarms = world.scheduler.alarms.standing
    return Status(0, 0, UP, (), Totals(), alarms, ()).health


def feed(world, count, kind="sound", from_ms=0, first=0):
    for number in range(count):
        world.fruit(from_ms + 100 * number, first + number, kind)
    return world


def report_belt(world, reading, until_ms, every_ms=20):
    for ms in range(0, until_ms, every_ms):
        if said := reading(ms / 1000):
            world.belt(ms, *said)


def reasons(world):
    return Counter(d.verdict.reason for d in world.decisions)


def misses_m(world):
    """How far each pulse's middle was from its fruit, on a belt that really runs at 4 m/s."""
    return [
        abs(4 * ((command.fire_ns + command.length_ns / 2) / MS + 12 - 100 * number) / 1000 - 2)
        for (_, _, number), command in world.armed.items()
    ]


# What the encoder says of a belt that runs at 4 m/s, `s` seconds after it went wrong at 8 m.
LIES = {
    "position 1.25": lambda s: (8 + 5 * s, 4),
    "position 1.06": lambda s: (8 + 4.24 * s, 4),
    "position frozen": lambda s: (8, 4),
    "position counts down": lambda s: (8 - 4 * s, 4),
    "speed 1.25": lambda s: (8 + 4 * s, 5),
    "speed zero": lambda s: (8 + 4 * s, 0),
    "both 1.25": lambda s: (8 + 5 * s, 5),
    "both 1.06": lambda s: (8 + 4.24 * s, 4.24),
    "both halved": lambda s: (8 + 2 * s, 2),
    "both frozen": lambda s: (8, 0),
    "silent": lambda s: None,
}


@pytest.mark.parametrize("every_ms", [20, 100])
@pytest.mark.parametrize("lie", LIES)
def test_encoder_that_lies_stops_the_jets_and_the_feed(lie, every_ms):
    world = feed(World(), 60)
    report_belt(world, lambda s: (4 * s, 4) if s < 2.05 else LIES[lie](s - 2), 7000, every_ms)

    assert {"encoder", "feed_stopped"} <= world.run(3500).alarms.keys()
    assert world.sent(StopFeeding)
    assert [d.fruit.number for d in world.run().decisions] == list(range(60))
    late = {(d.verdict.grade, d.verdict.lane, d.verdict.reason) for d in world.decisions[35:]}
    assert late == {(None, 3, Reason.UNTRACKED)}
    assert max(number for _, _, number in world.armed) < 35
    # Until the triggers have spoken, pulses may miss, but none comes near the next fruit.
    assert max(misses_m(world)) < (0.34 if lie.startswith("both") else 0.15)


def test_encoder_with_the_wrong_scale_from_the_start_is_found_out():
    world = feed(World(), 30)
    report_belt(world, lambda s: (5 * s, 5), 4000)

    assert reasons(world.run())[Reason.UNTRACKED] >= 28
    assert "5.00 m/s" in world.alarms["encoder"]


def test_position_that_jumps_once_costs_only_the_fruit_near_it_but_stops_the_feed():
    world = feed(World(), 30)
    report_belt(world, lambda s: (4 * s + 0.4 * (s > 1.01), 4), 20_000)
    world.run()

    assert max(misses_m(world)) < 0.005
    assert [d.verdict.grade for d in world.decisions[:5] + world.decisions[-5:]] == ["I"] * 10
    assert list(world.alarms) == ["feed_stopped"]
    assert "position moved" in world.alarms["feed_stopped"]
    assert health(feed(world, 5, from_ms=20_000, first=30).run()) is Health.HEALTHY
    assert world.logged("stopped", "cause") == ["feed_stopped"]
    assert world.logged("resumed", "line") == [1]


@pytest.mark.parametrize("wraps_at_m", [0.5, 6.5536])
def test_honest_encoder_may_wrap_and_be_read_roughly(wraps_at_m):
    rng, world = random.Random(1), feed(World(), 60)

    def reading(s):
        return round(4 * (s + rng.uniform(-0.001, 0.001)) % wraps_at_m, 3), rng.gauss(4, 0.02)

    report_belt(world, reading, 7000)

    assert not world.run().logged("alarm", "name")
    assert len(world.armed) == 60 and max(misses_m(world)) < 0.025


@pytest.mark.parametrize("speed_m_s", [2, 3.4, 5])
def test_belt_that_really_runs_at_another_speed_takes_its_feed_along(speed_m_s):
    world = World()
    report_belt(world, lambda s: (speed_m_s * s, speed_m_s), 10_000)
    for number in range(40):
        world.fruit(400 * number / speed_m_s, number)

    assert len(world.run().armed) == 40
    assert list(world.alarms) == ["belt_speed"]


def test_feed_with_no_beat_or_no_gearing_says_nothing_of_the_encoder():
    rng, ms = random.Random(2), 0
    ragged, ungeared = World(), feed(World(Config(belt={"geared_feed": False})), 200)
    for number in range(200):
        ragged.fruit(ms := ms + rng.uniform(50, 250), number)
    for world in (ragged, ungeared):
        report_belt(world, lambda s: (5 * s, 5), 35_000, 100)
        assert len(world.run().armed) == 200


def test_alarm_has_the_present_reading_and_is_logged_once():
    world = World()
    report_belt(world, lambda s: (4 * s - s * s / 4, 4 - s / 2), 2001)
    for ms, bar in [(0, 4.2), (1000, 3.9)]:
        world.at(ms, world.say, ValveReport(1, 1, 1, 12 * MS, pressure_bar=bar))

    assert "3.00 m/s" in world.run().alarms["belt_speed"]
    assert "3.9 bar" in world.alarms["pressure"]
    assert world.logged("alarm", "name") == ["pressure", "belt_speed"]


@pytest.mark.parametrize(
    "numbers",
    [(65534, 65535, 0, 1), (2**32 - 2, 2**32 - 1, 0, 1), (7, 8, 10**9, 10**9 + 1), (9, 8, 7, 6)],
)
def test_numbers_may_wrap_or_jump(numbers):
    world = World()
    for place, number in enumerate(numbers):
        world.at(100 * place - 1, world.frame, number, ["sound", "scarred"][place % 2])
        world.at(100 * place, world.trigger, number)

    assert [d.verdict.grade for d in world.run().decisions] == ["I", "II", "I", "II"]
    assert [decided.fruit for decided in world.sent(Decided)] == list(numbers)
    assert not world.sent(Gap) and not world.alarms


def test_fruit_whose_number_comes_round_again_has_an_identity_of_its_own():
    world = World()
    for place in range(70):
        world.fruit(100 * place, place % 32)

    assert len({d.fruit for d in world.run().decisions}) == reasons(world)[Reason.SOUND] == 70


def test_stuck_counter_gets_a_decision_for_each_fruit_and_no_jet():
    world = World()
    for place in range(10):
        world.fruit(100 * place, 7, ["rotten", "sound"][place % 2])

    assert len({d.fruit for d in world.run().decisions}) == 10
    assert not world.armed
    assert {"same_number", "unsorted"} <= world.alarms.keys()


def test_no_pulse_reaches_a_neighbour_however_long_it_is(monkeypatch):
    huge = Inspection(Measurements(True, 2990, 1e7, green_pct=0, light_mm2=0, severe_mm2=0))
    huge = replace(huge, measurements=replace(huge.measurements, decay_mm2=0))
    monkeypatch.setattr(stand_ins, "inspect_step", lambda *_: huge)
    world = World()
    world.fruit(0, 1)
    world.at(60, world.trigger, 2)

    assert world.run().decisions[0].valve is ValveOutcome.CROWDED


@pytest.mark.parametrize(
    ("kind", "alarms", "state"),
    [("rotten", ["bad_run"], Health.HEALTHY), ("empty", ["feed", "unsorted"], Health.FAULTY)],
)
def test_line_that_grades_little_is_not_healthy_but_one_with_bad_fruit_is(kind, alarms, state):
    world = feed(World(), 40, kind).run()

    assert (world.logged("alarm", "name"), health(world)) == (alarms, state)


@pytest.mark.parametrize(("from_files", "stale"), [(False, 9), (True, 0)])
def test_frozen_camera_gets_no_grade_but_copies_of_a_file_do(from_files, stale):
    world = feed(World(from_files=from_files), 10, "sound again").run()

    assert reasons(world)[Reason.STALE] == stale == 10 - len(world.armed)
    assert ("feed_stopped" in world.alarms) == bool(stale) == bool(world.sent(StopFeeding))


def test_run_of_unfamiliar_fruit_raises_an_alarm(monkeypatch):
    usual = stand_ins.inspect_step

    def strange(*arguments):
        found = usual(*arguments)
        return replace(found, measurements=replace(found.measurements, novelty=1.5))

    monkeypatch.setattr(stand_ins, "inspect_step", strange)
    world = feed(World(), 7)

    assert not world.run().alarms
    assert "unfamiliar" in feed(world, 1, from_ms=2000, first=7).run().alarms


@pytest.mark.parametrize("hangs_ms", [0, 800])
def test_worker_that_restarts_is_not_taken_for_overload(hangs_ms):
    world = feed(World(costs_ms=COSTS_MS | {Step.MASKS: 60}), 50, "scarred")
    world.at(500, world.frozen.add, "neuro0")
    world.at(500 + hangs_ms, world.kill_worker, "neuro0")
    world.at(2000, world.start_worker, "neuro0")

    assert reasons(world.run()).keys() == {Reason.DEFECT_AREA, Reason.STAGE_FAULT}


@pytest.mark.parametrize("ending", ["returns", "acknowledged"])
def test_lost_machine_is_an_alarm_until_it_returns_or_is_acknowledged(ending):
    world = World()
    world.scheduler.note_absence(1, "has gone", 0)
    world.scheduler.disconnect(1, "has gone", 0)
    world.at(60_000, lambda: None)
    assert list(world.run().alarms) == ["machine_lost"]

    world.connect() if ending == "returns" else world.scheduler.acknowledge(world.now_ns)
    assert health(world) is Health.HEALTHY


def test_successor_decides_the_fruit_in_flight_by_where_it_went_and_keeps_the_alarms():
    world = feed(World(), 8)
    world.at(0, world.say, ValveReport(1, 99, 2, None))
    world.run(750).restart()
    world.at(1500, world.connect)
    for number in range(3, 15):  # a Link sends its undecided triggers again
        world.at(1500, world.say, Trigger(1, number, 100 * number * MS))
    feed(world, 2, from_ms=1600, first=15).run()

    ends = [(d.fruit.number, d.verdict.grade, d.valve) for d in world.decisions]
    assert ends[2:5] == [
        (2, "I", ValveOutcome.CONFIRMED),
        (3, "I", ValveOutcome.UNCONFIRMED),
        (4, None, ValveOutcome.NONE),
    ]
    assert [end[0] for end in ends] == [d.fruit for d in world.sent(Decided)] == list(range(17))
    assert reasons(world) == {Reason.SOUND: 6, Reason.RESTART: 11}
    assert list(world.alarms) == ["valve_2", "feed_stopped", "restart"]
    assert world.scheduler.tally.totals.lanes == {"1": 5, "unknown": 1, "3": 11}


def test_machine_that_does_not_send_its_triggers_again_leaves_a_gap():
    world = feed(World(), 8)
    world.run(750).restart()
    world.at(1450, world.connect)
    feed(world, 1, from_ms=1500, first=15).run()

    assert [(gap.first, gap.last) for gap in world.sent(Gap)] == [(8, 14)]


def test_machine_that_does_not_return_after_a_restart_is_lost():
    world = World()
    world.restart()
    world.at(20_000, lambda: None)

    assert list(world.run().alarms) == ["machine_lost"]


def test_health_of_the_service_and_of_each_line():
    lines = [LineStatus(n, n < 3, None, "", "", 0, 0, None, None, None) for n in (1, 2, 3)]

    def states(stages, *alarms, **more):
        status = Status(0, 0, stages, tuple(lines), Totals(), alarms, (), **more)
        return [status.health, *map(status.health_of, lines)]

    assert states(UP) == ["healthy", "healthy", "healthy", "idle"]
    assert states(UP, Alarm("stale", 2, "", 0)) == ["faulty", "healthy", "faulty", "idle"]
    assert set(states(UP, Alarm("ledger", None, "", 0))) == {"faulty"}
    assert set(states((StageStatus("dsp", 1, False, 0),))) == {"starting"}
    assert set(states((StageStatus("dsp", 1, False, 1),))) == {"faulty"}
    assert set(states(UP, stopping=True)) == {"stopping"}
