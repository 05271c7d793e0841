"""Views with the truth of each pixel: what the three networks learn from."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from gradingd.capture.extraction import extract
from gradingd.capture.images import Capture, Label, Pixels
from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILE_PX, TILES, Floats, Records, Views
from gradingd.errors import InputError

# What a view must not be cleared with. The mask network has these classes after "sound", and
# then the blossom end.
BLEMISHES = (Label.LIGHT, Label.SEVERE, Label.DECAY, Label.STEM)
_CLASSES = np.array([*BLEMISHES, Label.BLOSSOM])
_MIN_BLEMISH_MM2 = 1.0
_END_REACH_PX = 3
_MIN_SAMPLES = 10


@dataclass(frozen=True, slots=True)
class Example:
    """One fruit's views, and a Label for each of their pixels."""

    views: Views
    labels: Pixels
    # Gives the planes of some views as another camera would, chosen by chance.
    recolour: Callable[[Pixels, Random], Pixels] | None = None

    def recoloured(self, rng: Random) -> Example:
        """Return the fruit as some other camera shows it, if that is known."""
        if self.recolour is None:
            return self
        views = Views(self.views.buffer.copy())
        views.pixels[:] = self.recolour(views.pixels, rng)
        return Example(views, self.labels)

    def cover(self, view: int) -> Floats:
        """Return tiles × classes: the share of each tile that is sound, or under each class."""
        tiles = self.labels[view].reshape(TILES, TILE_PX, TILES, TILE_PX).swapaxes(1, 2)
        pixels = tiles.reshape(TILES * TILES, -1)
        shares = np.zeros((TILES * TILES, 1 + len(_CLASSES)), np.float32)
        marked = np.unique(np.flatnonzero(pixels > Label.PEEL) // TILE_PX**2)
        shares[marked, 1:] = (pixels[marked, :, None] == _CLASSES).mean(axis=1)
        shares[:, 0] = 1 - shares.sum(axis=1)
        return shares

    def whole_cover(self) -> Floats:
        """Return `cover` for the tiles of all views, one view after the other."""
        return np.concatenate([self.cover(view) for view in range(self.views.count)])

    def blemished_mm2(self, view: int) -> float:
        """Return how much of the peel that a view answers for is a defect or the stem."""
        shares = self.cover(view)[:, 1 : 1 + len(BLEMISHES)].sum(axis=1)
        return float(self.views.area_mm2[view].ravel() @ shares)

    def is_blemished(self, view: int) -> bool:
        """Tell whether a view must go on to the masks."""
        return self.blemished_mm2(view) >= _MIN_BLEMISH_MM2

    def is_stem(self, candidate: Records | np.void) -> bool:
        """Tell whether a candidate's patch is centred on the stem."""
        return bool((self._around(candidate) == Label.STEM).mean() > 0.1)

    def is_blossom(self, candidate: Records | np.void) -> bool:
        """Tell whether a candidate's patch is centred on the blossom end."""
        return Label.BLOSSOM in self._around(candidate)

    def _around(self, candidate: Records | np.void) -> Pixels:
        x, y = (int(candidate[axis] * RADIUS_PX + SIDE_PX / 2) for axis in ("u", "v"))
        rows = slice(max(y - _END_REACH_PX, 0), y + _END_REACH_PX + 1)
        columns = slice(max(x - _END_REACH_PX, 0), x + _END_REACH_PX + 1)
        return self.labels[int(candidate["view"]), rows, columns]


def label_views(views: Views, labels: Pixels) -> Example:
    """Pair views with the label image of the one picture that they were cut from."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    warped = [
        cv2.warpAffine(labels, views.to_source(view), (SIDE_PX, SIDE_PX), flags=flags)
        for view in range(views.count)
    ]
    return Example(views, np.array(warped))


def make_example(capture: Capture, labels: Pixels) -> Example | None:
    """Pair a frame or one photo with its label image. An unfit capture gives None."""
    views, _ = extract(capture, density_g_cm3=1.0)
    return label_views(views, labels) if views else None


def require(what: str, count: int | np.integer) -> None:
    """Refuse to learn a class from almost nothing."""
    if count < _MIN_SAMPLES:
        raise InputError(
            f"the fruit shows only {count} {what}, and training needs {_MIN_SAMPLES}. "
            "Record more fruit."
        )
