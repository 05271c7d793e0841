"""Views of one fruit at the working scale: what extraction yields and every later step reads.

Each view is warped so that the fruit's outline is a circle of RADIUS_PX. In the circle's own
coordinates, (u, v, w) with u² + v² + w² = 1 is a point of the peel. Lengths and areas are those
of a fruit with the nominal surface, so every mask scales with the fruit.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.errors import InputError
from gradingd.fruit import Mark

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Indices = NDArray[np.int64]
Records = NDArray[np.void]
Words = NDArray[np.uint32]

VIEWS_VERSION = 1  # of the buffer's layout, which kept pictures store
MAX_VIEWS = 32
SIDE_PX = 128
RADIUS_PX = 60.0
TILE_PX = 4
TILES = SIDE_PX // TILE_PX  # along one side
MIN_WEIGHED_FACING = 0.45  # caps the weight of the limb, where an ellipse fits real fruit worst

POSE = np.dtype(
    [
        ("centre", np.float32, 2),  # x and y in the source image, where pixel k spans k to k + 1
        ("to_source", np.float32, (2, 2)),  # (u, v) to an offset in the source; rows stay rows
        ("shape", np.float32, (3, 3)),  # (u, v, w) to mm rightwards, downwards and towards us
        ("axes", np.float32, (3, 3)),  # those to axes that views share; zero for a lone side
        ("spare", np.float32, 8),  # keeps the arrays that follow on whole cache lines
    ]
)

_MAP_BYTES = TILES * TILES * 4
_VIEW_BYTES = POSE.itemsize + 2 * _MAP_BYTES + 3 * SIDE_PX * SIDE_PX
MAX_VIEWS_BYTES = MAX_VIEWS * _VIEW_BYTES


def views_bytes(count: int) -> int:
    """Return the size of the buffer that holds so many views."""
    return count * _VIEW_BYTES


class Views:
    """Named windows onto one flat buffer, so that views pass between processes uncopied."""

    def __init__(self, buffer: Pixels) -> None:
        count, rest = divmod(len(buffer), _VIEW_BYTES)
        if rest or not 1 <= count <= MAX_VIEWS:
            raise InputError(f"{len(buffer)} bytes are not the views of a fruit.")
        self.buffer = buffer
        self.count = count
        maps, tiles = count * POSE.itemsize, (count, TILES, TILES)
        self.poses: Records = np.ndarray(count, POSE, buffer)
        # The cosine of each tile's viewing angle, or zero where the view is not searched.
        self.facing: Floats = np.ndarray(tiles, np.float32, buffer, maps)
        # The peel that each tile answers for: its unique region, weighted by viewing angle.
        self.area_mm2: Floats = np.ndarray(tiles, np.float32, buffer, maps + count * _MAP_BYTES)
        # Red, green and blue planes. Beyond the outline they repeat its last pixel.
        self.pixels: Pixels = np.ndarray(
            (count, 3, SIDE_PX, SIDE_PX), np.uint8, buffer, maps + 2 * count * _MAP_BYTES
        )

    @classmethod
    def blank(cls, count: int, out: Pixels | None = None) -> Views:
        """Return views to be filled, at the start of `out` if it is given."""
        size = views_bytes(count)
        views = cls(np.empty(size, np.uint8) if out is None else out[:size])
        views.buffer[: count * POSE.itemsize] = 0
        return views

    @cached_property
    def registered(self) -> bool:
        """Tell whether it is known how some views lie to each other, and the body's shape."""
        return bool(np.count_nonzero(self.poses["axes"]))

    def picture(self, view: int) -> Pixels:
        """Return one view as an RGB image, black beyond the fruit."""
        offsets = np.arange(SIDE_PX) + (1 - SIDE_PX) / 2
        inside = np.hypot(offsets[:, None], offsets) <= RADIUS_PX
        return np.ascontiguousarray((self.pixels[view] * inside).transpose(1, 2, 0))

    def to_source(self, view: int) -> Doubles:
        """Return the 2×3 matrix from a view's pixel numbers (x, y, 1) to those of its source."""
        pose = self.poses[view]
        linear = pose["to_source"].astype(float) / RADIUS_PX
        origin = pose["centre"] - 0.5 - linear.sum(axis=1) * (SIDE_PX - 1) / 2
        return np.column_stack([linear, origin])

    def to_picture(self, mark: Mark) -> tuple[float, float, float]:
        """Return a mark's x, y and radius on its view's picture."""
        pose = self.poses[mark.view]
        (across, shear), (_, down) = pose["to_source"].tolist()
        x, y = pose["centre"].tolist()
        v = (mark.y - y) / down
        u, radius = (mark.x - x - shear * v) / across, mark.radius_px / (across * down) ** 0.5
        return SIDE_PX / 2 + u * RADIUS_PX, SIDE_PX / 2 + v * RADIUS_PX, radius * RADIUS_PX
