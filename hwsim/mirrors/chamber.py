"""Takes the frame of a fruit in flight, under whatever ails the lamps and mirrors just then."""

import numpy as np

from gradingd.capture.images import Capture, MirrorCapture, Photo, PhotoCapture, Pixels
from hwsim.fruit.body import Fruit
from hwsim.mirrors.impeller import grown
from hwsim.render.camera import random_camera
from hwsim.render.optics import Conditions, render
from hwsim.render.shading import Picture
from hwsim.rig import Launch, Rig
from hwsim.scenario import (
    Defocus,
    DirtyMirror,
    FoggedMirrors,
    LampDrift,
    LampFailure,
    LongExposure,
    SwappedChannels,
    WrongScale,
)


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
    exposure_us = next(rig.faults(LongExposure, *where), optics).exposure_us
    x, y, z = (speed_m_s * exposure_us / 1000 for speed_m_s in launch.velocity_m_s)
    return Conditions(
        lamp_gain=gain,
        lamp_colour=(red, green, blue),
        blur_mm=(x, y, z),
        dirty_mirrors={fault.side: fault.dirt for fault in rig.faults(DirtyMirror, *where)},
        failed_lamps=tuple(side for one in rig.faults(LampFailure, *where) for side in one.sides),
        fogged_mirrors={
            side: fault.fog * fault.strength(where[1])
            for fault in rig.faults(FoggedMirrors, *where)
            for side in fault.sides
        },
        defocus_px=sum(
            one.sigma_px * one.strength(where[1]) for one in rig.faults(Defocus, *where)
        ),
    )


def expose(rig: Rig, launch: Launch, labels: bool = False, instead: Fruit | None = None) -> Picture:
    """Return a fruit's frame, or that of something thrown in its place."""
    launch = launch.frozen_on or launch
    in_sight = [(launch.specimen, launch.offset_mm), *launch.neighbours]
    rng = np.random.default_rng([rig.seed, launch.line, launch.place])
    drawn = render(
        [(instead or grown(rig.seed, specimen), offset_mm) for specimen, offset_mm in in_sight],
        rig.config.chamber_of(launch.line),
        conditions_at(rig, launch),
        rng,
        labels,
    )
    pixels, camera = drawn.pixels, rig.scenario.optics.camera
    if camera == "random":
        camera = random_camera(rig.random("camera", launch.line))
    if camera:
        pixels = camera.take(pixels, rng)
    if any(rig.faults(SwappedChannels, launch.line, rig.seconds(launch.at_ns))):
        pixels = pixels[..., ::-1].copy()
    return Picture(pixels, drawn.labels)


def as_capture(rig: Rig, launch: Launch, frame: Pixels) -> Capture:
    """Return what the machine makes of a fruit's frame, for the grader."""
    chamber = rig.config.chamber_of(launch.line)
    if wrong := next(rig.faults(WrongScale, launch.line, rig.seconds(launch.at_ns)), None):
        window = chamber.windows[0]
        view = frame[window.y : window.y + window.height, window.x : window.x + window.width]
        return PhotoCapture((Photo(view.copy()),), wrong.mm_per_px)
    return MirrorCapture(frame, chamber)
