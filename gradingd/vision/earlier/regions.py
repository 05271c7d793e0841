"""Joining blemished tiles into regions, and those into defect areas."""

import numpy as np
from numba import float32

from gradingd.capture.body import flat_tile_mm2, tile_centre
from gradingd.capture.views import MIN_WEIGHED_FACING, POSE, TILES, Floats, Indices, Records, Views
from gradingd.kernel import inlined, kernel, reads
from gradingd.vision.masks import DECAY, LIGHT, PLACE, SEVERE, STEM

REGION = np.dtype(
    [
        ("view", np.int64),
        ("facing", np.float64),
        ("seen_mm2", np.float64),  # all that this view sees of it, past the seams too
        ("light_mm2", np.float64),  # these three: what lies in the view's unique region
        ("severe_mm2", np.float64),
        ("decay_mm2", np.float64),
        ("stem_mm2", np.float64),  # how much of what is seen looked like a stem to the masks
        ("stem_u", np.float64),
        ("stem_v", np.float64),
        ("rot", np.float64),  # of a stem that has been found: the chance that rot rings it
    ]
)

CLEAR_COVER = 0.3  # of a tile that is plainly blemished
# Any decay condemns a fruit. What is too small or too doubtful for that counts as severe.
_MIN_DECAY_MM2 = 52.0
_SURE_DECAY, _POSSIBLE_DECAY = 0.65, 0.15
_MIN_DOUBTFUL_MM2, _MAX_DOUBTFUL_MM2 = 40.0, 120.0  # a larger one loses the best grade anyway


@inlined
def blemished(tile: Floats) -> float:
    """Return the share of a tile that is not sound."""
    return float(tile[LIGHT] + tile[SEVERE] + tile[DECAY] + tile[STEM])


@inlined
def tile_place(tile: Floats) -> tuple[int, float, float]:
    """Return a blemished tile's view, u and v."""
    view, place = divmod(int(tile[PLACE]), TILES * TILES)
    return view, tile_centre(place % TILES), tile_centre(place // TILES)


@inlined
def _flood(tiles: Floats, waiting: Indices, seed: int, members: Indices) -> int:
    """Move the tiles that touch the seed out of `waiting` and into `members`; return how many."""
    members[0], count, done = seed, 1, 0
    waiting[int(tiles[seed, PLACE])] = -1
    while done < count:
        place = int(tiles[members[done], PLACE])
        done += 1
        y, x = place // TILES % TILES, place % TILES
        for dy in range(-(y > 0), 1 + (y < TILES - 1)):
            for dx in range(-(x > 0), 1 + (x < TILES - 1)):
                near = place + dy * TILES + dx
                if waiting[near] >= 0:
                    members[count], waiting[near] = waiting[near], -1
                    count += 1
    return count


@inlined
def _share_out(region: np.void, owned_mm2: float, seen_mm2: Floats) -> None:
    """Divide a region's area between the classes. What only looked like a stem goes with it."""
    light, severe, decay = [np.float64(seen_mm2[kind]) for kind in range(LIGHT, STEM)]
    rotten = decay / (light + severe + decay)
    if rotten >= _SURE_DECAY and region["seen_mm2"] >= _MIN_DECAY_MM2:
        region["decay_mm2"] = owned_mm2
    elif rotten >= _POSSIBLE_DECAY and _MIN_DOUBTFUL_MM2 <= region["seen_mm2"] <= _MAX_DOUBTFUL_MM2:
        region["severe_mm2"] = owned_mm2
    else:
        # One region is seldom of two classes, so the one that leads takes most; doubt goes down.
        region["light_mm2"] = owned_mm2 * light**4 / (light**4 + (1.5 * (severe + decay)) ** 4)
        region["severe_mm2"] = owned_mm2 - region["light_mm2"]


@kernel(reads(float32, 2), reads(POSE, 1), reads(float32, 3), reads(float32, 3))
def join(
    tiles: Floats, poses: Records, facing: Floats, area_mm2: Floats
) -> tuple[Records, Indices]:
    """Do `join_tiles` inside another kernel."""
    waiting = np.full(facing.size, -1, np.int64)
    for k in range(len(tiles)):
        if not 0 <= tiles[k, PLACE] < facing.size:
            raise ValueError("a tile lies outside the views")
        waiting[int(tiles[k, PLACE])] = k
    regions, count = np.zeros(len(tiles), REGION), 0
    owners, members = np.empty(len(tiles), np.int64), np.empty(len(tiles) + 1, np.int64)
    seen = np.empty(STEM + 1, np.float32)
    for seed in range(len(tiles)):
        if waiting[int(tiles[seed, PLACE])] < 0:
            continue
        region, view = regions[count], int(tiles[seed, PLACE]) // (TILES * TILES)
        flat_mm2 = flat_tile_mm2(poses[view])
        seen[:] = 0
        owned = total = stem_weight = 0.0
        for k in members[: _flood(tiles, waiting, seed, members)]:
            owners[k], place, weight = count, int(tiles[k, PLACE]), blemished(tiles[k])
            y, x = place // TILES % TILES, place % TILES
            u, v, cosine = tile_centre(x), tile_centre(y), facing[view, y, x]
            for kind in range(LIGHT, STEM + 1):
                seen[kind] += tiles[k, kind] * flat_mm2 / max(cosine, MIN_WEIGHED_FACING)
            owned, total = owned + weight * area_mm2[view, y, x], total + weight
            region["facing"] += weight * cosine
            # Where nothing looks like a stem, a stem is sought at the region's centre.
            pull = tiles[k, STEM] ** 2 + 1e-4 * weight
            region["stem_u"] += pull * u
            region["stem_v"] += pull * v
            stem_weight += pull
        region["view"], region["seen_mm2"], region["stem_mm2"] = view, seen.sum(), seen[STEM]
        region["facing"] /= total
        region["stem_u"] /= stem_weight
        region["stem_v"] /= stem_weight
        _share_out(region, owned, seen)
        count += 1
    return regions[:count], owners


def join_tiles(views: Views, tiles: Floats) -> tuple[Records, Indices]:
    """Return the regions, and for each tile the number of its region."""
    return join(tiles, views.poses, views.facing, views.area_mm2)
