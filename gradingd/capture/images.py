"""The images of one fruit with their layout, and the truth that a simulator sends beside them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gradingd.config.chamber import Chamber
from gradingd.fruit import Measurements, Vector

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, slots=True)
class MirrorCapture:
    """One RGB frame, height × width × 3, that holds six mirror views."""

    frame: Pixels
    chamber: Chamber


@dataclass(frozen=True, slots=True)
class Photo:
    """One upright RGB photograph or frame, perhaps decoded below its full size."""

    pixels: Pixels
    source_px_per_px: float = 1.0


@dataclass(frozen=True, slots=True)
class PhotoCapture:
    """One or more photographs of the same fruit. The scale is that of the source pixels."""

    photos: tuple[Photo, ...]
    mm_per_px: float | None = None


Capture = MirrorCapture | PhotoCapture


class Label(IntEnum):
    """What one pixel really shows."""

    BACKGROUND = 0
    PEEL = 1
    LIGHT = 2
    SEVERE = 3
    DECAY = 4
    STEM = 5  # the calyx, its stalk, or the socket that it left
    BLOSSOM = 6  # the blossom end or navel


@dataclass(frozen=True, slots=True)
class Truth:
    """What a simulated fruit really is. Only scoring and training may read it."""

    grade: str
    measurements: Measurements
    stem: Vector  # from the centre towards the stem, in the chamber's axes
    labels: bytes | None = None  # one Label for each pixel of the image, row by row
