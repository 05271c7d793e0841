"""The vision chamber: its lamps, its six mirrors and its camera."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gradingd.capture.images import Pixels
from gradingd.config.chamber import Axis, Chamber, Window, unit_vector
from gradingd.fruit import Vector
from hwsim.fruit.body import Fruit
from hwsim.fruit.traits import Drawn
from hwsim.render.shading import Box, Lighting, Picture, draw_fruit

_BACKGROUND = 8
_NOISE_SIGMA = 1.8
_NOISE_ZERO = 16
_NOISE_SHIFTS = 1 << 16
_EXPOSURE_SCATTER = 0.03
_BALANCE_SCATTER = 0.012
_STALK_ROOM = 1.3  # the longest stalk ends within this many of the fruit's longest semi-axes
_DUST = 70.0  # the brightness of the haze on a dirty mirror
_FOG = 90.0  # the brightness of the lamps' light in a fogged mirror
_FOG_SPREAD = 1 / 8  # of a window's width
# Two diffusers flank each mirror. They are given in the view's axes.
_DIFFUSERS = ((0.55, -0.35, 0.758), (-0.5, 0.42, 0.757))
_DIFFUSER = {"strength": 0.16, "wrap": 0.0, "glare": 0.045, "spread": 0.17, "sheen": 0.012}
_FAILED_LAMP = {"strength": -0.72, "wrap": 0.3, "glare": 0.0, "spread": 1.0, "sheen": 0.0}


@dataclass(frozen=True, slots=True)
class Conditions:
    """The state of the optics during one exposure. The defaults are a clean, still chamber."""

    lamp_gain: float = 1.0  # times every pixel's value
    lamp_colour: Vector = (1.0, 1.0, 1.0)
    blur_mm: Vector = (0.0, 0.0, 0.0)  # how far the fruit moves while the shutter is open
    dirty_mirrors: Mapping[Axis, float] = field(default_factory=dict)  # 0 is clean, 1 is caked
    failed_lamps: tuple[Axis, ...] = ()  # each side of the fruit has a lamp
    fogged_mirrors: Mapping[Axis, float] = field(default_factory=dict)  # the share scattered
    defocus_px: float = 0.0  # σ

    def gains(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """Return what multiplies red, green and blue in one exposure, for the lamps flicker."""
        flicker = rng.normal(1, _EXPOSURE_SCATTER) * rng.normal(1, _BALANCE_SCATTER, 3)
        return np.asarray(np.multiply(self.lamp_colour, self.lamp_gain) * flicker)


def render(
    fruits: Sequence[tuple[Fruit, ArrayLike]],
    chamber: Chamber,
    conditions: Conditions,
    rng: np.random.Generator,
    labels: bool = False,
) -> Picture:
    """Return the frame of some fruit, each at an offset in mm from the chamber's centre."""
    frame = np.full((chamber.height, chamber.width, 3), _BACKGROUND, np.uint8)
    truth = np.zeros((chamber.height, chamber.width), np.uint8)
    gains = conditions.gains(rng)
    for window in chamber.windows:
        axes = np.array([unit_vector(axis) for axis in (window.right, window.down, window.side)])
        lighting = _lighting(axes, tuple(gains), conditions.failed_lamps)
        smear = smear_filter(axes[:2] @ conditions.blur_mm / window.mm_per_px)
        placed = [(fruit, axes @ np.asarray(offset_mm, float)) for fruit, offset_mm in fruits]
        boxes = []
        for fruit, offset_mm in sorted(placed, key=lambda pair: pair[1][2]):
            x = window.x + (window.width - 1) / 2 + offset_mm[0] / window.mm_per_px
            y = window.y + (window.height - 1) / 2 + offset_mm[1] / window.mm_per_px
            reach_px = _STALK_ROOM * fruit.semi_axes_mm.max() / window.mm_per_px + len(smear)
            box = _clip(window, x, y, reach_px)
            if box.left < box.right and box.top < box.bottom:
                draw_fruit(fruit, axes, (x, y), window.mm_per_px, lighting, box, frame, truth)
                boxes.append(box)
        if boxes and len(smear) > 1:
            moving = frame[Box(*np.min(boxes, 0)[:2], *np.max(boxes, 0)[2:]).slices]
            moving[:] = cv2.filter2D(moving, -1, smear)
        view = frame[window.y : window.y + window.height, window.x : window.x + window.width]
        if fog := conditions.fogged_mirrors.get(window.side):
            glow = cv2.blur(view, (round(_FOG_SPREAD * window.width),) * 2)
            view[:] = cv2.addWeighted(
                view, 1 - fog, glow, fog * 0.7, fog * _FOG * conditions.lamp_gain
            )
        if dirt := conditions.dirty_mirrors.get(window.side):
            veil = dirt * _smudges(window)
            haze = np.full_like(view, min(_DUST * conditions.lamp_gain, 255))
            view[:] = cv2.blendLinear(view, haze, 1 - veil, veil)
    sense(frame, conditions, rng)
    return Picture(frame, truth if labels else None)


