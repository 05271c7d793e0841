"""What passes between the steps of the cascade, whichever method takes them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradingd.capture.body import Triple, on_peel, tile_centre
from gradingd.capture.views import Records, Views
from gradingd.kernel import inlined

# What may cover a tile. The first three are defects, and the last two are the fruit's ends.
KINDS = ("light", "severe", "decay", "stem", "blossom")
LIGHT, SEVERE, DECAY, STEM, BLOSSOM = range(len(KINDS))

# A tile that is not wholly sound. Tiles come in the order of their views.
TILE = np.dtype(
    [
        ("view", np.int32),
        ("row", np.int32),
        ("column", np.int32),
        ("shares", np.float32, len(KINDS)),
    ]
)

# A place that may be the stem or the blossom end, or that has been found to be the stem.
CANDIDATE = np.dtype(
    [
        ("view", np.int64),
        ("u", np.float64),
        ("v", np.float64),
        ("facing", np.float32),
        ("areas_mm2", np.float32, len(KINDS)),  # what the masks saw there
        ("elsewhere_mm2", np.float32, len(KINDS)),  # and in the rest of its view
    ]
)

# No tile that lies further than this from a candidate is ever excused as a part of it.
END_REACH_MM = 18.0


@dataclass(frozen=True, slots=True)
class Steps:
    """One method's way through the cascade."""

    # The views that the histograms do not clear.
    flag_views: Callable[[Views], tuple[int, ...]]
    # The tiles of those views that are not sound.
    find_tiles: Callable[[Views, tuple[int, ...]], Records]
    # The places among those tiles where the stem may be.
    find_candidates: Callable[[Views, Records], Records]
    # Given the tiles and the candidates: the tiles that are left as defects, and the stems.
    remove_ends: Callable[[Views, Records, Records], tuple[Records, Records]]


@inlined
def cover(tile: np.void) -> float:
    """Return the share of a tile that is not sound."""
    shares = tile["shares"]
    return float(shares[LIGHT] + shares[SEVERE] + shares[DECAY] + shares[STEM] + shares[BLOSSOM])


@inlined
def tile_point(poses: Records, tile: np.void) -> Triple:
    """Return where a tile lies on the peel, in mm."""
    return on_peel(poses, tile["view"], tile_centre(tile["column"]), tile_centre(tile["row"]))


@inlined
def apart_mm(one: Triple, other: Triple) -> float:
    """Return the distance between two points of the peel."""
    x, y, z = one[0] - other[0], one[1] - other[1], one[2] - other[2]
    return float(np.sqrt(x * x + y * y + z * z))
