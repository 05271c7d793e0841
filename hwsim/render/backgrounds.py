"""What fruit is photographed on: card, concrete, wood, cloth, rollers, plates and clutter.

Images are square, in float RGB from 0 to 1 as a camera would show them.
"""

import colorsys
import math
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Image = NDArray[np.floating[Any]]


def clouds(side: int, cells: float, rng: Generator, stretch: float = 1.0) -> Image:
    """Return smooth noise of about unit spread, with this many lumps from top to bottom."""
    shape = (round(cells) + 2, round(cells / stretch) + 2)
    lumps = rng.standard_normal(shape, np.float32)
    return np.asarray(cv2.resize(lumps, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def rough(side: int, cells: float, rng: Generator, stretch: float = 1.0) -> Image:
    """Return clouds with finer ones on them."""
    finer = rng.uniform(0.3, 0.9) * clouds(side, min(3 * cells, side), rng, stretch)
    return 0.8 * (clouds(side, cells, rng, stretch) + finer)


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def hsv(hue_degrees: float, saturation: float, value: float) -> Image:
    return np.array(colorsys.hsv_to_rgb(hue_degrees / 360 % 1, saturation, value), np.float32)


def any_colour(rng: Generator) -> Image:
    """Return a colour for a made thing. Most are black, white or grey."""
    hue, tint = rng.uniform(0, 360), rng.uniform(0, 0.35) ** 2
    match rng.integers(7):
        case 0:
            return hsv(hue, 3 * tint, rng.uniform(0, 0.2))
        case 1:
            return hsv(hue, tint, rng.uniform(0.8, 1.05))
        case 2 | 3:
            return hsv(hue, 2 * tint, rng.uniform(0.2, 0.85))
        case 4:
            return hsv(rng.uniform(5, 60), rng.uniform(0.1, 0.85), rng.uniform(0.2, 1))
    return hsv(hue, rng.uniform(0.2, 0.95), rng.uniform(0.15, 0.95))


def over(under: Image, colour: Image, alpha: Image) -> Image:
    """Lay a colour or an image over another."""
    if colour.ndim == 1:
        colour = shaded(np.ones_like(alpha), colour)
    return np.asarray(cv2.blendLinear(colour, under, alpha, 1 - alpha), np.float32)


def shaded(light: Image, colour: Image) -> Image:
    """Return a colour, or an image, under a map of light."""
    channels = cv2.split(colour) if colour.ndim == 3 else colour
    return np.asarray(cv2.merge([light * channel for channel in channels]), np.float32)


def slope(side: int, rng: Generator) -> Image:
    """Return a ramp from about -1 to 1, more often along the picture's sides than askew."""
    turn = rng.uniform(0, math.tau) if rng.random() < 0.5 else rng.integers(4) * math.pi / 2
    steps = np.linspace(-1, 1, side, dtype=np.float32)
    return steps * math.cos(turn) + steps[:, None] * math.sin(turn)


def _card(side: int, rng: Generator) -> Image:
    steps = np.linspace(-1, 1, side, dtype=np.float32) ** 2
    vignette = max(0, rng.uniform(-0.3, 0.2)) * (steps + steps[:, None])
    return shaded(1 + rng.uniform(0, 0.08) * clouds(side, 1, rng) - vignette, any_colour(rng))


def _concrete(side: int, rng: Generator) -> Image:
    height = rough(side, log_uniform(5, 70, rng), rng)
    if rng.random() < 0.6:  # lit from one side
        height = height - np.roll(height, 1 + side // 150, rng.integers(2))
    light = np.exp(log_uniform(0.03, 0.35, rng) * height + 0.07 * clouds(side, 3, rng))
    return shaded(light, any_colour(rng))


def _wood(side: int, rng: Generator) -> Image:
    grain = rough(side, log_uniform(6, 50, rng), rng, rng.uniform(4, 25))
    rings = np.sin(rng.uniform(2, 12) * clouds(side, 4, rng, 3))
    light = np.exp(rng.uniform(0.03, 0.25) * (grain + rng.uniform(0, 1) * rings))
    for joint in rng.integers(side, size=rng.integers(4)):
        light[joint:] *= rng.uniform(0.8, 1.2)
        light[joint : joint + 1 + side // 100] *= 0.4
    timber = hsv(rng.uniform(10, 42), rng.uniform(0.2, 0.85), rng.uniform(0.2, 1))
    light = np.ascontiguousarray(np.rot90(light, int(rng.integers(2))))
    return shaded(light, timber if rng.random() < 0.8 else any_colour(rng))


def _cloth(side: int, rng: Generator) -> Image:
    waves = log_uniform(5, 80, rng)
    weave = np.sin(waves * slope(side, rng)) + rng.integers(2) * np.sin(waves * slope(side, rng))
    stripes = np.clip(0.5 + log_uniform(0.1, 4, rng) * weave, 0, 1, dtype=np.float32)
    return over(_card(side, rng), any_colour(rng), stripes)


def _rollers(side: int, rng: Generator) -> Image:
    along, across = np.meshgrid(*[np.linspace(0, 1, side, dtype=np.float32) + rng.random()] * 2)
    barrel = np.abs(np.sin(along * rng.uniform(4, 28))) ** rng.uniform(0.4, 5)
    discs = np.clip(2 * np.sin(across * rng.uniform(8, 90)) + rng.uniform(0, 3), 0.3, 1)
    light = np.ascontiguousarray(np.rot90(0.15 + barrel * discs, int(rng.integers(2))))
    return shaded(light, any_colour(rng))


def _foliage(side: int, rng: Generator) -> Image:
    """Anything far away and out of focus."""
    cells = log_uniform(2, 20, rng)
    patches = np.clip(0.5 + log_uniform(0.2, 2, rng) * rough(side, cells, rng), 0, 1)
    green = hsv(rng.uniform(60, 130), rng.uniform(0.4, 0.9), rng.uniform(0.15, 0.6))
    colour = green if rng.random() < 0.4 else any_colour(rng)
    return over(shaded(np.exp(0.3 * clouds(side, cells, rng)), colour), any_colour(rng), patches)


_SURFACES = (_card, _card, _concrete, _concrete, _wood, _wood, _cloth, _rollers, _foliage)


def surface(side: int, rng: Generator) -> Image:
    image = _SURFACES[rng.integers(len(_SURFACES))](side, rng)
    if rng.random() < 0.3:  # from close by, where a lump may look like a fruit
        part = round(side / rng.uniform(1.5, 6))
        image = np.asarray(
            cv2.resize(image[:part, :part], (side, side), interpolation=cv2.INTER_CUBIC), np.float32
        )
    return image


def _clutter(side: int, rng: Generator) -> Image:
    """Return the shape of a table's edge, a box, a cable or some crumbs."""
    shape = np.zeros((side, side), np.uint8)
    points = rng.uniform(-0.2, 1.2, (rng.integers(3, 6), 2)) * side
    match rng.integers(5):
        case 0:
            return np.clip((slope(side, rng) - rng.uniform(0.2, 1)) * side / 2, 0, 1)
        case 1:
            cv2.fillPoly(shape, [points.astype(np.int32)], 255, cv2.LINE_AA)
        case 2:
            box = (points[0].tolist(), (rng.uniform(0.05, 0.7, 2) * side).tolist(), points[1, 0])
            cv2.fillPoly(shape, [cv2.boxPoints(box).astype(np.int32)], 255, cv2.LINE_AA)
        case 3:
            width = math.ceil(side * log_uniform(0.004, 0.08, rng))
            cv2.polylines(shape, [points.astype(np.int32)], False, 255, width, cv2.LINE_AA)
        case 4:
            return np.clip(4 * (rough(side, rng.uniform(4, 25), rng) - 1.6), 0, 1)
    return shape / np.float32(255)


def background(side: int, rng: Generator) -> Image:
    """Return a surface with a few things on it, or the pure black or white of a cut-out."""
    if rng.random() < 0.16:
        image = np.full((side, side, 3), rng.choice([0.0, 1.0, 1.3]), np.float32)
    else:
        image = surface(side, rng)
    for _ in range(rng.choice([0, 0, 0, 0, 0, 1, 1, 1, 2, 3])):
        image = over(
            image, (surface if rng.random() < 0.4 else _card)(side, rng), _clutter(side, rng)
        )
    return image


def with_plate(
    image: Image, centre: NDArray[np.float64], radius_px: float, rng: Generator
) -> Image:
    """Add a plate, a cup or a turntable, which is round but no fruit."""
    side = len(image)
    y, x = np.ogrid[:side, :side]
    reach = np.hypot(x - centre[0], (y - centre[1]) * rng.uniform(1, 1.2)).astype(np.float32)
    rim = np.exp(-(((reach / radius_px - rng.uniform(0.65, 1)) / rng.uniform(0.02, 0.12)) ** 2))
    light = 1 + rim * (rng.uniform(-0.4, 0.4) + rng.uniform(0, 0.4) * slope(side, rng))
    return over(image, shaded(light, any_colour(rng)), np.clip(radius_px - reach, 0, 1))
