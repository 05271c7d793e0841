"""A short roller line with its PLC, in virtual time, around the real scheduler."""

import math
from bisect import bisect_right
from collections import defaultdict

from gradingd.config.settings import Config
from gradingd.control.outputs import Reply
from gradingd.control.recipe import fit_recipe
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.look import Look
from gradingd.protocol.events import Handle, Rules
from gradingd.protocol.jobs import FollowJob, Result, Sighting
from gradingd.protocol.machine import (
    CameraFrame,
    CancelValve,
    Decided,
    Eject,
    EjectAck,
    Empty,
    EncoderReport,
    Fired,
    FullOutlets,
    Image,
    Released,
    Trigger,
    Voided,
    Weight,
)
from gradingd.protocol.stages import Setup
from tests.control.world import COSTS_MS, World, inspect_step

CONFIG = Config(
    kind="rollers",
    rollers={"cups": 4, "frames_per_pitch": 1},
    encoder={"wrap": 1 << 16},
    load_cell={"distance_m": 0.25},
    outlets=[{"distance_m": distance_m} for distance_m in (0.6, 0.7, 0.8, 0.9)],
)
RECIPE = fit_recipe(
    "grades = [{name='I', lane=[1, 4], max_light_mm2=100}, {name='II', lane=2, max_light_mm2=794},"
    " {name='III'}]",
    "recipe",
    None,
    CONFIG.exits,
)
SETUP = Setup((Rules("model", None, RECIPE.hash, RECIPE.text, ROUND := CONFIG.default_lane),))
PITCH_M, FIRST_M, VIEW_PITCHES = 0.1, 0.15, 1.2
FRUIT_G = 190  # of every fruit, whose size suggests 200
UNFIT = {"double": Reason.DOUBLE, "stalled": Reason.LOW_COVERAGE, "empty": Reason.NO_FRUIT}
_IMAGE = Image(1280, 640)


def tare_g(cup):
    return 150 + 3 * cup


