"""Thousands of seeded fault schedules, each checked against the scheduler's promises."""

import random
from bisect import bisect_right
from collections import Counter

import pytest

from gradingd.config.settings import Config
from gradingd.control.outputs import Reply
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import Reason, ValveOutcome
from gradingd.inspection import Step
from gradingd.protocol.jobs import Stage
from gradingd.protocol.machine import Decided, ValveCommand
from tests.control.world import COSTS_MS, GRADES, World

CONFIG = Config()
BATCHES, SEEDS_PER_BATCH = 4, 1000


class Belt:
    """The real belt of one line, which reports every change of speed."""

    def __init__(self, world, line, rng):
        self.changes = [(0, rng.uniform(0, 1000), 4.0)]
        times_ms = sorted(rng.sample(range(1, 1500), rng.choice([0, 0, 1, 3])))
        for ms, speed in zip(times_ms, rng.choices([0, 2, 3.8, 4.3, 6], k=3), strict=False):
            self.changes.append((ms, self.position_m(ms), speed))
        if self.changes[-1][2] == 0:
            self.changes.append((2000, self.position_m(2000), 4.0))
        for change in self.changes:
            world.belt(*change, line)

    def position_m(self, ms, known_ms=None):
        """Where the belt is, or would be if it changed no more after `known_ms`."""
        index = bisect_right(self.changes, ms if known_ms is None else known_ms, key=lambda c: c[0])
        start_ms, start_m, speed = self.changes[index - 1]
        return start_m + speed * (ms - start_ms) / 1000


def play(seed):
    rng = random.Random(seed)
    lines = tuple(range(1, rng.randint(1, 3) + 1))
    costs_ms = {step: rng.choice([0.3, 0.3, 2, 30, 150]) for step in COSTS_MS}
    workers = rng.randint(1, 2)
    world = World(CONFIG, costs_ms, workers, lines)
    belts = {line: Belt(world, line, rng) for line in lines}
    triggers = {}

    def trigger(number, line):
        triggers.setdefault((world.connection, line, number), world.now_ns / MS)
        world.trigger(number, line)

    for line in lines:
        ms = 1
        for number in range(rng.randint(1, 8)):
            ms += rng.choice([100, 100, 100, 66, 25, 8])
            kind = rng.choice(list(GRADES))
            if rng.random() > 0.05:
                for _ in range(rng.choice([1] * 9 + [2])):
                    world.at(ms, trigger, number, line)
            for _ in range(rng.choice([1] * 8 + [0, 2])):
                delay_ms = rng.choice([0, 0, 0, -5, 20, 600])
                world.at(ms + delay_ms, world.frame, number, kind, line)
    for _ in range(rng.choice([0, 0, 1, 3])):
        worker, ms = f"{rng.choice(list(Stage))}{rng.randrange(workers)}", rng.uniform(0, 900)
        if rng.random() < 0.5:
            world.at(ms, world.frozen.add, worker)
            ms += 800
        world.at(ms, world.kill_worker, worker)
        world.at(ms + rng.choice([50, 1500]), world.start_worker, worker)
    if rng.random() < 0.15:
        world.at(rng.uniform(0, 1200), setattr, world, "answers", False)
    if rng.random() < 0.15:

        def reconnect():
            world.scheduler.disconnect(world.connection, "gone", world.now_ns)
            world.connect()
            ms = world.now_ns / MS
            for line, belt in belts.items():
                speed = [change for change in belt.changes if change[0] <= ms][-1][2]
                world.belt(ms, belt.position_m(ms), speed, line)

        world.at(rng.randrange(900) + 0.5, reconnect)
    return world.run(), belts, triggers


def check_one_decision_each(world, triggers):
    assert Counter(d.fruit[:3] for d in world.decisions) == dict.fromkeys(triggers, 1)
    assert len(world.sent(Decided)) == world.scheduler.tally.totals.fruit == len(triggers)


def check_doubt_goes_down(world):
    for decision in world.decisions:
        verdict, (_, line, number, _) = decision.verdict, decision.fruit
        commanded = decision.fruit[:3] in world.armed
        assert commanded == (decision.valve in (ValveOutcome.CONFIRMED, ValveOutcome.UNCONFIRMED))
        if verdict.grade is None:
            assert (verdict.lane, decision.valve) == (3, ValveOutcome.NONE)
            continue
        assert verdict.grade == GRADES[world.kinds[line, number]]
        assert decision.slack_ns is None or decision.slack_ns >= 0
        if verdict.lane != 3:
            last = Step.HISTOGRAM if verdict.grade == "I" else Step.STEM
            assert decision.measurements.complete and last in world.steps[line, number]


def check_pulses(world, belts, triggers):
    for at_ns, output in world.outputs:
        if isinstance(output, Reply) and isinstance(command := output.message, ValveCommand):
            assert 0 < command.fire_ns - at_ns <= 50 * MS
    for (connection, line, number), command in world.armed.items():
        if connection != world.connection:
            continue  # its belt could not be followed any more
        belt, fire_ms = belts[line], command.fire_ns / MS
        air_ms = fire_ms + 12 + command.length_ns / MS / 2
        # The belt position at which the fruit in the jet was triggered.
        in_jet_m = belt.position_m(air_ms, fire_ms - 1) - CONFIG.jets[command.lane - 1].distance_m
        for fruit, trigger_ms in triggers.items():
            off_m = abs(belt.position_m(trigger_ms) - in_jet_m)
            if fruit == (connection, line, number):
                assert off_m < 0.017
            elif fruit[:2] == (connection, line):
                assert off_m > 0.05


def check_nothing_is_left(world):
    assert world.scheduler.next_deadline_ns is None
    assert all(line.in_flight == 0 for line in world.scheduler.line_statuses(world.now_ns))
    world.scheduler.close(world.now_ns)
    assert world.scheduler.is_closed(world.now_ns + 1000 * MS)


@pytest.mark.parametrize("batch", range(BATCHES))
def test_promises_hold_under_any_faults(batch):
    seen = set()
    for seed in range(batch * SEEDS_PER_BATCH, (batch + 1) * SEEDS_PER_BATCH):
        world, belts, triggers = play(seed)
        try:
            check_one_decision_each(world, triggers)
            check_doubt_goes_down(world)
            check_pulses(world, belts, triggers)
            check_nothing_is_left(world)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
        seen |= {d.verdict.reason.name for d in world.decisions}
        seen |= {f"valve {d.valve}" for d in world.decisions}

    faults = (Reason.NO_FRAME, Reason.LATE, Reason.OVERLOAD, Reason.STAGE_FAULT)
    assert seen >= {reason.name for reason in faults}
    assert seen >= {
        f"valve {name}" for name in ("confirmed", "unconfirmed", "crowded", "cancelled")
    }