def sense(frame: Pixels, conditions: Conditions, rng: np.random.Generator) -> None:
    """Add the lens's defocus and the sensor's noise to a frame."""
    if conditions.defocus_px:
        cv2.GaussianBlur(frame, (0, 0), conditions.defocus_px, dst=frame)
    shift = rng.integers(_NOISE_SHIFTS)
    noise = _sensor_noise(frame.size)[shift : shift + frame.size].reshape(frame.shape)
    cv2.addWeighted(frame, 1, noise, 1, -_NOISE_ZERO, dst=frame)


def _clip(window: Window, x: float, y: float, reach_px: float) -> Box:
    return Box(
        max(int(x - reach_px), window.x),
        max(int(y - reach_px), window.y),
        min(int(x + reach_px), window.x + window.width),
        min(int(y + reach_px), window.y + window.height),
    )


def _lighting(axes: NDArray[np.float64], gains: Vector, failed: tuple[Axis, ...]) -> Lighting:
    """A failed lamp takes its light away from its own side, and its share of the bounced light."""
    working = 1 - len(set(failed)) / 6
    diffuser = _DIFFUSER | {name: _DIFFUSER[name] * working for name in ("glare", "sheen")}
    lamps: list[Drawn] = [diffuser | {"towards": towards} for towards in _DIFFUSERS]
    lamps += [_FAILED_LAMP | {"towards": axes @ unit_vector(side)} for side in sorted(set(failed))]
    return Lighting(
        ambient=0.3, front=0.32, glow=0.15, relief=0.6, glare_blue=1.0, gains=gains, lamps=lamps
    )


def smear_filter(travel_px: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the filter that spreads a point evenly along its path."""
    reach = math.ceil(np.abs(travel_px).max() / 2)
    path = np.linspace(-0.5, 0.5, 8 * reach + 1)[:, None, None] * travel_px[:, None]
    weights = np.maximum(1 - np.abs(path - np.arange(-reach, reach + 1)), 0)
    return np.asarray(weights[:, 1].T @ weights[:, 0] / len(path))


@lru_cache(maxsize=12)
def _smudges(window: Window) -> NDArray[np.float32]:
    """Return how much a caked mirror hides at each pixel: a film, and dried drops of juice."""
    rng = np.random.default_rng([window.x, window.y])
    size = (window.width, window.height)
    film, drops = (
        cv2.resize(rng.standard_normal((cells, cells)), size, interpolation=cv2.INTER_CUBIC)
        for cells in (6, 36)
    )
    veil = 0.3 + 0.1 * film + 0.6 * np.clip(drops - 1.4, 0, 1)
    return np.asarray(veil.clip(0, 0.95), np.float32)


@lru_cache(maxsize=2)
def _sensor_noise(size: int) -> Pixels:
    """Drawing noise costs more than drawing fruit, so each frame takes a slice of one table."""
    noise = np.random.default_rng(0).standard_normal(size + _NOISE_SHIFTS, np.float32)
    return (noise * _NOISE_SIGMA + _NOISE_ZERO).round().astype(np.uint8)
