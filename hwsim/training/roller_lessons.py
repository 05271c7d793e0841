"""Labelled views of fruit that has turned on rollers, for the networks to learn from."""

from collections.abc import Iterator
from random import Random

import numpy as np

from gradingd.capture.rollers.carriers import CarrierFollower
from gradingd.config.settings import Config
from gradingd.learning.training.examples import Example, label_views
from hwsim.fruit.crop import Crop
from hwsim.render.camera import random_camera
from hwsim.rig import Rig
from hwsim.rollers.overhead import Overhead
from hwsim.scenario import Scenario

_CONFIG, _LINES = Config(kind="rollers"), (1, 2)
_SCENARIO = Scenario(crop=Crop(shares=(0.35, 0.4, 0.25)))
_FRUIT_A_LINE = 20
_OTHER_SENSOR_SHARE = 0.4


def rolled(seed: int, run: int) -> Iterator[Example]:
    """Yield the fruit of one short run."""
    rng = Random(f"rollers {seed} {run}")
    noise = np.random.default_rng(rng.getrandbits(64))
    rig = Rig(_CONFIG, _SCENARIO, rng.getrandbits(31), lines=_LINES, count=_FRUIT_A_LINE)
    overhead = Overhead(rig, _LINES)
    sensor = random_camera(rng) if rng.random() < _OTHER_SENSOR_SHARE else None
    follower = CarrierFollower(_CONFIG.camera, 1000 * _CONFIG.rollers.pitch_m, 1.0)
    for frame in overhead.frames():
        pixels = overhead.expose(frame).pixels
        pixels = sensor.sample(pixels, noise) if sensor else pixels
        for fruit in follower.see(pixels, frame / overhead.frames_per_pitch, frame):
            if fruit.views and fruit.carrier is not None:
                labels = [
                    label_views(fruit.views, overhead.labels(pose)).labels[view]
                    for view, shown in enumerate(fruit.view_frames)
                    for pose in overhead.poses(_LINES[fruit.line], fruit.carrier, shown)
                ]
                if len(labels) == fruit.views.count:  # else it was a double
                    yield Example(fruit.views, np.array(labels))
