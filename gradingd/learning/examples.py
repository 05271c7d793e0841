"""Views with the truth of each pixel: what the three networks learn from."""

from dataclasses import dataclass

import cv2
import numpy as np

from gradingd.capture.extraction import extract
from gradingd.capture.images import Capture, Label, Pixels
from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILE_PX, TILES, Floats, Records, Views

# The mask network's classes after "sound", in the order of its outputs.
BLEMISHES = (Label.LIGHT, Label.SEVERE, Label.DECAY, Label.STEM)
_MIN_BLEMISH_MM2 = 1.0
_STEM_REACH_PX = 3


@dataclass(frozen=True, slots=True)
class Example:
    """One fruit's views, and a Label for each of their pixels."""

    views: Views
    labels: Pixels

    def cover(self, view: int) -> Floats:
        """Return tiles × classes: the share of each tile that is sound, or under each blemish."""
        tiles = self.labels[view].reshape(TILES, TILE_PX, TILES, TILE_PX).swapaxes(1, 2)
        pixels = tiles.reshape(TILES * TILES, -1)
        shares = np.zeros((TILES * TILES, 1 + len(BLEMISHES)), np.float32)
        marked = np.flatnonzero(pixels.max(axis=1) > Label.PEEL)
        shares[marked, 1:] = (pixels[marked, :, None] == BLEMISHES).mean(axis=1)
        shares[:, 0] = 1 - shares.sum(axis=1)
        return shares

    def whole_cover(self) -> Floats:
        """Return `cover` for the tiles of all views, in the order of their places."""
        return np.concatenate([self.cover(view) for view in range(self.views.count)])

    def is_blemished(self, view: int) -> bool:
        """Tell whether a view's unique region holds a defect or some of the stem."""
        area_mm2 = self.views.area_mm2[view].ravel() @ (1 - self.cover(view)[:, 0])
        return bool(area_mm2 >= _MIN_BLEMISH_MM2)

    def is_stem(self, candidate: Records | np.void) -> bool:
        """Tell whether a candidate's patch is centred on the stem."""
        return bool((self._around(candidate) == Label.STEM).mean() > 0.1)

    def is_blossom(self, candidate: Records | np.void) -> bool:
        """Tell whether a candidate is the blossom end and nothing worse."""
        around = self._around(candidate)
        return bool(Label.BLOSSOM in around and not np.isin(around, BLEMISHES).any())

    def _around(self, candidate: Records | np.void) -> Pixels:
        x, y = (int(candidate[k] * RADIUS_PX + SIDE_PX / 2) for k in ("stem_u", "stem_v"))
        rows = slice(max(y - _STEM_REACH_PX, 0), y + _STEM_REACH_PX + 1)
        columns = slice(max(x - _STEM_REACH_PX, 0), x + _STEM_REACH_PX + 1)
        return self.labels[int(candidate["view"]), rows, columns]


def make_example(capture: Capture, labels: Pixels) -> Example | None:
    """Pair a frame or one photo with its label image. An unfit capture gives None."""
    views, _ = extract(capture, density_g_cm3=1.0)
    if views is None:
        return None
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    warped = [
        cv2.warpAffine(labels, views.to_source(view), (SIDE_PX, SIDE_PX), flags=flags)
        for view in range(views.count)
    ]
    return Example(views, np.array(warped))
