"""A fruit's peel, worked out once on the six faces of a cube, so that a frame only looks it up.

The cube surrounds the unit sphere that the body is a stretch of. A face's outer texels lie on its
edges, so a look-up never crosses to another face.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import float32, uint8
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.fruit import Vector
from gradingd.kernel import inlined, kernel, reads, single, writes
from hwsim.fruit.body import Fruit
from hwsim.fruit.peel import (
    PAINT_REACH,
    SURFACE_TYPES,
    blemish_frame,
    skin_at,
)
from hwsim.fruit.traits import Record, Records
from hwsim.fruit.vectors import cross, dot, plus, times, triple, unit

# A texel is eight bytes: red, green, blue and gloss, three slopes about 128, and the Label.
LEVELS_PER_COLOUR = 0.85  # peel can be brighter than white until it is lit
LEVELS_PER_GLOSS = 80.0
LEVELS_PER_SLOPE = 100.0
LABEL_BYTE = 7

_BULGE = 0.35  # evens out the texels, which a plain cube crowds towards its corners
_SIDE_STEP, _MAX_SIDE = 8, 320  # `locate` stays on the map only up to a side of 400


class Grid(NamedTuple):
    """Where the texels of a map of one size lie."""

    on_sphere: NDArray[np.float32]  # face × row × column × 3
    solid_angles: NDArray[np.float32]


@lru_cache(maxsize=16)
def grid(side: int) -> Grid:
    """Return the grid with so many texels along the edge of a face."""
    even = np.linspace(-1, 1, side)
    root = np.sqrt((1 + _BULGE) ** 2 - 4 * _BULGE * np.abs(even))
    flat = np.sign(even) * (1 + _BULGE - root) / (2 * _BULGE)
    widths = np.diff([-1, *(flat[1:] + flat[:-1]) / 2, 1])
    column, row = np.meshgrid(flat, flat)
    length = np.sqrt(1 + column**2 + row**2)
    faces = [
        np.roll(np.dstack([np.full_like(row, sign), column, row]), axis, 2) / length[..., None]
        for axis in range(3)
        for sign in (1, -1)
    ]
    solid_angles = np.tile(np.outer(widths, widths) / length**3, (6, 1, 1))
    return Grid(np.array(faces, np.float32), solid_angles.astype(np.float32))


@inlined
def locate(x: float, y: float, z: float, side: float) -> tuple[float, float]:
    """Return the column and the row of a direction, with the faces one below another."""
    on_x, on_y = (abs(x) >= abs(y)) & (abs(x) >= abs(z)), abs(y) >= abs(z)
    out = x if on_x else (y if on_y else z)
    column = (y if on_x else (z if on_y else x)) / abs(out)
    row = (z if on_x else (x if on_y else y)) / abs(out)
    face = single(0) if on_x else (single(2) if on_y else single(4))
    face += single(0) if out > 0 else single(1)
    # A little short of the far edge, so that the texel after is always there.
    half, one, bulge = (side - single(1.02)) * single(0.5), single(1), single(_BULGE)
    column = (one + single(1e-4) + column * (one + bulge - bulge * abs(column))) * half
    row = (one + single(1e-4) + row * (one + bulge - bulge * abs(row))) * half
    return column, row + face * side


@inlined
def _store(texel: Pixels, first: int, values: Vector, gain: float, zero: float) -> None:
    for byte in range(3):
        texel[first + byte] = int(min(max(values[byte] * gain + zero + 0.5, 0.0), 255.0))


@kernel(*SURFACE_TYPES, reads(float32, 3), writes(uint8, 3))
def _bake(
    peel: Record, ends: Records, blemishes: Records, on_sphere: NDArray[np.float32], texels: Pixels
) -> None:
    axes = triple(peel.semi_axes)
    shrink = (1.0 / axes[0], 1.0 / axes[1], 1.0 / axes[2])
    frames = [blemish_frame(blemishes[index]) for index in range(len(blemishes))]
    in_row = np.empty(len(blemishes), np.int64)
    for row in range(len(texels)):
        # A row is an arc of a great circle.
        first, last = (
            times(triple(on_sphere[row, 0]), axes),
            times(triple(on_sphere[row, -1]), axes),
        )
        pole, middle, count = unit(cross(first, last)), unit(plus(first, last, 1.0)), 0
        for index in range(len(blemishes)):
            centre, reach_mm = triple(blemishes[index].centre), blemishes[index].length_mm
            reach_mm *= PAINT_REACH * (1.0 + abs(blemishes[index].bend))
            if abs(dot(centre, pole)) < reach_mm and dot(centre, middle) > -reach_mm:
                in_row[count] = index
                count += 1
        nearby = in_row[:count]
        for column in range(texels.shape[1]):
            point = times(triple(on_sphere[row, column]), axes)
            skin, label = skin_at(peel, ends, blemishes, frames, nearby, point)
            normal, texel = times(point, times(shrink, shrink)), texels[row, column]
            slope = plus(skin.slope, normal, -dot(skin.slope, normal) / dot(normal, normal))
            _store(texel, 0, skin.colour, LEVELS_PER_COLOUR, 0.0)
            texel[3] = int(min(max(skin.gloss * LEVELS_PER_GLOSS + 0.5, 0.0), 255.0))
            _store(texel, 4, slope, LEVELS_PER_SLOPE, 128.0)
            texel[LABEL_BYTE] = label


def bake(fruit: Fruit, texel_mm: float) -> Pixels:
    """Return a fruit's map, face × row × column × 8, with texels of about this size."""
    quarter_turn_mm = math.pi / 2 * float(fruit.semi_axes_mm.mean())
    side = _SIDE_STEP * min(
        max(round(quarter_turn_mm / texel_mm / _SIDE_STEP), 4), _MAX_SIDE // _SIDE_STEP
    )
    texels = np.empty((6, side, side, 8), np.uint8)
    _bake(*fruit.surface, grid(side).on_sphere.reshape(-1, side, 3), texels.reshape(-1, side, 8))
    return texels
