"""Either machine, as the PLC meets it. Its time starts at 0 with the feed."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gradingd.protocol.machine import Fired, FullOutlets, Trigger, ValveReport, Weight
from hwsim.conveyor import Coming, Conveyor, sorter_of
from hwsim.mirrors.impeller import launches
from hwsim.plc.frame_files import FrameFiles
from hwsim.rig import COMMITTED_NS, Launch, Rig, Shot
from hwsim.rollers.chain import Chain
from hwsim.scoring.score import Score


class Exposure(NamedTuple):
    """A camera is triggered, and this is what it would see."""

    line: int
    number: int
    at_ns: int
    frame: Path


Happening = Exposure | Trigger | Weight | FullOutlets | ValveReport | Fired


class FedMachine:
    """All the run's frames are rendered first, which leaves the cores to the grader."""

    def __init__(self, score: Score, frame_files: FrameFiles) -> None:
        self.score, self._frame_files = score, frame_files
        self.conveyor = Conveyor(sorter_of(score.rig), score)
        self._feed = Chain(score.rig) if score.rig.cameras else _Hopper(score.rig)
        rehearsal = _shots(score.rig) if score.rig.cameras else list(launches(score.rig))
        for due in rehearsal:
            frame_files.order(due).result()
        self.duration_ns = rehearsal[-1].at_ns  # if the feed is never stopped
        laps, rollers = score.rig.scenario.rollers.empty_laps, score.rig.config.rollers
        empty = laps * rollers.cups * rollers.frames_per_pitch * len(score.rig.cameras)
        self._frame_count, self._taken = len(rehearsal) - empty, -empty

    @property
    def fed_share(self) -> float:
        """How much of the fruit has passed the camera. It is below 0 during an empty lap."""
        return self._taken / self._frame_count

    def advance(self, now_ns: int, is_fed: Callable[[int], bool]) -> Iterator[Happening]:
        """Yield what has happened by now. A Trigger is a carrier's."""
        for coming in self._feed.advance(now_ns, is_fed):
            self.conveyor.expect(coming)
            if isinstance(coming, Shot):
                self._frame_files.order(coming)  # a stopped feed leaves carriers empty
        for event in self.conveyor.advance(now_ns):
            if isinstance(event, Launch | Shot):
                self._taken += 1
                number = event.place if isinstance(event, Shot) else event.fruit
                yield Exposure(event.line, number, event.at_ns, self._frame(event))
            elif isinstance(event, Trigger):
                if self.score.rig.cameras:  # among mirrors, the exposure stands for it
                    yield event
            elif isinstance(event, Happening):
                yield event

    def _frame(self, due: Launch | Shot) -> Path:
        frame = self._frame_files.order(due)
        self.score.frames_behind += not frame.done()
        return frame.result() if frame.done() else self._frame_files.spoilt


class _Hopper:
    """The mirror machine's feed. While it is stopped, its fruit waits."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._coming = rig, deque(launches(rig))

    def advance(self, now_ns: int, is_fed: Callable[[int], bool]) -> Iterator[Coming]:
        while self._coming and self._coming[0].at_ns - COMMITTED_NS <= now_ns:
            if is_fed(self._coming[0].line):
                yield self._coming.popleft()
            else:
                self._coming = deque(map(self._a_pitch_later, self._coming))

    def _a_pitch_later(self, launch: Launch) -> Launch:
        belt, pitch_m = self._rig.belts[launch.line], self._rig.config.belt.pitch_m
        at_s = belt.time_s(belt.position_m(self._rig.seconds(launch.at_ns)) + pitch_m)
        at_ns = self._rig.time_ns(at_s)
        return replace(launch, at_ns=at_ns, rides_at_m=launch.rides_at_m + pitch_m)


def _shots(rig: Rig) -> list[Shot]:
    chain, shots = Chain(rig), list[Shot]()
    while chain.feeding:
        shots += (event for event in chain.advance(chain.next_ns) if isinstance(event, Shot))
    return shots
