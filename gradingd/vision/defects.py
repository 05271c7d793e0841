"""Blemished tiles, joined on the fruit's own surface into defects with a class and an area."""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, types

from gradingd.capture.body import on_peel, side_of
from gradingd.capture.views import POSE, TILES, Floats, Indices, Records, Views
from gradingd.fruit import NOMINAL_SURFACE_MM2
from gradingd.kernel import inlined, kernel, reads
from gradingd.vision.tiles import (
    CANDIDATE,
    DECAY,
    END_REACH_MM,
    KINDS,
    LIGHT,
    SEVERE,
    STEM,
    TILE,
    apart_mm,
    cover,
    tile_point,
)

DEFECT = np.dtype(
    [
        ("kind", np.int64),  # LIGHT, SEVERE or DECAY
        ("view", np.int64),  # the one that answers for most of it
        ("area_mm2", np.float64),  # zero for what is too faint or too small to count
    ]
)

# Tiles of two views show the same blemish if they lie this close. A cube of cells finds such pairs.
_SAME_MM = 3.0
_CELL_MM, _CELLS = 4.0, 32


class DefectRules(NamedTuple):
    """A model's thresholds for what counts as a defect, and of which class."""

    min_tile_cover: float
    min_peak_cover: float  # of a defect's plainest tile
    min_defect_mm2: float
    # Doubt goes down: a defect is light only if that outweighs the other two classes so weighted.
    severe_weight: float
    decay_weight: float
    # Any decay condemns a fruit, so what is less sure or smaller than this counts as severe.
    min_decay_share: float
    min_decay_mm2: float
    min_joining_cover: float = 0.0  # a fainter tile never joins two defects into one
    area_gain: float = 1.0  # makes up for the faint edges that the masks leave out
    # A small rot that passed for a scar could reach the best grade, so there doubt weighs more.
    small_rot_mm2: float = 0.0
    small_rot_weight: float = 0.0


class Defects(NamedTuple):
    """A fruit's defects, and the tiles that they are made of."""

    each: Records  # of DEFECT
    tiles: Records
    owners: Indices  # for each tile, its defect


@inlined
def _root(links: Indices, k: int) -> int:
    while links[k] != k:
        links[k] = links[links[k]]
        k = links[k]
    return k


@inlined
def _link_within_views(tiles: Records, links: Indices, views: int, joining: float) -> None:
    """Link plain tiles that touch at a side or a corner, and each faint one to its plainest."""
    grid = np.full((views, TILES + 2, TILES + 2), -1, np.int32)
    for k, tile in enumerate(tiles):
        if not (0 <= tile["view"] < views and 0 <= tile["row"] | tile["column"] < TILES):
            raise ValueError("a tile lies outside the views")
        grid[tile["view"], tile["row"] + 1, tile["column"] + 1] = k
    covers = [cover(tile) for tile in tiles]
    for k, tile in enumerate(tiles):
        plainest = k
        for down, across in np.ndindex(3, 3):
            other = grid[tile["view"], tile["row"] + down, tile["column"] + across]
            if other >= 0 and covers[other] >= covers[plainest]:
                plainest = other
            if other > k and min(covers[k], covers[other]) >= joining:
                links[_root(links, k)] = _root(links, other)
        links[_root(links, k)] = _root(links, plainest)


@inlined
def _cell(along_mm: float, shift: float) -> int:
    return int(np.floor(along_mm / _CELL_MM + shift)) % _CELLS


@inlined
def _link_across_views(tiles: Records, links: Indices, poses: Records) -> None:
    """Link each tile to those of earlier views that lie on the same peel."""
    cells = np.full((_CELLS, _CELLS, _CELLS), -1, np.int16)
    points, entered = [tile_point(poses, tile) for tile in tiles], 0
    for k, (x, y, z) in enumerate(points):
        while tiles[entered]["view"] < tiles[k]["view"]:
            at, entered = points[entered], entered + 1
            cells[_cell(at[0], 0), _cell(at[1], 0), _cell(at[2], 0)] = entered - 1
        for i, j, m in np.ndindex(2, 2, 2):
            other = cells[_cell(x, i - 0.5), _cell(y, j - 0.5), _cell(z, m - 0.5)]
            if other >= 0 and apart_mm(points[k], points[other]) <= _SAME_MM:
                links[_root(links, k)] = _root(links, other)


