"""View extraction from photographs, each of which is searched wherever the peel is visible."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numba import float32, uint8

from gradingd.capture import body
from gradingd.capture.exposure import PHOTO_WASHED_LEVEL, check_exposure
from gradingd.capture.finder import Found, shipped_finder, shrink
from gradingd.capture.images import Photo, PhotoCapture, Pixels
from gradingd.capture.resample import resample
from gradingd.capture.views import (
    MAX_VIEWS,
    MIN_WEIGHED_FACING,
    RADIUS_PX,
    SIDE_PX,
    TILES,
    Doubles,
    Floats,
    Views,
)
from gradingd.fruit import Measurements, Reason
from gradingd.kernel import kernel, reads, unsigned, writes

_DIAMETER_PX = 190  # as in the reference chamber, so that both look alike to the networks
# At the working scale:
RIM_PX = 1.7  # of the outline, where fruit and background mix
_COVER_RIM_PX = 5  # the width of the doubtful band along a leaf's outline
MIN_DEPTH_PX = 2.5  # of a searched tile's centre inside the visible peel
_MAX_COVERED_SHARE = 0.5
_MIN_COVERAGE_FOR_SHAPE_PCT = 45  # a quarter turn, which shows the body's depth
_MIN_PIECE = 0.04  # of the fruit
_UNLIT_LEVEL = 32  # a picture with nothing brighter is dark, whatever it holds
NO_GAINS = np.ones(3, np.float32)
_FRACTION_BITS = 4


def _depth(mask: Pixels) -> Floats:
    """Return each pixel's distance inside a view's mask."""
    # Distances run between pixels' middles, and a filled polygon includes its own line.
    return np.asarray(cv2.distanceTransform(mask, cv2.DIST_L2, 5), np.float32) - 0.85


def _by_tile(plane: Floats) -> Floats:
    return np.asarray(cv2.resize(plane, (TILES, TILES), interpolation=cv2.INTER_AREA), np.float32)


@kernel(writes(uint8, 3), reads(float32, 2))
def _repeat_peel(planes: Pixels, depth: Floats) -> None:
    """Replace every pixel of a view that is not clear peel by the nearest one that is."""
    # Two sweeps hand each pixel the nearest source that its neighbours know (Danielsson, 1980).
    far = 4 * SIDE_PX
    sources = np.full((SIDE_PX + 2, SIDE_PX + 2, 2), far, np.int16)
    for sweep in (1, -1):
        start, stop = (0, SIDE_PX) if sweep == 1 else (SIDE_PX - 1, -1)
        for y in range(start, stop, sweep):
            for x in range(start, stop, sweep):
                if depth[y, x] > RIM_PX:
                    sources[y + 1, x + 1, 0], sources[y + 1, x + 1, 1] = y, x
                    continue
                least, best_y, best_x = far * far, far, far
                for dy, dx in ((0, 0), (0, sweep), (sweep, sweep), (sweep, 0), (sweep, -sweep)):
                    row, column = unsigned(y + 1 - dy), unsigned(x + 1 - dx)
                    from_y, from_x = sources[row, column, 0], sources[row, column, 1]
                    distance = (from_y - y) ** 2 + (from_x - x) ** 2
                    if distance < least:
                        least, best_y, best_x = distance, from_y, from_x
                sources[y + 1, x + 1, 0], sources[y + 1, x + 1, 1] = best_y, best_x
                if best_y < far:
                    for channel in range(3):
                        planes[channel, y, x] = planes[channel, best_y, best_x]


def _keep_peel(views: Views, view: int, fruit: Found) -> float:
    """Blank out and leave unsearched all but the visible peel. Return the share that is covered."""
    to_view = np.asarray(cv2.invertAffineTransform(views.to_source(view)), np.float64)
    to_view[:, 2] -= to_view[:, :2].sum(axis=1) / 2
    outline, *covers = (
        np.rint(cv2.transform(points[None], to_view * 2**_FRACTION_BITS)).astype(np.int32)
        for points in (fruit.outline, *fruit.covers)
    )
    inside = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    cv2.fillPoly(inside[:-1, :-1], [outline], 1, shift=_FRACTION_BITS)
    inside[0] = inside[:, 0] = 0
    # Viewing angles go by the distance to the true outline, which need not be an ellipse.
    depth = peel_depth = _depth(inside)
    covered_share = 0.0
    if covers:
        whole = cv2.countNonZero(inside)
        cv2.fillPoly(inside, covers, 0, shift=_FRACTION_BITS)
        covered_share = 1 - cv2.countNonZero(inside) / max(whole, 1)
        cv2.polylines(inside, covers, True, 0, _COVER_RIM_PX, shift=_FRACTION_BITS)
        # The outline is only a guess around a scrap that leaves cut off.
        _, pieces, sizes, _ = cv2.connectedComponentsWithStats(inside)
        kept = sizes[:, cv2.CC_STAT_AREA] > _MIN_PIECE * whole
        peel_depth = _depth(inside * kept[np.asarray(pieces, np.int32)])
    _repeat_peel(views.pixels[view], peel_depth)

    facing = np.sqrt(1 - np.clip(1 - _by_tile(depth) / RADIUS_PX, 0, 1) ** 2)
    searched = _by_tile(peel_depth) >= MIN_DEPTH_PX
    views.facing[view] = facing * searched
    flat_mm2 = body.flat_tile_mm2.py_func(views.poses[view])  # type: ignore[attr-defined]
    views.area_mm2[view] = flat_mm2 * searched / np.maximum(facing, MIN_WEIGHED_FACING)
    return covered_share


def ellipse_of(outline: Floats) -> tuple[Doubles, Doubles]:
    """Return the centre and the `to_source` of the ellipse with an outline's moments."""
    moments = cv2.moments(outline)
    xx, xy, yy = (4 * moments[name] / moments["m00"] for name in ("mu20", "mu11", "mu02"))
    ellipse = [[math.sqrt(xx - xy * xy / yy), xy / math.sqrt(yy)], [0, math.sqrt(yy)]]
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"], np.array(ellipse)


