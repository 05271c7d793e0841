"""Where the stem could be, and which blemished tiles it would explain."""

import numpy as np
from numba import boolean, float32, int64
from numpy.typing import NDArray

from gradingd.vision import body
from gradingd.vision.kernel import inlined, kernel, reads
from gradingd.vision.masks import DECAY, PLACE, STEM
from gradingd.vision.regions import CLEAR_COVER, REGION, blemished, join, tile_place
from gradingd.vision.views import POSE, Floats, Indices, Records, Views

_MIN_STEM_MM2, _MAX_STEM_MM2 = 4.0, 260.0
_STEM_LIKE = 0.1  # of a tile
_MAX_CANDIDATES = 3  # for each fruit, or each photo
_MIN_RADIUS_MM = 2.5
_MIN_STEM_ROT_MM2 = 20.0
# Around a stem, tiles straddle its edge; further out, its shadow and grooves leave faint ones.
_RIM_MM, _SHADOW_MM = 2.2, 8.0


@kernel(reads(float32, 2), reads(POSE, 1), reads(float32, 3), reads(float32, 3), boolean, int64)
def _choose(
    tiles: Floats, poses: Records, facing: Floats, area_mm2: Floats, see_stems: bool, most: int
) -> Records:
    regions, owners = join(tiles, poses, facing, area_mm2)
    if see_stems:
        # A stem amid rot or scars is cut out of its region by what the masks took for a stem.
        stem_like, holds_one = tiles[:, STEM] >= _STEM_LIKE, np.zeros(len(regions), np.bool_)
        for k in range(len(tiles)):
            holds_one[owners[k]] |= stem_like[k]
        regions, _ = join(tiles[stem_like | ~holds_one[owners]], poses, facing, area_mm2)
    ranks = np.zeros(len(regions))
    for k in range(len(regions)):
        seen, stem = regions[k]["seen_mm2"], regions[k]["stem_mm2"]
        sized = _MIN_STEM_MM2 <= seen <= _MAX_STEM_MM2
        if not see_stems:
            ranks[k] = -seen * sized
        elif stem >= _MIN_STEM_MM2 or sized:
            ranks[k] = -stem
    chosen: Indices = np.argsort(ranks)[: min(most, np.count_nonzero(ranks))]
    return regions[chosen]


def choose_candidates(views: Views, tiles: Floats, masks_see_stems: bool) -> Records:
    """Return the regions that could be the stem, the likeliest first."""
    most = _MAX_CANDIDATES * (1 if views.from_mirrors else views.count)
    most *= 1 if masks_see_stems else 4
    return _choose(tiles, views.poses, views.facing, views.area_mm2, masks_see_stems, most)


@inlined
def stem_radius_mm(region: np.void) -> float:
    """Return the radius of a candidate that is a stem."""
    return max(float(np.sqrt(min(region["seen_mm2"], _MAX_STEM_MM2) / np.pi)), _MIN_RADIUS_MM)


@kernel(reads(float32, 2), reads(POSE, 1), reads(REGION, 1), boolean)
def _under(tiles: Floats, poses: Records, stems: Records, mirrors: bool) -> NDArray[np.bool_]:
    out = np.zeros(len(tiles), np.bool_)
    for stem in stems:
        radius_mm = stem_radius_mm(stem)
        centre = body.position_mm(poses[stem["view"]], stem["stem_u"], stem["stem_v"])
        if mirrors:
            centre = body.in_chamber(poses[stem["view"]], centre)
        for k in range(len(tiles)):
            view, u, v = tile_place(tiles[k])
            if mirrors or view == stem["view"]:
                at = body.position_mm(poses[view], u, v)
                x, y, z = body.in_chamber(poses[view], at) if mirrors else at
                apart2 = (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2
                faint = blemished(tiles[k]) - tiles[k, STEM] < CLEAR_COVER
                out[k] |= apart2 <= (radius_mm + (_SHADOW_MM if faint else _RIM_MM)) ** 2
    return out


def tiles_under(views: Views, tiles: Floats, stems: Records) -> NDArray[np.bool_]:
    """Tell which blemished tiles these stems explain, in every view that sees them."""
    return _under(tiles, views.poses, stems, views.from_mirrors)


@kernel(reads(float32, 2), reads(boolean, 1), reads(float32, 3))
def _erase(tiles: Floats, under: NDArray[np.bool_], area_mm2: Floats) -> Floats:
    areas, rot_mm2 = area_mm2.reshape(-1), 0.0
    for k in range(len(tiles)):
        rot_mm2 += under[k] * tiles[k, DECAY] * areas[int(tiles[k, PLACE])]
    out, count = np.empty_like(tiles), 0
    for k in range(len(tiles)):
        for column in range(STEM + 1):
            out[count, column] = tiles[k, column]
        out[count, STEM] *= not under[k]
        count += not under[k] or (rot_mm2 >= _MIN_STEM_ROT_MM2 and blemished(out[count]) > 0.01)
    return out[:count]


def without_stems(views: Views, tiles: Floats, stems: Records) -> Floats:
    """Return the blemished tiles that these stems leave. Rot around a stem stays."""
    return _erase(tiles, tiles_under(views, tiles, stems), views.area_mm2)
