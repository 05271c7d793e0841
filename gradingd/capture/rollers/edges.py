"""Fitting an ellipse to a fruit's edge in a frame, from a guess of where it lies."""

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
_HARMONICS = np.array(
    [np.ones(RAYS), np.cos(_ANGLES), np.sin(_ANGLES), np.cos(2 * _ANGLES), np.sin(2 * _ANGLES)]
)
_REACHES = np.array([0.32, 0.13, 0.06])  # of each pass, in radii
_STEPS, _FLANK = 9, 2  # along a ray to either side, and to either side of an edge
_MIN_STEP_PX = 0.7
_ROOTS = np.sqrt(np.arange(256) + 8, dtype=np.float32)  # of levels, which evens out noise
_FAINT_EDGE = 0.8  # in those roots
_ON_EDGE = 0.04  # in radii; an edge further from the ellipse is that of rot, a stalk or a neighbour
_MIN_SUPPORT = 0.64  # of the rays; an ellipse around two fruit finds an edge on half of them
_SAME_FRUIT = 0.6  # in radii, between two centres


class Ellipse(NamedTuple):
    """In a frame's pixels: (u, v) of the unit circle lies at x + across u + shear v, y + down v."""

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

    def distance_to(self, other: Ellipse) -> float:
        """Return the distance between two centres."""
        return math.hypot(self.x - other.x, self.y - other.y)

    def reach(self, dx: float, dy: float) -> float:
        """Return how far it extends from its centre in a direction of unit length."""
        return math.hypot(self.across * dx, self.shear * dx + self.down * dy)

    def is_same_fruit(self, other: Ellipse) -> bool:
        """Tell whether two outlines are too near to be those of two fruit."""
        return self.distance_to(other) < _SAME_FRUIT * max(
            self.across, self.down, other.across, other.down
        )

    def as_circle(self) -> Ellipse:
        """Return the circle that is as wide as its longer side."""
        radius = max(math.hypot(self.across, self.shear), self.down)
        return Ellipse(self.x, self.y, radius, 0.0, radius)

    def border_gap(self, pixels: Pixels) -> float:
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
def _best_edge(contrasts: Floats, rises: Floats) -> tuple[float, float]:
    """Return the step at which a ray's contrast with the peel rises most, and by how much."""
    best, most = _STEPS, single(0)
    for step in range(2 * _STEPS + 1):
        rises[step] = (
            contrasts[step + 3] + contrasts[step + 4] - contrasts[step] - contrasts[step + 1]
        )
        weighted = rises[step] * single(1 - 0.5 * (step / _STEPS - 1) ** 2)
        if weighted > most:
            best, most = step, weighted
    if best == 0 or best == 2 * _STEPS:
        return best - _STEPS, 0.0
    before, after = rises[best - 1], rises[best + 1]
    between = (after - before) / max(4 * rises[best] - 2 * (before + after), 1e-6)
    return best - _STEPS + min(max(between, -1.0), 1.0), rises[best] / 2


@inlined
def _fit_harmonics(residuals: Doubles, weights: Doubles, reach: float, harmonics: Doubles) -> None:
    """Fit the harmonics to the rays that agree, and leave in `residuals` what is left over."""
    agreement = np.empty(RAYS)
    for iteration in range(6):
        tolerance = max(reach * 0.6**iteration, 0.015)
        for ray in range(RAYS):
            agreement[ray] = weights[ray] / (1 + (residuals[ray] / tolerance) ** 2) ** 2
        for harmonic in range(len(harmonics)):
            along, norm = 0.0, 0.1
            for ray in range(RAYS):
                along += agreement[ray] * _HARMONICS[harmonic, ray] * residuals[ray]
                norm += agreement[ray] * _HARMONICS[harmonic, ray] ** 2
            harmonics[harmonic] = along / norm + (harmonics[harmonic] if iteration else 0.0)
            for ray in range(RAYS):
                residuals[ray] -= along / norm * _HARMONICS[harmonic, ray]


