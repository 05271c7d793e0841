"""Things to lay out in a scene: fruit in any state, leaves and holders."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from gradingd.capture.images import Pixels
from hwsim.render.backgrounds import (
    Image,
    any_colour,
    clouds,
    hsv,
    log_uniform,
    over,
    rough,
    shaded,
    slope,
)
from hwsim.render.studio import photograph

SIDE_PX = 160
RADIUS_PX = 60  # of a round fruit; half the length of a leaf
_X, _Y = np.meshgrid(*[(np.arange(SIDE_PX, dtype=np.float32) - (SIDE_PX - 1) / 2) / RADIUS_PX] * 2)
_REACH, _ANGLE = np.hypot(_X, _Y), np.arctan2(_Y, _X)


class Sprite(NamedTuple):
    """A thing in the middle of a square. Its colours go on beyond its outline."""

    colours: Pixels
    alpha: Pixels


def _sprite(colours: Image, depth: Image) -> Sprite:
    """Pack a thing whose outline lies where `depth`, in radii, passes zero."""
    alpha = np.clip(0.5 + depth * RADIUS_PX, 0, 1)
    return Sprite(
        *(np.clip(255 * each + 0.5, 0, 255).astype(np.uint8) for each in (colours, alpha))
    )


def studio_peel(seed: int, number: int) -> Pixels:
    """Return one of the studio's fruit, stretched to a circle, with its limb repeated around it."""
    picture = photograph(seed, number)
    assert picture.labels is not None
    inside = cv2.erode((picture.labels > 0).view(np.uint8), np.ones((5, 5), np.uint8))
    edge = max(cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)[:, 0]
    centre = edge.mean(axis=0)
    x, y = (edge - centre).T
    reach = np.interp(_ANGLE, np.arctan2(y, x), np.hypot(x, y), period=math.tau)
    reach /= np.maximum(_REACH, 1)
    x, y = (
        (reach * along + at).astype(np.float32) for along, at in zip((_X, _Y), centre, strict=True)
    )
    return np.asarray(cv2.remap(picture.pixels, x, y, cv2.INTER_LINEAR), np.uint8)


def fruit(peel: Pixels, rng: Generator) -> Sprite:
    """Give a studio fruit a new outline and light, and sometimes more rot than a line would see."""
    colours: Image = peel / np.float32(255)
    if rng.random() < 0.1:  # out of focus, or so evenly lit that it looks flat
        even = np.median(colours[_REACH < 0.8], axis=0) * rng.uniform(0.6, 1.2)
        colours = over(colours, even, np.full_like(_X, rng.uniform(0.5, 1)))
    lumps = log_uniform(0.003, 0.02, rng)
    if rng.random() < 0.4:
        colours = _spoilt(colours, rng)
        lumps *= rng.uniform(1, 2.5)
    limb = np.minimum(_REACH, 1) ** rng.uniform(2, 8)
    light = np.exp(limb * (rng.uniform(-0.6, 0.15) + rng.uniform(0, 0.5) * slope(SIDE_PX, rng)))
    colours = shaded(light, colours)
    if rng.random() < 0.4:  # at a grazing angle, wax mirrors the ground
        mirrored = np.clip(limb**2 * rng.uniform(0, 0.5) * (1 + slope(SIDE_PX, rng)), 0, 0.8)
        colours = over(colours, np.full(3, rng.uniform(0.15, 1), np.float32), mirrored)

    angles = np.linspace(-math.pi, math.pi, 181)
    outline = 1 - (rng.random() < 0.3) * rng.uniform(0, 0.05) * np.cos(4 * angles)
    for order in range(3, 10):
        outline += lumps * rng.normal(0, 3 / order) * np.cos(order * angles + rng.uniform(0, 7))
    if rng.random() < 0.3:  # a lemon's tips or a mandarin's neck, on the axis that scenes stretch
        for end in (1, -1):
            tip = np.exp(log_uniform(12, 90, rng) * (end * np.cos(angles) - 1))
            outline += rng.uniform(0, 0.17) * tip
    reach = np.minimum(outline, 1.28).astype(np.float32)[
        ((_ANGLE / math.tau + 0.5) * 180).round().astype(int)
    ]
    x, y = (along / reach * RADIUS_PX + (SIDE_PX - 1) / 2 for along in (_X, _Y))
    colours = np.asarray(
        cv2.remap(colours, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE), np.float32
    )
    return _sprite(colours, reach - _REACH)


