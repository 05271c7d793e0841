"""What the real cascade finds on a simulated fruit, and how long each step takes here."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gradingd.capture.extraction import extract
from gradingd.capture.images import MirrorCapture
from gradingd.inspection import next_step
from gradingd.vision.cascade import take_step
from gradingd.vision.model import Model
from hwsim.mirrors.chamber import conditions_at, expose
from hwsim.rig import Launch, Rig
from hwsim.study.virtual import Trace, Worked

_REPEATS = 3
_GAP_STEP_MM = 20
_LAMP_STEPS = 50  # lamps that differ by less than one part in so many give the same frame

T = TypeVar("T")


class Tracer:
    """Renders and inspects each specimen once for each state of the optics."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._known: dict[object, Trace] = {}

    def __call__(self, rig: Rig, launch: Launch) -> Trace:
        optics = conditions_at(rig, launch)
        gaps_mm = (math.hypot(*offset_mm) for _, offset_mm in launch.neighbours)
        key = (
            launch.specimen,
            # Only the nearest neighbour's distance counts, or no crowded frame would recur.
            round(min(gaps_mm, default=0) / _GAP_STEP_MM),
            tuple(round(_LAMP_STEPS * optics.lamp_gain * gain) for gain in optics.lamp_colour),
            tuple(optics.dirty_mirrors.items()),
            optics.failed_lamps,
        )
        if key not in self._known:
            self._known[key] = self._inspect(rig, launch)
        return self._known[key]

    def _inspect(self, rig: Rig, launch: Launch) -> Trace:
        capture = MirrorCapture(expose(rig, launch).pixels, rig.config.chamber_of(launch.line))
        (views, inspection), cost_ns = _timed(partial(extract, capture, rig.config.density_g_cm3))
        trace = [Worked(inspection, cost_ns)]
        while views and next_step(inspection):
            inspection, cost_ns = _timed(partial(take_step, self._model, views, inspection))
            trace.append(Worked(inspection, cost_ns))
        return tuple(trace)


def _timed(work: Callable[[], T]) -> tuple[T, int]:
    """The least processor time of a few tries, so that other programs do not count."""
    costs_ns = []
    for _ in range(_REPEATS):
        start_ns = time.thread_time_ns()
        result = work()
        costs_ns.append(time.thread_time_ns() - start_ns)
    return result, min(costs_ns)
