"""Cameras that many fruit pass. One worker holds a camera's tracks, so it gets all its frames."""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from gradingd.config.rollers import RollerRig
from gradingd.config.settings import Config
from gradingd.control.outputs import Assignment, Output, Reply
from gradingd.control.scheduling.alarms import Alarms
from gradingd.control.scheduling.lots import Lots
from gradingd.control.scheduling.tracking import Fruit, Line
from gradingd.control.sensors.encoder import Chain
from gradingd.fruit import Reason
from gradingd.hints import HINTS
from gradingd.protocol.events import Filmed, Handle, Signalled
from gradingd.protocol.jobs import FollowJob, Result, Sighting
from gradingd.protocol.machine import FROM_MACHINE, CameraFrame, Drained, LineMessage, Released

_MIN_JOBS, _MAX_JOBS = 2, 32  # of one camera; further frames are shed
_LAG_SHARE = 0.5  # of the way to the first outlet: a frame that comes later is of no use
_PROMPT_SHARE = 0.7  # of that lag
_LOSS_GAIN = 1 / 100
_MAX_LOSS = 0.1
_MAX_SKIPPED = 1000  # a longer leap is a new count


@dataclass(slots=True, eq=False)
class _Camera:
    lines: tuple[Line, ...]
    rig: RollerRig
    rig_json: str | None
    chain: Chain | None  # None if its fruit is followed by motion
    lag: float  # in pitches
    track: int
    worker: str | None = None
    jobs: int = 0
    credit: float = _MAX_JOBS
    place: float = -math.inf  # how far the follower has been told that the chain has come
    filmed: float | None = None  # and the place of the last frame
    last: CameraFrame | None = None
    loss: float = 0.0  # the recent share of frames that were lost
    ending: bool = False
    carriers: OrderedDict[tuple[int, int], Fruit] = field(default_factory=OrderedDict)


