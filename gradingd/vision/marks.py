"""One mark for each defect and for the stem, in the pixels of the source image."""

from typing import get_args

import numpy as np
from numba import int64

from gradingd.capture.body import TILE_STEP, tile_centre
from gradingd.capture.views import POSE, TILES, Doubles, Floats, Indices, Records, Views
from gradingd.fruit import NOMINAL_DIAMETER_MM, DefectClass, Mark
from gradingd.kernel import inlined, kernel, reads
from gradingd.vision.defects import DEFECT, Defects
from gradingd.vision.tiles import CANDIDATE, STEM, TILE, cover

MAX_DEFECT_MARKS = 64  # the largest get them; every defect counts towards the areas
MAX_CORNERS = 32
_CLASSES = get_args(DefectClass)
_STEM_CORNERS = 10
_MIN_STEM_RADIUS_MM = 2.5
_OUTLINED_COVER = 0.15  # fainter tiles lie outside an outline, unless the whole defect is faint
_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))  # rows and columns, clockwise

_MARK = np.dtype(
    [
        ("kind", np.int64),
        ("view", np.int64),
        ("x", np.float64),
        ("y", np.float64),
        ("radius_px", np.float64),
        ("area_mm2", np.float64),
        ("corners", np.int64),
    ]
)


@inlined
def _in_source(pose: np.void, u: float, v: float) -> tuple[float, float]:
    centre, to_source = pose["centre"], pose["to_source"]
    return centre[0] + to_source[0, 0] * u + to_source[0, 1] * v, centre[1] + to_source[1, 1] * v


@inlined
def _trace(grid: Floats, row: int, column: int, out: Doubles) -> int:
    """Walk round the piece whose first tile this is, and write u and v at each of its edges."""
    y, x, outwards, count = row, column, 3, 0
    while count < len(out):
        (down, across), (ahead_y, ahead_x) = _STEPS[outwards], _STEPS[(outwards + 1) % 4]
        reach = 0.05 + 0.5 * np.sqrt(min(grid[y, x], 1.0))  # a fuller tile reaches further
        out[count, 0] = tile_centre(x - 1 + reach * across)
        out[count, 1] = tile_centre(y - 1 + reach * down)
        count += 1
        if grid[y + down + ahead_y, x + across + ahead_x] > 0:
            y, x, outwards = y + down + ahead_y, x + across + ahead_x, (outwards + 3) % 4
        elif grid[y + ahead_y, x + ahead_x] > 0:
            y, x = y + ahead_y, x + ahead_x
        else:
            outwards = (outwards + 1) % 4
        if (y, x, outwards) == (row, column, 3):
            break
    return count


@inlined
def _longest_outline(tiles: Records, grid: Floats, scratch: Doubles, out: Doubles) -> int:
    """Write the outline of the largest piece of these tiles, and return its number of corners."""
    least, longest = min(max([cover(tile) for tile in tiles]) / 2, _OUTLINED_COVER), 0
    for tile in tiles:
        grid[tile["row"] + 1, tile["column"] + 1] = cover(tile) * (cover(tile) >= least)
    for tile in tiles:
        y, x = tile["row"] + 1, tile["column"] + 1
        if grid[y, x] > 0 and grid[y, x - 1] + grid[y - 1, x - 1 : x + 2].sum() == 0:
            count = _trace(grid, y, x, scratch)
            if count > longest:
                longest = count
                for k in range(min(count, MAX_CORNERS)):
                    at = k * count // min(count, MAX_CORNERS)
                    out[k, 0], out[k, 1] = scratch[at, 0], scratch[at, 1]
    for tile in tiles:
        grid[tile["row"] + 1, tile["column"] + 1] = 0
    return min(longest, MAX_CORNERS)


@inlined
def _place(pose: np.void, corners: Doubles, mark: np.void, outline: Indices) -> None:
    """Move an outline to the source, and give its mark the circle that stands for it."""
    points = [_in_source(pose, corners[k, 0], corners[k, 1]) for k in range(len(corners))]
    x = sum([point[0] for point in points]) / len(points)
    y = sum([point[1] for point in points]) / len(points)
    spread = sum([(point[0] - x) ** 2 + (point[1] - y) ** 2 for point in points]) / len(points)
    for k, point in enumerate(points):
        outline[2 * k], outline[2 * k + 1] = int(point[0]), int(point[1])
    mark["x"], mark["y"], mark["radius_px"] = round(x, 1), round(y, 1), round(np.sqrt(spread), 1)
    mark["corners"] = len(points)


@kernel(reads(DEFECT, 1), reads(TILE, 1), reads(int64, 1), reads(CANDIDATE, 1), reads(POSE, 1))
def _draw(
    each: Records, tiles: Records, owners: Indices, stems: Records, poses: Records
) -> tuple[Records, Indices]:
    areas, counted = each["area_mm2"].copy(), 0
    for area_mm2 in areas:
        counted += area_mm2 > 0
    marks = np.empty(len(stems) + min(counted, MAX_DEFECT_MARKS), _MARK)
    outlines = np.zeros((len(marks), 2 * MAX_CORNERS), np.int64)
    corners, scratch = np.empty((MAX_CORNERS, 2)), np.empty((4 * TILES * TILES, 2))
    grid = np.zeros((TILES + 2, TILES + 2), np.float32)
    for k in range(len(marks)):
        mark = marks[k]
        if k < len(stems):
            stem, count = stems[k], _STEM_CORNERS
            kind, view, area_mm2 = STEM, stem["view"], np.float64(stem["areas_mm2"][STEM])
            radius_mm = max(np.sqrt(area_mm2 / np.pi), _MIN_STEM_RADIUS_MM)
            radius = radius_mm / (NOMINAL_DIAMETER_MM / 2) + TILE_STEP / 4
            for corner in range(count):
                corners[corner, 0] = stem["u"] + radius * np.cos(2 * np.pi * corner / count)
                corners[corner, 1] = stem["v"] + radius * np.sin(2 * np.pi * corner / count)
        else:
            number = areas.argmax()
            kind, view, area_mm2 = each[number]["kind"], each[number]["view"], areas[number]
            areas[number] = 0
            own = tiles[(owners == number) & (tiles["view"] == view)]
            count = _longest_outline(own, grid, scratch, corners)
        mark["kind"], mark["view"], mark["area_mm2"] = kind, view, round(area_mm2, 1)
        _place(poses[view], corners[:count], mark, outlines[k])
    return marks, outlines


def draw_marks(views: Views, defects: Defects, stems: Records) -> tuple[Mark, ...]:
    """Return the stems' marks, then the defects' with the largest first."""
    marks, outlines = _draw(*defects, stems, views.poses)
    return tuple(
        Mark(
            *("stem" if kind == STEM else "defect", view, x, y, radius_px),
            *(None if kind == STEM else _CLASSES[kind], area_mm2, tuple(outline[: 2 * corners])),
        )
        for (kind, view, x, y, radius_px, area_mm2, corners), outline in zip(
            marks.tolist(), outlines.tolist(), strict=True
        )
    )
