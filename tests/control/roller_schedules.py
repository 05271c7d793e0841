"""A seeded schedule of a roller line's faults, held to what really became of each cup."""

import random
from collections import Counter

from gradingd.control.outputs import Reply
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import ValveOutcome, lane_reached
from gradingd.protocol.events import Graded
from gradingd.protocol.jobs import Stage
from gradingd.protocol.machine import Eject
from tests.control.roller_world import FRUIT_G, RECIPE, ROUND, RollerWorld
from tests.control.world import COSTS_MS, GRADES

KINDS = ("sound", "sound", "sound", "scarred", "rotten", "empty", "empty", "double", "stalled")


class RollerSchedule:
    def __init__(self, seed):
        self.seed = seed
        rng = random.Random(seed)
        carriers, workers = rng.randint(3, 9), rng.randint(1, 2)
        loads = {line: rng.choices(KINDS, k=carriers) for line in range(1, rng.choice([2, 2, 3]))}
        self.lies = rng.random() < 0.1
        for kinds in loads.values() if self.lies else ():
            kinds += ["empty"] * 8  # only the carriers that follow can show the encoder wrong
        times_ms = sorted(rng.sample(range(1, 1500), 0 if self.lies else rng.choice([0, 0, 1, 3])))
        speeds = [(ms, rng.choice([0, 0.5, 0.95, 1.1, 1.5])) for ms in times_ms]
        if speeds and not speeds[-1][1]:
            speeds.append((speeds[-1][0] + 500, 1.0))
        costs_ms = {step: rng.choice([0.3] * 6 + [2, 30, 150]) for step in COSTS_MS}
        world = self.world = RollerWorld(loads, speeds, costs_ms, workers, rng.randrange(1 << 16))
        self.is_faultless = not speeds and max(costs_ms.values()) < 30
        before = len(world._events)

        def sometimes(chance):
            return range(rng.choice([1, 1, 2])) if rng.random() < chance else ()

        def when():
            return rng.randrange(1500) + 0.37

        self.hides_carriers = False
        if self.lies:
            ms = rng.uniform(0, 100 * carriers + 300)
            world.at(ms, world.lie, scale := rng.choice([0.5, 0.8, 0.94, 1.06, 1.25, 1.5]))
            first = int(ms // 100) + rng.randint(-1, 1)
            world.lost |= {("trigger", first + k) for k in range(rng.choice([0, 0, 1, 2, 4]))}
            # The camera may then take an empty carrier for a full one, which goes round unrecorded.
            self.hides_carriers = scale == 0.5 and len(world.lost) > 1
        for _ in sometimes(0.3):
            world.lost.add((rng.choice(["frame", "trigger", "weight"]), rng.randrange(carriers)))
        for _ in sometimes(0.1):
            world.stuck.add(rng.randrange(carriers))
        for _ in sometimes(0.4):
            world.at(when(), world.fill, 1, *rng.sample(range(1, ROUND), rng.randint(0, 3)))
        for _ in sometimes(0.2):
            worker, ms = f"{rng.choice(list(Stage))}{rng.randrange(workers)}", when()
            world.at(ms - rng.choice([0, 300]), world.frozen.add, worker)
            world.at(ms, world.kill_worker, worker)
            world.at(ms + rng.choice([50, 1500]), world.start_worker, worker)
        for name, value in (("camera_frozen", True), ("reports_fired", False)):
            if rng.random() < 0.08:
                world.at(when(), setattr, world, name, value)
        ms, draw = when(), rng.random()
        self.was_down = not self.lies and draw < 0.15
        if self.was_down:
            world.at(ms, world.kill_supervisor)
            world.at(ms + rng.choice([5, 100, 600]), world.come_back)
        elif draw < 0.3:
            world.at(ms, world.restart_plc)
        self.is_faultless &= len(world._events) == before and not (world.lost or world.stuck)
        world.run()

    def check(self):
        try:
            self._check_one_decision_each()
            self._check_landings()
            self._check_commands()
            self._check_nothing_is_left()
        except AssertionError as error:
            error.add_note(f"seed {self.seed}")
            raise

    def _check_one_decision_each(self):
        world = self.world
        decided = Counter(decision.fruit[1:3] for decision in world.decisions)
        held = {key for key in world.triggered if world.loads[key[0]][key[1]] != "empty"}
        assert set(decided.values()) <= {1} and decided.keys() <= world.triggered.keys()
        assert held <= decided.keys() or self.hides_carriers
        assert not self.is_faultless or held == decided.keys()

    def _check_landings(self):
        world, landed = self.world, dict(self.world.landed)
        for decision in world.decisions:
            verdict, (line, carrier) = decision.verdict, decision.fruit[1:3]
            really = landed.pop((line, carrier), ROUND)
            if lane_reached(verdict.lane, decision.valve, ROUND) not in (really, None):
                assert really == ROUND and world.stops_short(carrier, verdict.lane)
            assert really in (ROUND, verdict.lane)
            if verdict.grade is None:
                assert (verdict.lane, decision.valve) == (ROUND, ValveOutcome.NONE)
                assert not (self.is_faultless and GRADES.get(world.loads[line][carrier]))
                continue
            assert verdict.grade == GRADES[world.loads[line][carrier]]
            assert verdict.lane in RECIPE.lanes_of(verdict) and decision.measurements.complete
            assert decision.measurements.mass_g == (
                FRUIT_G if decision.measurements.weighed else 200
            )
            assert decision.valve is ValveOutcome.CONFIRMED or not self.is_faultless
        assert not landed

    def _check_commands(self):
        """Each leaves with its verdict, unless it had to wait for the chain or for an outlet."""
        world = self.world
        if self.is_faultless:
            sent_ns = {
                (output.message.line, output.message.fruit): at_ns
                for at_ns, output in world.outputs
                if isinstance(output, Reply) and isinstance(output.message, Eject)
            }
            for graded in world.sent(Graded):
                if graded.decision.verdict.grade:
                    assert sent_ns[graded.decision.fruit[1:3]] - graded.trigger_ns < 260 * MS

    def _check_nothing_is_left(self):
        world = self.world
        assert world.scheduler.next_deadline_ns is None and not world.undecided
        assert all(line.in_flight == 0 for line in world.scheduler.line_statuses(world.now_ns))
        assert not world.held_frames or world.frozen
        world.scheduler.close(world.now_ns)
        assert world.scheduler.is_closed(world.now_ns + 1000 * MS)
