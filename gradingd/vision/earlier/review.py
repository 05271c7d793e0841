"""A second look at each whole region, which corrects its area and its class.

One tile cannot tell a small rot from a scar of the same colour, nor fine speckle from noise. A
region's size and outline can, with what the mask network's last hidden layer saw across it.
"""

import numpy as np
from numba import float32, int64

from gradingd.capture.body import TILE_STEP
from gradingd.capture.views import MAX_VIEWS, Floats, Indices, Records, Views
from gradingd.kernel import inlined, kernel, reads, single
from gradingd.vision import masks
from gradingd.vision.masks import DECAY, LIGHT, PLACE, STEM
from gradingd.vision.network import Network
from gradingd.vision.regions import CLEAR_COVER, REGION, blemished, join_tiles, tile_place

HIDDEN = 32  # units in the mask network's last hidden layer
# A region's own features come first. The hidden units' means and maxima follow.
_COUNT, _PEAK, _EVENNESS = range(3)
_LOG_SHARES = 3  # four, from LIGHT to STEM
_MEAN_COVER, _SIZE, _FACING = range(7, 10)
_ELSEWHERE = 10  # four likewise, in the rest of its view
_OUTLINE, _SHARES, _OWN = 14, 17, 20
FEATURES = _OWN + 2 * HIDDEN

# The network's five classes share this many times the area that the masks gave a region, so it
# can enlarge a region as well as shrink it.
HEADROOM = 2.0
_MIN_FACTOR = 0.4  # a region that would shrink further is not there
# A sixth output says that it is not there at all. Without that, a small chance of a wide blemish
# would count as a sure small one.
ABSENT = STEM + 1
_ABSENT_FROM = 0.5


@inlined
def _outline(sums: Floats, out: Floats) -> None:
    """Write a region's spread, its fill and its elongation, from its moments."""
    weight = sums[0]
    u, v = sums[1] / weight, sums[2] / weight
    least = TILE_STEP**2 / 12
    uu, vv = sums[3] / weight - u * u + least, sums[5] / weight - v * v + least
    product = max(uu * vv - (sums[4] / weight - u * v) ** 2, least**2)
    out[0] = np.log(max(uu + vv, least))
    out[1] = weight * TILE_STEP**2 / (4 * np.pi * np.sqrt(product))
    out[2] = 2 * np.sqrt(product) / max(uu + vv, least)


@kernel(reads(float32, 2), reads(float32, 2), reads(REGION, 1), reads(int64, 1))
def region_features(tiles: Floats, hidden: Floats, regions: Records, owners: Indices) -> Floats:
    """Return a row for each region, given the hidden layer's values on each tile."""
    out = np.zeros((len(regions), FEATURES), np.float32)
    moments = np.zeros((len(regions), 6), np.float32)
    in_view = np.zeros((MAX_VIEWS, STEM + 1), np.float32)
    for k in range(len(tiles)):
        row, cover, (view, u, v) = out[owners[k]], blemished(tiles[k]), tile_place(tiles[k])
        row[_COUNT], row[_PEAK] = row[_COUNT] + 1, max(row[_PEAK], cover)
        row[_EVENNESS] += cover * cover
        for kind in range(LIGHT, STEM + 1):
            row[_LOG_SHARES + kind - LIGHT] += tiles[k, kind]
            in_view[view, kind] += tiles[k, kind]
        for power, term in enumerate((1.0, u, v, u * u, u * v, v * v)):
            moments[owners[k], power] += cover * term
        for unit in range(HIDDEN):
            row[_OWN + unit] += single(cover) * hidden[k, unit]
        for unit in range(HIDDEN):
            row[_OWN + HIDDEN + unit] = max(row[_OWN + HIDDEN + unit], hidden[k, unit])
    for k, region in enumerate(regions):
        row, weight = out[k], moments[k, 0]
        row[_MEAN_COVER], row[_COUNT] = weight / row[_COUNT], np.log(row[_COUNT])
        row[_SIZE], row[_FACING] = np.log(region["seen_mm2"]), region["facing"]
        row[_EVENNESS] /= weight
        for step, kind in enumerate(range(LIGHT, STEM + 1)):
            own = row[_LOG_SHARES + step]
            row[_ELSEWHERE + step] = np.log1p(max(in_view[region["view"], kind] - own, 0))
            row[_LOG_SHARES + step] = np.log(own / weight + 1e-3)
        _outline(moments[k], row[_OUTLINE:])
        for step, kind in enumerate((LIGHT, DECAY, STEM)):
            row[_SHARES + step] = np.exp(row[_LOG_SHARES + kind - LIGHT])
        for unit in range(HIDDEN):
            row[_OWN + unit] /= weight
    return out


@kernel(reads(float32, 2), reads(int64, 1), reads(float32, 2))
def _corrected(tiles: Floats, owners: Indices, logits: Floats) -> Floats:
    """Give each tile its region's classes and scale. Where the stem lies is left to the tiles."""
    shares = np.empty((len(logits), STEM + 1), np.float32)
    for region in range(len(logits)):
        masks.share_classes(logits[region], shares[region])
        odds = np.exp(logits[region] - logits[region].max())
        if odds[ABSENT:].sum() > _ABSENT_FROM * odds.sum():
            shares[region] = 0
    out, count = np.empty_like(tiles), 0
    for k in range(len(tiles)):
        mix, cover = shares[owners[k]], blemished(tiles[k])
        factor, defects = HEADROOM * blemished(mix), blemished(mix) - mix[STEM]
        # A little is left to the defect classes, which say what a false stem really is.
        stem = min(tiles[k, STEM] / cover, 0.999)
        cover = min(cover * factor, 1.0)
        for kind in range(LIGHT, STEM):
            out[count, kind] = cover * (1 - stem) * (mix[kind] + 1e-7) / (defects + 3e-7)
        out[count, PLACE], out[count, STEM] = tiles[k, PLACE], cover * stem
        count += factor >= _MIN_FACTOR
    return out[:count]


def find_blemishes(
    views: Views, suspects: Indices, tiles: Network, review: Network | None
) -> Floats:
    """Return the blemished ones among the suspect tiles, as `masks.apply_masks` gives them."""
    found, hidden = masks.apply_masks(views, suspects, tiles)
    regions, owners = join_tiles(views, found)
    if review:
        return _corrected(found, owners, review(region_features(found, hidden, regions, owners)))
    # As published, there is no review: faint tiles only add to a region that has a clear one.
    clear = owners[found[:, LIGHT:].sum(axis=1) >= CLEAR_COVER]
    return found[np.isin(owners, clear)]
