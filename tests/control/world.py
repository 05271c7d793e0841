"""A machine and workers in virtual time, around the real scheduler."""

import heapq
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from itertools import count

from gradingd.config.settings import Config
from gradingd.control.outputs import Assignment, Reply
from gradingd.control.recipe import load_recipe
from gradingd.control.scheduler import Scheduler
from gradingd.fruit import NS_PER_MS as MS
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection, Step, next_step
from gradingd.look import Look
from gradingd.protocol.events import Graded, Handle, Notice, Provisional, Rules, Withdrawn
from gradingd.protocol.jobs import ExtractJob, Result, Stage
from gradingd.protocol.machine import (
    BeltReport,
    CancelValve,
    Frame,
    Hello,
    Image,
    Trigger,
    ValveAck,
    ValveCommand,
)
from gradingd.protocol.stages import Setup

COSTS_MS = {None: 1, Step.HISTOGRAM: 1, Step.MASKS: 1, Step.STEM: 1}
# The grade of each kind of fruit. A rotten one shows it before the stem step.
GRADES = {"sound": "I", "scarred": "II", "rotten": "III", "empty": None}


def rules(text=None):
    recipe = load_recipe(None)
    return Rules("model", None, "edited" if text else recipe.hash, text or recipe.text, 3)


CONFIG, SETUP = Config(), Setup((rules(),))


def inspect_step(kind, inspection):
    """Stand in for the cascade: the scheduler sees only inspections."""
    if inspection is None:
        if kind == "empty":
            return Inspection(Measurements(), unfit=Reason.NO_FRUIT)
        size = Measurements(diameter_mm=75, mass_g=200, axis_ratio=1.05)
        return Inspection(size)
    known = replace(inspection.measurements, green_pct=0, light_mm2=0, severe_mm2=0, decay_mm2=0)
    step = next_step(inspection)
    if step is Step.HISTOGRAM:
        sound = kind == "sound"
        return Inspection(replace(known, complete=sound), flagged_views=() if sound else (0,))
    light_mm2 = {"scarred": 300, "rotten": 2000}[kind] + (10 if step is Step.STEM else 0)
    known = replace(known, light_mm2=light_mm2, complete=step is Step.STEM)
    return Inspection(known, flagged_views=())


