"""Zernike moments of round patches, from a basis that is built once (Recce et al., section 5.1)."""

from math import factorial
from typing import NamedTuple

import numpy as np
from numba import float32
from numpy.typing import NDArray

from gradingd.capture.views import Floats, Records, Views
from gradingd.kernel import kernel, reads, single
from gradingd.vision.patches import sample_patches
from gradingd.vision.planes import colour

ORDER = 16
PATCH_PX = 26
ORDERS = tuple((n, m) for n in range(ORDER + 1) for m in range(n % 2, n + 1, 2))


def radial(n: int, m: int, r: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the radial polynomial of major order n and minor order m."""
    total = np.zeros_like(r)
    for s in range((n - m) // 2 + 1):
        below = factorial(s) * factorial((n + m) // 2 - s) * factorial((n - m) // 2 - s)
        total += (-1) ** s * factorial(n - s) / below * r ** (n - 2 * s)
    return total


def _disc() -> Floats:
    y, x = (np.indices((PATCH_PX, PATCH_PX)) + (1 - PATCH_PX) / 2) / (PATCH_PX / 2)
    inside = np.hypot(x, y) <= 1
    return np.array([x[inside], y[inside]], np.float32)


DISC = _disc()  # x and y of a patch's samples on the unit disc, row by row
# Patches fade out at the rim, where the grid's jagged edge would make moduli change with rotation.
RIM_FADE = np.minimum((1.02 - np.hypot(*DISC)) * 6, 1)


def _basis() -> Floats:
    x, y = DISC.astype(float)
    r, angle = np.hypot(x, y), np.arctan2(y, x)
    waves = np.array([(n + 1) * radial(n, m, r) * np.exp(-1j * m * angle) for n, m in ORDERS])
    return np.ascontiguousarray(np.concatenate([waves.real, waves.imag]) / len(x), np.float32)


# Moments × samples: this times a patch gives the real parts of all ORDERS, then the imaginary.
BASIS = _basis()

PLANES = 4  # red, green, lightness, and lightness over a wider patch, for the grooves
_WIDER = 2.2
DISCS = np.concatenate([DISC, DISC * np.float32(_WIDER)], axis=1)
_LEAST_CONTRAST = 0.002


class Moments(NamedTuple):
    """For each candidate and plane: its mean, its contrast, and its moments without those two."""

    means: Floats
    contrasts: Floats
    real: Floats  # one for each of ORDERS
    imaginary: Floats


@kernel(reads(float32, 3))
def _normalised(patches: Floats) -> tuple[Floats, Floats, Floats]:
    count, samples = len(patches), len(RIM_FADE)
    means, contrasts = np.empty((count, PLANES), np.float32), np.empty((count, PLANES), np.float32)
    planes = np.empty((count, PLANES, samples), np.float32)
    for k in range(count):
        red, green, blue = patches[k, 0], patches[k, 1], patches[k, 2]
        for p in range(samples):
            planes[k, 0, p], planes[k, 1, p], planes[k, 2, p] = colour(red[p], green[p], blue[p])
        for p in range(samples):
            planes[k, 3, p] = colour(red[samples + p], green[samples + p], blue[samples + p])[2]
        for plane in range(PLANES):
            values, total, squares = planes[k, plane], 0.0, 0.0
            for p in range(samples):
                total, squares = total + values[p], squares + values[p] * np.float64(values[p])
            mean = total / samples
            contrast = np.sqrt(max(squares / samples - mean * mean, 0.0)) + _LEAST_CONTRAST
            means[k, plane], contrasts[k, plane] = mean, contrast
            for p in range(samples):
                values[p] = (values[p] - single(mean)) * single(1 / contrast) * RIM_FADE[p]
    return means, contrasts, planes


@kernel(reads(float32, 3), reads(float32, 2))
def _project(planes: Floats, waves: Floats) -> Floats:
    """Multiply each plane by each wave. BLAS would spend longer on copying the waves."""
    out = np.empty((len(planes), PLANES, len(waves)), np.float32)
    for number in range(len(waves)):
        for k in range(len(planes)):
            wave, patch = waves[number], planes[k]
            red = green = light = wide = single(0)
            for p in range(len(wave)):
                red, green = red + wave[p] * patch[0, p], green + wave[p] * patch[1, p]
                light, wide = light + wave[p] * patch[2, p], wide + wave[p] * patch[3, p]
            out[k, 0, number], out[k, 1, number] = red, green
            out[k, 2, number], out[k, 3, number] = light, wide
    return out


def zernike_moments(views: Views, candidates: Records, points: Floats = DISCS) -> Moments:
    """Describe the peel around each candidate. Training passes turned DISCS to turn the patches."""
    patches = sample_patches(views.pixels, views.poses, candidates, points)
    means, contrasts, planes = _normalised(patches)
    parts = _project(planes, BASIS)
    return Moments(means, contrasts, parts[:, :, : len(ORDERS)], parts[:, :, len(ORDERS) :])
