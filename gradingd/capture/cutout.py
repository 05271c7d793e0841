"""Find the one fruit in a photograph.

Citrus peel of any ripeness reflects little blue, and a plain background does not share that, in
light or in shadow. So the lack of blue finds the peel. Rot and mould can look like anything, so
the rest of the fruit is found by its shape: convex, and nearly an ellipse. Last, the outline is
drawn in to the sharpest smooth edge, which sheds the shadows that the peel has tinted.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import float32
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.fruit import Reason
from gradingd.kernel import kernel, reads

Mask = NDArray[np.uint8]
Points = NDArray[np.float32]

_WORKING_SIDE_PX = 240
_MIN_RADIUS_PX = 7
_MIN_WARMTH_STEP = 0.16  # between peel and background
_MAX_AXIS_RATIO = 2.0
_DARK_LEVEL = 32
_MIN_EDGE = 0.4  # on the scale of _snapped, 0 to 1
_RAYS = 120
_ANGLES = np.arange(_RAYS) * (2 * np.pi / _RAYS)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_REACHES = np.linspace(0.62, 1.08, 47)  # where an edge is looked for, against the rough outline


class _Disc(NamedTuple):
    centre: tuple[int, int]
    radius_px: float


def cut_out(pixels: Pixels) -> Mask | Reason:
    """Return the fruit's mask (0 or 255) over the whole photo, at a smaller size, or why not."""
    small = _shrink(pixels, _WORKING_SIDE_PX / max(pixels.shape[:2]))
    if min(small.shape[:2]) < 4 * _MIN_RADIUS_PX:
        return Reason.NO_FRUIT
    mask = _outline(small)
    if isinstance(mask, Reason):
        return mask
    _, _, width, height = cv2.boundingRect(mask)
    if max(width, height) < _WORKING_SIDE_PX / 3 and small.shape != pixels.shape:
        return _look_closer(pixels, mask)
    return mask


def _shrink(pixels: Pixels, factor: float) -> Pixels:
    if factor >= 1:
        return pixels
    width, height = (max(1, round(side * factor)) for side in pixels.shape[1::-1])
    # Averaging is quick only by whole factors, so it goes from exactly twice the size.
    if factor < 0.6:
        pixels = np.asarray(cv2.resize(pixels, (2 * width, 2 * height)))
    return np.asarray(cv2.resize(pixels, (width, height)))


