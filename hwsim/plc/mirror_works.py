"""The mirror machine behind the PLC."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from gradingd.protocol.machine import CancelValve, Decided, ValveCommand, ValveReport
from hwsim.conveyor import Conveyor
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import launches
from hwsim.mirrors.sorter import Sorter
from hwsim.plc import emulator
from hwsim.plc.works import Exposure, Happening, Pulse
from hwsim.rig import COMMITTED_NS, Launch
from hwsim.score import Score


class MirrorWorks:
    """Renders every frame into a folder first, which leaves the cores to the grader."""

    def __init__(self, score: Score, folder: Path) -> None:
        self.score, self._folder = score, folder
        self._conveyor = Conveyor(Sorter(score.rig), score)
        self._coming = deque(launches(score.rig))
        self.duration_ns, self._count = self._coming[-1].at_ns, len(self._coming)
        for launch in self._coming:
            pixels = expose(score.rig, launch).pixels if launch.imaged else None
            emulator.save(pixels, self._frame(launch))

    @property
    def fed_share(self) -> float:
        return 1 - len(self._coming) / self._count

    @property
    def fruit_rides(self) -> bool:
        return not self._conveyor.is_empty

    def advance(self, now_ns: int, is_fed: Callable[[int], bool]) -> Iterator[Happening]:
        while self._coming and self._coming[0].at_ns - COMMITTED_NS <= now_ns:
            if is_fed(self._coming[0].line):
                self._conveyor.expect(self._coming.popleft())
            else:
                self._coming = deque(map(self._held_back, self._coming))
        for event in self._conveyor.advance(now_ns):
            if isinstance(event, Launch):
                yield Exposure(event.line, event.fruit, event.at_ns, self._frame(event))
            elif isinstance(event, ValveReport):
                yield event

    def handle(self, message: Pulse | CancelValve | Decided, now_ns: int) -> None:
        order = ValveCommand(*message) if isinstance(message, Pulse) else message
        self._conveyor.handle(order, now_ns)

    def _held_back(self, launch: Launch) -> Launch:
        """Return a fruit that comes one pitch later."""
        rig = self.score.rig
        belt, pitch_m = rig.belts[launch.line], rig.config.belt.pitch_m
        at_s = belt.time_s(belt.position_m(rig.seconds(launch.at_ns)) + pitch_m)
        return replace(launch, at_ns=rig.time_ns(at_s), rides_at_m=launch.rides_at_m + pitch_m)

    def _frame(self, launch: Launch) -> Path:
        return self._folder / f"{launch.line}-{launch.place}.bmp"