def _spoilt(colours: Image, rng: Generator) -> Image:
    """Spread brown or black rot, or white mould with its spores, over any share of a fruit."""
    x, y = rng.uniform(-1.1, 1.1, 2).tolist()
    depth = log_uniform(0.5, 2.6, rng) - np.hypot(_X - x, _Y - y)
    depth += log_uniform(0.01, 0.3, rng) * rough(SIDE_PX, log_uniform(4, 25, rng), rng)
    relief = log_uniform(0.015, 0.25, rng) * rough(SIDE_PX, log_uniform(6, 40, rng), rng)
    facing = np.sqrt(np.clip(1 - _REACH**2, 0, 1))
    light = np.exp(relief + rng.uniform(0.1, 0.6) * (facing - 0.8 + slope(SIDE_PX, rng)))
    if rng.random() < 0.3:
        layers = [hsv(rng.uniform(10, 35), rng.uniform(0.4, 0.9), rng.uniform(0.25, 0.65))]
        layers += [hsv(rng.uniform(0, 40), rng.uniform(0.1, 0.7), rng.uniform(0.06, 0.35))]
        layers = layers[rng.integers(2) :]
    else:
        layers = [hsv(rng.uniform(0, 70), rng.uniform(0, 0.2), rng.uniform(0.65, 1))]
        layers += [hsv(rng.uniform(50, 210), rng.uniform(0.05, 0.4), rng.uniform(0.3, 0.8))]
        layers = layers[rng.random() < 0.2 :]
    for colour in layers:
        covered = np.clip(depth / log_uniform(0.01, 0.3, rng), 0, min(1, rng.uniform(0.7, 1.8)))
        colours = over(colours, shaded(light, colour), covered)
        depth -= log_uniform(0.08, 1.0, rng)
    return colours


def leaf(rng: Generator) -> Sprite:
    """Return a leaf, fresh or diseased, that points along x from its stalk."""
    along = np.clip((_X + 1) / 2, 0, 1) ** rng.uniform(0.7, 1.3)
    half_width = rng.uniform(0.25, 0.85) * np.abs(np.sin(math.pi * along)) ** rng.uniform(0.45, 1.3)
    aside = _Y - rng.normal(0, 0.17) * (_X**2 - 0.5)
    half_width *= 1 + rng.uniform(0, 0.14) * clouds(SIDE_PX, rng.uniform(4, 10), rng)
    half_width *= np.where(aside > 0, np.float32(rng.uniform(0.5, 1)), 1)  # folded along its rib
    stalk = np.minimum(rng.uniform(0.01, 0.035) - np.abs(aside), np.minimum(-_X, _X + 1.3))
    depth = half_width - np.abs(aside) - 0.01
    for x, y in rng.uniform(-1, 1, (rng.choice([0, 0, 1, 2]), 2)).tolist():  # torn or eaten
        depth = np.minimum(depth, np.hypot(_X - x, _Y - y) - rng.uniform(0.05, 0.25))
    depth = np.maximum(depth, stalk) if rng.random() < 0.6 else depth

    hue = rng.uniform(65, 135) if rng.random() < 0.75 else rng.uniform(40, 70)
    green = hsv(hue, rng.uniform(0.35, 0.95), log_uniform(0.13, 0.7, rng))
    light = np.exp(
        rng.normal(0, 0.15) * np.tanh(40 * aside) + rng.uniform(0.03, 0.25) * rough(SIDE_PX, 4, rng)
    )
    veins = np.maximum(np.cos(rng.uniform(14, 30) * (_X - np.abs(aside))), 0) ** 12
    ribs = np.maximum(np.exp(-((aside / 0.018) ** 2)), rng.uniform(0, 0.5) * veins)
    pale = hsv(hue - 15, 0.55, min(1, 1.3 * float(green.max()) + 0.1))
    colours = over(shaded(light, green), pale, rng.uniform(0.05, 0.9) * ribs)
    for _ in range(rng.choice([0, 0, 1, 2])):  # yellowing, spots or gloss
        stain = hsv(rng.uniform(25, 65), rng.uniform(0.05, 0.85), rng.uniform(0.25, 0.8))
        spots = rough(SIDE_PX, log_uniform(2, 22, rng), rng) - rng.uniform(0.3, 1.3)
        colours = over(colours, stain, np.clip(log_uniform(0.5, 4, rng) * spots, 0, 0.85))
    return _sprite(colours, depth)


def holder(rng: Generator) -> Sprite:
    """Return a finger, a prong or a roller, lying along x."""
    half_width, corner = log_uniform(0.08, 0.5, rng), rng.uniform(2, 10)
    end = np.maximum(np.abs(_X) - (1.25 - half_width), 0)
    depth = half_width - (end**corner + np.abs(_Y) ** corner) ** (1 / corner)
    round_off = np.minimum(np.abs(_Y / half_width - rng.uniform(-0.4, 0.4)), 1.2) ** 2
    return _sprite(shaded(1 - rng.uniform(0, 0.55) * round_off, any_colour(rng)), depth)
