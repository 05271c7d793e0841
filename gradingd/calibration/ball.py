"""Find the six images of a ball in one frame, to a fraction of a pixel."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.errors import InputError

_MIN_AREA_PX = 300
_MAX_AXIS_RATIO = 1.06


class Sighting(NamedTuple):
    """The ball as one mirror shows it."""

    x: float
    y: float
    radius_px: float
    colour: NDArray[np.float64]  # mean R, G and B; NaN if the ball is burnt out


def round_patches(frame: Pixels, max_axis_ratio: float) -> list[tuple[float, float, float]]:
    """Return x, y and the radius of each bright patch that is a full ellipse."""
    # On square roots, a dim view or a shaded limb still falls on the bright side.
    roots = (np.sqrt(frame.max(axis=2), dtype=np.float32) * 16).astype(np.uint8)
    _, bright = cv2.threshold(cv2.blur(roots, (3, 3)), 0, 255, cv2.THRESH_OTSU)
    contours, _ = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    discs = []
    for contour in contours:
        if (area := cv2.contourArea(contour)) > _MIN_AREA_PX:
            (x, y), axes, _ = cv2.fitEllipse(contour)
            is_full = abs(area / (np.pi * axes[0] * axes[1] / 4) - 1) < 0.015
            if is_full and max(axes) < max_axis_ratio * min(axes):
                discs.append((x, y, sum(axes) / 4))
    return discs


def find_ball(frame: Pixels) -> list[Sighting]:
    """Return the six sightings, or raise InputError with the cause."""
    grey, discs = frame.max(axis=2), round_patches(frame, _MAX_AXIS_RATIO)
    largest_px = max((radius_px for _, _, radius_px in discs), default=0)
    discs = [disc for disc in discs if disc[2] > 0.4 * largest_px]
    if len(discs) != 6:
        raise InputError(
            f"{len(discs)} round views were found, not 6. Each mirror must show the whole ball, "
            "well lit, on a dark background."
        )
    return [_refined(frame, grey, *disc) for disc in discs]


def _refined(frame: Pixels, grey: Pixels, x: float, y: float, radius_px: float) -> Sighting:
    """Put the edge where the brightness is halfway, so that exposure and blur do not move it."""
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    steps = np.linspace(-3.5, 3.5, 29)
    grid = ((x, y) + (radius_px + steps)[:, None, None] * rays).astype(np.float32)
    levels = cv2.remap(grey.astype(np.float32), grid[..., 0], grid[..., 1], cv2.INTER_LINEAR)
    inside = (levels > (levels[2] + levels[-1]) / 2).sum(axis=0)
    radii = radius_px + steps[0] + (inside - 0.5) * (steps[1] - steps[0])
    dx, dy = 2 * (radii[:, None] * rays).mean(axis=0)
    return Sighting(x + dx, y + dy, float(radii.mean()), middle_colour(frame, x, y, radius_px))


def middle_colour(frame: Pixels, x: float, y: float, radius_px: float) -> NDArray[np.float64]:
    """Return a ball's mean R, G and B, or NaN if it is burnt out."""
    reach = int(0.6 * radius_px)
    middle = frame[int(y) - reach : int(y) + reach, int(x) - reach : int(x) + reach].reshape(-1, 3)
    sound = middle[middle.max(axis=1) < 250]
    return np.asarray(sound.mean(axis=0) if 2 * len(sound) > len(middle) else np.full(3, np.nan))
