"""A fruit's outline: traced on the finder's coarse maps, then moved to the edge in the picture.

An outline is a ring of points, x and y, where pixel k spans k to k + 1.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numba import float32, float64, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import Doubles, Floats, Indices
from gradingd.kernel import inlined, kernel, reads

RAYS = 96
_TURNS = np.arange(RAYS) * (2 * np.pi / RAYS)
_DIRECTIONS = np.column_stack((np.cos(_TURNS), np.sin(_TURNS)))
_STRIDE = 0.25  # along a ray, in cells of the maps
_BEYOND_CORE = 1.3  # how far a fruit can reach past its core, in the core's longest radii
_MIN_BITE = 0.1  # in radii; the hollow beside a lemon's tip is shallower
# A side is flat if it bulges by so little of its length over so many rays. A circle gives 0.13.
_FLAT_RAYS, _FLAT_BULGE = 16, 0.05
_CAP_RAYS = 30
_CAP_REACHES = np.linspace(0.93, 1.1, 18)  # in radii of the ellipse that the rest of it fits
_MIN_CAP_EDGE = 15  # in levels

_STEPS = 10  # that are tried to either side of the rough outline
_WIDE = 5  # steps to either side of an edge, over which its surroundings are judged
_BRIGHTNESS_WEIGHT = 0.5  # against hue, which a shadow does not change
_FAINT_EDGE = 1.2  # in square roots of a level
_PULL = 0.8  # towards the rough outline: the cost of the farthest step, where an edge gains 1
_STIFFNESS = 0.03


@inlined
def _between(plane: Floats | Pixels, x: float, y: float) -> float:
    """Interpolate a plane, whose border goes on for ever."""
    height, width = plane.shape
    x, y = min(max(x - 0.5, 0.0), width - 1.001), min(max(y - 0.5, 0.0), height - 1.001)
    left, top = int(x), int(y)
    x, y = x - left, y - top
    upper = plane[top, left] * (1 - x) + plane[top, left + 1] * x
    lower = plane[top + 1, left] * (1 - x) + plane[top + 1, left + 1] * x
    return float(upper * (1 - y) + lower * y)


@inlined
def _fall(plane: Floats, x: float, y: float, ray: int, start: float, stop: float) -> float:
    """Return where a ray falls below a half or leaves the map, or else where it is lowest."""
    height, width = plane.shape
    dx, dy = _DIRECTIONS[ray]
    across = (width - x if dx > 0 else x) / (abs(dx) + 1e-9)
    border = min(across, (height - y if dy > 0 else y) / (abs(dy) + 1e-9))
    before, lowest, lowest_at, reach = 1.0, 2.0, start, start
    while reach < min(stop, border):
        level = _between(plane, x + reach * dx, y + reach * dy)
        if level < 0.5:
            return max(start, reach - _STRIDE * (0.5 - level) / (before - level))
        if level < lowest:
            lowest, lowest_at = level, reach
        before, reach = level, reach + _STRIDE
    return float(border if border <= stop else lowest_at)


@kernel(reads(float32, 2), reads(float32, 2), float64, float64)
def trace(body: Floats, core: Floats, x: float, y: float) -> Floats:
    """Return the outline of the fruit whose core has this centre, in cells of the maps."""
    inner, radii = np.empty(RAYS), np.empty(RAYS)
    for ray in range(RAYS):
        inner[ray] = _fall(core, x, y, ray, 0.0, 1e9)
    beyond = _BEYOND_CORE * inner.max() + 1.5
    for ray in range(RAYS):
        radii[ray] = _fall(body, x, y, ray, inner[ray], inner[ray] + beyond)
    points = np.empty((RAYS, 2), np.float32)
    for ray in range(RAYS):
        # A lone ray may have slipped through the seam into a neighbour.
        radius = min(radii[ray], 1.03 * max(radii[ray - 2], radii[(ray + 2) % RAYS]) + 0.5)
        points[ray, 0] = x + radius * _DIRECTIONS[ray, 0]
        points[ray, 1] = y + radius * _DIRECTIONS[ray, 1]
    return points


class _Bite(NamedTuple):
    """A deep hollow in an outline."""

    points: Indices
    deepest: int
    arc: Doubles  # where those points would lie on a whole fruit


def mend(outline: Floats, taken: Floats) -> list[Floats]:
    """Return the one or two whole fruit that a traced outline stands for.

    Two bites that face each other are the waist between two fruit. Any other is rot or mould that
    looks like the background, unless the map `taken` shows a leaf or a neighbour just outside it.
    """
    bites = list(_bites(outline, taken))
    if len(bites) == 2:
        first, second = sorted(bite.deepest for bite in bites)
        if RAYS / 3 < second - first < 2 * RAYS / 3:
            halves = np.split(np.roll(outline, -first, axis=0), [second - first])
            return [
                np.vstack([each, np.linspace(each[-1], each[0], RAYS // 4)[1:-1]])
                for each in halves
            ]
    mended = outline.copy()
    for bite in bites:
        mended[bite.points] = bite.arc
    return [mended]


def _bites(outline: Floats, taken: Floats) -> Iterator[_Bite]:
    corners = np.sort(cv2.convexHull(outline, returnPoints=False).ravel().astype(int))
    area = cv2.contourArea(outline)
    if len(corners) < 8 or cv2.contourArea(outline[corners]) < 1.01 * area:
        return
    centre, axes, degrees = cv2.fitEllipseDirect(outline[corners])
    to_circle = _to_circle(axes, degrees)
    limit = np.array(taken.shape[::-1])
    for first, last in zip(corners.tolist(), np.roll(corners, -1).tolist(), strict=True):
        if (last - first) % RAYS <= 3:
            continue
        points = np.arange(first + 1, last + RAYS * (last < first)) % RAYS
        dx, dy = outline[last] - outline[first]
        depths = np.abs((outline[points] - outline[first]) @ (dy, -dx)) / (np.hypot(dx, dy) + 1e-6)
        if depths.max() < _MIN_BITE * np.sqrt(area / np.pi):
            continue
        chord = np.linspace(outline[first], outline[last], len(points) + 2)[1:-1] - centre
        arc = chord / np.clip(np.hypot(*(chord @ to_circle).T), 0.6, 1)[:, None]
        x, y = np.clip(centre + 1.15 * arc, 0, limit - 1).astype(int).T
        if np.mean(taken[y, x] > 0.5) < 0.3:
            yield _Bite(points, int(points[depths.argmax()]), np.clip(centre + arc, 0, limit))


def restore_cap(pixels: Pixels, outline: Floats) -> Floats:
    """Round off a flat side of an outline, if the picture has an edge where the fruit would end.

    Mould at the limb can look more like a pale ground than like the peel, and is then cut off.
    """
    if len(outline) != RAYS:
        return outline
    chords = np.roll(outline, -_FLAT_RAYS // 2, axis=0) - np.roll(outline, _FLAT_RAYS // 2, axis=0)
    dx, dy = (outline - np.roll(outline, _FLAT_RAYS // 2, axis=0)).T
    bulges = (dx * chords[:, 1] - dy * chords[:, 0]) / ((chords**2).sum(axis=1) + 1e-6)
    if bulges.min() > _FLAT_BULGE:
        return outline
    turned = np.roll(outline, RAYS // 2 - int(bulges.argmin()), axis=0)
    side = slice(RAYS // 2 - _CAP_RAYS // 2, RAYS // 2 + _CAP_RAYS // 2)
    centre, axes, degrees = cv2.fitEllipseDirect(np.delete(turned, side, axis=0))
    offsets = turned[side] - centre
    radii = np.hypot(*(offsets @ _to_circle(axes, degrees)).T)
    if not 0.6 < radii.min() < 1 - _MIN_BITE:
        return outline
    arc, lost = offsets / radii[:, None], radii < (1 + radii.min()) / 2
    x, y = (_CAP_REACHES[:, None, None] * arc[lost] + centre - 0.5).astype(np.float32).T
    colours = cv2.remap(pixels, x.copy(), y.copy(), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    steps = np.abs(np.median(colours[:, 2:].astype(int) - colours[:, :-2], axis=0)).max(axis=1)
    # A shadow or a texture has no one step that stands out all along the arc.
    if steps.max() < max(_MIN_CAP_EDGE, 4 * np.median(steps)):
        return outline
    reach = np.maximum(radii, _CAP_REACHES[1 + steps.argmax()])
    turned[side] = np.clip(centre + arc * reach[:, None], 0, pixels.shape[1::-1])
    return turned


def _to_circle(axes: Sequence[float], degrees: float) -> Doubles:
    """Return the matrix that takes an ellipse, as OpenCV gives it, to the unit circle."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(np.array([[cos, -sin], [sin, cos]]) / np.maximum(axes, 1) * 2)


