"""A candidate's surroundings as eight wedges, which one small network reads in turn.

Zernike moduli say how much of each pattern a patch holds, but not how the patterns line up. A
wedge keeps that: a pale centre, then a dark ring, then a sepal, then a groove that runs outwards.
"""

import numpy as np
from numba import float32

from gradingd.vision.kernel import kernel, reads, single
from gradingd.vision.planes import colour
from gradingd.vision.stem import PATCH_RADIUS_MM, sample_patches
from gradingd.vision.views import Floats, Records, Views

SECTORS = 8
_SPOKES = 32
_RINGS_MM = (0.5, 1.1, 1.7, 2.3, 2.9, 3.6, 4.3, 5.1, 6.0, 7.0, 8.2, 9.7, 11.5, 14.0)
_PER_SECTOR = _SPOKES // SECTORS * len(_RINGS_MM)
FEATURES = 3 * _PER_SECTOR  # red, green and lightness
_COLOUR_GAIN = 8  # makes a change of colour about as large as the change of lightness beside it
_LEAST_CONTRAST = 0.016


def _wheel() -> Floats:
    points = np.outer(np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES), _RINGS_MM).ravel()
    return np.array([points.real, points.imag], np.float32) / np.float32(PATCH_RADIUS_MM)


WHEEL = _wheel()  # x and y of the samples, spoke by spoke


@kernel(reads(float32, 3))
def _normalised(patches: Floats) -> Floats:
    """Take each plane's mean away, and divide all three by their joint contrast."""
    out = np.empty((len(patches), SECTORS, FEATURES), np.float32)
    samples = patches.shape[2]
    planes, means = np.empty((3, samples), np.float32), np.empty(3, np.float32)
    for k in range(len(patches)):
        for p in range(samples):
            red, green, lightness = colour(patches[k, 0, p], patches[k, 1, p], patches[k, 2, p])
            planes[0, p], planes[1, p] = red * single(_COLOUR_GAIN), green * single(_COLOUR_GAIN)
            planes[2, p] = lightness
        squares = single(0)
        for plane in range(3):
            total = single(0)
            for p in range(samples):
                total += planes[plane, p]
            means[plane] = total / single(samples)
            for p in range(samples):
                squares += (planes[plane, p] - means[plane]) ** 2
        scale = single(1 / (np.sqrt(squares / planes.size) + _LEAST_CONTRAST))
        for sector, plane in np.ndindex(SECTORS, 3):
            values, row = (
                planes[plane, sector * _PER_SECTOR :],
                out[k, sector, plane * _PER_SECTOR :],
            )
            for p in range(_PER_SECTOR):
                row[p] = (values[p] - means[plane]) * scale
    return out


def sector_features(views: Views, candidates: Records, points: Floats = WHEEL) -> Floats:
    """Return candidates × SECTORS × FEATURES. Training passes a turned WHEEL."""
    return _normalised(sample_patches(views.pixels, views.poses, candidates, points))
