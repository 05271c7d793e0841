"""Circles in the source image that show people where the stem and the defects are."""

import numpy as np
from numba import float32, int64

from gradingd.capture.body import TILE_STEP
from gradingd.capture.views import POSE, Doubles, Floats, Indices, Records, Views
from gradingd.fruit import NOMINAL_DIAMETER_MM, Mark
from gradingd.kernel import inlined, kernel, reads
from gradingd.vision.candidates import stem_radius_mm
from gradingd.vision.masks import PLACE
from gradingd.vision.regions import REGION, blemished, tile_place

MAX_DEFECT_MARKS = 96  # the largest get them; every defect counts towards the areas
# Radii are shares of the fruit's. A defect that one circle fits badly, such as a scratch or a wide
# patch, is shown as several.
_ALWAYS_FITS, _NEVER_FITS = 0.14, 0.33
_MIN_FILL = 0.45
_MARKED_COVER = 0.2


@inlined
def _place(poses: Records, view: int, u: float, v: float, radius: float, out: Doubles) -> None:
    centre, to_source = poses[view]["centre"], poses[view]["to_source"]
    out[0] = view
    out[1] = centre[0] + to_source[0, 0] * u + to_source[0, 1] * v
    out[2] = centre[1] + to_source[1, 1] * v
    out[3] = radius * np.sqrt(to_source[0, 0] * to_source[1, 1])


@kernel(reads(float32, 2), reads(int64, 1), reads(REGION, 1), reads(POSE, 1), reads(float32, 3))
def _circles(
    tiles: Floats, owners: Indices, stems: Records, poses: Records, area_mm2: Floats
) -> Doubles:
    """Return a row of view, x, y and radius for each stem, and then for each piece of defect."""
    out, sizes = np.empty((len(stems) + len(tiles), 4)), np.full(len(stems) + len(tiles), np.inf)
    for k, stem in enumerate(stems):
        radius = stem_radius_mm(stem) / (NOMINAL_DIAMETER_MM / 2)
        _place(poses, stem["view"], stem["stem_u"], stem["stem_v"], radius, out[k])
    clear = [k for k in np.argsort(owners) if blemished(tiles[k]) >= _MARKED_COVER]
    order, count = np.array(clear), len(stems)
    pieces, start = [(0, 0)][:0], 0
    for stop in range(1, len(order) + 1):
        if stop == len(order) or owners[order[stop]] != owners[order[start]]:
            pieces.append((start, stop))
            start = stop
    while pieces:
        start, stop = pieces.pop()
        weight = u = v = uu = uv = vv = owned_mm2 = 0.0
        for k in order[start:stop]:
            cover, (_, x, y) = blemished(tiles[k]), tile_place(tiles[k])
            weight, u, v = weight + cover, u + cover * x, v + cover * y
            uu, uv, vv = uu + cover * x * x, uv + cover * x * y, vv + cover * y * y
            owned_mm2 += cover * area_mm2.reshape(-1)[int(tiles[k, PLACE])]
        u, v = u / weight, v / weight
        uu, uv, vv = uu / weight - u * u, uv / weight - u * v, vv / weight - v * v
        radius = np.sqrt(2 * (uu + vv) + TILE_STEP**2 / 2)
        fill = weight * TILE_STEP**2 / (np.pi * radius**2)
        if radius > _NEVER_FITS or (radius > _ALWAYS_FITS and fill < _MIN_FILL):
            angle, middle = np.arctan2(2 * uv, uu - vv) / 2, start
            for k in range(start, stop):
                _, x, y = tile_place(tiles[order[k]])
                if (x - u) * np.cos(angle) + (y - v) * np.sin(angle) < 0:
                    order[k], order[middle] = order[middle], order[k]
                    middle += 1
            if start < middle < stop:
                pieces.extend([(start, middle), (middle, stop)])
                continue
        if owned_mm2 > 0.5:
            view = tile_place(tiles[order[start]])[0]
            _place(poses, view, u, v, radius, out[count])
            sizes[count] = owned_mm2
            count += 1
    return np.rint(out[np.argsort(-sizes[:count])[: len(stems) + MAX_DEFECT_MARKS]] * 10) / 10


def draw_marks(views: Views, tiles: Floats, owners: Indices, stems: Records) -> tuple[Mark, ...]:
    """Return the stems' marks, then the defects' with the largest first."""
    rows = _circles(tiles, owners, stems, views.poses, views.area_mm2).tolist()
    return tuple(
        Mark("stem" if k < len(stems) else "defect", int(view), x, y, radius)
        for k, (view, x, y, radius) in enumerate(rows)
    )
