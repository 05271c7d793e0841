"""A seeded schedule of faults, played against the real scheduler and held to its promises."""

import random
import traceback
from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from gradingd.control.outputs import Reply
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import ValveOutcome
from gradingd.inspection import Step
from gradingd.protocol.events import Graded
from gradingd.protocol.jobs import Stage
from gradingd.protocol.machine import BeltReport, Decided, Trigger, ValveCommand
from tests.control.roller_schedules import RollerSchedule
from tests.control.world import CONFIG, COSTS_MS, GRADES, World

REPORT_MS = 50  # of an encoder that lies; an honest one need only report its changes of speed
LAST_TRIGGER_MS, LAST_MS = 801, 2500
HALF_FRUIT_M = 0.04


class Thrown(NamedTuple):
    number: int
    picture: str  # what the camera sent: a kind of fruit, and a name


class Belt:
    """The real belt of one line, and what its encoder says."""

    def __init__(self, rng):
        self.changes = [(0, rng.uniform(0, 1000), 4.0)]
        self.lies = rng.random() < 0.2
        # Triggers alone can expose an encoder that agrees with itself, and only over many fruit.
        self._from_ms = rng.uniform(0, 900)
        self._scale, self._jump_m, self._speed_scale = rng.choice(
            [
                (1.25, 0, 1),
                (1.06, 0, 1),
                (0, 0, 1),
                (-1, 0, 1),
                (1, 0.4, 1),
                (1, 0, 1.25),
                (1, 0, 0),
            ]
        )
        self._wrap_m = rng.choice([1e9, 1e9, 3.0])
        times_ms = sorted(rng.sample(range(1, 1500), 0 if self.lies else rng.choice([0, 0, 1, 3])))
        for ms, speed in zip(times_ms, rng.choices([0, 2, 3.8, 4.3, 6], k=3), strict=False):
            self.changes.append((ms, self.position_m(ms), speed))
        if self.changes[-1][2] == 0:
            self.changes.append((2000, self.position_m(2000), 4.0))

    @property
    def report_times_ms(self):
        return range(0, LAST_MS, REPORT_MS) if self.lies else [ms for ms, _, _ in self.changes]

    def position_m(self, ms, known_ms=None):
        """Where the belt is, or would be if it changed no more after `known_ms`."""
        start_ms, start_m, speed = self._change(ms if known_ms is None else known_ms)
        return start_m + speed * (ms - start_ms) / 1000

    def reading(self, ms):
        position_m, speed = self.position_m(ms), self._change(ms)[2]
        if not self.lies:
            return position_m, speed
        if ms >= self._from_ms:
            travel_m = position_m - self.position_m(self._from_ms)
            position_m += self._jump_m + (self._scale - 1) * travel_m
            speed *= self._speed_scale
        return position_m % self._wrap_m, speed

    def _change(self, ms):
        return self.changes[bisect_right(self.changes, ms, key=lambda change: change[0]) - 1]