@kernel(
    reads(uint8, 3), types.NamedUniTuple(float64, 5, Ellipse), reads(float64, 1), writes(float32, 1)
)
def _fit(
    frame: Pixels, guess: Ellipse, reaches: Doubles, radii: Floats
) -> tuple[float, float, float, float, float, float, float]:
    """Return the share of the rays that found the edge, the peel's hue, and the ellipse."""
    x, y, across, shear, down = guess
    red = green = blue = single(0)
    for ray in range(RAYS):
        u, v = 0.6 * _HARMONICS[1, ray], 0.6 * _HARMONICS[2, ray]
        r, g, b = _colour(frame, x + across * u + shear * v, y + down * v)
        red, green, blue = red + r, green + g, blue + b
    red, green, blue = single(red / RAYS), single(green / RAYS), single(blue / RAYS)
    residuals, weights, harmonics = np.zeros(RAYS), np.zeros(RAYS), np.empty(len(_HARMONICS))
    contrasts = np.empty(2 * (_STEPS + _FLANK) + 1, np.float32)
    rises = np.empty(2 * _STEPS + 1, np.float32)
    for reach in reaches:
        stride = max(reach / _STEPS, _MIN_STEP_PX / np.sqrt(across * down))
        for ray in range(RAYS):
            dx, dy = (
                across * _HARMONICS[1, ray] + shear * _HARMONICS[2, ray],
                down * _HARMONICS[2, ray],
            )
            for step in range(len(contrasts)):
                out = 1 + (step - _STEPS - _FLANK) * stride
                r, g, b = _colour(frame, x + dx * out, y + dy * out)
                r, g, b = r - red, g - green, b - blue
                # Shade changes the grey in a colour, so that counts for less than the hue.
                squares = r * r + g * g + b * b - single(0.2) * (r + g + b) * (r + g + b)
                contrasts[step] = np.sqrt(squares)
            place, strength = _best_edge(contrasts, rises)
            inside = 0 < x + dx < frame.shape[1] and 0 < y + dy < frame.shape[0]
            residuals[ray] = place * stride
            weights[ray] = inside * strength**2 / (strength**2 + _FAINT_EDGE**2)
        _fit_harmonics(residuals, weights, reach, harmonics)
        x, y = x + across * harmonics[1] + shear * harmonics[2], y + down * harmonics[2]
        wide, tall = 1 + harmonics[0] + harmonics[3], 1 + harmonics[0] - harmonics[3]
        a, b = across * wide + shear * harmonics[4], across * harmonics[4] + shear * tall
        c, d = down * harmonics[4], down * tall
        down = np.sqrt(c * c + d * d)
        across, shear = abs(a * d - b * c) / down, (a * c + b * d) / down
    support = 0
    for ray in range(RAYS):
        on_edge = weights[ray] > 0.5 and abs(residuals[ray]) < _ON_EDGE
        radii[ray], support = 1 + min(residuals[ray], 0.0) * on_edge, support + on_edge
    return support / RAYS, 2 * np.log(green / red), x, y, across, shear, down


def fit_outline(frame: Pixels, guess: Ellipse, is_close: bool = False) -> Outline | None:
    """Return the outline of the fruit that lies about here, if most of its edge shows.

    A guess that `is_close` is spared the widest pass.
    """
    radii = np.empty(RAYS, np.float32)
    support, hue, *fitted = _fit(frame, guess, _REACHES[is_close:], radii)
    return Outline(Ellipse(*fitted), radii, hue) if support >= _MIN_SUPPORT else None


def outline_from(frame: Pixels, points: Floats) -> Outline:
    """Return the outline that a ring of points on the edge stands for."""
    x, y, across, shear, down = ellipse = Ellipse.around(points)
    v = (points[:, 1] - y) / down
    u = (points[:, 0] - x - shear * v) / across
    radii = np.interp(_ANGLES, np.arctan2(v, u), np.hypot(u, v), period=2 * np.pi)
    hue = _fit(frame, ellipse, _REACHES[:0], np.empty(RAYS, np.float32))[1]
    return Outline(ellipse, np.clip(radii, 0.5, 1).astype(np.float32), hue)