class World:
    def __init__(self, config=None, costs_ms=COSTS_MS, workers=1, lines=(1,), setup=SETUP, **hello):
        self.config = config or CONFIG
        self.setup = setup
        self.scheduler = Scheduler(self.config, setup)
        self.now_ns = 0
        self.costs_ms = costs_ms
        self.one_core = False
        self.answers = True  # whether the machine acknowledges commands
        self.outputs = []  # (time, output)
        self.armed = {}  # the commands that stand, by (connection, line, number)
        self.steps = defaultdict(list)  # those that were finished, by the frame's source
        self.frozen = set()
        self.undecided = {}  # what would be on record if the supervisor died now
        self._events, self._order = [], count()
        self._free_ns, self._lives = {}, defaultdict(int)
        for stage in Stage:
            for number in range(workers):
                self.start_worker(f"{stage}{number}")
        self.hello = Hello(lines, frame_file="frames", **hello)
        self.connection = 0
        self.connect()

    def connect(self):
        self.connection += 1
        self.scheduler.connect(self.connection, self.hello, self.now_ns)

    def restart(self):
        """Kill the supervisor, and start another on what it left. The machine has yet to return."""
        self._take(self.scheduler.advance(self.now_ns))
        left = deepcopy(self.scheduler.checkpoint()), tuple(self.undecided.values())
        self.scheduler = Scheduler(self.config, self.setup, *left)
        self.scheduler.resume(self.now_ns)
        for name in self._free_ns:
            self._lives[name] += 1
            self.scheduler.add_worker(name, Stage(name[:-1]))

    @property
    def alarms(self):
        return {alarm.name: alarm.text for alarm in self.scheduler.alarms.standing}

    def at(self, ms, action, *arguments):
        heapq.heappush(self._events, (round(ms * MS), next(self._order), action, arguments))

    def after(self, ms, action, *arguments):
        self.at(self.now_ns / MS + ms, action, *arguments)

    def say(self, message):
        self.scheduler.handle(self.connection, message, self.now_ns)

    def trigger(self, number, line=1):
        self.say(Trigger(line, number, self.now_ns))

    def frame(self, number, kind="sound", line=1, image=None):
        """A kind may be followed by a name for the picture, which is otherwise like no other."""
        source = kind if " " in kind else f"{kind} {next(self._order)}"
        images = (image or Image(1024, 768),)
        self.say(Frame(self.connection, line, number, images, source=source, offset=0))

    def fruit(self, ms, number, kind="sound", line=1):
        self.at(ms, self.trigger, number, line)
        self.at(ms, self.frame, number, kind, line)

    def belt(self, ms, position_m, speed_m_s, line=1):
        self.at(ms, self.say, BeltReport(line, round(ms * MS), position_m, speed_m_s))

    def start_worker(self, name):
        if name not in self._free_ns:
            self._free_ns[name] = self.now_ns
            self.scheduler.add_worker(name, Stage(name[:-1]))

    def kill_worker(self, name):
        if self._free_ns.pop(name, None) is not None:
            self._lives[name] += 1
            self.frozen.discard(name)
            self.scheduler.remove_worker(name, self.now_ns)

    def run(self, until_ms=float("inf")):
        self._take(self.scheduler.advance(self.now_ns))
        while True:
            times = [self._events[0][0]] if self._events else []
            if (deadline_ns := self.scheduler.next_deadline_ns) is not None:
                times.append(deadline_ns)
            if not times or min(times) > until_ms * MS:
                return self
            self.now_ns = max(self.now_ns, min(times))
            while self._events and self._events[0][0] <= self.now_ns:
                _, _, action, arguments = heapq.heappop(self._events)
                action(*arguments)
            self._take(self.scheduler.advance(self.now_ns))

    def sent(self, kind):
        messages = (out.message if isinstance(out, Reply) else out for _, out in self.outputs)
        return [message for message in messages if isinstance(message, kind)]

    @property
    def decisions(self):
        return [graded.decision for graded in self.sent(Graded)]

    def logged(self, event, field):
        return [notice.fields[field] for notice in self.sent(Notice) if notice.event == event]

    def _take(self, outputs):
        for output in outputs:
            self.outputs.append((self.now_ns, output))
            self._hear(output)

    def _hear(self, output):
        match output:
            case Assignment(worker, job):
                self._work(worker, job)
            case Provisional(graded):
                self.undecided[graded.decision.fruit] = graded
            case Graded(decision):
                del self.undecided[decision.fruit]
            case Withdrawn(fruit):
                del self.undecided[fruit]
            case Reply(connection, ValveCommand(line, number, _, fire_ns) as command):
                self.armed[connection, line, number] = command
                if self.answers and connection == self.connection:
                    self.after(0.2, self.say, ValveAck(line, number, fire_ns))
            case Reply(connection, CancelValve(line, number)):
                del self.armed[connection, line, number]

    def _work(self, worker, job):
        if isinstance(job, ExtractJob):
            fruit, before, step = job.frame.source, None, None
        else:
            fruit, before, step = job.views.ring, job.inspection, next_step(job.inspection)
        life = self._lives[worker]
        free_ns = max(self._free_ns.values()) if self.one_core else self._free_ns[worker]
        self._free_ns[worker] = max(free_ns, self.now_ns) + self.costs_ms[step] * MS

        def finish():
            if life == self._lives[worker] and worker not in self.frozen:
                self.steps[fruit].append(step)
                after = inspect_step(fruit.split()[0], before)
                views = None if before or after.unfit else Handle(fruit, 0, 1)
                look = views and Look(hash(fruit), 90.0, (200.0, 120.0, 30.0), b"")
                self.scheduler.finish(worker, Result(job.key, after, views, look=look), self.now_ns)

        self.at(self._free_ns[worker] / MS, finish)