class RollerWorld(World):
    """`loads` has what each line's carriers hold. The chain's `speeds` are pairs of ms and m/s."""

    def __init__(self, loads, speeds=(), costs_ms=COSTS_MS, workers=1, zero=0, transit_ms=5):
        self.loads = loads
        self.landed = {}  # the lane of each cup that was tipped, by line and carrier
        self.lost = set()  # ("frame" | "trigger" | "weight", carrier)
        self.stuck = set()  # carriers
        self.full = {}  # by line
        self.drift_g = 0
        self.camera_frozen = self.is_down = False
        self.reports_fired = True
        self.triggered = {}  # by line and carrier
        self._unanswered = {}
        self._lie = (math.inf, 1)  # from where on the encoder has which scale
        self._zero = zero
        self._motions = [(0, 0.0, 1.0)]
        for ms, speed in speeds:
            self._motions.append((ms, self.position_m(ms), speed))
        self._followers = {}
        self.held_frames = set()
        hello = {"version": 2, "encoder": CONFIG.encoder, "frames": "camera", "weighs": True}
        hello["transit_ms"] = transit_ms
        super().__init__(CONFIG, costs_ms, workers, tuple(loads), SETUP, **hello)
        carriers = len(loads[1])
        for ms, _, _ in self._motions:
            self.at(ms, self.report)
        for carrier in range(-1, carriers + 2):
            self.at(self.ms_at(self.place_m(carrier) + 0.01), self._film, carrier)
        for carrier in range(carriers):
            self.at(self.ms_at(self.place_m(carrier)), self._trigger, carrier)
            self.at(self.ms_at(self.place_m(carrier) + 0.25), self._weigh, carrier)
        for step in range(1, carriers // 2 + 7):
            self.at(self.ms_at(0.2 * step), self.report)

    @staticmethod
    def place_m(carrier):
        return FIRST_M + carrier * PITCH_M

    def position_m(self, ms):
        start_ms, start_m, speed = self._motion(ms)
        return start_m + speed * (ms - start_ms) / 1000

    def ms_at(self, position_m):
        start_ms, start_m, speed = self._motions[
            max(bisect_right(self._motions, position_m, key=lambda motion: motion[1]) - 1, 0)
        ]
        return start_ms + 1000 * (position_m - start_m) / speed

    def lie(self, scale):
        """From now on, let the encoder count too much or too little, and agree with itself."""
        self._lie = (self.position_m(self.now_ns / MS), scale)
        self.report()

    def say(self, message):
        if not self.is_down:
            super().say(message)

    def report(self):
        speed = self._motion(self.now_ns / MS)[2] * self._lie[1]
        for line in self.loads:
            self.say(EncoderReport(line, self.now_ns, self._count(), speed))

    def fill(self, line, *lanes):
        self.full[line] = lanes
        self.say(FullOutlets(line, lanes))

    def restart_plc(self):
        self._unanswered.clear()
        self.armed.clear()
        self._zero += 12345
        for line in self.loads:
            self.say(Voided(line, self.now_ns))
        self.report()

    def kill_supervisor(self):
        self.restart()
        self.is_down = True

    def come_back(self):
        """Do as a Link does."""
        self.is_down = False
        self.held_frames.clear()
        self.connect()
        for message in (
            *map(FullOutlets, self.full, self.full.values(), strict=True),
            *self._unanswered.values(),
        ):
            self.say(message)
        self.report()

    def outcomes(self, line=1):
        """Return each decision's lane and valve, or its reason if it has no grade, by carrier."""
        return {
            each.fruit.number: (each.verdict.lane, each.valve)
            if each.verdict.grade
            else each.verdict.reason
            for each in self.decisions
            if each.fruit.line == line
        }

    def stops_short(self, carrier, lane):
        """Tell whether the chain stops dead between a pulse's start and its cup, as none can."""
        outlet_m = self.place_m(carrier) + CONFIG.outlets[lane - 1].distance_m
        return any(
            not speed and 0.024 < outlet_m - at_m < 0.041 for _, at_m, speed in self._motions
        )

    def _motion(self, ms):
        return self._motions[bisect_right(self._motions, ms, key=lambda motion: motion[0]) - 1]

    def _count(self):
        position_m, (from_m, scale) = self.position_m(self.now_ns / MS), self._lie
        counted_m = position_m + (scale - 1) * max(position_m - from_m, 0)
        return (self._zero + round(counted_m * CONFIG.encoder.counts_per_m)) % CONFIG.encoder.wrap

    def _trigger(self, carrier):
        for line in self.loads if ("trigger", carrier) not in self.lost else ():
            trigger = Trigger(line, carrier, self.now_ns, self._count(), carrier % 4)
            self.triggered[line, carrier] = self._unanswered[line, carrier] = trigger
            self.say(trigger)

    def _weigh(self, carrier):
        for line, loads in self.loads.items() if ("weight", carrier) not in self.lost else ():
            fruit = {"empty": 0, "double": 2, "twins": 2}.get(loads[carrier], 1)
            self.say(Weight(line, carrier, tare_g(carrier % 4) + self.drift_g + fruit * FRUIT_G))

    def _film(self, carrier):
        if ("frame", carrier) not in self.lost and not self.is_down:
            self.held_frames.add(number := carrier + 1)
            self.say(CameraFrame(self.connection, 1, number, self.now_ns, _IMAGE, self._count(), 0))

    def _hear(self, output):
        match output:
            case Reply(_, Eject(line, carrier, count=count) as command):
                ahead = (count - self._count()) % CONFIG.encoder.wrap
                accepted = 0 < ahead < CONFIG.encoder.wrap / 2
                self.after(1, self.say, EjectAck(line, carrier, count, accepted))
                if accepted:
                    self.armed[line, carrier] = command
                    self._await(command)
            case Reply(_, CancelValve(line, carrier)):
                self.armed.pop((line, carrier), None)
            case Reply(_, Decided(line, carrier) | Empty(line, carrier)):
                self._unanswered.pop((line, carrier), None)
            case Reply(_, Released(_, number)):
                self.held_frames.remove(number)
            case _:
                super()._hear(output)

    def _await(self, command):
        """Fire a command if its count has come. The encoder's scale may change meanwhile."""
        if self.armed.get((command.line, command.fruit)) is not command:
            return
        ms, wrap = self.now_ns / MS, CONFIG.encoder.wrap
        ahead = (command.count - self._count() + wrap // 2) % wrap - wrap // 2
        if ahead > 0:
            ahead_m = ahead / CONFIG.encoder.counts_per_m / (1.5 if ahead > 5 else 1)
            self.at(self.ms_at(self.position_m(ms) + ahead_m), self._await, command)
            return
        del self.armed[command.line, command.fruit]
        outlet = CONFIG.outlets[command.lane - 1]
        first_m, last_m = (
            self.position_m(ms + outlet.delay_ms + on_ms) - outlet.distance_m
            for on_ms in (0, command.length_ns / MS)
        )
        for carrier in range(len(self.loads[1])):
            is_near = first_m - 0.025 <= self.place_m(carrier) <= last_m + 0.025
            if is_near and carrier not in self.stuck:
                self.landed.setdefault((command.line, carrier), command.lane)
        if self.reports_fired:
            own = (command.line, command.fruit, command.lane, self._count())
            self.after(5, self.say, Fired(*own, command.fruit in self.stuck))

    def _work(self, worker, job):
        if not isinstance(job, FollowJob):
            super()._work(worker, job)
            return
        life, frozen = self._lives[worker], self.camera_frozen

        def finish():
            if life == self._lives[worker] and worker not in self.frozen:
                result = Result(job.key, None, sightings=self._follow(worker, job, frozen))
                self.scheduler.finish(worker, result, self.now_ns)

        self._free_ns[worker] = max(self._free_ns[worker], self.now_ns) + self.costs_ms[None] * MS
        self.at(self._free_ns[worker] / MS, finish)

    def _follow(self, worker, job, frozen):
        """Stand in for the follower, which takes a carrier for the one that the chain suggests."""
        key = (worker, self._lives[worker], job.track)
        seen = self._followers.setdefault(key, defaultdict(list))
        if job.frame:
            for ahead in (-1, 0, 1):
                really = job.frame.number - 1 + ahead
                seen[round(job.chain) + ahead].append(None if frozen else really)
        gone = [each for each in seen if job.chain is None or job.chain - each > VIEW_PITCHES]
        return tuple(
            self._sighting(index, loads, place, looks)
            for place, looks in [(place, seen.pop(place)) for place in gone]
            for index, loads in enumerate(self.loads.values())
        )

    def _sighting(self, index, loads, place, looks):
        carrier = looks[-1]
        kind = loads[carrier] if carrier is not None and 0 <= carrier < len(loads) else "empty"
        unfit = Reason.STALE if None in looks else UNFIT.get(kind)
        if unfit or len(looks) < 2:
            return Sighting(index, place, Inspection(Measurements(), unfit or Reason.LOW_COVERAGE))
        name = f"{'sound' if kind == 'twins' else kind} {index + 1}-{carrier}"
        look = Look(hash(name), 90.0, (200.0, 120.0, 30.0), b"")
        return Sighting(index, place, inspect_step(kind, None), Handle(name, 0, 1), look)
