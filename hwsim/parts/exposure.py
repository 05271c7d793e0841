"""What the scenario does to a frame, on either kind of machine."""

import numpy as np

from gradingd.capture.images import Pixels
from gradingd.fruit import Vector
from hwsim.render.camera import random_camera
from hwsim.render.optics import Conditions
from hwsim.rig import Rig
from hwsim.scenario import (
    Defocus,
    DirtyMirror,
    FoggedMirrors,
    LampDrift,
    LampFailure,
    LongExposure,
    SwappedChannels,
)

_EXPOSURES_US = {"mirrors": 100.0, "rollers": 250.0}


def optics_at(rig: Rig, line: int, at_s: float, velocity_m_s: Vector) -> Conditions:
    """Return the state of the optics during an exposure."""
    optics, where = rig.scenario.optics, (line, at_s)
    gain, (red, green, blue) = 1.0, optics.lamp_colour
    for drift in rig.faults(LampDrift, *where):
        gain *= drift.towards(drift.factor, at_s)
        red, green, blue = (
            now * drift.towards(factor, at_s)
            for now, factor in zip((red, green, blue), drift.colour, strict=True)
        )
    exposure_us = next(rig.faults(LongExposure, *where), optics).exposure_us
    if exposure_us is None:
        exposure_us = _EXPOSURES_US[rig.config.kind]
    x, y, z = (speed_m_s * exposure_us / 1000 for speed_m_s in velocity_m_s)
    return Conditions(
        lamp_gain=gain,
        lamp_colour=(red, green, blue),
        blur_mm=(x, y, z),
        dirty_mirrors={fault.side: fault.dirt for fault in rig.faults(DirtyMirror, *where)},
        failed_lamps=tuple(side for one in rig.faults(LampFailure, *where) for side in one.sides),
        fogged_mirrors={
            side: fault.fog * fault.strength(at_s)
            for fault in rig.faults(FoggedMirrors, *where)
            for side in fault.sides
        },
        defocus_px=sum(one.sigma_px * one.strength(at_s) for one in rig.faults(Defocus, *where)),
    )


def through_camera(
    rig: Rig, line: int, at_s: float, pixels: Pixels, rng: np.random.Generator
) -> Pixels:
    """Return what a line's camera makes of a drawn frame."""
    camera = rig.scenario.optics.camera
    if camera == "random":
        camera = random_camera(rig.random("camera", line))
    if camera:
        pixels = camera.take(pixels, rng)
    return pixels[..., ::-1].copy() if any(rig.faults(SwappedChannels, line, at_s)) else pixels