class Schedule:
    """The machine behaves as a Link does: after a restart it sends its undecided triggers again."""

    def __init__(self, seed):
        self.seed = seed
        rng = self._rng = random.Random(seed)
        lines = tuple(range(1, rng.randint(1, 3) + 1))
        costs_ms = {step: rng.choice([0.3, 0.3, 2, 30, 150]) for step in COSTS_MS}
        workers = rng.randint(1, 2)
        world = self.world = World(CONFIG, costs_ms, workers, lines)
        self.belts = {line: Belt(rng) for line in lines}
        self.thrown = {}  # by line and time of the trigger
        self._since_ms = 0  # fruit from before this belongs to a machine that said goodbye
        self._connected_ms = 0
        self._is_down = False
        for line, belt in self.belts.items():
            for ms in belt.report_times_ms:
                world.at(ms, self._report_if_needed, line)
            self._feed(line)
        for _ in range(rng.choice([0, 0, 1, 3])):
            worker, ms = f"{rng.choice(list(Stage))}{rng.randrange(workers)}", rng.uniform(0, 900)
            if rng.random() < 0.5:
                world.at(ms, world.frozen.add, worker)
                ms += 800
            world.at(ms, world.kill_worker, worker)
            world.at(ms + rng.choice([50, 1500]), world.start_worker, worker)
        if rng.random() < 0.15:
            world.at(rng.uniform(0, 1200), setattr, world, "answers", False)
        ms, draw = rng.randrange(900) + 0.5, rng.random()
        if draw < 0.15:
            world.at(ms, self._reconnect)
        elif draw < 0.4:
            for _ in range(rng.choice([1, 1, 2])):
                world.at(ms, self._kill_supervisor)
                world.at(ms := ms + rng.choice([5, 100, 600]), self._return)
                ms += rng.choice([1, 200])
        world.run()

    def check(self):
        try:
            self._check_one_decision_each()
            self._check_doubt_goes_down()
            self._check_pulses()
            self._check_nothing_is_left()
        except AssertionError as error:
            error.add_note(f"seed {self.seed}")
            raise

    def _feed(self, line):
        rng, world, ms = self._rng, self.world, 1
        first = rng.choice([0, 0, 65533])
        jump_at, jump = rng.randrange(8), rng.choice([0] * 5 + [10**6, -1, -3])
        step, frozen_at, shown = rng.choice([1] * 19 + [0]), rng.choice([99] * 8 + [1, 4]), None
        for place in range(rng.randint(1, 8)):
            ms += rng.choice([100, 100, 100, 66, 25, 8])
            number = (first + step * place + jump * (place >= jump_at)) % 65536
            if place < frozen_at:
                shown = f"{rng.choice(list(GRADES))} {line}-{place}"
            if rng.random() > 0.05:
                for _ in range(rng.choice([1] * 9 + [2])):
                    world.at(ms, self._trigger, line, Thrown(number, shown))
            elif jump < 0 or not step:
                continue  # nothing can give away a frame with no trigger but another fruit's number
            for _ in range(rng.choice([1] * 8 + [0, 2])):
                world.at(
                    ms + rng.choice([0, 0, 0, -5, 20, 600]), self._frame, ms, number, shown, line
                )

    def _trigger(self, line, thrown):
        self.thrown[line, self.world.now_ns] = thrown
        if not self._is_down:
            self.world.trigger(thrown.number, line)

    def _frame(self, taken_ms, *arguments):
        """A frame names its connection, so one from an earlier connection is dropped."""
        if not self._is_down and taken_ms > self._connected_ms:
            self.world.frame(*arguments)

    def _report_if_needed(self, line):
        if self.world.undecided or self.world.now_ns < LAST_TRIGGER_MS * MS:
            self._report(line)

    def _report(self, line):
        if not self._is_down:
            now_ns = self.world.now_ns
            self.world.say(BeltReport(line, now_ns, *self.belts[line].reading(now_ns / MS)))

    def _connect(self):
        self.world.connect()
        self._connected_ms = self.world.now_ns / MS
        for line in self.belts:
            self._report(line)

    def _reconnect(self):
        self.world.scheduler.disconnect(self.world.connection, "gone", self.world.now_ns)
        self._since_ms = self.world.now_ns / MS
        self._connect()

    def _kill_supervisor(self):
        self.world.restart()
        self._is_down = True

    def _return(self):
        self._is_down = False
        self._connect()
        answered = Counter(decided.line for decided in self.world.sent(Decided))
        for line in self.belts:
            own = [(at_ns, each) for (on, at_ns), each in self.thrown.items() if on == line]
            for at_ns, thrown in own[answered[line] :]:
                self.world.say(Trigger(line, thrown.number, at_ns))

    def _check_one_decision_each(self):
        world = self.world
        recorded = [
            (graded.decision.fruit.line, graded.trigger_ns) for graded in world.sent(Graded)
        ]
        assert sorted(recorded) == sorted(self.thrown)
        assert len({decision.fruit for decision in world.decisions}) == len(self.thrown)
        assert world.scheduler.tally.totals.fruit == len(self.thrown)
        told = sorted((decided.line, decided.fruit) for decided in world.sent(Decided))
        assert told == sorted((line, each.number) for (line, _), each in self.thrown.items())

    def _check_doubt_goes_down(self):
        world, commanded, believed = self.world, Counter(), set()
        for graded in world.sent(Graded):
            decision = graded.decision
            verdict = decision.verdict
            if decision.valve in (ValveOutcome.CONFIRMED, ValveOutcome.UNCONFIRMED):
                commanded[decision.fruit[:3]] += 1
            if verdict.grade is None:
                assert (verdict.lane, decision.valve) == (3, ValveOutcome.NONE)
                continue
            assert verdict.grade == GRADES[decision.source.split()[0]]
            assert (decision.fruit.connection, decision.source) not in believed
            believed.add((decision.fruit.connection, decision.source))
            assert decision.slack_ns is None or decision.slack_ns >= 0
            if verdict.lane != 3:
                last = Step.HISTOGRAM if verdict.grade == "I" else Step.STEM
                assert decision.measurements.complete and last in world.steps[decision.source]
        assert commanded == dict.fromkeys(world.armed, 1)

    def _check_pulses(self):
        world = self.world
        for at_ns, output in world.outputs:
            if isinstance(output, Reply) and isinstance(command := output.message, ValveCommand):
                assert 0 < command.fire_ns - at_ns <= 50 * MS
        for graded in world.sent(Graded):
            fruit = graded.decision.fruit
            if graded.decision.valve in (ValveOutcome.CONFIRMED, ValveOutcome.UNCONFIRMED):
                self._check_pulse(
                    graded, world.armed[fruit[:3]], fruit.connection == world.connection
                )

    def _check_pulse(self, graded, command, is_followed):
        """A machine that has gone can no longer be told that its belt has changed speed."""
        line, belt = command.line, self.belts[command.line]
        known_ms = (command.fire_ns - 1) / MS - 1  # a later change is too late for a new command
        if not is_followed and len(belt.changes) > 1:
            return
        air_ms = command.fire_ns / MS + 12 + command.length_ns / MS / 2
        # The belt position at which the fruit in the jet was triggered.
        in_jet_m = belt.position_m(air_ms, known_ms) - CONFIG.jets[command.lane - 1].distance_m
        for (on, at_ns), thrown in self.thrown.items():
            off_m = abs(belt.position_m(at_ns / MS) - in_jet_m)
            if (on, at_ns) == (line, graded.trigger_ns):
                assert off_m < (0.15 if belt.lies else 0.017)
                assert thrown.picture == graded.decision.source
            elif on == line and (at_ns / MS < self._since_ms) == (
                graded.trigger_ns / MS < self._since_ms
            ):
                assert off_m > HALF_FRUIT_M

    def _check_nothing_is_left(self):
        world = self.world
        assert world.scheduler.next_deadline_ns is None and not world.undecided
        assert all(line.in_flight == 0 for line in world.scheduler.line_statuses(world.now_ns))
        world.scheduler.close(world.now_ns)
        assert world.scheduler.is_closed(world.now_ns + 1000 * MS)


def broken_promise(seed):
    """Return which promise a schedule breaks, if any. One in four is of rollers."""
    try:
        (RollerSchedule if seed % 4 == 3 else Schedule)(seed).check()
    except Exception as error:
        return f"seed {seed}: {traceback.extract_tb(error.__traceback__)[-1].line}"
    return None
