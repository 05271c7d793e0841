"""Zernike moments of round patches, from a basis that is built once (Recce et al., section 5.1)."""

from math import factorial

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.views import Floats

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
    return np.ascontiguousarray(np.concatenate([waves.real, waves.imag]).T / len(x), np.float32)


# Samples × moments: a patch times this gives the real parts of all ORDERS, then the imaginary.
BASIS = _basis()
