"""Locking an ellipse onto a fruit's edge in a frame, from a guess of where it lies."""

import math
from typing import NamedTuple, Self

import numpy as np
from numba import float32, float64, types, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.photo_views import ellipse_of
from gradingd.capture.views import Doubles, Floats, Records
from gradingd.fruit import Box
from gradingd.kernel import inlined, kernel, reads, single, unsigned, writes

RAYS = 48
_ANGLES = np.arange(RAYS) * (2 * np.pi / RAYS)
# An outline near the unit circle is a sum of these: its size, two shifts and two stretches.
_WAVES = np.array(
    [np.ones(RAYS), np.cos(_ANGLES), np.sin(_ANGLES), np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)]
)
_REACHES = np.array([0.32, 0.13, 0.06])  # of each pass, in radii
_STEPS, _FLANK = 9, 2  # along a ray to either side, and to either side of an edge
_MIN_STEP_PX = 0.7
_ROOTS = np.sqrt(np.arange(256) + 8, dtype=np.float32)  # on which noise is even
_FAINT_EDGE = 0.8  # in those roots
_ON_EDGE = 0.04  # in radii; an edge further from the ellipse is that of rot, a stalk or a neighbour
_MIN_SUPPORT = 0.64  # of the rays; an ellipse around two fruit finds an edge on half of them
_SAME_FRUIT = 0.6  # in radii, between two centres


class Ellipse(NamedTuple):
    """A centre, and the three entries of a `to_source`, in a frame's pixels."""

    x: float
    y: float
    across: float
    shear: float
    down: float

    @classmethod
    def around(cls, outline: Floats) -> Self:
        centre, to_source = ellipse_of(outline)
        (across, shear), (_, down) = to_source.tolist()
        return cls(centre.item(0), centre.item(1), across, shear, down)

    @property
    def radius(self) -> float:
        return math.sqrt(self.across * self.down)

    def moved(self, x: float, y: float) -> Ellipse:
        return Ellipse(self.x + x, self.y + y, self.across, self.shear, self.down)

    def apart(self, other: Ellipse) -> float:
        """Return the distance between two centres."""
        return math.hypot(self.x - other.x, self.y - other.y)

    def reach(self, dx: float, dy: float) -> float:
        """Return how far it extends from its centre in a direction of unit length."""
        return math.hypot(self.across * dx, self.shear * dx + self.down * dy)

    def is_about(self, other: Ellipse) -> bool:
        """Tell whether two outlines are too near to be those of two fruit."""
        return self.apart(other) < _SAME_FRUIT * max(
            self.across, self.down, other.across, other.down
        )

    def rounded(self) -> Ellipse:
        """Return the circle that is as wide as its longer side."""
        radius = max(math.hypot(self.across, self.shear), self.down)
        return Ellipse(self.x, self.y, radius, 0.0, radius)

    def room(self, pixels: Pixels) -> float:
        """Return how far it keeps from the frame's border, in radii. It is negative if cut."""
        height, width = pixels.shape[:2]
        sideways = min(self.x, width - self.x) - math.hypot(self.across, self.shear)
        return min(sideways, min(self.y, height - self.y) - self.down) / self.radius

    def set_pose(self, poses: Records) -> None:
        """Make it the outline of a view."""
        poses["centre"] = self.x, self.y
        poses["to_source"] = (self.across, self.shear), (0, self.down)

    def box(self, scale: float = 1.0) -> Box:
        half = math.hypot(self.across, self.shear)
        left, top = max(int((self.x - half) * scale), 0), max(int((self.y - self.down) * scale), 0)
        right, bottom = math.ceil((self.x + half) * scale), math.ceil((self.y + self.down) * scale)
        return Box(left, top, right - left, bottom - top)


class Outline(NamedTuple):
    """A fruit's edge in one frame."""

    ellipse: Ellipse
    radii: Floats  # where the edge lies on each ray, as a share of the ellipse's radius, up to 1
    hue: float  # the logarithm of the peel's green over its red


@inlined
def _colour(frame: Pixels, x: float, y: float) -> tuple[float, float, float]:
    row = unsigned(min(max(int(y), 0), frame.shape[0] - 1))
    column = unsigned(min(max(int(x), 0), frame.shape[1] - 1))
    return (
        _ROOTS[frame[row, column, 0]],
        _ROOTS[frame[row, column, 1]],
        _ROOTS[frame[row, column, 2]],
    )


@inlined
def _best_edge(unlike: Floats, gains: Floats) -> tuple[float, float]:
    """Return the step at which a ray most plainly leaves the peel, and the edge's strength."""
    best, most = _STEPS, single(0)
    for step in range(2 * _STEPS + 1):
        gains[step] = unlike[step + 3] + unlike[step + 4] - unlike[step] - unlike[step + 1]
        pulled = gains[step] * single(1 - 0.5 * (step / _STEPS - 1) ** 2)
        if pulled > most:
            best, most = step, pulled
    if best == 0 or best == 2 * _STEPS:
        return best - _STEPS, 0.0
    before, after = gains[best - 1], gains[best + 1]
    between = (after - before) / max(4 * gains[best] - 2 * (before + after), 1e-6)
    return best - _STEPS + min(max(between, -1.0), 1.0), gains[best] / 2


