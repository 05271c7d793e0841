"""Either machine, as the PLC meets it. Its time starts at 0 with the feed."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gradingd.protocol.machine import Fired, FullOutlets, Trigger, ValveReport, Weight
from hwsim.conveyor import Coming, Conveyor, sorter_of
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import launches
from hwsim.plc import emulator
from hwsim.rig import COMMITTED_NS, Launch, Rig, Shot
from hwsim.rollers.chain import Chain
from hwsim.rollers.overhead import Overhead
from hwsim.score import Score


class Exposure(NamedTuple):
    """A camera is triggered, and this is what it would see."""

    line: int
    number: int
    at_ns: int
    frame: Path


Happening = Exposure | Trigger | Weight | FullOutlets | ValveReport | Fired


class Works:
    """Renders the run's frames into a folder first, which leaves the cores to the grader."""

    def __init__(self, score: Score, folder: Path) -> None:
        self.score, self._rig, self._folder = score, score.rig, folder
        self.conveyor = Conveyor(sorter_of(score.rig), score)
        self._feed = Chain(score.rig) if score.rig.cameras else _Hopper(score.rig)
        self._overheads = {lines[0]: Overhead(score.rig, lines) for lines in score.rig.cameras}
        self._frames: dict[tuple[object, ...], Path] = {}
        rehearsal = _shots(score.rig) if score.rig.cameras else list(launches(score.rig))
        for due in rehearsal:
            self._frame(due)
        self.duration_ns = rehearsal[-1].at_ns  # if the feed is never stopped
        self._frame_count, self._taken = len(rehearsal), 0

    @property
    def fed_share(self) -> float:
        """How much of the run has passed the camera, from 0 to 1."""
        return self._taken / self._frame_count

    def advance(self, now_ns: int, is_fed: Callable[[int], bool]) -> Iterator[Happening]:
        """Yield what has happened by now. A Trigger is a carrier's."""
        for coming in self._feed.advance(now_ns, is_fed):
            self.conveyor.expect(coming)
        for event in self.conveyor.advance(now_ns):
            if isinstance(event, Launch | Shot):
                self._taken += 1
                number = event.place if isinstance(event, Shot) else event.fruit
                yield Exposure(event.line, number, event.at_ns, self._frame(event))
            elif isinstance(event, Happening) and (self._overheads or type(event) is not Trigger):
                yield event

    def _frame(self, due: Launch | Shot) -> Path:
        """Only the carriers that a stopped feed leaves empty need frames that were not foreseen."""
        key = (due.line, due.place, due.unfed if isinstance(due, Shot) else ())
        if key not in self._frames:
            pixels = None
            if isinstance(due, Shot):
                pixels = self._overheads[due.line].shoot(due)
            elif due.imaged:
                pixels = expose(self._rig, due).pixels
            self._frames[key] = self._folder / f"{len(self._frames)}.bmp"
            emulator.save(pixels, self._frames[key])
        return self._frames[key]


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
