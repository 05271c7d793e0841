"""The simulated machine and the real scheduler on one virtual clock."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from gradingd.control.outputs import Assignment, Reply
from gradingd.control.recipe import Recipe
from gradingd.control.scheduler import Scheduler
from gradingd.inspection import Inspection
from gradingd.look import Look
from gradingd.protocol.events import Handle, Notice, Rules
from gradingd.protocol.jobs import ExtractJob, FollowJob, Job, Result, Sighting, Stage
from gradingd.protocol.machine import CameraFrame, Frame, Image, StopFeeding
from gradingd.protocol.stages import Setup
from hwsim.conveyor import Conveyor, feed_of, hello_of, sorter_of
from hwsim.rig import Carried, Launch, Rig, Shot
from hwsim.rollers.carriers import half_frame_mm
from hwsim.scoring.score import Score

_CONNECTION = 1
_RING = "virtual"


class Worked(NamedTuple):
    """One job of the cascade: what it finds, and how long it takes."""

    inspection: Inspection
    cost_ns: int
    look: Look | None = None


Trace = tuple[Worked, ...]


@dataclass(frozen=True)
class Grader:
    """The rules, the stage costs and the cores that a study grades with."""

    rules: Rules
    true_recipe: Recipe
    trace: Callable[[Rig, Launch | Carried], Trace]
    cores: int
    slowdown: float = 1.0  # times every measured cost
    fixed_pulse_s: float | None = None  # in place of the pulses that it shapes


@dataclass
class _Computer:
    """Workers that share some cores. A job keeps its core to the end; the oldest goes next."""

    cores: int
    waiting: deque[tuple[str, Result, int]] = field(default_factory=deque)
    running: list[tuple[int, str, Result]] = field(default_factory=list)

    def start_jobs(self, now_ns: int) -> None:
        busy = {worker for _, worker, _ in self.running}
        for job in tuple(self.waiting):
            worker, result, cost_ns = job
            if len(busy) >= self.cores:
                return
            if worker not in busy:
                busy.add(worker)
                self.waiting.remove(job)
                heapq.heappush(self.running, (now_ns + cost_ns, worker, result))

    def finished(self, now_ns: int) -> Iterator[tuple[str, Result]]:
        while self.running and self.running[0][0] <= now_ns:
            yield heapq.heappop(self.running)[1:]


class VirtualRun:
    """Messages take no time, and the scheduler needs no core. `notices` holds its alarms."""

    def __init__(self, rig: Rig, grader: Grader) -> None:
        self.score = Score(rig, dict.fromkeys(rig.lines, grader.true_recipe))
        self.notices: list[Notice] = []
        self._rig, self._grader = rig, grader
        self._feed = feed_of(rig)
        self._conveyor = Conveyor(sorter_of(rig, grader.fixed_pulse_s), self.score)
        self._computer = _Computer(grader.cores)
        self._by_frame: dict[tuple[int, int], Trace] = {}
        self._in_sight: defaultdict[int, deque[Carried]] = defaultdict(deque)  # by line
        self._chain_starts: dict[int, int] = {}  # our place of the scheduler's 0, by line
        self._by_views: dict[Handle, Iterator[Worked]] = {}
        self._handles = (Handle(_RING, position, 0) for position in count())
        self._scheduler = scheduler = Scheduler(rig.config, Setup((grader.rules,)))
        for stage in Stage:
            for number in range(getattr(rig.config.service.workers, stage)):
                scheduler.add_worker(f"{stage}-{number}", stage)
        hello = replace(hello_of(rig), frame_file=_RING)
        scheduler.connect(_CONNECTION, hello, rig.start_ns)

    def run(self) -> Score:
        """Jump from event to event until the last fruit has landed and been decided."""
        now_ns = self._rig.start_ns
        while self._feed.feeding or not self._conveyor.is_empty or self.score.is_waiting:
            self._run_machine(now_ns)
            for worker, result in self._computer.finished(now_ns):
                self._scheduler.finish(worker, result, now_ns)
            while self._run_scheduler(now_ns):
                pass
            self._computer.start_jobs(now_ns)
            times_ns = (
                self._feed.next_ns,
                self._conveyor.next_ns,
                self._scheduler.next_deadline_ns,
                self._computer.running[0][0] if self._computer.running else None,
            )
            now_ns = max(now_ns, min(at_ns for at_ns in times_ns if at_ns is not None))
        return self.score

    def _run_machine(self, now_ns: int) -> None:
        for coming in self._feed.advance(now_ns):
            self._conveyor.expect(coming)
            if isinstance(coming, Carried):
                self._in_sight[coming.line].append(coming)
                self._chain_starts.setdefault(coming.line, coming.place)
        events = list(self._conveyor.advance(now_ns))
        if self._rig.seconds(now_ns) >= self._rig.killed_s:
            self._lose_machine(now_ns)
            return
        for event in events:
            if isinstance(event, Shot):
                camera = self._rig.config.rig_of(event.line).camera
                image, taken = Image(camera.width, camera.height), (event.place, event.at_ns)
                shot = CameraFrame(_CONNECTION, event.line, *taken, image, event.count, offset=0)
                self._scheduler.handle(_CONNECTION, shot, now_ns)
            elif not isinstance(event, Launch):
                self._scheduler.handle(_CONNECTION, event, now_ns)
            elif event.imaged:
                self._by_frame[event.line, event.fruit] = self._grader.trace(self._rig, event)
                chamber = self._rig.config.chamber_of(event.line)
                images = (Image(chamber.width, chamber.height),)
                frame = Frame(_CONNECTION, event.line, event.fruit, images, offset=0)
                self._scheduler.handle(_CONNECTION, frame, now_ns)

    def _lose_machine(self, now_ns: int) -> None:
        if self._scheduler.holder(self._rig.lines[0]):
            self._scheduler.note_absence(_CONNECTION, "has gone", now_ns)
            self._scheduler.disconnect(_CONNECTION, "has gone", now_ns)

    def _run_scheduler(self, now_ns: int) -> bool:
        """Deliver the scheduler's outputs, and tell whether the machine answered any."""
        answered = False
        for output in self._scheduler.advance(now_ns):
            match output:
                case Assignment(worker, job):
                    result, cost_ns = self._work(job)
                    cost_ns = round(cost_ns * self._grader.slowdown)
                    self._computer.waiting.append((worker, result, cost_ns))
                case Reply(_, message):
                    if isinstance(message, StopFeeding):
                        self._feed.stop(message.line)
                    if ack := self._conveyor.handle(message, now_ns):
                        self._scheduler.handle(_CONNECTION, ack, now_ns)
                        answered = True
                case Notice():
                    self.notices.append(output)
        return answered

    def _work(self, job: Job) -> tuple[Result, int]:
        """Return what a worker finds, and how long it takes."""
        if isinstance(job, FollowJob):
            return self._follow(job)
        if isinstance(job, ExtractJob):
            views = self._keep(self._by_frame.pop((job.frame.line, job.frame.fruit)))
        else:
            views = job.views
        inspection, cost_ns, look = next(self._by_views[views])
        return Result(job.key, inspection, views, look=look), cost_ns

    def _keep(self, trace: Trace) -> Handle:
        self._by_views[views := next(self._handles)] = iter(trace)
        return views

    def _follow(self, job: FollowJob) -> tuple[Result, int]:
        """Give the carriers whose middles have left the frame."""
        lines, setup = next(each for each in self._rig.cameras.items() if job.camera in each[0])
        start, sightings, total_ns = self._chain_starts.get(job.camera, 0), [], 0
        chain = math.inf if job.chain is None else start + job.chain
        gone = chain - (half_frame_mm(setup.camera) - setup.camera.offset_mm) / (
            1000 * setup.rollers.pitch_m
        )
        for row, line in enumerate(lines):
            while self._in_sight[line] and self._in_sight[line][0].place < gone:
                carried = self._in_sight[line].popleft()
                (inspection, cost_ns, look), *steps = self._grader.trace(self._rig, carried)
                views = self._keep(tuple(steps)) if steps else None
                sightings.append(Sighting(row, carried.place - start, inspection, views, look))
                total_ns += cost_ns
        return Result(job.key, None, sightings=tuple(sightings)), total_ns