def warp(views: Views, view: int, pixels: Pixels, box: Sequence[int], gains: Floats) -> None:
    """Fill a view's pixels by its pose, from the box that holds a fruit of any size."""
    left, top, across, down = box
    crop = pixels[top : top + down, left : left + across]
    zoom = _DIAMETER_PX / math.sqrt(across * down)
    image = shrink(crop, max(round(across * zoom), 2), max(round(down * zoom), 2))
    zooms = np.divide(image.shape[1::-1], crop.shape[1::-1])
    poses = views.poses[view : view + 1].copy()
    poses["centre"] = (poses["centre"] - (left, top)) * zooms
    poses["to_source"] *= zooms[:, None]
    resample(image, poses, gains, 2.0, views.pixels[view : view + 1])


def view_of(views: Views, view: int, photo: Photo, fruit: Found) -> body.Triple | Reason:
    """Fill one view with a fruit of a photo. Return its semi-axes in source pixels."""
    centre, ellipse = ellipse_of(fruit.outline)
    long, short = np.linalg.svdvals(ellipse).tolist()
    semi_axes = (short, math.sqrt(short * long), long)
    # A lemon's tip lies outside its ellipse, which is widened until the view holds it.
    extent = np.abs((fruit.outline - centre) @ np.linalg.inv(ellipse).T).max()
    ellipse *= max(1.0, extent * RADIUS_PX / (SIDE_PX / 2))

    pose = views.poses[view]
    pose["centre"], pose["to_source"] = centre, ellipse
    warp(views, view, photo.pixels, cv2.boundingRect(fruit.outline), NO_GAINS)

    to_mm = body.area_scale(semi_axes) ** -0.5
    pose["shape"][:2, :2] = ellipse * to_mm
    pose["shape"][2, 2] = math.sqrt(ellipse[0, 0] * ellipse[1, 1]) * to_mm
    covered_share = _keep_peel(views, view, fruit)
    scale = photo.source_px_per_px
    pose["centre"], pose["to_source"] = centre * scale, ellipse * scale
    if covered_share > _MAX_COVERED_SHARE or not views.facing[view].any():
        return Reason.CLIPPED
    return short * scale, semi_axes[1] * scale, long * scale


def fill_view(views: Views, view: int, photo: Photo, mask: Pixels) -> body.Triple | Reason:
    """Fill one view as `view_of` does, from a mask over the whole photo at any size."""
    rings, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    ring = max(rings, key=len)[:, 0]
    # The ring runs through the middles of the outermost pixels.
    outwards = ring - ring.mean(axis=0)
    edge = ring + 0.5 + 0.45 * outwards / np.hypot(*outwards.T)[:, None]
    edge *= np.divide(photo.pixels.shape[1::-1], mask.shape[::-1])
    return view_of(views, view, photo, Found(edge.astype(np.float32)))


def extract_photos(
    capture: PhotoCapture, density_g_cm3: float, out: Pixels | None
) -> tuple[Views, Measurements] | Reason:
    """Return one view for each photo and the fruit's size, or why it cannot be inspected."""
    if not 1 <= len(capture.photos) <= MAX_VIEWS:
        return Reason.BAD_FRAME
    found = []
    for photo in capture.photos:
        fruit = shipped_finder().one_fruit(photo.pixels)
        if isinstance(fruit, Reason):
            return Reason.DARK if np.mean(photo.pixels[::4, ::4] > _UNLIT_LEVEL) < 0.001 else fruit
        found.append(fruit)
    return extract_found(capture, found, density_g_cm3, out)


def extract_found(
    capture: PhotoCapture, found: Sequence[Found], density_g_cm3: float, out: Pixels | None
) -> tuple[Views, Measurements] | Reason:
    """Do as `extract_photos` does, given the fruit in each photo."""
    views, outlines = Views.blank(len(capture.photos), out), []
    for view, (photo, fruit) in enumerate(zip(capture.photos, found, strict=True)):
        semi_axes = view_of(views, view, photo, fruit)
        if isinstance(semi_axes, Reason):
            return semi_axes
        outlines.append(semi_axes)
    brightness = check_exposure(views, PHOTO_WASHED_LEVEL)
    if isinstance(brightness, Reason):
        return brightness
    whole = None
    if views.count > 1:
        # A single photo should not wait for these kernels to compile or load.
        from gradingd.capture.turning.sides import register

        whole = register(views)
    if whole and whole.coverage_pct >= _MIN_COVERAGE_FOR_SHAPE_PCT:
        return views, whole.measure(capture.mm_per_px, density_g_cm3, brightness)
    if capture.mm_per_px is None:
        ratio = max(long / short for short, _, long in outlines)
        size = Measurements(axis_ratio=ratio, brightness=brightness)
    else:
        # An outline does not show which axis is hidden, so the longest counts as equatorial.
        short_mm = min(outline[0] for outline in outlines) * capture.mm_per_px
        long_mm = max(outline[2] for outline in outlines) * capture.mm_per_px
        size = body.measure_body((short_mm, long_mm, long_mm), density_g_cm3, brightness)
    return views, replace(size, coverage_pct=whole.coverage_pct) if whole else size