@inlined
def _best_path(gain: Floats) -> Indices:
    """Pick a column in each row of a ring, for the most gain less the squared jumps (Viterbi)."""
    rows, columns = gain.shape
    # The path runs a little way past both of its ends, which closes the ring.
    lap = rows // 8
    total = np.zeros((rows + 2 * lap, columns), np.float32)
    came_from = np.zeros((rows + 2 * lap, columns), np.int64)
    for row in range(1, len(total)):
        for column in range(columns):
            best = -1e9
            for before in range(max(0, column - 3), min(columns, column + 4)):
                value = total[row - 1, before] - _STIFFNESS * (before - column) ** 2
                if value > best:
                    best, came_from[row, column] = value, before
            total[row, column] = best + gain[row % rows, column]
    path = np.zeros(rows, np.int64)
    column = int(np.argmax(total[-1]))
    for row in range(len(total) - 1, lap - 1, -1):
        path[row % rows] = column
        column = came_from[row, column]
    return path


@inlined
def _contrast(red: float, green: float, blue: float) -> float:
    """Return how much a change of colour says for an edge."""
    grey = (red + green + blue) / 3
    hue = (red - grey) ** 2 + (green - grey) ** 2 + (blue - grey) ** 2
    return float(np.sqrt(hue + (_BRIGHTNESS_WEIGHT * grey) ** 2))


