"""A candidate's surroundings as eight wedges, which one small network reads in turn.

Zernike moduli say how much of each pattern a patch holds, but not how the patterns line up. A
wedge keeps that: a pale centre, then a dark ring, then a sepal, then a groove that runs outwards.
In the chamber each wedge also tells how near the candidate lies to an axis of the fruit's body.
"""

import numpy as np
from numba import float32

from gradingd.capture.body import position_mm
from gradingd.capture.views import POSE, Floats, Records, Views
from gradingd.kernel import kernel, reads, single
from gradingd.vision.planes import colour
from gradingd.vision.regions import REGION
from gradingd.vision.stem import PATCH_RADIUS_MM, sample_patches

SECTORS = 8
_SPOKES = 32
_RINGS_MM = (0.5, 1.1, 1.7, 2.3, 2.9, 3.6, 4.3, 5.1, 6.0, 7.0, 8.2, 9.7, 11.5, 14.0)
# A stem network may have outputs for a defect, the blossom end, a stem whose farthest point lies at
# each of these distances, and a stem in a ring of rot.
REACHES_MM = _RINGS_MM[3:11]
STEM_OUTPUTS = 3 + len(REACHES_MM)
_PER_SECTOR = _SPOKES // SECTORS * len(_RINGS_MM)
_BODY_CUES = 4
FEATURES = 3 * _PER_SECTOR + _BODY_CUES  # red, green and lightness come first
_COLOUR_GAIN = 8  # makes a change of colour about as large as the change of lightness beside it
_LEAST_CONTRAST = 0.016


def _wheel() -> Floats:
    points = np.outer(np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES), _RINGS_MM).ravel()
    return np.array([points.real, points.imag], np.float32) / np.float32(PATCH_RADIUS_MM)


WHEEL = _wheel()  # x and y of the samples, spoke by spoke


@kernel(reads(POSE, 1), reads(REGION, 1))
def _body_cues(poses: Records, candidates: Records) -> Floats:
    """Return 1, how far the body is from round, and how near each candidate is to a pole of it.

    The last two are the body's stretch towards the candidate and its shear there, which is nothing
    on an axis. A photo does not show the body's depth, and gives zeros.
    """
    out = np.zeros((len(candidates), _BODY_CUES), np.float32)
    for k, region in enumerate(candidates):
        pose = poses[region["view"]]
        if not pose["axes"].any():
            continue
        point, strain = position_mm(pose, region["stem_u"], region["stem_v"]), np.zeros((3, 3))
        for i, j, m in np.ndindex(3, 3, 3):
            strain[i, j] += pose["shape"][i, m] * pose["shape"][j, m]
        mean, length = np.trace(strain) / 3, np.sqrt(point[0] ** 2 + point[1] ** 2 + point[2] ** 2)
        size = stretch = moved = 0.0
        for i in range(3):
            along = 0.0
            for j in range(3):
                entry = strain[i, j] / mean - (i == j)
                size, along = size + entry**2, along + entry * point[j] / length
            stretch, moved = stretch + along * point[i] / length, moved + along**2
        size, shear = np.sqrt(size) + 0.01, np.sqrt(max(moved - stretch**2, 0.0))
        out[k] = 1.0, np.log(size), stretch / size, np.log(shear / size + 0.02)
    return out


@kernel(reads(float32, 3), reads(float32, 2))
def _normalised(patches: Floats, cues: Floats) -> Floats:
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
        for sector, cue in np.ndindex(SECTORS, _BODY_CUES):
            out[k, sector, 3 * _PER_SECTOR + cue] = cues[k, cue]
        for sector, plane in np.ndindex(SECTORS, 3):
            values, row = (
                planes[plane, sector * _PER_SECTOR :],
                out[k, sector, plane * _PER_SECTOR :],
            )
            for p in range(_PER_SECTOR):
                row[p] = (values[p] - means[plane]) * scale
    return out


def sector_features(
    views: Views, candidates: Records, points: Floats = WHEEL, strayed: Records | None = None
) -> Floats:
    """Return candidates × SECTORS × FEATURES.

    Training passes a turned WHEEL, and where the candidates would lie on a less even body.
    """
    cues = _body_cues(views.poses, candidates if strayed is None else strayed)
    return _normalised(sample_patches(views.pixels, views.poses, candidates, points), cues)
