"""What the real follower finds in a round of simulated carriers, and how long that takes here."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

from gradingd.capture.rollers.carriers import CarrierFollower
from gradingd.capture.views import Views
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection
from hwsim.rig import Carried, Rig
from hwsim.rollers.overhead import Overhead
from hwsim.scenario import CameraFault, FeedFault, OpticalFault, Scenario
from hwsim.study.virtual import Trace, Worked

Steps = Callable[[Views | None, Worked], Trace]

_FOR_EVER = {"start_s": 0, "duration_s": None, "ramp_s": 1e-6, "line": None}
_EMPTY = Worked(Inspection(Measurements(), unfit=Reason.NO_FRUIT), 0)


class RollerTracer:
    """Follows the rig's round of carriers once for each set of faults that shows in the picture.

    A carrier's first job is its share of the frames of one pitch. `steps` adds the cascade's.
    """

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._rounds: dict[Scenario, _Round] = {}

    def __call__(self, rig: Rig, carried: Carried) -> Trace:
        at_s = rig.seconds(carried.at_ns)
        faults = tuple(
            fault.model_copy(update=_FOR_EVER)
            for fault in rig.scenario.faults
            if isinstance(fault, OpticalFault | CameraFault | FeedFault)
            and fault.acts(at_s, at_s)
            and rig.hits(fault, carried.line)
        )
        scenario = rig.scenario.model_copy(update={"faults": faults})
        if scenario not in self._rounds:
            lines = tuple(range(1, len(rig.config.camera.lines_px) + 1))
            endless = replace(rig, scenario=scenario, lines=lines, count=None)
            self._rounds[scenario] = _Round(endless, self._steps)
        row = next(lines.index(carried.line) for lines in rig.cameras if carried.line in lines)
        return self._rounds[scenario].trace(row, carried)


class _Round:
    def __init__(self, rig: Rig, steps: Steps) -> None:
        self._rig, self._steps = rig, steps
        self._overhead = Overhead(rig, rig.lines)
        self._traces: dict[tuple[int, int | None], Trace] = {}
        self._following = self._follow()

    def trace(self, row: int, carried: Carried) -> Trace:
        carriers = self._overhead.lines[self._rig.lines[row]]
        assert carriers.round, "a study reuses its specimens"
        same = carriers.first + (carried.place - carriers.first) % carriers.round
        if carriers.load(same) and not carried.held:  # before the feed began, or after it ended
            return (_EMPTY,)
        while (row, same) not in self._traces:
            if next(self._following) > same + carriers.sight:  # no frame showed it
                return (Worked(Inspection(Measurements(), unfit=Reason.NO_FRAME), 0),)
        return self._traces[row, same]

    def _follow(self) -> Iterator[float]:
        """Yield the chain's position after each frame."""
        overhead, config, cost_ns = self._overhead, self._rig.config, 0
        follower = CarrierFollower(
            overhead.camera, 1000 * config.rollers.pitch_m, config.density_g_cm3
        )
        for frame in count():
            chain = frame / overhead.frames_per_pitch
            pixels = None if overhead.is_lost(frame) else overhead.expose(frame).pixels
            start_ns = time.thread_time_ns()
            left = follower.advance(chain) if pixels is None else follower.see(pixels, chain, frame)
            cost_ns += time.thread_time_ns() - start_ns
            for each in left:
                first = Worked(each.inspection, cost_ns // len(left), each.look)
                self._traces[each.line, each.carrier] = self._steps(each.views, first)
            cost_ns = 0 if left else cost_ns
            yield chain
