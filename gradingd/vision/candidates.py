"""Where the stem could be, and which blemished tiles it would explain."""

import numpy as np
from numba import boolean, float32
from numpy.typing import NDArray

from gradingd.vision import body
from gradingd.vision.kernel import inlined, kernel, reads
from gradingd.vision.masks import DECAY, PLACE, STEM
from gradingd.vision.regions import CLEAR_COVER, REGION, blemished, join, tile_place
from gradingd.vision.views import POSE, Floats, Indices, Records, Views

_MIN_STEM_MM2, _MAX_STEM_MM2 = 4.0, 260.0
_STEM_LIKE = 0.1  # of a tile
_FAINTLY_STEM_LIKE = 0.01
_MIN_STEM_LIKE_MM2 = 0.5
_MAX_CANDIDATES = 3  # for each fruit, or each photo
_MIN_RADIUS_MM = 2.5
_MIN_STEM_ROT_MM2 = 20.0
# Around a stem, tiles straddle its edge; further out, its shadow and grooves leave faint ones.
_RIM_MM, _SHADOW_MM = 2.2, 8.0


@inlined
def stem_radius_mm(region: np.void) -> float:
    """Return the radius of a candidate that is a stem."""
    return max(float(np.sqrt(min(region["seen_mm2"], _MAX_STEM_MM2) / np.pi)), _MIN_RADIUS_MM)


@inlined
def _on_fruit(poses: Records, view: int, u: float, v: float, mirrors: bool) -> body.Triple:
    """Return a point of a view in mm: in the chamber's axes, or for a photo in its own."""
    point = body.position_mm(poses[view], u, v)
    return body.in_chamber(poses[view], point) if mirrors else point


@inlined
def _apart_mm2(one: body.Triple, other: body.Triple) -> float:
    return (one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2


@inlined
def _is_seen_again(poses: Records, better: np.void, region: np.void) -> bool:
    """Tell whether a region is a better candidate's stem once more, across a seam."""
    one = _on_fruit(poses, better["view"], better["stem_u"], better["stem_v"], True)
    other = _on_fruit(poses, region["view"], region["stem_u"], region["stem_v"], True)
    reach_mm = stem_radius_mm(better) + 2 * _RIM_MM
    return better["view"] != region["view"] and _apart_mm2(one, other) <= reach_mm**2


@kernel(reads(float32, 2), reads(POSE, 1), reads(float32, 3), reads(float32, 3), boolean, boolean)
def _choose(
    tiles: Floats, poses: Records, facing: Floats, area_mm2: Floats, see_stems: bool, mirrors: bool
) -> Records:
    regions, owners = join(tiles, poses, facing, area_mm2)
    if see_stems:
        # A stem amid rot or scars is cut out of its region by what the masks took for a stem.
        peaks = np.zeros(len(regions), np.float32)
        for k in range(len(tiles)):
            peaks[owners[k]] = max(peaks[owners[k]], tiles[k, STEM])
        least = np.zeros(len(regions), np.float32)
        for k, peak in enumerate(peaks):
            if peak >= _STEM_LIKE or regions[k]["seen_mm2"] > _MAX_STEM_MM2:
                least[k] = min(max(float(peak) / 2, _FAINTLY_STEM_LIKE), _STEM_LIKE)
        regions, _ = join(tiles[tiles[:, STEM] >= least[owners]], poses, facing, area_mm2)
    ranks = np.zeros(len(regions))
    for k in range(len(regions)):
        seen, stem = regions[k]["seen_mm2"], regions[k]["stem_mm2"]
        sized = _MIN_STEM_MM2 <= seen <= _MAX_STEM_MM2
        if not see_stems:
            ranks[k] = -seen * sized
        elif stem >= _MIN_STEM_LIKE_MM2 or sized:
            ranks[k] = -stem * regions[k]["facing"]
    most = _MAX_CANDIDATES * (1 if mirrors else len(poses)) * (1 if see_stems else 4)
    chosen: Indices = np.empty(most, np.int64)
    count = 0
    for k in np.argsort(ranks)[: np.count_nonzero(ranks)]:
        again = False
        for better in chosen[: count if mirrors and see_stems else 0]:
            again |= _is_seen_again(poses, regions[better], regions[k])
        if not again:
            chosen[count], count = k, count + 1
        if count == most:
            break
    return regions[chosen[:count]]


def choose_candidates(views: Views, tiles: Floats, masks_see_stems: bool) -> Records:
    """Return the regions that could be the stem, the likeliest first."""
    maps = views.facing, views.area_mm2
    return _choose(tiles, views.poses, *maps, masks_see_stems, views.from_mirrors)


@kernel(reads(float32, 2), reads(POSE, 1), reads(REGION, 1), boolean)
def _under(tiles: Floats, poses: Records, stems: Records, mirrors: bool) -> NDArray[np.bool_]:
    out = np.zeros(len(tiles), np.bool_)
    for stem in stems:
        radius_mm = stem_radius_mm(stem)
        centre = _on_fruit(poses, stem["view"], stem["stem_u"], stem["stem_v"], mirrors)
        for k in range(len(tiles)):
            view, u, v = tile_place(tiles[k])
            if mirrors or view == stem["view"]:
                apart2 = _apart_mm2(centre, _on_fruit(poses, view, u, v, mirrors))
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
