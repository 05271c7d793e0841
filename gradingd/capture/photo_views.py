"""View extraction from photographs, each of which is searched wherever the peel is visible."""

import cv2
import numpy as np

from gradingd.capture import body
from gradingd.capture.cutout import cut_out
from gradingd.capture.exposure import PHOTO_WASHED_LEVEL, check_exposure
from gradingd.capture.images import Photo, PhotoCapture, Pixels
from gradingd.capture.resample import resample
from gradingd.capture.views import (
    MAX_VIEWS,
    MIN_WEIGHED_FACING,
    RADIUS_PX,
    SIDE_PX,
    TILE_PX,
    TILES,
    Views,
)
from gradingd.fruit import Measurements, Reason

_DIAMETER_PX = 190  # as in the reference chamber, so that both look alike to the networks
_RIM_PX = 2.5  # of the outline, where fruit and background mix
_MIN_DEPTH_PX = 2.5  # of a searched tile's centre inside the outline, at the working scale
_NO_GAINS = np.ones(3, np.float32)


def _without_background(image: Pixels, mask: Pixels) -> Pixels:
    """Replace every pixel beyond the fruit by the nearest one of its peel."""
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    beyond = depth <= min(_RIM_PX, depth.max() / 2)
    _, nearest = cv2.distanceTransformWithLabels(
        beyond.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    sources = np.flatnonzero(~beyond)[nearest.astype(np.intp) - 1]
    filled: Pixels = image.reshape(-1, 3).take(sources, axis=0)
    return filled


def _weigh_tiles(views: Views, view: int, mask: Pixels) -> None:
    """Judge viewing angles by the distance to the true outline, which need not be an ellipse."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    inside = cv2.warpAffine(mask, views.to_source(view), (SIDE_PX, SIDE_PX), flags=flags)
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 5)[1:-1, 1:-1] - 0.5
    depth = depth.reshape(TILES, TILE_PX, TILES, TILE_PX).mean(axis=(1, 3))
    facing = np.sqrt(1 - np.clip(1 - depth / RADIUS_PX, 0, 1) ** 2)
    searched = depth >= _MIN_DEPTH_PX
    views.facing[view] = facing * searched
    flat_mm2 = body.flat_tile_mm2.py_func(views.poses[view])  # type: ignore[attr-defined]
    views.area_mm2[view] = flat_mm2 * searched / np.maximum(facing, MIN_WEIGHED_FACING)


def fill_view(views: Views, view: int, photo: Photo, mask: Pixels) -> body.Triple:
    """Fill one view from a photo and its fruit's mask. Return the semi-axes in source pixels."""
    height, width = photo.pixels.shape[:2]
    left, top, across, down = cv2.boundingRect(mask)
    per_mask = np.array([width / mask.shape[1], height / mask.shape[0]])
    x0, y0 = np.rint(per_mask * (left, top)).astype(int)
    x1, y1 = np.rint(per_mask * (left + across, top + down)).astype(int)
    zoom = _DIAMETER_PX / np.sqrt(across * down)
    size = (max(round(across * zoom), 2), max(round(down * zoom), 2))
    image = cv2.resize(photo.pixels[y0:y1, x0:x1], size, interpolation=cv2.INTER_AREA)
    inside = (cv2.resize(mask[top : top + down, left : left + across], size) > 127).view(np.uint8)

    moments = cv2.moments(inside, binaryImage=True)
    xx, xy, yy = (4 * moments[name] / moments["m00"] for name in ("mu20", "mu11", "mu02"))
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    outline = np.array([[np.sqrt(xx - xy * xy / yy), xy / np.sqrt(yy)], [0, np.sqrt(yy)]])
    # A lemon's tip lies outside its ellipse, which is widened until the view holds it.
    edge = np.concatenate(cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    extent = np.abs(np.linalg.solve(outline, (edge[:, 0] + 0.5 - centre).T)).max()
    widening = max(1.0, extent * RADIUS_PX / (SIDE_PX / 2))
    short, long = np.sqrt(np.linalg.eigvalsh([[xx, xy], [xy, yy]])).tolist()
    semi_axes = (short, (short * long) ** 0.5, long)

    pose, to_mm = views.poses[view], widening / body.area_scale(semi_axes) ** 0.5
    pose["centre"], pose["to_source"] = centre, outline * widening
    pose["shape"][:2, :2], pose["shape"][2, 2] = outline * to_mm, semi_axes[1] * to_mm
    peel = _without_background(np.asarray(image, np.uint8), np.pad(inside[1:-1, 1:-1], 1))
    resample(peel, views.poses[view : view + 1], _NO_GAINS, 2.0, views.pixels[view : view + 1])
    _weigh_tiles(views, view, inside)

    scale = np.array([(x1 - x0) / size[0], (y1 - y0) / size[1]]) * photo.source_px_per_px
    pose["centre"] = centre * scale + np.array([x0, y0]) * photo.source_px_per_px
    pose["to_source"] *= scale[:, None]
    mean_scale = float(scale.mean())
    return short * mean_scale, semi_axes[1] * mean_scale, long * mean_scale


def extract_photos(
    capture: PhotoCapture, density_g_cm3: float, out: Pixels | None
) -> tuple[Views, Measurements] | Reason:
    """Return one view for each photo and the fruit's size, or why it cannot be inspected."""
    if not 1 <= len(capture.photos) <= MAX_VIEWS:
        return Reason.BAD_FRAME
    views, outlines = Views.blank(len(capture.photos), out), []
    for view, photo in enumerate(capture.photos):
        mask = cut_out(photo.pixels)
        if isinstance(mask, Reason):
            return mask
        outlines.append(fill_view(views, view, photo, mask))
    brightness = check_exposure(views, PHOTO_WASHED_LEVEL)
    if isinstance(brightness, Reason):
        return brightness
    if capture.mm_per_px is None:
        ratio = max(long / short for short, _, long in outlines)
        return views, Measurements(axis_ratio=ratio, brightness=brightness)
    # An outline does not show which axis is hidden, so the longest counts as equatorial.
    short_mm = min(outline[0] for outline in outlines) * capture.mm_per_px
    long_mm = max(outline[2] for outline in outlines) * capture.mm_per_px
    return views, body.measure_body((short_mm, long_mm, long_mm), density_g_cm3, brightness)
