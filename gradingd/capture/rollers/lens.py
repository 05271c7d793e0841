"""Dark spots that stay in one place in the picture while a fruit rolls under them.

If the next fruit have the same spots, the lens is dirty. `CameraWatch` finds that, as in mirrors.
"""

import numpy as np
from numba import int64, uint8

from gradingd.capture.checks import SPOT_PITCH_MM, SPOT_RING, is_dark_spot, is_on_peel
from gradingd.capture.images import Pixels
from gradingd.capture.rollers.edges import Ellipse
from gradingd.capture.views import POSE, Records
from gradingd.config.roller_camera import RollerCamera
from gradingd.kernel import inlined, kernel, reads, unsigned, writes

_DARK, _CLEAR = 1, 2  # a point that has been both showed a blemish, which moved on


@inlined
def _level(image: Pixels, y: int, x: int) -> int:
    row, column = unsigned(y), unsigned(x)
    return int(image[row, column, 0]) + int(image[row, column, 1])


@kernel(reads(uint8, 3), reads(POSE, 1), int64, int64, writes(uint8, 2))
def _note_spots(image: Pixels, poses: Records, reach: int, pitch: int, seen: Pixels) -> None:
    """Note each point of the grid that lies on the peel, within `reach` pixels of its centre."""
    pose, ring = poses[0], SPOT_RING * pitch
    column, row = int(pose["centre"][0]) // pitch, int(pose["centre"][1]) // pitch
    points, (rows, columns) = reach // pitch + 1, seen.shape
    for j in range(max(row - points, SPOT_RING), min(row + points + 1, rows - SPOT_RING)):
        for k in range(
            max(column - points, SPOT_RING), min(column + points + 1, columns - SPOT_RING)
        ):
            y, x = j * pitch, k * pitch
            if is_on_peel(pose, x, y):
                left, right = _level(image, y, x - ring), _level(image, y, x + ring)
                above, below = _level(image, y - ring, x), _level(image, y + ring, x)
                is_dark = is_dark_spot(_level(image, y, x), left, right, above, below)
                seen[j, k] |= _DARK if is_dark else _CLEAR


class FixedSpots:
    """One fruit's, on a grid over the whole frame."""

    def __init__(self, camera: RollerCamera) -> None:
        self._pitch_px = pitch = max(round(SPOT_PITCH_MM / camera.mm_per_px), 1)
        self._seen = np.zeros((camera.height // pitch, camera.width // pitch), np.uint8)
        self._pose = np.zeros(1, POSE)

    def see(self, pixels: Pixels, outline: Ellipse) -> None:
        """Take a frame of the camera's size, with the fruit's outline in it."""
        outline.set_pose(self._pose)
        reach_px = int(outline.as_circle().radius)
        _note_spots(pixels, self._pose, reach_px, self._pitch_px, self._seen)

    def as_bits(self) -> bytes:
        """Return `Look.spots`: the points that were dark whenever the fruit was under them."""
        return np.packbits(self._seen == _DARK, bitorder="little").tobytes()
