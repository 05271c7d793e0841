"""The empty machine from above: dark rollers of rubber discs, their links, and the rails."""

from collections.abc import Sequence

import cv2
import numpy as np

from gradingd.capture.images import Pixels

ROLLERS = 11  # that differ in their dirt, before the picture repeats

_FLOOR, _SHAFT, _DISC, _LINK, _RAIL = 9.0, 17.0, 36.0, 27.0, 22.0  # grey levels
# From the middle of a line, in mm: where a disc lies, and its radius as a share of the pitch.
_DISCS = ((9, 0.24), (24, 0.3), (41, 0.38))
_STEEL, _JUICE = np.array([0.93, 1.0, 1.0]), np.array([30.0, 19.0, 4.0])


def draw_rollers(
    width: int, height: int, pitch_px: int, mm_per_px: float, lines_px: Sequence[float], seed: int
) -> Pixels:
    """Return a strip that repeats after `ROLLERS` pitches, and runs on for a frame's width.

    A carrier, which is the gap between two rollers, lies at column 0.
    """
    rng, length = np.random.default_rng(seed), ROLLERS * pitch_px
    along = np.abs(np.arange(length) / pitch_px % 1 - 0.5)  # from a roller's axle, in pitches
    aside_mm = np.abs(np.arange(height)[:, None] - np.array(lines_px)).min(1)[:, None] * mm_per_px

    def lit(radius: float) -> np.typing.NDArray[np.float64]:
        return np.sqrt(np.maximum(1 - (along / radius) ** 2, 0))

    grey = np.maximum(_FLOOR, _SHAFT * lit(0.13) * (aside_mm < 50))
    for at_mm, radius in _DISCS:
        rim = np.exp(-(((aside_mm - at_mm) / 3.5) ** 4))
        grey = np.maximum(grey, _DISC * rim * lit(radius))
    grey = np.maximum(grey, _LINK * (np.abs(aside_mm - 54) < 6) * (along < 0.33))
    grey = np.where(aside_mm > 66, _RAIL * (1 + 1.5 * np.exp(-np.abs(aside_mm - 68))), grey)

    wear, stains = (
        cv2.resize(rng.standard_normal(cells), (length, height), interpolation=cv2.INTER_CUBIC)
        for cells in ((height // 12, length // 30), (height // 20, length // 20))
    )
    moving = aside_mm <= 66
    colours = (grey * (1 + 0.12 * wear * moving))[..., None] * _STEEL
    colours += (np.clip(stains - 1.7, 0, 1) * grey / _DISC * moving)[..., None] * _JUICE
    strip = cv2.GaussianBlur(colours.round().astype(np.uint8), (0, 0), 1.2)  # below the focus
    return np.take(strip, np.arange(length + width), axis=1, mode="wrap")