@inlined
def _edge_gains(colours: Floats, gains: Floats) -> None:
    """Rate each step along a line of colours as the fruit's edge."""
    across, sharp = np.empty(3), np.empty(3)
    for step in range(len(gains)):
        for channel in range(3):
            line, at = colours[:, channel], step + _WIDE
            across[channel] = line[at - 2] + line[at - 1] - line[at + 1] - line[at + 2]
            # An even slope, as in a soft shadow, cancels here.
            slope = (line[at - _WIDE] - line[at + _WIDE]) * 3 / _WIDE
            sharp[channel] = across[channel] - slope
        gains[step] = min(
            _contrast(across[0], across[1], across[2]), _contrast(sharp[0], sharp[1], sharp[2])
        )
    strongest = gains.max() + _FAINT_EDGE
    for step in range(len(gains)):
        gains[step] = gains[step] / strongest - _PULL * (step / _STEPS - 1) ** 2


@kernel(reads(uint8, 3), reads(float32, 2), float64)
def refine(pixels: Pixels, rough: Floats, reach_px: float) -> Floats:
    """Move an outline to the sharpest smooth edge within reach. With none in sight, it stays.

    The reach is short, so that the network decides what is fruit, and not the contrast of rot.
    """
    height, width = pixels.shape[:2]
    count = len(rough)
    steps = np.zeros((count, 2), np.float32)
    colours = np.empty((2 * (_STEPS + _WIDE) + 1, 3), np.float32)
    gains = np.zeros((count, 2 * _STEPS + 1), np.float32)
    for point in range(count):
        x, y = rough[point]
        if not (0.5 < x < width - 0.5 and 0.5 < y < height - 0.5):
            continue  # the picture's border is the outline here
        after, before = rough[(point + 1) % count], rough[point - 1]
        dx, dy = after[1] - before[1], before[0] - after[0]
        scale = reach_px / _STEPS / (np.hypot(dx, dy) + 1e-6)
        dx, dy = dx * scale, dy * scale
        steps[point, 0], steps[point, 1] = dx, dy
        for step in range(len(colours)):
            out = step - _STEPS - _WIDE
            for channel in range(3):
                level = _between(pixels[:, :, channel], x + out * dx, y + out * dy)
                colours[step, channel] = np.sqrt(level + 8)
        _edge_gains(colours, gains[point])
    path, fine = _best_path(gains), np.empty_like(rough)
    for point in range(count):
        moved = (path[point - 1] + 4 * path[point] + path[(point + 1) % count]) / 6 - _STEPS
        fine[point, 0] = min(max(rough[point, 0] + moved * steps[point, 0], 0), width)
        fine[point, 1] = min(max(rough[point, 1] + moved * steps[point, 1], 0), height)
    return fine