class Following:
    """Its jobs have keys below zero."""

    def __init__(self, config: Config, outputs: list[Output], alarms: Alarms, lots: Lots) -> None:
        self._config = config
        self._outputs = outputs
        self._alarms = alarms
        self._lots = lots
        self._cameras: list[_Camera] = []
        self._camera_of: dict[Line, _Camera] = {}
        self._workers: list[str] = []
        self._jobs: dict[int, tuple[str, _Camera, CameraFrame | None]] = {}
        self._keys = count(-1, -1)

    def open(self, lines: dict[int, Line]) -> None:
        """Start on the cameras of a new connection."""
        first = next(iter(lines.values()))
        encoder, rigs = first.hello.encoder, self._config.rigs(lines, first.hello.rig)
        if encoder is None:
            rigs = dict.fromkeys(((number,) for number in lines), RollerRig())
        for numbers, rig in rigs.items():
            own, pitch_m = tuple(lines[number] for number in numbers), rig.rollers.pitch_m
            camera = _Camera(
                own,
                rig,
                rig.model_dump_json() if encoder else None,
                Chain(encoder, pitch_m) if encoder else None,
                _LAG_SHARE * first.bank[1].reach_m / pitch_m,
                next(self._keys),
            )
            self._cameras.append(camera)
            self._camera_of.update(dict.fromkeys(own, camera))
        self._balance()

    def close(self, line: Line) -> None:
        """Finish with the camera of a line whose machine has left."""
        camera = self._camera_of.pop(line, None)
        if camera and line is camera.lines[0]:
            self._cameras.remove(camera)
            self._assign(camera, None)

    def end(self, line: Line) -> None:
        """Finish the fruit that is in a camera's view, and then tell the machine."""
        if (camera := self._camera_of.get(line)) and not camera.ending:
            camera.ending = True
            self._assign(camera, None)

    def add_worker(self, name: str) -> None:
        """Give a new camera process its share of the cameras."""
        self._workers.append(name)
        self._balance()

    def remove_worker(self, name: str) -> None:
        """Forget the tracks and the frames that a dead process held."""
        if name in self._workers:
            self._workers.remove(name)
            for key in [key for key, job in self._jobs.items() if job[0] == name]:
                self._take_back(key)
            self._balance()

    def see_carrier(self, fruit: Fruit, at_count: int, now_ns: int) -> None:
        """Take a carrier's trigger, which also tells where on the chain the frames are."""
        camera = self._camera_of[line := fruit.line]
        assert camera.chain, "only a chain has carriers"
        place, carriers = camera.chain.see_trigger(at_count), camera.carriers
        while carriers and not next(iter(carriers.values())).unseen:
            carriers.popitem(last=False)
        carriers.setdefault((camera.lines.index(line), place), fruit)
        if camera.filmed is None:
            camera.filmed = place
        elif place - camera.filmed > camera.lag:
            self._alarms.flash(Reason.NO_FRAME.value, line.number, HINTS[Reason.NO_FRAME], now_ns)

    def break_off(self, line: Line) -> None:
        """Start anew on a chain whose counts no longer follow from the earlier ones."""
        if (camera := self._camera_of.get(line)) and camera.chain:
            camera.chain.break_off()
            camera.track, camera.place = next(self._keys), -math.inf
            camera.filmed = camera.last = None

    def record(self, line: Line, message: LineMessage) -> None:
        """Pass on a message for the stream of its line's camera."""
        if camera := self._camera_of.get(line):
            first = camera.lines[0].number
            self._outputs.append(Signalled(line.connection, first, FROM_MACHINE.encode(message)))

    def take_frame(
        self, line: Line, frame: CameraFrame, pixels: Handle | str | None, now_ns: int
    ) -> None:
        """Have a frame followed, or release it at once. It has no pixels if they were not kept."""
        camera = self._camera_of.get(line)
        if camera is None or line is not camera.lines[0]:
            text = f"A camera's frame for line {line.number}, which is no camera's first."
            self._alarms.drop("wrong_line", text, now_ns)
        elif self._follow(camera, frame, pixels, now_ns):
            return
        self._outputs.append(Reply(line.connection, Released(line.number, frame.number)))

    def take_result(
        self, worker: str, result: Result, now_ns: int
    ) -> Iterator[tuple[Line, Fruit | None, Sighting]]:
        """Yield what has left a camera's view, each with its carrier if there is a chain."""
        if result.key not in self._jobs or self._jobs[result.key][0] != worker:
            return
        camera, frame = self._take_back(result.key)
        first = camera.lines[0]
        if frame and result.sightings is None:
            self._lose(camera, 1, "could not be read or followed", now_ns)
        if frame:
            _adjust_credit(camera, frame)
        if frame and result.pixels:
            numbers, hello = tuple(line.number for line in camera.lines), first.hello
            machine = (numbers, camera.rig, hello.encoder, hello.weighs, hello.mm_per_px)
            self._outputs.append(
                Filmed(frame, result.pixels, self._lots.lot(first.number), *machine)
            )
        for sighting in result.sightings or ():
            if sighting.carrier is None:
                yield first, None, sighting
            elif (fruit := camera.carriers.pop((sighting.line, sighting.carrier), None)) and (
                fruit.unseen
            ):
                yield fruit.line, fruit, sighting

    def advance(self, now_ns: int) -> None:
        """Move on the chain of a camera whose frames have ceased, and answer those that ended."""
        for camera in self._cameras:
            first = camera.lines[0]
            at_count = first.belt.count_at(first.belt.motion.position_at_m(now_ns))
            place = None if at_count is None or not camera.chain else camera.chain.place(at_count)
            if place is not None and not camera.jobs and camera.place < place - camera.lag - 1:
                self._assign(camera, place - camera.lag)
            if camera.ending and not (camera.jobs or any(line.in_flight for line in camera.lines)):
                camera.ending = False
                self._outputs.append(Reply(first.connection, Drained(first.number)))

    def _follow(
        self, camera: _Camera, frame: CameraFrame, pixels: Handle | str | None, now_ns: int
    ) -> bool:
        last, place = camera.last, None
        if last and frame.at_ns < last.at_ns:
            return False  # it was overtaken, and has been counted as lost
        camera.last, camera.loss = frame, camera.loss * (1 - _LOSS_GAIN)
        if last and 1 < frame.number - last.number <= _MAX_SKIPPED:
            self._lose(camera, frame.number - last.number - 1, "never came", now_ns)
        if camera.chain:
            if (
                frame.count is None
                or camera.lines[0].belt.position_m(frame.at_ns, frame.count) is None
            ):
                return self._lose(camera, 1, "had a count that its time belies", now_ns)
            if (place := camera.chain.place(frame.count)) is None:
                return False
            camera.filmed = place
            if place < camera.place:
                return self._lose(camera, 1, "came too late", now_ns)
        if pixels is None:
            return self._lose(camera, 1, "came with the wrong amount of pixels", now_ns)
        if camera.worker is None or camera.jobs >= camera.credit:
            return self._lose(camera, 1, "found no camera process free", now_ns)
        self._assign(camera, place, frame, pixels)
        return True

    def _lose(self, camera: _Camera, frames: int, how: str, now_ns: int) -> bool:
        number = camera.lines[0].number
        self._alarms.drop("lost_frame", f"A frame of line {number} {how}.", now_ns, frames)
        camera.loss = min(camera.loss + frames * _LOSS_GAIN, 1)
        if camera.loss > _MAX_LOSS:
            text = f"Many frames are lost, and the last {how}. Check the camera and the load."
            self._alarms.flash("lost_frames", number, text, now_ns)
        return False

    def _assign(
        self,
        camera: _Camera,
        place: float | None,
        frame: CameraFrame | None = None,
        pixels: Handle | str | None = None,
    ) -> None:
        if camera.worker is None:
            return
        first, key = camera.lines[0], next(self._keys)
        own = (first.number, camera.track, camera.rig_json, first.hello.mm_per_px)
        self._outputs.append(Assignment(camera.worker, FollowJob(key, *own, place, frame, pixels)))
        self._jobs[key] = (camera.worker, camera, frame)
        camera.jobs += 1
        if place is not None:
            camera.place = place

    def _take_back(self, key: int) -> tuple[_Camera, CameraFrame | None]:
        _, camera, frame = self._jobs.pop(key)
        camera.jobs -= 1
        if frame:
            first = camera.lines[0]
            self._outputs.append(Reply(first.connection, Released(first.number, frame.number)))
        return camera, frame

    def _balance(self) -> None:
        """Share the cameras out evenly, and move as few as that takes: a move loses the tracks."""
        most = math.ceil(len(self._cameras) / max(len(self._workers), 1))
        loads = Counter(dict.fromkeys(self._workers, 0))
        moving = []
        for camera in self._cameras:
            if camera.worker and camera.worker in loads and loads[camera.worker] < most:
                loads[camera.worker] += 1
            else:
                moving.append(camera)
        for camera in moving:
            camera.worker = min(loads, key=loads.__getitem__, default=None)
            camera.track = next(self._keys)
            if camera.worker:
                loads[camera.worker] += 1


def _adjust_credit(camera: _Camera, done: CameraFrame) -> None:
    """Hold fewer frames while they come back late: better fewer views of a fruit, in time."""
    place = camera.chain.place(done.count) if camera.chain and done.count is not None else None
    if place is not None and camera.filmed is not None:
        if camera.filmed - place > _PROMPT_SHARE * camera.lag:
            camera.credit = max(min(camera.credit, camera.jobs + 1) - 0.5, _MIN_JOBS)
        else:
            camera.credit = min(camera.credit + 0.25, _MAX_JOBS)
