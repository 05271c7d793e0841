"""A simulated rig that differs from the reference in size, layout, facing and lamp colour."""

from pathlib import Path

import numpy as np

from gradingd.config.settings import load_config
from hwsim.render.optics import Conditions, render

LAMP = Conditions(lamp_colour=(1.08, 1.0, 0.78))
OTHER_RIG_FILE = Path(__file__).parents[2] / "scripts" / "other-rig.toml"
OTHER_RIG = load_config(OTHER_RIG_FILE).chamber


def frames(bodies, chamber, conditions=LAMP, scatter_mm=1.0):
    """Yield (name, frame) of each body in flight: ±5 mm along its path, and a little across."""
    rng = np.random.default_rng(1)
    for number, body in enumerate(bodies):
        offset_mm = scatter_mm * (rng.uniform(-3.5, 3.5) * np.array([1, 1, 0]) + rng.normal(size=3))
        yield str(number), render([(body, offset_mm)], chamber, conditions, rng).pixels
