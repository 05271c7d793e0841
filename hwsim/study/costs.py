"""What the real cascade finds on a simulated fruit, and how long each step takes here."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from gradingd.capture.checks import look_at
from gradingd.capture.extraction import extract
from gradingd.capture.views import Views
from gradingd.inspection import next_step
from gradingd.vision.cascade import take_step
from gradingd.vision.model import Model
from hwsim.mirrors.chamber import as_capture, conditions_at, expose
from hwsim.rig import Carried, Launch, Rig
from hwsim.scenario import LongExposure, SwappedChannels, WrongScale
from hwsim.study.virtual import Trace, Worked

_GAP_STEP_MM = 20
_LAMP_STEPS = 50  # lamps that differ by less than one part in so many give the same frame


class Tracer:
    """Renders and inspects each specimen once for each state of the optics.

    A step's cost is the least processor time of `tries`, so that other programs do not count.
    """

    def __init__(self, model: Model, tries: int = 3) -> None:
        self._model = model
        self._tries = tries
        self._known: dict[object, Trace] = {}

    def __call__(self, rig: Rig, launch: Launch | Carried) -> Trace:
        first, *rest = (
            self._on_rollers(rig, launch)
            if isinstance(launch, Carried)
            else self._thrown(rig, launch)
        )
        if rig.specimens and first.look:
            # A specimen that comes again stands for another fruit, in a frame of its own.
            shown = (launch.frozen_on or launch) if isinstance(launch, Launch) else launch
            first = first._replace(look=replace(first.look, fingerprint=shown.place))
        return (first, *rest)

    @cached_property
    def _on_rollers(self) -> Callable[[Rig, Carried], Trace]:
        from hwsim.study.following import RollerTracer  # the mirrors need not wait for its kernels

        return RollerTracer(self._steps)

    def _thrown(self, rig: Rig, launch: Launch) -> Trace:
        launch = launch.frozen_on or launch
        optics, where = conditions_at(rig, launch), (launch.line, rig.seconds(launch.at_ns))
        gaps_mm = (math.hypot(*offset_mm) for _, offset_mm in launch.neighbours)
        key = (
            launch.specimen,
            # Only the nearest neighbour's distance counts, or no crowded frame would recur.
            round(min(gaps_mm, default=0) / _GAP_STEP_MM),
            tuple(round(_LAMP_STEPS * optics.lamp_gain * gain) for gain in optics.lamp_colour),
            tuple(optics.dirty_mirrors.items()),
            tuple(optics.fogged_mirrors.items()),
            optics.failed_lamps,
            optics.defocus_px,
            *(
                tuple(rig.faults(kind, *where))
                for kind in (LongExposure, SwappedChannels, WrongScale)
            ),
        )
        if key not in self._known:
            self._known[key] = self._inspect(rig, launch)
        return self._known[key]

    def _inspect(self, rig: Rig, launch: Launch) -> Trace:
        capture = as_capture(rig, launch, expose(rig, launch).pixels)
        density_g_cm3 = rig.config.density_g_cm3
        (views, inspection), cost_ns = self._timed(partial(extract, capture, density_g_cm3))
        look = look_at(capture, views, None) if views else None
        return self._steps(views, Worked(inspection, cost_ns, look))

    def _steps(self, views: Views | None, first: Worked) -> Trace:
        trace, inspection = [first], first.inspection
        while views and next_step(inspection):
            inspection, cost_ns = self._timed(partial(take_step, self._model, views, inspection))
            trace.append(Worked(inspection, cost_ns))
        return tuple(trace)

    def _timed[T](self, work: Callable[[], T]) -> tuple[T, int]:
        costs_ns = []
        for _ in range(self._tries):
            start_ns = time.thread_time_ns()
            result = work()
            costs_ns.append(time.thread_time_ns() - start_ns)
        return result, min(costs_ns)