def _look_closer(pixels: Pixels, coarse: Mask) -> Mask | Reason:
    """Outline a fruit that is small in its photo again, from its surroundings alone."""
    x, y, width, height = cv2.boundingRect(coarse)
    margin = max(width, height) // 2
    zoom = min(4, pixels.shape[1] // coarse.shape[1])
    size = (coarse.shape[1] * zoom, coarse.shape[0] * zoom)
    rows = slice(max(0, y - margin) * zoom, (y + height + margin) * zoom)
    columns = slice(max(0, x - margin) * zoom, (x + width + margin) * zoom)
    fine = _outline(np.ascontiguousarray(cv2.resize(pixels, size)[rows, columns]))
    if isinstance(fine, Reason):
        return fine
    mask = np.zeros(size[::-1], np.uint8)
    mask[rows, columns] = fine
    return mask


def _outline(pixels: Pixels) -> Mask | Reason:
    red, green, blue = cv2.split(cv2.blur(pixels, (3, 3)))
    strongest = cv2.max(red, green)
    level = np.asarray(cv2.max(strongest, blue))
    # This keeps the noise of black, and deep shadows that the peel tints, from looking warm.
    floor = np.float32(20 + 0.2 * np.median(_border(level)))
    warmth = (strongest.astype(np.float32) - blue) / (level + floor)
    border = _border(warmth)
    # The background is a low quantile of the border, which the fruit may cover in part, or in a
    # close-up almost wholly.
    for background in (border[len(border) // 3], border[len(border) // 50]):
        mask = _fruit_in(_filled(_stands_out(warmth, level, float(background))), pixels)
        if mask is not Reason.NO_FRUIT:
            break
    if mask is Reason.NO_FRUIT and _is_all_peel(pixels, warmth, level):
        return np.full(level.shape, 255, np.uint8)
    if mask is Reason.NO_FRUIT and np.mean(level > _DARK_LEVEL) < 0.002:
        return Reason.DARK
    if isinstance(mask, Reason):
        return mask
    if cv2.mean(level, mask)[0] < _DARK_LEVEL:
        return Reason.DARK
    burnt = cv2.inRange(pixels, np.array([250, 250, 170]), np.array([255, 255, 255]))
    return Reason.WASHED_OUT if cv2.mean(burnt, mask)[0] > 0.5 * 255 else mask


def _fruit_in(body: Mask, pixels: Pixels) -> Mask | Reason:
    first = _largest_disc(body)
    if first.radius_px < _MIN_RADIUS_PX:
        return Reason.NO_FRUIT
    if _holds_two(body, first):
        return Reason.DOUBLE
    rough = _completed(_without_stalk(body, first))
    return rough if isinstance(rough, Reason) else _snapped(rough, pixels)


def _is_all_peel(pixels: Pixels, warmth: NDArray[Any], level: NDArray[Any]) -> bool:
    """Tell a close-up from card or wood: it has a peel's colour, grain and curved shading."""
    red, green, _ = cv2.split(pixels)
    peel = (warmth > 0.65) | ((warmth > 0.3) & (green > 0.82 * red))
    if peel.mean() < 0.25 or np.mean(warmth > 0.1) < 0.8 or level.mean() < 80:
        return False
    shade = np.log(level + np.float32(8))
    broad = cv2.blur(shade, (21, 21))
    grain = (cv2.blur(shade, (3, 3)) - broad)[10:-10, 10:-10]
    return bool(broad.std() > 0.08 and grain.std() > 0.02)


def _border(plane: NDArray[Any]) -> NDArray[Any]:
    return np.sort(np.concatenate([plane[1], plane[-2], plane[:, 1], plane[:, -2]]))


def _stands_out(warmth: NDArray[Any], level: NDArray[Any], background: float) -> Mask:
    """Mark what is warmer than the background, or far brighter, as no shadow can be."""
    on_blue = background < -0.25
    # Blue counts as neutral here, or black corners and deep shadows would stand out from it.
    background = max(0.0, background)
    sample = warmth[::3, ::3]
    warm = sample[sample > background + _MIN_WARMTH_STEP]
    peel = float(np.median(warm)) if warm.size else 1.0
    seen = warmth > background + max(0.8 * _MIN_WARMTH_STEP, 0.45 * (peel - background))
    behind = _border(np.where(seen, 0, level))
    brightest = float(behind[len(behind) * 49 // 50])
    if brightest < 70:
        seen |= level > 1.5 * brightest + 24
    if on_blue and np.mean(_border(warmth) < -0.15) > 0.7:
        seen |= (warmth > -0.05) & (level > 60)
    return seen.view(np.uint8) * np.uint8(255)


def _filled(seen: Mask) -> Mask:
    """Drop specks and fill holes."""
    cleaned = cv2.morphologyEx(seen, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    contours, _ = cv2.findContours(cleaned, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    floor = 0.04 * max(areas, default=0)
    body = np.zeros_like(seen)
    kept = [contour for contour, area in zip(contours, areas, strict=True) if area > floor]
    cv2.drawContours(body, kept, -1, 255, cv2.FILLED)
    return body


def _depth(mask: Mask) -> NDArray[Any]:
    return cv2.distanceTransform(mask, cv2.DIST_L2, 5)


def _largest_disc(mask: Mask) -> _Disc:
    _, radius_px, _, (x, y) = cv2.minMaxLoc(_depth(np.pad(mask, 1)))
    return _Disc((x - 1, y - 1), radius_px)


def _holds_two(body: Mask, first: _Disc) -> bool:
    """Tell two fruit from the two halves of one that a band of rot divides."""
    rest = body.copy()
    cv2.circle(rest, first.centre, round(first.radius_px), 0, cv2.FILLED)
    second = _largest_disc(rest)
    if second.radius_px < 0.45 * first.radius_px:
        return False
    return all(_share_inside(body, disc, 1.35) < 0.3 for disc in (first, second))


def _share_inside(mask: Mask, disc: _Disc, reach: float) -> float:
    ring = np.array(disc.centre) + reach * disc.radius_px * _DIRECTIONS
    return float(np.mean(_sample(mask, ring[None]) > 127))


def _sample(plane: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
    x, y = np.moveaxis(points.astype(np.float32), -1, 0)
    return cv2.remap(plane, x, y, cv2.INTER_LINEAR)


def _without_stalk(body: Mask, disc: _Disc) -> Mask:
    """Round off what is thin, and drop what lies too far away to be the same fruit."""
    radius_px = 0.22 * disc.radius_px
    core = (_depth(body) > radius_px).view(np.uint8)
    _, labels, _, centres = cv2.connectedComponentsWithStats(core)
    keep = np.hypot(*(centres - disc.centre).T) < 2.6 * disc.radius_px
    keep[0] = False
    near = _depth((~keep)[labels].view(np.uint8)) <= radius_px + 1
    return body * near


def _completed(body: Mask) -> Mask | Reason:
    """Carry the outline across the stretches where rot or mould hides it."""
    contours, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return Reason.NO_FRUIT
    points = np.concatenate(contours)[:, 0].astype(np.int32)
    hull = cv2.convexHull(points)
    mask = np.zeros_like(body)
    cv2.fillConvexPoly(mask, hull, 255)
    height, width = body.shape
    free = (points > 0).all(axis=1) & (points < (width - 1, height - 1)).all(axis=1)
    on_hull = _depth(mask)[points[:, 1], points[:, 0]] < 2.5
    trusted = points[free & on_hull].astype(np.float32)
    if len(trusted) < max(12, 0.15 * len(points)):
        return Reason.NO_FRUIT
    centre, axes = _ellipse(trusted)
    lengths = np.linalg.norm(axes, axis=1)
    if not lengths.max() < min(_MAX_AXIS_RATIO * lengths.min(), max(height, width)):
        return Reason.NO_FRUIT
    if not (0 < centre[0] < width and 0 < centre[1] < height):
        return Reason.NO_FRUIT  # only the rim of a neighbour
    unit = (trusted - centre) @ np.linalg.inv(axes)
    radii, angles = np.hypot(*unit.T), np.arctan2(unit[:, 1], unit[:, 0])
    if np.median(np.abs(radii - 1)) > 0.06:
        return Reason.NO_FRUIT
    sure = radii > 0.92
    reach = np.interp(_ANGLES, angles[sure], np.minimum(radii[sure], 1), period=2 * np.pi)
    outline = centre + (reach[:, None] * _DIRECTIONS) @ axes
    cv2.fillPoly(mask, [np.round(outline).astype(np.int32)], 255)
    return mask


def _ellipse(points: Points) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the centre and half-axes (rows) of an ellipse, ignoring points that cut inside it."""
    kept = points
    for _ in range(4):
        centre, diameters, degrees = cv2.fitEllipseDirect(kept)
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        axes = np.array([[cos, sin], [-sin, cos]]) * np.maximum(diameters, 1)[:, None] / 2
        radii = np.hypot(*((points - centre) @ np.linalg.inv(axes)).T)
        kept = points[radii >= min(0.97, float(np.median(radii)))]
    return np.array(centre), axes


def _snapped(rough: Mask, pixels: Pixels) -> Mask | Reason:
    """Move a rough outline to the sharpest smooth edge near it. A mere stain has none."""
    points = max(cv2.findContours(rough, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    moments = cv2.moments(points)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    x, y = (points[:, 0] - centre).T
    radii = np.interp(_ANGLES, np.arctan2(y, x), np.hypot(x, y), period=2 * np.pi)
    # The search follows the outline's broad shape only, so that it can cut across a bulge.
    broad = np.fft.irfft(np.fft.rfft(radii)[:5], _RAYS)
    grid = centre + (broad[:, None] * _REACHES)[..., None] * _DIRECTIONS[:, None]
    rays = np.sqrt(_sample(pixels, grid).astype(np.float32) + 8)
    step = cv2.blur(rays[:, :-2] - rays[:, 2:], (1, 3))  # inside minus outside
    brighter, warmer = step[..., :2].mean(axis=2), step[..., :2].max(axis=2) - step[..., 2]
    edge = np.hypot(0.5 * brighter, np.maximum(warmer, 0))
    edge /= edge + np.float32(0.8)
    # Where the fruit leaves the photo, the photo's border is its edge.
    beyond = ((grid < 0) | (grid > np.array(rough.shape[::-1]) - 1)).any(axis=2)
    edge[beyond[:, 2:]] = 0.45
    # Between equal edges the outer one wins, so a blemish at the limb stays in.
    inset = np.maximum(radii[:, None] / broad[:, None] - _REACHES[1:-1], 0)
    path = _best_path((edge - 0.35 * inset).astype(np.float32), 0.04)
    rays_seen = np.flatnonzero(~beyond[np.arange(_RAYS), path + 2])
    if len(rays_seen) < 8 or np.median(edge[rays_seen, path[rays_seen]]) < _MIN_EDGE:
        return Reason.NO_FRUIT
    outline = grid[np.arange(_RAYS), path + 1]
    mask = np.zeros_like(rough)
    cv2.fillPoly(mask, [np.round(16 * outline).astype(np.int32)], 255, shift=4)
    # Filling includes the line itself, which is half background.
    return np.asarray(cv2.erode(mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))))


@kernel(reads(float32, 2), float32)
def _best_path(gain: NDArray[np.float32], stiffness: float) -> NDArray[np.int64]:
    """Pick a column in each row of a ring, for the most gain less the squared jumps (Viterbi)."""
    rows, columns = gain.shape
    total = np.zeros((2 * rows, columns), np.float32)
    came_from = np.zeros((2 * rows, columns), np.int64)
    # Going round twice and keeping the middle lap closes the ring.
    for row in range(1, 2 * rows):
        for column in range(columns):
            best = -np.inf
            for before in range(max(0, column - 2), min(columns, column + 3)):
                value = total[row - 1, before] - stiffness * (before - column) ** 2
                if value > best:
                    best, came_from[row, column] = value, before
            total[row, column] = best + gain[row % rows, column]
    path = np.zeros(rows, np.int64)
    column = int(np.argmax(total[-1]))
    for row in range(2 * rows - 1, rows // 2 - 1, -1):
        path[row % rows] = column
        column = came_from[row, column]
    return path
