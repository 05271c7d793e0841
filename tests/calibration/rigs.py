"""A simulated rig that differs from the reference in size, layout, facing and lamp colour."""

import numpy as np

from gradingd.config.chamber import Chamber, Window
from hwsim.optics import Conditions, render

LAMP = Conditions(lamp_colour=(1.08, 1.0, 0.78))
OTHER_RIG = Chamber(
    width=700,
    height=1000,
    windows=tuple(
        Window(x=x, y=y, width=320, height=320, mm_per_px=scale, side=side, right=right, down=down)
        for x, y, scale, side, right, down in [
            (10, 5, 0.58, "-z", "-y", "+x"),
            (360, 15, 0.48, "+y", "+z", "+x"),
            (20, 335, 0.48, "-x", "-z", "-y"),
            (370, 345, 0.43, "+z", "+x", "-y"),
            (5, 670, 0.48, "+x", "+y", "+z"),
            (350, 675, 0.48, "-y", "+x", "+z"),
        ]
    ),
)


def frames(bodies, chamber, conditions=LAMP, scatter_mm=1.0):
    """Yield (name, frame) of each body in flight: ±5 mm along its path, and a little across."""
    rng = np.random.default_rng(1)
    for number, body in enumerate(bodies):
        offset_mm = scatter_mm * (rng.uniform(-3.5, 3.5) * np.array([1, 1, 0]) + rng.normal(size=3))
        yield str(number), render([(body, offset_mm)], chamber, conditions, rng).pixels