@inlined
def _fit_waves(strays: Doubles, weights: Doubles, reach: float, waves: Doubles) -> None:
    """Fit the waves to the rays that agree, and leave in `strays` what is left over."""
    trust = np.empty(RAYS)
    for lap in range(6):
        tolerance = max(reach * 0.6**lap, 0.015)
        for ray in range(RAYS):
            trust[ray] = weights[ray] / (1 + (strays[ray] / tolerance) ** 2) ** 2
        for wave in range(len(waves)):
            along, norm = 0.0, 0.1
            for ray in range(RAYS):
                along += trust[ray] * _WAVES[wave, ray] * strays[ray]
                norm += trust[ray] * _WAVES[wave, ray] ** 2
            waves[wave] = along / norm + (waves[wave] if lap else 0.0)
            for ray in range(RAYS):
                strays[ray] -= along / norm * _WAVES[wave, ray]


@kernel(
    reads(uint8, 3), types.NamedUniTuple(float64, 5, Ellipse), reads(float64, 1), writes(float32, 1)
)
def _lock(
    frame: Pixels, guess: Ellipse, reaches: Doubles, radii: Floats
) -> tuple[float, float, float, float, float, float, float]:
    """Return the share of the rays that found the edge, the peel's hue, and the ellipse."""
    x, y, across, shear, down = guess
    red = green = blue = single(0)
    for ray in range(RAYS):
        u, v = 0.6 * _WAVES[1, ray], 0.6 * _WAVES[2, ray]
        r, g, b = _colour(frame, x + across * u + shear * v, y + down * v)
        red, green, blue = red + r, green + g, blue + b
    red, green, blue = single(red / RAYS), single(green / RAYS), single(blue / RAYS)
    strays, weights, waves = np.zeros(RAYS), np.zeros(RAYS), np.empty(len(_WAVES))
    unlike = np.empty(2 * (_STEPS + _FLANK) + 1, np.float32)
    gains = np.empty(2 * _STEPS + 1, np.float32)
    for reach in reaches:
        stride = max(reach / _STEPS, _MIN_STEP_PX / np.sqrt(across * down))
        for ray in range(RAYS):
            dx, dy = across * _WAVES[1, ray] + shear * _WAVES[2, ray], down * _WAVES[2, ray]
            for step in range(len(unlike)):
                out = 1 + (step - _STEPS - _FLANK) * stride
                r, g, b = _colour(frame, x + dx * out, y + dy * out)
                r, g, b = r - red, g - green, b - blue
                # Shade changes the grey in a colour, so that counts for less than the hue.
                squares = r * r + g * g + b * b - single(0.2) * (r + g + b) * (r + g + b)
                unlike[step] = np.sqrt(squares)
            place, strength = _best_edge(unlike, gains)
            inside = 0 < x + dx < frame.shape[1] and 0 < y + dy < frame.shape[0]
            strays[ray] = place * stride
            weights[ray] = inside * strength**2 / (strength**2 + _FAINT_EDGE**2)
        _fit_waves(strays, weights, reach, waves)
        x, y = x + across * waves[1] + shear * waves[2], y + down * waves[2]
        wide, tall = 1 + waves[0] + waves[3], 1 + waves[0] - waves[3]
        a, b = across * wide + shear * waves[4], across * waves[4] + shear * tall
        c, d = down * waves[4], down * tall
        down = np.sqrt(c * c + d * d)
        across, shear = abs(a * d - b * c) / down, (a * c + b * d) / down
    support = 0
    for ray in range(RAYS):
        on_edge = weights[ray] > 0.5 and abs(strays[ray]) < _ON_EDGE
        radii[ray], support = 1 + min(strays[ray], 0.0) * on_edge, support + on_edge
    return support / RAYS, 2 * np.log(green / red), x, y, across, shear, down


def lock(frame: Pixels, guess: Ellipse, is_close: bool = False) -> Outline | None:
    """Return the outline of the fruit that lies about here, if most of its edge shows.

    A guess that `is_close` is spared the widest pass.
    """
    radii = np.empty(RAYS, np.float32)
    support, hue, *fitted = _lock(frame, guess, _REACHES[is_close:], radii)
    return Outline(Ellipse(*fitted), radii, hue) if support >= _MIN_SUPPORT else None


def outline_from(frame: Pixels, points: Floats) -> Outline:
    """Return the outline that a ring of points on the edge stands for."""
    x, y, across, shear, down = ellipse = Ellipse.around(points)
    v = (points[:, 1] - y) / down
    u = (points[:, 0] - x - shear * v) / across
    radii = np.interp(_ANGLES, np.arctan2(v, u), np.hypot(u, v), period=2 * np.pi)
    hue = _lock(frame, ellipse, _REACHES[:0], np.empty(RAYS, np.float32))[1]
    return Outline(ellipse, np.clip(radii, 0.5, 1).astype(np.float32), hue)
