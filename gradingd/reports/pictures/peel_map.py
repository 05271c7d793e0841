"""A turning fruit's whole peel on one map, in Hammer's projection, which keeps areas true.

The axis that the fruit rolls about is upright, so the poles that one camera misses lie at the top
and the bottom.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILE_PX, Doubles, Views
from gradingd.fruit import Mark
from gradingd.reports.pictures.marks import outline_on_fruit, unit

HEIGHT_PX = 360  # the map is twice as wide
_WELL_SEEN_FACING = 0.5  # within 60° of face on


class PeelMap(NamedTuple):
    """The map spans -2 to 2 across, and -1 to 1 down."""

    pixels: Pixels  # RGBA, and clear where no view was searched
    unseen: NDArray[np.bool_]  # the peel that never came within 60° of face on
    outlines: list[tuple[Mark, Doubles]]  # a NaN parts one that crosses the map's edge


def unroll(views: Views, marks: Sequence[Mark]) -> PeelMap:
    """Take each piece of peel from the registered view that faces it best."""
    axes = views.poses["axes"]
    rings = [
        (mark, outline_on_fruit(views, mark) @ axes[mark.view].T)
        for mark in marks
        if mark.outline and axes[mark.view].any()
    ]
    # The middle meridian, where shapes are truest, runs through the thick of the marks.
    _, y, z = sum((ring.mean(axis=0) * (mark.area_mm2 or 0) for mark, ring in rings), np.zeros(3))
    middle = float(np.arctan2(y, z))
    directions, on_map = _directions(middle)

    pixels, best = np.zeros((*on_map.shape, 4), np.uint8), np.zeros(on_map.shape)
    for view, pose in enumerate(views.poses):
        if not (pose["axes"].any() and views.area_mm2[view].any()):
            continue
        seen = unit(directions @ np.linalg.inv(pose["axes"] @ pose["shape"]).T)
        places = (SIDE_PX / 2 + RADIUS_PX * seen[..., :2]).astype(np.float32)
        column, row = np.moveaxis(places.astype(int) // TILE_PX, -1, 0)
        better = on_map & (seen[..., 2] > best) & (views.facing[view][row, column] > 0)
        warped = cv2.remap(views.picture(view), places - 0.5, None, cv2.INTER_CUBIC)
        pixels[better, :3], best[better] = warped[better], seen[better, 2]
    pixels[best > 0, 3] = 255
    outlines = [(mark, _project(ring, middle)) for mark, ring in rings]
    return PeelMap(pixels, on_map & (best < _WELL_SEEN_FACING), outlines)


def _directions(middle: float) -> tuple[Doubles, NDArray[np.bool_]]:
    """Return the direction from the fruit's centre for each pixel, and whether it is on the map."""
    y, x = (np.mgrid[:HEIGHT_PX, : 2 * HEIGHT_PX] + 0.5) * 2 / HEIGHT_PX
    y, x = y - 1, x / 2 - 1
    z = np.sqrt(1 - np.minimum(x * x + y * y, 1) / 2)
    longitude = middle - 2 * np.arctan2(2**0.5 * x * z, 2 * z * z - 1)
    height = np.clip(2**0.5 * y * z, -1, 1)
    around = np.sqrt(1 - height**2)
    directions = np.dstack([height, around * np.sin(longitude), around * np.cos(longitude)])
    return directions, x * x + y * y <= 1


def _project(ring: Doubles, middle: float) -> Doubles:
    height, y, z = np.vstack([ring, ring[:1]]).T
    longitude = (middle - np.arctan2(y, z) + np.pi) % (2 * np.pi) - np.pi
    around = np.hypot(y, z)
    shrink = np.sqrt(1 + around * np.cos(longitude / 2))
    points = np.column_stack([2 * around * np.sin(longitude / 2), height]) / shrink[:, None]
    crossings = np.flatnonzero(np.abs(np.diff(longitude)) > np.pi) + 1
    return np.asarray(np.insert(points, crossings, np.nan, axis=0))
