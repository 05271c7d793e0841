"""Takes the frame of a fruit in flight, under whatever ails the lamps and mirrors just then."""

import numpy as np

from hwsim.fruit.body import Fruit
from hwsim.mirrors.impeller import grown
from hwsim.render.optics import Conditions, render
from hwsim.render.shading import Picture
from hwsim.rig import Launch, Rig
from hwsim.scenario import DirtyMirror, LampDrift, LampFailure


def conditions_at(rig: Rig, launch: Launch) -> Conditions:
    """Return the state of the optics during a fruit's exposure."""
    optics, where = rig.scenario.optics, (launch.line, rig.seconds(launch.at_ns))
    gain, (red, green, blue) = 1.0, optics.lamp_colour
    for drift in rig.faults(LampDrift, *where):
        gain *= drift.towards(drift.factor, where[1])
        red, green, blue = (
            now * drift.towards(factor, where[1])
            for now, factor in zip((red, green, blue), drift.colour, strict=True)
        )
    x, y, z = (speed_m_s * optics.exposure_us / 1000 for speed_m_s in launch.velocity_m_s)
    return Conditions(
        lamp_gain=gain,
        lamp_colour=(red, green, blue),
        blur_mm=(x, y, z),
        dirty_mirrors={fault.side: fault.dirt for fault in rig.faults(DirtyMirror, *where)},
        failed_lamps=tuple(side for one in rig.faults(LampFailure, *where) for side in one.sides),
    )


def expose(rig: Rig, launch: Launch, labels: bool = False, instead: Fruit | None = None) -> Picture:
    """Return a fruit's frame, or that of something thrown in its place."""
    in_sight = [(launch.specimen, launch.offset_mm), *launch.neighbours]
    return render(
        [(instead or grown(rig.seed, specimen), offset_mm) for specimen, offset_mm in in_sight],
        rig.config.chamber_of(launch.line),
        conditions_at(rig, launch),
        np.random.default_rng([rig.seed, launch.line, launch.fruit]),
        labels,
    )