@inlined
def _classify(seen: Floats, area_mm2: float, rules: DefectRules) -> int:
    sure = seen[DECAY] >= rules.min_decay_share * seen.sum()
    if sure and area_mm2 >= rules.min_decay_mm2:
        return DECAY
    small = rules.min_decay_mm2 <= area_mm2 <= rules.small_rot_mm2
    decay_weight = rules.small_rot_weight if small else rules.decay_weight
    worse = rules.severe_weight * seen[SEVERE] + decay_weight * seen[DECAY]
    return LIGHT if seen[LIGHT] > worse else SEVERE


@kernel(
    *(reads(TILE, 1), reads(POSE, 1), reads(float32, 3), reads(float32, 3)),
    types.NamedUniTuple(float64, len(DefectRules._fields), DefectRules),
)
def _join(
    found: Records, poses: Records, facing: Floats, area_mm2: Floats, rules: DefectRules
) -> tuple[Records, Records, Indices]:
    tiles = found[np.array([cover(tile) >= rules.min_tile_cover for tile in found], np.bool_)]
    links = np.arange(len(tiles))
    _link_within_views(tiles, links, len(poses), rules.min_joining_cover)
    if len(tiles) and tiles[0]["view"] != tiles[-1]["view"]:
        _link_across_views(tiles, links, poses)
    numbers = np.cumsum(links == np.arange(len(tiles))) - 1
    owners = np.array([numbers[_root(links, k)] for k in range(len(tiles))], np.int64)
    count = numbers[-1] + 1 if len(tiles) else 0
    by_view, seen = np.zeros((count, len(poses))), np.zeros((count, len(KINDS)), np.float32)
    peaks = np.zeros(count)
    for k, tile in enumerate(tiles):
        place, share = (tile["view"], tile["row"], tile["column"]), cover(tile)
        by_view[owners[k], tile["view"]] += share * area_mm2[place]
        peaks[owners[k]] = max(peaks[owners[k]], share)
        for kind in range(len(KINDS)):
            seen[owners[k], kind] += tile["shares"][kind] * facing[place]
    out = np.empty(count, DEFECT)
    for k in range(count):
        defect = out[k]
        whole_mm2 = by_view[k].sum() * rules.area_gain
        counts = peaks[k] >= rules.min_peak_cover and whole_mm2 >= rules.min_defect_mm2
        defect["kind"], defect["view"] = _classify(seen[k], whole_mm2, rules), by_view[k].argmax()
        defect["area_mm2"] = whole_mm2 * counts
    return out, tiles, owners


def join_tiles(rules: DefectRules, views: Views, tiles: Records) -> Defects:
    """Return the defects in these tiles. What only looked like an end goes with its defect."""
    return Defects(*_join(tiles, views.poses, views.facing, views.area_mm2, rules))


@kernel(
    reads(DEFECT, 1), reads(TILE, 1), reads(types.int64, 1), reads(POSE, 1), reads(CANDIDATE, 1)
)
def _apart_from(
    each: Records, tiles: Records, owners: Indices, poses: Records, candidates: Records
) -> Records:
    out = each.copy()
    for candidate in candidates:
        centre = on_peel(poses, candidate["view"], candidate["u"], candidate["v"])
        for k, tile in enumerate(tiles):
            if apart_mm(tile_point(poses, tile), centre) <= END_REACH_MM:
                out[owners[k]]["area_mm2"] = 0
    return out


def sure_defects(views: Views, defects: Defects, candidates: Records) -> Records:
    """Return the defects that stand whichever of these candidates are the fruit's ends."""
    return _apart_from(*defects, views.poses, candidates)


@kernel(reads(DEFECT, 1), reads(POSE, 1), reads(float32, 3))
def _total(
    each: Records, poses: Records, area_mm2: Floats
) -> tuple[float, float, float, float, int]:
    by_side, count = np.zeros((STEM, 1 + len(poses))), 0
    for defect in each:
        count += defect["area_mm2"] > 0
        by_side[defect["kind"], side_of(poses, defect["view"])] += defect["area_mm2"]
    inspected = np.float32(1e-6)
    for tile_mm2 in area_mm2.reshape(-1):
        inspected += tile_mm2
    # Separate sides may show the same peel twice, but a fruit has at least what any one shows.
    once = min(NOMINAL_SURFACE_MM2 / float(inspected), 1.0)
    light, severe, decay = [max(row.sum() * once, row.max()) for row in by_side]
    share = min(100 * (light + severe + decay) / (inspected * once), 100.0)
    return light, severe, decay, share, count


def total_areas(views: Views, each: Records) -> tuple[float, float, float, float, int]:
    """Return the light, severe and decayed areas, their per cent of the peel, and the count."""
    return _total(each, views.poses, views.area_mm2)
