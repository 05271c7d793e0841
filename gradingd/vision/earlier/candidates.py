"""Where the stem could be, and which blemished tiles it would explain."""

import numpy as np
from numba import boolean, float32
from numpy.typing import NDArray

from gradingd.capture import body
from gradingd.capture.views import POSE, Floats, Indices, Records, Views
from gradingd.kernel import inlined, kernel, reads
from gradingd.vision.masks import DECAY, LIGHT, PLACE, SEVERE, STEM
from gradingd.vision.regions import CLEAR_COVER, REGION, blemished, join, tile_place

_MIN_STEM_MM2, _MAX_STEM_MM2 = 4.0, 260.0
_STEM_LIKE = 0.1  # of a tile
_FAINTLY_STEM_LIKE = 0.01
_MIN_STEM_LIKE_MM2 = 0.5
# For each fruit, or each photo. More are asked about where the masks saw no plain stem.
_FEW_CANDIDATES, _MANY_CANDIDATES = 3, 6
_PLAIN_STEM_MM2 = 6.0
_CENTRING_SPREAD = body.TILE_STEP
_CENTRING_FLOOR = 0.2  # the pull of a blemished tile that looks nothing like a stem
_MIN_RADIUS_MM = 2.5
_MIN_STEM_ROT_MM2 = 20.0
_POSSIBLE_STEM_ROT = 0.15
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
def _is_seen_again(poses: Records, better: np.void, region: np.void, mirrors: bool) -> bool:
    """Tell whether a region is a better candidate's stem once more: a piece, or across a seam."""
    one = _on_fruit(poses, better["view"], better["stem_u"], better["stem_v"], mirrors)
    other = _on_fruit(poses, region["view"], region["stem_u"], region["stem_v"], mirrors)
    if better["view"] == region["view"]:
        return _apart_mm2(one, other) <= (2 * _RIM_MM) ** 2
    return mirrors and _apart_mm2(one, other) <= (stem_radius_mm(better) + 2 * _RIM_MM) ** 2


@inlined
def _centre(tiles: Floats, region: np.void) -> None:
    """Shift a candidate to its blemish's middle, since only an edge may look like a stem."""
    near, count = np.empty((len(tiles), 3)), 0
    for k in range(len(tiles)):
        view, u, v = tile_place(tiles[k])
        apart = max(abs(u - region["stem_u"]), abs(v - region["stem_v"]))
        if view == region["view"] and apart < 4 * _CENTRING_SPREAD:
            near[count] = u, v, blemished(tiles[k]) * (tiles[k, STEM] + _CENTRING_FLOOR)
            count += 1
    for _ in range(3):
        total, across, down = 1e-9, 0.0, 0.0
        for k in range(count):
            du, dv = near[k, 0] - region["stem_u"], near[k, 1] - region["stem_v"]
            pull = near[k, 2] * np.exp((du * du + dv * dv) / (-2 * _CENTRING_SPREAD**2))
            total, across, down = total + pull, across + pull * du, down + pull * dv
        region["stem_u"] += across / total
        region["stem_v"] += down / total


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
    doubtful = mirrors and not (regions["stem_mm2"] >= _PLAIN_STEM_MM2).any()
    most = (_MANY_CANDIDATES if doubtful else _FEW_CANDIDATES) if see_stems else 4 * _FEW_CANDIDATES
    most *= 1 if mirrors else len(poses)
    chosen: Indices = np.empty(most, np.int64)
    count = 0
    for k in np.argsort(ranks)[: np.count_nonzero(ranks)]:
        again = False
        if see_stems:
            _centre(tiles, regions[k])
            for better in chosen[:count]:
                again |= _is_seen_again(poses, regions[better], regions[k], mirrors)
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


@kernel(reads(float32, 2), reads(boolean, 1), float32)
def _as_rot(tiles: Floats, under: NDArray[np.bool_], chance: float) -> Floats:
    out = tiles.copy()
    for k in np.flatnonzero(under):
        cover = blemished(tiles[k])
        out[k, LIGHT], out[k, STEM] = 0, 0
        out[k, DECAY] = max(tiles[k, DECAY], cover * chance)
        out[k, SEVERE] = cover - out[k, DECAY]
    return out


def without_stems(views: Views, tiles: Floats, stems: Records) -> Floats:
    """Return the blemished tiles that these stems leave. Rot around a stem stays.

    The masks can take a narrow ring of rot for more of the stem, so where the stem network saw
    one, the whole patch counts as a defect.
    """
    ringed = stems["rot"] >= _POSSIBLE_STEM_ROT
    for k in ringed.nonzero()[0]:
        tiles = _as_rot(tiles, tiles_under(views, tiles, stems[k : k + 1]), stems["rot"][k])
    return _erase(tiles, tiles_under(views, tiles, stems.compress(~ringed)), views.area_mm2)
