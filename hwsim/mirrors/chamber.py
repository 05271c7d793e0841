"""Takes the frame of a fruit in flight, under whatever ails the lamps and mirrors just then."""

import numpy as np

from gradingd.capture.images import Capture, MirrorCapture, Photo, PhotoCapture, Pixels
from hwsim.fruit.body import Fruit
from hwsim.parts.exposure import optics_at, through_camera
from hwsim.parts.supply import grown
from hwsim.render.optics import Conditions, render
from hwsim.render.shading import Picture
from hwsim.rig import Launch, Rig
from hwsim.scenario import WrongScale


def conditions_at(rig: Rig, launch: Launch) -> Conditions:
    """Return the state of the optics during a fruit's exposure."""
    return optics_at(rig, launch.line, rig.seconds(launch.at_ns), launch.velocity_m_s)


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
    pixels = through_camera(rig, launch.line, rig.seconds(launch.at_ns), drawn.pixels, rng)
    return Picture(pixels, drawn.labels)


def as_capture(rig: Rig, launch: Launch, frame: Pixels) -> Capture:
    """Return what the machine makes of a fruit's frame, for the grader."""
    chamber = rig.config.chamber_of(launch.line)
    if wrong := next(rig.faults(WrongScale, launch.line, rig.seconds(launch.at_ns)), None):
        window = chamber.windows[0]
        view = frame[window.y : window.y + window.height, window.x : window.x + window.width]
        return PhotoCapture((Photo(view.copy()),), wrong.mm_per_px)
    return MirrorCapture(frame, chamber)
